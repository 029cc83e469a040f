# cmake -DSUBGRAD=command -DFILES=folder -DSCRATCH=folder [-DDEVICE=name] -P run_model.cmake
# Runs a graph whose output is named "../y", and compares the file with one that NumPy wrote.

cmake_minimum_required(VERSION 3.24)

if(DEVICE)
  set(flags --device ${DEVICE})
endif()

function(run_subgrad)
  execute_process(COMMAND ${SUBGRAD} run ${ARGN} ${flags} WORKING_DIRECTORY ${FILES} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${SCRATCH})
run_subgrad(--input x=x.npy --input axes=axes.npy version1.json --output ${SCRATCH}/all)
run_subgrad(version1.json --input x=x.npy --fetch scaled --output ${SCRATCH}/fetched)
# Through subgrad, so that the header is in its own spelling.
run_subgrad(identity.json --input x=y.npy --output ${SCRATCH}/expected)

file(GLOB_RECURSE written RELATIVE ${SCRATCH} ${SCRATCH}/*)
if(NOT written STREQUAL "all/%2E.%2Fy.npy;all/raised.npy;expected/same.npy;fetched/scaled.npy")
  message(FATAL_ERROR "Other files were written than expected: ${written}")
endif()
execute_process(COMMAND ${CMAKE_COMMAND} -E compare_files ${SCRATCH}/all/%2E.%2Fy.npy ${SCRATCH}/expected/same.npy
                COMMAND_ERROR_IS_FATAL ANY)
