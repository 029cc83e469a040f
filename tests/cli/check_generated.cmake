# cmake -DCOMMAND=... -DFILE=docs/ops.md -P check_generated.cmake

execute_process(COMMAND ${COMMAND} OUTPUT_VARIABLE generated COMMAND_ERROR_IS_FATAL ANY)
file(READ ${FILE} committed)
if(NOT committed STREQUAL generated)
  list(JOIN COMMAND " " command)
  message(FATAL_ERROR "${FILE} is stale. Regenerate it with:\n  ${command} > ${FILE}")
endif()
