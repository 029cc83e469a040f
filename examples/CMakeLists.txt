set(debian_data /usr/share/datasets/fashion-mnist)
find_path(SUBGRAD_FASHION_MNIST NAMES t10k-labels-idx1-ubyte.gz t10k-labels-idx1-ubyte
          PATHS ${debian_data} ${PROJECT_SOURCE_DIR}/build/data/fashion-mnist NO_DEFAULT_PATH
          DOC "The folder with the four Fashion-MNIST files")

# The library does the work, and optimising CLI11 in full would double the time that each example takes to build.
function(add_example name)
  add_executable(${name} ${name}.cpp)
  subgrad_warnings(${name})
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(${name} PRIVATE subgrad::subgrad subgrad_cli11 ${ARGN})
endfunction()

foreach(example tie_rules maxout cnn transformer chamfer radiance unet custom_op graph_network gaussian_process)
  add_example(${example})
endforeach()

foreach(example cnn transformer)
  target_link_libraries(${example} PRIVATE $<IF:$<TARGET_EXISTS:subgrad_mpi>,subgrad_mpi,subgrad_without_mpi>)
endforeach()

set(default_data $<IF:$<BOOL:${SUBGRAD_FASHION_MNIST}>,${SUBGRAD_FASHION_MNIST},${debian_data}>)
set_source_files_properties(maxout.cpp cnn.cpp PROPERTIES COMPILE_DEFINITIONS DEFAULT_DATA="${default_data}")

if(subgrad_testing)
  add_test(NAME examples.custom_op COMMAND custom_op)
  # PyTorch gives these values from the same first weights, with scatter_reduce in place of segment_max.
  add_test(NAME examples.graph_network COMMAND graph_network)
  add_test(NAME examples.graph_network_compiled COMMAND graph_network --compile)
  set(losses "step 0: loss 0.707.\nstep 25: loss 0.262.\nstep 50: loss 0.07(09|10)\nstep 75: loss 0.032.\nstep 100: loss 0.0(199|200)")
  set_tests_properties(examples.graph_network examples.graph_network_compiled
                       PROPERTIES PASS_REGULAR_EXPRESSION "^${losses}\n[^\n]*: . 8 19 24 25.\n$")
  add_test(NAME examples.tie_rules COMMAND tie_rules)
  set(passes "[^\n]*\npassed .subgradient.[^\n]*\n\n")
  set_tests_properties(examples.tie_rules PROPERTIES PASS_REGULAR_EXPRESSION
                       "^split${passes}first${passes}last${passes}all[^\n]*\nfailed .not_a_subgradient.")
endif()

# The programs for published models.

if(TARGET subgrad::images AND TARGET subgrad::onnx)
  add_example(classify subgrad::images subgrad::onnx subgrad_json)
endif()

find_path(SUBGRAD_PCRE2_HEADERS pcre2.h)
find_library(SUBGRAD_PCRE2_LIBRARY pcre2-8)
if(NOT SUBGRAD_PCRE2_HEADERS OR NOT SUBGRAD_PCRE2_LIBRARY)
  message(STATUS "PCRE2 was not found, so the examples chat and finetune are left out")
  return()
endif()
add_library(language_models STATIC)
subgrad_sources(language_models language/adapter.cpp language/chat_format.cpp language/llama.cpp language/tokenizer.cpp
                language/training_data.cpp)
subgrad_warnings(language_models)
target_include_directories(language_models SYSTEM PRIVATE ${SUBGRAD_PCRE2_HEADERS})
target_link_libraries(language_models PUBLIC subgrad::subgrad subgrad_json PRIVATE ${SUBGRAD_PCRE2_LIBRARY})
add_example(chat language_models)
add_example(finetune language_models)
