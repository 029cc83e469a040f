# Installs BUILD, moves the result, and then builds and runs consumer/ against it as a user would.

cmake_minimum_required(VERSION 3.24)

# Runs a command that must succeed, and leaves what it printed in `output`.
function(run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE result OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT result EQUAL 0)
    list(JOIN ARGN " " command)
    message(FATAL_ERROR "${command} ended with ${result}:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

set(prefix "${WORK}/moved here")
file(REMOVE_RECURSE ${WORK})
run(${CMAKE_COMMAND} --install ${BUILD} --config "${CONFIG}" --prefix ${WORK}/first)
file(RENAME ${WORK}/first ${prefix})

if(NOT EXISTS ${prefix}/share/subgrad/case.schema.json)
  message(FATAL_ERROR "The schema of case files was not installed")
endif()

file(GLOB_RECURSE files ${prefix}/*)
set(bytes 0)
foreach(file IN LISTS files)
  if(NOT IS_SYMLINK ${file})
    file(SIZE ${file} size)
    math(EXPR bytes "${bytes} + ${size}")
  endif()
endforeach()
message(STATUS "The install has ${bytes} bytes")
# The limit is for the default build. Compiled alone, each source brings its own copy of every inline function.
if(CONFIG STREQUAL "Release" AND UNITY AND bytes GREATER_EQUAL 35000000)
  message(FATAL_ERROR "The install is not under 35 MB")
endif()

if(HAS_CLI)
  run(${prefix}/bin/subgrad info)
endif()

file(GLOB_RECURSE headers ${prefix}/include/*)
list(FILTER headers EXCLUDE REGEX "/subgrad/(eigen|catch2|dlpack)\\.hpp$") # users opt in to these
foreach(header IN LISTS headers)
  file(STRINGS ${header} dependency REGEX "^#include <(xsimd|Eigen|nlohmann|CLI|zlib|omp|onnx|google|jpeglib|png)")
  if(dependency)
    message(FATAL_ERROR "The public header ${header} has ${dependency}")
  endif()
endforeach()

run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/consumer -B ${WORK}/consumer -G ${GENERATOR}
    -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CXX} -DCMAKE_CXX_FLAGS=${CXX_FLAGS}
    -DCMAKE_EXE_LINKER_FLAGS=${LINKER_FLAGS} -DHAS_MPI=${HAS_MPI} -DHAS_ONNX=${HAS_ONNX}
    -DHAS_IMAGES=${HAS_IMAGES})
run(${CMAKE_COMMAND} --build ${WORK}/consumer)
if(HAS_MPI)
  run(${WORK}/consumer/mpi_job greet)
endif()
if(HAS_ONNX)
  run(${WORK}/consumer/onnx_user ${WORK}/model.onnx)
  if(NOT output STREQUAL "25")
    message(FATAL_ERROR "The ONNX example printed ${output}, not 25")
  endif()
endif()
if(HAS_IMAGES)
  run(${WORK}/consumer/images_user ${WORK}/white.png)
  if(NOT output STREQUAL "[3, 2, 2]")
    message(FATAL_ERROR "The example of images printed ${output}, not [3, 2, 2]")
  endif()
endif()
run(${WORK}/consumer/fixed_api)

# c * 2 + e is [[4, 1], [4, 1]], so the loss is 2.5. Each tied 1 in x gets 1/2 through c and 1/4 through e.
string(REGEX REPLACE "[ \n]" "" output "${output}")
if(NOT output MATCHES "\\[\\[0\\.0*,?0\\.75\\],?\\[0\\.0*,?0\\.75\\]\\].*2\\.5$")
  message(FATAL_ERROR "The example printed ${output}, not the gradient [[0, 0.75], [0, 0.75]] and the loss 2.5")
endif()
