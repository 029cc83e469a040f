# Runs kernels under Oclgrind, with a GPU's limits, and fails if it reports a race, a stray access or a misuse of the API.
# It reports on the standard error, and leaves the exit code alone.

cmake_minimum_required(VERSION 3.24)

function(run_clean)
  execute_process(COMMAND ${OCLGRIND} --data-races --uniform-writes --check-api --max-wgsize 256 --local-mem-size 32768 ${ARGN}
                  OUTPUT_VARIABLE output ECHO_OUTPUT_VARIABLE ERROR_VARIABLE findings COMMAND_ERROR_IS_FATAL ANY)
  if(findings)
    message(FATAL_ERROR "Oclgrind reports:\n${findings}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

run_clean(${SUBGRAD} info)
if(NOT output MATCHES "opencl:0 .Oclgrind")
  message(FATAL_ERROR "The device is not Oclgrind's")
endif()
run_clean(${SUBGRAD} replay ${CASES} --device opencl --filter float32)
run_clean(${TESTS} [races])
