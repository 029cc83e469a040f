# Each dependency is an installed package if there is one, and else its pinned release. The URLs and their sums are those
# in the recipes of conda-forge's packages.

option(SUBGRAD_DOWNLOAD "Download the pinned dependencies, even where one is installed" OFF)

# The first two numbers of the version that these headers define, as in 3.4.
function(subgrad_header_version result folder)
  set(numbers)
  foreach(header IN LISTS ARGN)
    if(EXISTS ${folder}/${header})
      file(STRINGS ${folder}/${header} lines REGEX "^#define [A-Z0-9_]+_(VERSION_M[AI][JN]OR|(WORLD|MAJOR)_VERSION) ")
      list(TRANSFORM lines REPLACE "^#define [^ ]+ +([0-9]+).*" "\\1")
      list(APPEND numbers ${lines})
    endif()
  endforeach()
  list(JOIN numbers . version)
  set(${result} "${version}" PARENT_SCOPE)
endfunction()

# Makes the target subgrad_NAME of a header-only library. Neither its CMake package nor its project is run, so a parent
# project can have the usual targets, in any version, before or after ours. Its symbols do not meet ours either:
# kernels.cmake renames the namespaces of xsimd and Eigen, and nlohmann/json's holds its version.
function(subgrad_header_only name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;OLDEST;URL;SHA256" "VERSION_IN")
  string(TOUPPER SUBGRAD_${name}_HEADERS variable)
  set(version 0)
  if(NOT SUBGRAD_DOWNLOAD)
    find_path(${variable} ${arg_HEADER} PATH_SUFFIXES eigen3 DOC "The folder that holds ${arg_HEADER}")
    subgrad_header_version(version ${${variable}} ${arg_VERSION_IN})
  endif()
  set(headers ${${variable}})
  if(NOT version VERSION_GREATER_EQUAL arg_OLDEST)
    message(STATUS "subgrad uses its pinned release of ${name}: ${arg_URL}")
    include(FetchContent)
    FetchContent_Declare(subgrad_${name} URL ${arg_URL} URL_HASH SHA256=${arg_SHA256} TLS_VERIFY ON
                         SOURCE_SUBDIR no-project)
    FetchContent_MakeAvailable(subgrad_${name})
    FetchContent_GetProperties(subgrad_${name} SOURCE_DIR headers)
    if(NOT EXISTS ${headers}/${arg_HEADER})
      string(APPEND headers /include)
    endif()
  endif()
  add_library(subgrad_${name} INTERFACE IMPORTED)
  target_include_directories(subgrad_${name} INTERFACE ${headers})
endfunction()

subgrad_header_only(xsimd HEADER xsimd/xsimd.hpp OLDEST 8.1 VERSION_IN xsimd/config/xsimd_config.hpp
                    URL https://github.com/xtensor-stack/xsimd/archive/14.2.0.tar.gz
                    SHA256 21e841ab684b05331e81e7f782431753a029ef7b7d9d6d3ddab837e7782a40ee)
subgrad_header_only(eigen HEADER Eigen/Core OLDEST 3.4 VERSION_IN Eigen/Version Eigen/src/Core/util/Macros.h
                    URL https://gitlab.com/libeigen/eigen/-/archive/5.0.1/eigen-5.0.1.tar.gz
                    SHA256 e9c326dc8c05cd1e044c71f30f1b2e34a6161a3b6ecf445d56b53ff1669e3dec)
subgrad_header_only(json HEADER nlohmann/json.hpp OLDEST 3.11 VERSION_IN nlohmann/detail/abi_macros.hpp nlohmann/json.hpp
                    URL https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
                    SHA256 4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
if(SUBGRAD_BUILD_CLI OR SUBGRAD_BUILD_EXAMPLES OR subgrad_testing)
  subgrad_header_only(cli11 HEADER CLI/CLI.hpp OLDEST 2.1 VERSION_IN CLI/Version.hpp
                      URL https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
                      SHA256 46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da)
  # With this manifest a program for Windows gets its arguments in UTF-8, which is what the library takes paths in.
  add_library(subgrad_utf8 INTERFACE IMPORTED)
  target_link_libraries(subgrad_cli11 INTERFACE subgrad_utf8)
  if(WIN32)
    file(CONFIGURE OUTPUT manifest.rc CONTENT "1 24 \"${CMAKE_CURRENT_LIST_DIR}/utf8.manifest\"\n")
    target_sources(subgrad_utf8 INTERFACE ${PROJECT_BINARY_DIR}/manifest.rc)
  endif()
endif()

find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
if(SUBGRAD_OPENMP)
  if(APPLE AND NOT DEFINED OpenMP_ROOT)
    set(OpenMP_ROOT /opt/homebrew/opt/libomp /usr/local/opt/libomp) # Homebrew's, on Apple silicon and on Intel
  endif()
  find_package(OpenMP COMPONENTS CXX)
  if(NOT OpenMP_CXX_FOUND)
    message(WARNING "OpenMP was not found, so every op will run on one thread. -DSUBGRAD_OPENMP=OFF accepts that.")
  endif()
endif()

if(subgrad_testing)
  # Catch2 has to be compiled, so its project does run. As a subproject it adds neither tests nor install rules.
  include(FetchContent)
  if(SUBGRAD_DOWNLOAD)
    set(FETCHCONTENT_TRY_FIND_PACKAGE_MODE NEVER)
  endif()
  FetchContent_Declare(Catch2 URL https://github.com/catchorg/Catch2/archive/v3.5.4.tar.gz
                       URL_HASH SHA256=b7754b711242c167d8f60b890695347f90a1ebc95949a045385114165d606dbb TLS_VERIFY ON
                       FIND_PACKAGE_ARGS CONFIG)
  FetchContent_MakeAvailable(Catch2)
endif()
