# Precompiled headers, which take a third off a cold build. They hold standard and outside headers only, so that an edit
# of ours rebuilds no more than it must. A compiler cache does better without them.

if(CMAKE_CXX_COMPILER_LAUNCHER)
  return()
endif()

set(standard_headers <algorithm> <atomic> <cmath> <functional> <map> <memory> <mutex> <numeric> <optional> <ostream>
                     <span> <string> <unordered_map> <variant> <vector>)
target_precompile_headers(subgrad PRIVATE ${standard_headers})
foreach(isa IN LISTS subgrad_isas)
  target_precompile_headers(subgrad_${isa} PRIVATE <xsimd/xsimd.hpp>)
endforeach()

if(TARGET ops_tests)
  target_precompile_headers(ops_tests PRIVATE ${standard_headers} <iostream> ${PROJECT_SOURCE_DIR}/tests/support/catch.hpp)
  get_directory_property(programs DIRECTORY tests BUILDSYSTEM_TARGETS)
  list(FILTER programs INCLUDE REGEX "_tests$")
  # The components' tests have flags of their own.
  list(FILTER programs EXCLUDE REGEX "^(ops|mpi|onnx)_")
  foreach(program IN LISTS programs)
    target_precompile_headers(${program} REUSE_FROM ops_tests)
  endforeach()
endif()
