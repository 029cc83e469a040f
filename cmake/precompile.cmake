# xsimd is a precompiled header of the per-ISA files, which takes a third off their time.

# ccache takes it only when it is told to, so their own launcher tells it. Other caches and other compilers do better
# without it.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER MATCHES "(^|/)ccache$" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
     OR NOT PROJECT_IS_TOP_LEVEL)
    return()
  endif()
  set_property(TARGET ${subgrad_isa_targets} PROPERTY CXX_COMPILER_LAUNCHER
               env CCACHE_SLOPPINESS=pch_defines,time_macros ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

foreach(target IN LISTS subgrad_isa_targets)
  target_precompile_headers(${target} PRIVATE <xsimd/xsimd.hpp>)
endforeach()
