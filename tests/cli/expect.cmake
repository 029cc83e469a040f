# cmake -DCOMMAND=... -DEXIT=code -DOUTPUT=regex -P expect.cmake
# CTest alone checks either the exit code or the output, and cannot tell 1 from 2.

execute_process(COMMAND ${COMMAND} RESULT_VARIABLE code OUTPUT_VARIABLE output ERROR_VARIABLE output)
string(ASCII 27 escape)
if(NOT code STREQUAL EXIT OR NOT output MATCHES "${OUTPUT}" OR output MATCHES "${escape}")
  message(FATAL_ERROR "Expected exit ${EXIT} and uncoloured output like '${OUTPUT}'. Got exit ${code} and:\n${output}")
endif()
