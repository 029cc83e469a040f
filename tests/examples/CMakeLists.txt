# Short runs of the examples. The demo's is in tests/project.

if(NOT SUBGRAD_BUILD_EXAMPLES)
  return()
endif()

foreach(example cnn transformer chamfer radiance unet)
  add_test(NAME ${example}_learns
           COMMAND ${CMAKE_COMMAND} -DEXAMPLE=${example} -DPROGRAM=$<TARGET_FILE:${example}> "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}"
                   -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${example} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_example.cmake)
endforeach()

if(TARGET subgrad::mpi)
  set_tests_properties(cnn_learns transformer_learns PROPERTIES ENVIRONMENT "${mpi_environment}")
  foreach(example cnn transformer)
    add_test(NAME ${example}_learns_on_3_ranks
             COMMAND ${CMAKE_COMMAND} -DEXAMPLE=${example} -DPROGRAM=$<TARGET_FILE:${example}> -DRANKS=3
                     -DMPIEXEC=${MPIEXEC_EXECUTABLE} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${example}_on_ranks
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/check_example.cmake)
    set_tests_properties(${example}_learns_on_3_ranks PROPERTIES PROCESSORS 3 TIMEOUT 300
                         ENVIRONMENT "${mpi_environment};SUBGRAD_NUM_THREADS=1")
  endforeach()
  list(APPEND need_images cnn_learns_on_3_ranks)
endif()

if(NOT SUBGRAD_FASHION_MNIST)
  set_tests_properties(cnn_learns ${need_images} PROPERTIES DISABLED ON)
endif()

# Each example ends as the program does: with 2 for a flag or a device that it cannot use.
get_directory_property(examples DIRECTORY ${PROJECT_SOURCE_DIR}/examples BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM examples language_models tie_rules)
foreach(example IN LISTS examples)
  set(command ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${example}>)
  set(expect -DEXIT=2 -P ${PROJECT_SOURCE_DIR}/tests/cli/expect.cmake)
  add_test(NAME ${example}_refuses_a_flag COMMAND ${CMAKE_COMMAND} "-DCOMMAND=${command};--no-such-flag" -DOUTPUT=--help ${expect})
  if(example MATCHES "^(maxout|cnn|custom_op|chat)$")
    add_test(NAME ${example}_refuses_a_device
             COMMAND ${CMAKE_COMMAND} "-DCOMMAND=${command};--device;abacus" "-DOUTPUT=${example}: " ${expect})
    set_tests_properties(${example}_refuses_a_device PROPERTIES ENVIRONMENT "${mpi_environment}")
  endif()
endforeach()

# PyTorch gives these digits, with its MultivariateNormal for the loss and linalg.solve for the predictions.
add_test(NAME gaussian_process_matches_pytorch COMMAND gaussian_process)
add_test(NAME gaussian_process_compiled COMMAND gaussian_process --compile)
string(JOIN "\n" pytorch_output "^step 0: loss 1.003801" "step 50: loss -0.407498" "step 100: loss -0.413232"
       "f.2.5. is 0.610385, give or take 0.026378" "f.7.5. is 0.859084, give or take 0.026378"
       "f.12.0. is -1.460924, give or take 0.662610\n$")
set_tests_properties(gaussian_process_matches_pytorch gaussian_process_compiled
                     PROPERTIES PASS_REGULAR_EXPRESSION "${pytorch_output}")

# The programs for published models, on small stand-ins. "make models" runs them on the real ones, with tests/models.
if(TARGET classify AND TARGET chat AND TARGET test_support AND NOT CMAKE_CROSSCOMPILING)
  add_executable(published_tests published_test.cpp)
  subgrad_warnings(published_tests)
  target_link_libraries(published_tests PRIVATE test_support language_models subgrad::images subgrad::onnx)
  target_include_directories(published_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples)
  target_compile_definitions(published_tests PRIVATE EXAMPLES_DIR="$<TARGET_FILE_DIR:chat>")
  add_dependencies(published_tests classify chat finetune)
  add_test(NAME examples.published COMMAND published_tests)

  add_executable(model_probe ../models/probe.cpp)
  subgrad_warnings(model_probe)
  target_link_libraries(model_probe PRIVATE language_models subgrad::images)
  target_include_directories(model_probe PRIVATE ${PROJECT_SOURCE_DIR}/examples)
endif()
