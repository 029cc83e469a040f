# One Catch2 program for each folder that holds *_test.cpp files.

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
subgrad_warnings(test_support)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC subgrad::subgrad Catch2::Catch2)
target_compile_definitions(test_support PUBLIC SUBGRAD_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
# Optimising the tests themselves costs more time than it saves.
target_compile_options(test_support PUBLIC -O0)
# The helpers hold the loops over elements, so they are the exception.
list(FILTER support_sources EXCLUDE REGEX "/main\\.cpp$")
set_source_files_properties(${support_sources} PROPERTIES COMPILE_OPTIONS -O2)

file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(FILTER test_sources EXCLUDE REGEX "^mpi/")
foreach(source IN LISTS test_sources)
  cmake_path(GET source PARENT_PATH folder)
  if(NOT TARGET ${folder}_tests)
    add_executable(${folder}_tests)
    subgrad_warnings(${folder}_tests)
    target_link_libraries(${folder}_tests PRIVATE test_support)
    add_test(NAME ${folder} COMMAND ${folder}_tests)
  endif()
  target_sources(${folder}_tests PRIVATE ${source})
endforeach()

target_link_libraries(transforms_tests PRIVATE Eigen3::Eigen)

add_subdirectory(mpi)
add_subdirectory(project)
add_subdirectory(cli)
if(SUBGRAD_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
