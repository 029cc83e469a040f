# One libFuzzer program for each reader; see docs/limits.md. The `fuzz` preset adds the sanitizers.

set(readers npy safetensors idx cases grids graphs)
set(libraries subgrad)
if(TARGET subgrad_onnx)
  list(APPEND readers onnx)
  list(APPEND libraries subgrad_onnx)
endif()

# The vector loops get no counters: they branch on sizes alone.
foreach(library IN LISTS libraries)
  target_compile_options(${library} PRIVATE -O1 -fsanitize=fuzzer-no-link)
endforeach()
foreach(isa IN LISTS subgrad_isas)
  target_compile_options(subgrad_${isa} PRIVATE -O1)
endforeach()

foreach(reader IN LISTS readers)
  add_executable(fuzz_${reader} ${reader}.cpp)
  subgrad_warnings(fuzz_${reader})
  target_link_libraries(fuzz_${reader} PRIVATE ${libraries} subgrad_json -fsanitize=fuzzer)
endforeach()

add_library(fuzz_json_mutator OBJECT json_mutator.cpp)
subgrad_warnings(fuzz_json_mutator)
target_link_libraries(fuzz_json_mutator PRIVATE subgrad)
foreach(reader cases grids graphs)
  target_link_libraries(fuzz_${reader} PRIVATE fuzz_json_mutator)
endforeach()

add_executable(fuzz_seeds seeds.cpp)
subgrad_warnings(fuzz_seeds)
target_link_libraries(fuzz_seeds PRIVATE ${libraries} subgrad_json ZLIB::ZLIB)
if(TARGET subgrad_onnx)
  target_sources(fuzz_onnx PRIVATE onnx_mutator.cpp)
  target_link_libraries(fuzz_onnx PRIVATE ${subgrad_onnx_namespace}onnx_proto)
  target_compile_definitions(fuzz_seeds PRIVATE SUBGRAD_HAS_ONNX)
endif()
