# One Catch2 program for each folder that holds *_test.cpp files. The folders mirror the source: those in ops/nn/ make
# the program nn_tests, and the test ops/nn.

# For Open MPI: as root too, more ranks than cores, no spinning, and nothing but shared memory and loopback. It leaks by
# design.
set(mpi_environment
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1
    OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_oob_tcp_if_include=lo
    OMPI_MCA_ess_singleton_isolated=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    PRTE_MCA_hwloc_default_binding_policy=none LSAN_OPTIONS=detect_leaks=0)

# Most tests reach into internals, which a shared build hides. There the program, the examples and the install are tested.
if(BUILD_SHARED_LIBS)
  add_subdirectory(project)
  add_subdirectory(cli)
  add_subdirectory(examples)
  return()
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC support/main.cpp)
subgrad_warnings(test_support)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC subgrad::subgrad subgrad_json Catch2::Catch2)
target_compile_definitions(test_support PUBLIC SUBGRAD_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
# Optimising the tests themselves costs more time than it saves.
target_compile_options(test_support PUBLIC -O0)
# The helpers hold the loops over elements, so they are the exception.
list(FILTER support_sources EXCLUDE REGEX "/main\\.cpp$")
subgrad_sources(test_support ${support_sources} OPTIMISE -O2)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(FILTER test_sources EXCLUDE REGEX "^(docs|examples|train/mpi|core/kernels/gpu)/|${subgrad_other_system}")
foreach(component onnx images)
  if(NOT TARGET subgrad::${component})
    list(FILTER test_sources EXCLUDE REGEX "^${component}/")
  endif()
endforeach()
list(TRANSFORM test_sources REPLACE "/[^/]*$" "" OUTPUT_VARIABLE test_folders)
list(REMOVE_DUPLICATES test_folders)
foreach(folder IN LISTS test_folders)
  cmake_path(GET folder FILENAME name)
  set(sources ${test_sources})
  list(FILTER sources INCLUDE REGEX "^${folder}/[^/]*$")
  add_executable(${name}_tests)
  subgrad_sources(${name}_tests ${sources})
  subgrad_warnings(${name}_tests)
  target_link_libraries(${name}_tests PRIVATE test_support)
  add_test(NAME ${folder} COMMAND ${name}_tests)
endforeach()

if(SUBGRAD_OPENMP AND OpenMP_CXX_FOUND)
  target_link_libraries(base_tests PRIVATE OpenMP::OpenMP_CXX)
endif()
target_link_libraries(core_tests PRIVATE subgrad_eigen)
target_sources(programs_tests PRIVATE programs/checks.cpp)

add_subdirectory(check/engines)
add_subdirectory(train/mpi)
add_subdirectory(project)
add_subdirectory(cli)
add_subdirectory(docs)
if(TARGET subgrad::onnx)
  add_subdirectory(onnx)
endif()
if(TARGET images_tests)
  target_link_libraries(images_tests PRIVATE subgrad::images)
endif()
add_subdirectory(core/kernels/gpu)
add_subdirectory(examples)
