# Each dependency is an installed package if there is one, and else its pinned release.

include(FetchContent)

# Provides `target` for a header-only package. Of a download only the headers are used: SOURCE_SUBDIR names a folder
# that is not there, so the package's own CMake project never runs and adds no tests, options or install rules to ours.
function(subgrad_header_only package target)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "OLDEST;URL;HEADERS" "")
  if(TARGET ${target})
    return()
  endif()
  # find_package is not given the oldest version, as these packages then refuse every later major one.
  FetchContent_Declare(${package} URL ${arg_URL} TLS_VERIFY ON SOURCE_SUBDIR headers-only FIND_PACKAGE_ARGS CONFIG)
  FetchContent_MakeAvailable(${package})
  if(NOT TARGET ${target})
    FetchContent_GetProperties(${package} SOURCE_DIR source)
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${source}/${arg_HEADERS})
  elseif(${package}_VERSION AND ${package}_VERSION VERSION_LESS arg_OLDEST)
    message(FATAL_ERROR "subgrad needs ${package} ${arg_OLDEST} or newer, and found ${${package}_VERSION}. "
                        "Pass -DCMAKE_DISABLE_FIND_PACKAGE_${package}=ON to download it instead.")
  endif()
endfunction()

subgrad_header_only(xsimd xsimd OLDEST 8.1 HEADERS include
                    URL https://github.com/xtensor-stack/xsimd/archive/refs/tags/14.2.0.tar.gz)
subgrad_header_only(Eigen3 Eigen3::Eigen OLDEST 3.4 HEADERS .
                    URL https://gitlab.com/libeigen/eigen/-/archive/5.0.1/eigen-5.0.1.tar.gz)
subgrad_header_only(nlohmann_json nlohmann_json::nlohmann_json OLDEST 3.11 HEADERS include
                    URL https://github.com/nlohmann/json/archive/refs/tags/v3.12.0.tar.gz)
if(SUBGRAD_BUILD_CLI OR SUBGRAD_BUILD_EXAMPLES)
  subgrad_header_only(CLI11 CLI11::CLI11 OLDEST 2.1 HEADERS include
                      URL https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.7.2.tar.gz)
endif()

find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
if(SUBGRAD_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
  if(NOT OpenMP_CXX_FOUND)
    message(WARNING "OpenMP was not found, so every op will run on one thread. -DSUBGRAD_OPENMP=OFF accepts that.")
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  # Catch2 has to be compiled, so its project does run. As a subproject it adds neither tests nor install rules.
  FetchContent_Declare(Catch2 URL https://github.com/catchorg/Catch2/archive/refs/tags/v3.5.4.tar.gz TLS_VERIFY ON
                       FIND_PACKAGE_ARGS CONFIG)
  FetchContent_MakeAvailable(Catch2)
endif()
