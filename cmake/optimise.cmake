# Adds the sources of the core, once the other files have given some of them flags of their own.

# Most sources only string kernels and ops together, so they are compiled for size. These are not: the core and the tape,
# the ops whose tiny calls count, and what large files, runs and the checker's own arithmetic go through.
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  set(subgrad_cold_sources ${subgrad_sources})
  foreach(hot "^(core|autograd|train/(optim|data))/" "^ops/elementwise/(arithmetic|functions|map|minimum|slope)\\."
              "^ops/(shape/(copies|views)|reduce/(extremes|reduction|scan|sum)|index/resample)\\."
              "/(compare|reals|hull|json|tensor_json|safetensors_json|execute|executable|graph_run|table|matmul)\\.")
    list(FILTER subgrad_cold_sources EXCLUDE REGEX ${hot})
  endforeach()
  list(REMOVE_ITEM subgrad_sources ${subgrad_cold_sources})
  subgrad_sources(subgrad ${subgrad_cold_sources} OPTIMISE -Os)
endif()
subgrad_sources(subgrad ${subgrad_sources})
