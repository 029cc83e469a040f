# The `subgrad` library: every source in the layer folders, but for the per-ISA loops and the optional components.

set(subgrad_layers core autograd ops io transforms graph train check onnx images)

# Includes are spelled <subgrad/core/tensor.hpp>, so the build tree links each layer under a subgrad/ of its own.
set(subgrad_include_dirs ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/subgrad)
set(subgrad_sources)
foreach(layer IN LISTS subgrad_layers)
  set(link ${PROJECT_BINARY_DIR}/include/subgrad/${layer})
  if(NOT CMAKE_HOST_WIN32)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${link} SYMBOLIC)
  elseif(NOT EXISTS ${link})
    # A symbolic link needs a privilege there, and a junction does not.
    cmake_path(CONVERT ${PROJECT_SOURCE_DIR}/${layer} TO_NATIVE_PATH_LIST folder)
    execute_process(COMMAND cmd /c mklink /J ${layer} ${folder} WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/include/subgrad
                    OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  endif()
  file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${layer}/*.cpp)
  list(APPEND subgrad_sources ${layer_sources})
endforeach()
list(FILTER subgrad_sources EXCLUDE REGEX "^(core/kernels/cpu/isa|core/kernels/gpu|train/mpi|onnx|images)/")
set(subgrad_other_system "_windows(_test)?\\.cpp$")
if(WIN32)
  set(subgrad_other_system "_posix(_test)?\\.cpp$")
endif()
list(FILTER subgrad_sources EXCLUDE REGEX ${subgrad_other_system})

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

# Makes a library that users link as subgrad::NAME, of the sources that follow.
function(subgrad_library target name)
  add_library(${target})
  subgrad_sources(${target} ${ARGN})
  add_library(subgrad::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR})
  subgrad_warnings(${target})
endfunction()

# Leaves the calling file if the component's option is off. Otherwise it sets subgrad_NAME_search for find_package: to
# QUIET if the option is AUTO, and else to REQUIRED.
macro(subgrad_optional name option)
  if(${option} STREQUAL "AUTO")
    set(subgrad_${name}_search QUIET)
  elseif(${option})
    set(subgrad_${name}_search REQUIRED)
  else()
    return()
  endif()
endmacro()

subgrad_library(subgrad subgrad)
target_compile_features(subgrad PUBLIC cxx_std_20)
target_compile_options(subgrad PRIVATE -ffp-contract=off $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
target_include_directories(subgrad PUBLIC "$<BUILD_INTERFACE:${subgrad_include_dirs};${subgrad_forwards_dir}>")
target_link_libraries(subgrad PRIVATE $<BUILD_INTERFACE:subgrad_json> ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE subgrad_dl_flags)
if(SUBGRAD_OPENMP AND OpenMP_CXX_FOUND)
  target_link_libraries(subgrad PRIVATE OpenMP::OpenMP_CXX)
  set(subgrad_openmp_flags ${OpenMP_CXX_FLAGS})
endif()
set_source_files_properties(${PROJECT_SOURCE_DIR}/core/base/version.cpp
                            PROPERTIES COMPILE_DEFINITIONS SUBGRAD_VERSION="${PROJECT_VERSION}")

# The decompositions are Eigen's, under a namespace of their own, so that a user's Eigen never meets ours.
target_link_libraries(subgrad PRIVATE $<BUILD_INTERFACE:subgrad_eigen>)
set_source_files_properties(core/kernels/cpu/linalg/eigen_factors.cpp PROPERTIES COMPILE_OPTIONS -O2
                            COMPILE_DEFINITIONS "Eigen=Eigen_subgrad;EIGEN_DONT_PARALLELIZE;EIGEN_NO_DEBUG")
