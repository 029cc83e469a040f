# cmake -DCOMMAND=program,argument -DFILE=docs/ops.md [-DUPDATE=ON] -P generated_page.cmake

string(REPLACE "," ";" command "${COMMAND}")
execute_process(COMMAND ${command} OUTPUT_VARIABLE generated COMMAND_ERROR_IS_FATAL ANY)
file(READ ${FILE} committed)
if(committed STREQUAL generated)
  return()
endif()
if(NOT UPDATE)
  message(FATAL_ERROR "${FILE} is stale. Refresh it with: cmake --build build/release --target update_docs")
endif()
file(WRITE ${FILE} "${generated}")
