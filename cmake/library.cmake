# The `subgrad` library: every source in the layer folders, but for the per-ISA loops and the optional components.

set(subgrad_layers core autograd ops io transforms graph train check onnx images)

# Includes are spelled <subgrad/core/tensor.hpp>, so the build tree links each layer under a subgrad/ of its own.
set(subgrad_include_dirs ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/subgrad)
set(subgrad_sources)
foreach(layer IN LISTS subgrad_layers)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${PROJECT_BINARY_DIR}/include/subgrad/${layer} SYMBOLIC)
  file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${layer}/*.cpp)
  list(APPEND subgrad_sources ${layer_sources})
endforeach()
list(FILTER subgrad_sources EXCLUDE REGEX "^(core/kernels/cpu/isa|core/kernels/gpu|train/mpi|onnx|images)/")

# A header that has moved since a release stays includable under its old path, through a one-line forward.
set(subgrad_forwards_dir ${PROJECT_BINARY_DIR}/forwards)
set(subgrad_moved_headers ${CMAKE_CURRENT_LIST_DIR}/moved_headers.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${subgrad_moved_headers})
file(STRINGS ${subgrad_moved_headers} subgrad_moves REGEX "^[^#]")
foreach(move IN LISTS subgrad_moves)
  string(REGEX MATCH "^([^ ]+) (.+)$" move ${move})
  file(CONFIGURE OUTPUT ${subgrad_forwards_dir}/subgrad/${CMAKE_MATCH_1} CONTENT "#include <subgrad/${CMAKE_MATCH_2}>\n")
endforeach()

# Turns on the warnings that all of the project's own code is held to.
function(subgrad_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wpedantic $<$<BOOL:${SUBGRAD_WERROR}>:-Werror>)
  # GCC's -Wshadow also objects to a constructor's parameter named after its member.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(${target} PRIVATE -Wno-shadow -Wshadow=local)
  endif()
endfunction()

add_library(subgrad ${subgrad_sources})
add_library(subgrad::subgrad ALIAS subgrad)
set_target_properties(subgrad PROPERTIES POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION})
subgrad_warnings(subgrad)
target_compile_features(subgrad PUBLIC cxx_std_20)
target_compile_options(subgrad PRIVATE -ffp-contract=off -fno-semantic-interposition)
target_include_directories(subgrad PUBLIC "$<BUILD_INTERFACE:${subgrad_include_dirs};${subgrad_forwards_dir}>")
target_link_libraries(subgrad PRIVATE $<BUILD_INTERFACE:subgrad_json> ZLIB::ZLIB Threads::Threads)
if(SUBGRAD_OPENMP AND OpenMP_CXX_FOUND)
  target_link_libraries(subgrad PRIVATE OpenMP::OpenMP_CXX)
  set(subgrad_openmp_flags ${OpenMP_CXX_FLAGS})
endif()
set_source_files_properties(${PROJECT_SOURCE_DIR}/core/base/version.cpp
                            PROPERTIES COMPILE_DEFINITIONS SUBGRAD_VERSION="${PROJECT_VERSION}")

# The decompositions are Eigen's, under a namespace of their own, so that a user's Eigen never meets ours.
target_link_libraries(subgrad PRIVATE $<BUILD_INTERFACE:subgrad_eigen>)
set_source_files_properties(core/kernels/cpu/linalg/eigen_factors.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_DEFINITIONS "Eigen=Eigen_subgrad;EIGEN_DONT_PARALLELIZE;EIGEN_NO_DEBUG")

# Most sources only string kernels and ops together, so they are compiled for size. These are not: the core and the tape,
# the ops whose tiny calls count, and what large files, runs and the checker's own arithmetic go through.
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  set(subgrad_cold_sources ${subgrad_sources})
  foreach(hot "^(core|autograd|train/(optim|data))/" "^ops/elementwise/(arithmetic|functions|map|minimum|slope)\\."
              "^ops/(shape/(copies|views)|reduce/(extremes|reduction|scan|sum)|index/resample)\\."
              "/(compare|reals|hull|json|tensor_json|safetensors_json|execute|executable|graph_run|table|matmul)\\.")
    list(FILTER subgrad_cold_sources EXCLUDE REGEX ${hot})
  endforeach()
  set_source_files_properties(${subgrad_cold_sources} PROPERTIES COMPILE_OPTIONS -Os SKIP_PRECOMPILE_HEADERS ON)
endif()
