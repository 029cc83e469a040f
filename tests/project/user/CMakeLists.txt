# A user's project, which scripts/packaging.sh copies out of the checkout. It has an Eigen, an xsimd and a JSON library
# of its own, in other versions than subgrad's, and looks for them before subgrad on one route and after it on the others.

cmake_minimum_required(VERSION 3.24)
project(user LANGUAGES CXX)
include(CTest)
include(FetchContent)
include(untouched.cmake)

macro(find_own_libraries)
  foreach(package Eigen3 xsimd nlohmann_json)
    find_package(${package} REQUIRED CONFIG PATHS ${OWN_LIBRARIES} NO_DEFAULT_PATH)
  endforeach()
  set_target_properties(xsimd PROPERTIES INTERFACE_LINK_LIBRARIES "") # Debian's names xtl, and does not look for it
endmacro()

if(ROUTE STREQUAL "find_package")
  find_package(subgrad 0.1 REQUIRED)
  find_own_libraries()
elseif(ROUTE STREQUAL "FetchContent")
  FetchContent_Declare(subgrad GIT_REPOSITORY ${URL} GIT_TAG ${COMMIT} SOURCE_DIR ${PROJECT_SOURCE_DIR}/subgrad
                       BINARY_DIR ${PROJECT_BINARY_DIR}/subgrad)
  remember_cache()
  FetchContent_MakeAvailable(subgrad)
  expect_untouched(subgrad)
  find_own_libraries()
elseif(ROUTE STREQUAL "add_subdirectory")
  find_own_libraries()
  remember_cache()
  add_subdirectory(subgrad)
  expect_untouched(subgrad)
endif()

add_library(own_libraries OBJECT own_libraries.cpp)
target_link_libraries(own_libraries PRIVATE Eigen3::Eigen xsimd nlohmann_json::nlohmann_json subgrad::subgrad)

add_executable(user main.cpp)
target_link_libraries(user PRIVATE own_libraries subgrad::subgrad)
install(TARGETS user)
