# cmake -DSUBGRAD=program -DPAGE=docs/ops.md -P check_op_reference.cmake

execute_process(COMMAND ${SUBGRAD} ops --markdown OUTPUT_VARIABLE generated COMMAND_ERROR_IS_FATAL ANY)
file(READ ${PAGE} committed)
if(NOT committed STREQUAL generated)
  list(JOIN SUBGRAD " " program)
  message(FATAL_ERROR "The op reference is stale. Regenerate it with:\n  ${program} ops --markdown > ${PAGE}")
endif()
