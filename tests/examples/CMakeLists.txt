# Short runs of the examples. The demo's is in tests/project.

foreach(example cnn transformer chamfer radiance)
  add_test(NAME ${example}_learns
           COMMAND ${CMAKE_COMMAND} -DEXAMPLE=${example} -DPROGRAM=$<TARGET_FILE:${example}>
                   -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${example} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_example.cmake)
endforeach()
if(NOT SUBGRAD_FASHION_MNIST)
  set_tests_properties(cnn_learns PROPERTIES DISABLED ON)
endif()
