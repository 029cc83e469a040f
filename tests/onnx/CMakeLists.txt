# What the ONNX tests need beyond the program that the parent folder makes of them.

target_link_libraries(onnx_tests PRIVATE subgrad::onnx ${subgrad_onnx_namespace}onnx)

find_path(SUBGRAD_ONNX_TEST_DATA node/test_abs/model.onnx PATHS /usr/share/libonnx-testdata/data
          DOC "The folder of ONNX's backend tests")
target_compile_definitions(onnx_tests PRIVATE SUBGRAD_ONNX_TEST_DATA="${SUBGRAD_ONNX_TEST_DATA}")
add_test(NAME onnx.conformance COMMAND onnx_tests [onnx_data])
if(NOT SUBGRAD_ONNX_TEST_DATA)
  message(STATUS "ONNX's test data was not found, so its test is disabled; \"make test\" gets it")
  set_tests_properties(onnx.conformance PROPERTIES DISABLED ON)
endif()

if(TARGET subgrad_cli AND SUBGRAD_ONNX_TEST_DATA)
  add_test(NAME onnx.cli_replay COMMAND subgrad_cli replay ${SUBGRAD_ONNX_TEST_DATA}/node/test_cumsum_1d)
  add_test(NAME onnx.cli_show COMMAND subgrad_cli show ${SUBGRAD_ONNX_TEST_DATA}/node/test_cumsum_1d/model.onnx)
  set_tests_properties(onnx.cli_show PROPERTIES PASS_REGULAR_EXPRESSION "y = cumsum")
endif()
