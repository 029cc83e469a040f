# Precompiled headers, which take a third off a cold build. They hold standard and outside headers only, so that an edit
# of ours rebuilds no more than it must.

# ccache takes them only when it is told to, so the library's own launcher tells it. Other caches, other compilers and
# the tests do better without them.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER MATCHES "(^|/)ccache$" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
     OR NOT PROJECT_IS_TOP_LEVEL)
    return()
  endif()
  list(TRANSFORM subgrad_isas PREPEND subgrad_ OUTPUT_VARIABLE isa_targets)
  set_property(TARGET subgrad ${isa_targets} PROPERTY CXX_COMPILER_LAUNCHER
               env CCACHE_SLOPPINESS=pch_defines,time_macros ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

set(standard_headers <algorithm> <atomic> <cmath> <functional> <map> <memory> <mutex> <numeric> <optional> <ostream>
                     <span> <string> <unordered_map> <variant> <vector>)
target_precompile_headers(subgrad PRIVATE ${standard_headers})
foreach(isa IN LISTS subgrad_isas)
  target_precompile_headers(subgrad_${isa} PRIVATE <xsimd/xsimd.hpp>)
endforeach()

if(TARGET ops_tests AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_precompile_headers(ops_tests PRIVATE ${standard_headers} <iostream> ${PROJECT_SOURCE_DIR}/tests/support/catch.hpp)
  get_directory_property(programs DIRECTORY tests BUILDSYSTEM_TARGETS)
  list(FILTER programs INCLUDE REGEX "_tests$")
  # The components' tests have flags of their own.
  list(FILTER programs EXCLUDE REGEX "^(ops|mpi|onnx|images|published)_")
  foreach(program IN LISTS programs)
    target_precompile_headers(${program} REUSE_FROM ops_tests)
  endforeach()
endif()
