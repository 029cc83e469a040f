# The target gpu_kit packs the tests and the benchmark of devices for a machine that has a card, and no packages;
# see docs/device-tests.md.

if(NOT TARGET gpu_tests OR NOT TARGET subgrad_cli OR NOT TARGET maxout)
  return()
endif()

# That machine has no MPI.
foreach(example cnn transformer)
  add_executable(${example}_alone EXCLUDE_FROM_ALL examples/${example}.cpp)
  target_link_libraries(${example}_alone PRIVATE subgrad::subgrad subgrad_cli11 subgrad_without_mpi)
  target_compile_definitions(${example}_alone PRIVATE DEFAULT_DATA="data")
endforeach()

set(subgrad_kit_targets subgrad_cli gpu_tests programs_tests maxout cnn_alone transformer_alone custom_op)
if(TARGET device_bench)
  list(APPEND subgrad_kit_targets device_bench)
endif()
list(TRANSFORM subgrad_kit_targets REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE subgrad_kit_programs)
add_custom_target(gpu_kit DEPENDS ${subgrad_kit_targets} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM USES_TERMINAL
                  COMMAND scripts/gpu_kit/pack.sh build/gpu-kit ${SUBGRAD_FASHION_MNIST} ${subgrad_kit_programs})
