# Runs kernels under Oclgrind, with a GPU's limits, and fails if it reports a race, a stray access or a misuse of the API.
# It reports on the standard error, and leaves the exit code alone. PART is planted, kernels or ops.

cmake_minimum_required(VERSION 3.24)

macro(simulate)
  execute_process(COMMAND ${OCLGRIND} --data-races --uniform-writes --check-api --max-wgsize 256 --local-mem-size 32768 ${ARGN}
                  OUTPUT_VARIABLE output ECHO_OUTPUT_VARIABLE ERROR_VARIABLE findings COMMAND_ERROR_IS_FATAL ANY)
endmacro()

function(run_clean)
  simulate(${ARGN})
  if(findings)
    message(FATAL_ERROR "Oclgrind reports:\n${findings}")
  endif()
endfunction()

function(catches tag report)
  simulate(${TESTS} ${tag})
  if(NOT findings MATCHES "${report}")
    message(FATAL_ERROR "Oclgrind did not report '${report}' for ${tag}, but:\n${findings}")
  endif()
endfunction()

# CLBlast frees its programs at exit, after Oclgrind has freed what that needs. An empty file hides it, so that our own
# kernel multiplies.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/without_clblast/libclblast.so.1 "")
set(ENV{LD_LIBRARY_PATH} ${CMAKE_CURRENT_BINARY_DIR}/without_clblast)

simulate(${SUBGRAD} info)
if(NOT output MATCHES "opencl:0 .Oclgrind")
  message(FATAL_ERROR "The device is not Oclgrind's")
endif()

if(PART STREQUAL "planted")
  catches([planted_race] "data race at local memory")
  catches([planted_overread] "Invalid read of size 4 at global memory")
elseif(PART STREQUAL "kernels")
  run_clean(${TESTS} [races])
else()
  run_clean(${SUBGRAD} selftest --device opencl --dtype float32 --max-size 16)
endif()
