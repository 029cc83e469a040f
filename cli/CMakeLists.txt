file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
add_executable(subgrad_cli)
set_target_properties(subgrad_cli PROPERTIES OUTPUT_NAME subgrad)
subgrad_warnings(subgrad_cli)
target_link_libraries(subgrad_cli PRIVATE subgrad::subgrad subgrad_cli11)
if(TARGET subgrad::onnx)
  target_link_libraries(subgrad_cli PRIVATE subgrad::onnx)
  set_source_files_properties(onnx_support.cpp PROPERTIES COMPILE_DEFINITIONS SUBGRAD_HAS_ONNX)
endif()
subgrad_sources(subgrad_cli ${cli_sources})
# It only reads flags and prints, so it is compiled for size.
target_compile_options(subgrad_cli PRIVATE $<IF:$<CONFIG:Release>,-Os,-O0>)
# The names of its functions would be a fifth of the program.
target_link_options(subgrad_cli PRIVATE $<$<AND:$<CONFIG:Release>,$<PLATFORM_ID:Linux>>:-s$<SEMICOLON>-Wl,--gc-sections>)
