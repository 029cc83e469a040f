# Checks of the project as a whole. A "rejects" test gives a check a fault, and passes if the check names it.

function(add_script_test name script)
  list(TRANSFORM ARGN PREPEND -D)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} ${ARGN} -P ${CMAKE_CURRENT_SOURCE_DIR}/${script}.cmake)
endfunction()

function(expect_error test pattern)
  set_tests_properties(${test} PROPERTIES PASS_REGULAR_EXPRESSION "CMake Error.*${pattern}")
endfunction()

# Layers

add_script_test(includes check_layers ROOT=${PROJECT_SOURCE_DIR})

function(add_layer_fault name file include)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/layer_faults/${name})
  file(WRITE ${root}/${file} "#include ${include}\n")
  add_script_test(includes_rejects_${name} check_layers ROOT=${root})
  expect_error(includes_rejects_${name} "${file} includes")
endfunction()

add_layer_fault(upward core/kernels/plan.cpp <subgrad/core/tensor.hpp>)
add_layer_fault(sideways train/loop.hpp <subgrad/check/replay.hpp>)
add_layer_fault(relative ops/sum.cpp "\"../io/idx.hpp\"")
add_layer_fault(system io/npy.cpp <unistd.h>)
add_layer_fault(entry_header ops/sum.cpp <subgrad/subgrad.hpp>)

# What the two commands of the README tell a user without apt

if(CMAKE_HOST_UNIX)
  function(add_advice_test system advice)
    add_test(NAME advice_on_${system} COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/check_advice.sh ${PROJECT_SOURCE_DIR}/scripts/setup.sh ${system})
    set_tests_properties(advice_on_${system} PROPERTIES PASS_REGULAR_EXPRESSION "${advice}\n\nexit code 1")
  endfunction()
  add_advice_test(Darwin "xcode-select --install\n  brew install cmake ninja zlib libomp")
  add_advice_test(MINGW64_NT "pacman -S --needed mingw-w64-ucrt-x86_64-gcc [^\n]*-zlib")
endif()

# Per-ISA objects. Sanitizers add initialisers and shared symbols of their own.

if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  function(add_isa_test name isa target)
    add_script_test(${name} check_isa_objects ISA=${isa} NM=${CMAKE_NM} OBJDUMP=${CMAKE_OBJDUMP}
                    "OBJECTS=$<JOIN:$<TARGET_OBJECTS:${target}>,|>")
  endfunction()

  foreach(isa IN LISTS subgrad_isas)
    add_isa_test(isa_objects_${isa} ${isa} subgrad_${isa})
  endforeach()

  add_library(isa_faults OBJECT isa_faults.cpp)
  # clang-tidy gives consumer/ and user/ the flags of this, their nearest neighbour.
  target_link_libraries(isa_faults PRIVATE subgrad::subgrad subgrad_eigen)
  add_isa_test(isa_objects_rejects_weak_symbol avx2 isa_faults)
  expect_error(isa_objects_rejects_weak_symbol "weak symbol untagged")
  add_isa_test(isa_objects_rejects_initialiser avx2 isa_faults)
  expect_error(isa_objects_rejects_initialiser "static initialiser")
endif()

# The demo

if(TARGET maxout)
  add_script_test(maxout_learns_alike_on_any_threads check_maxout MAXOUT=$<TARGET_FILE:maxout>
                  "EMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}")
  if(NOT SUBGRAD_FASHION_MNIST)
    message(STATUS "Fashion-MNIST was not found, so the demo's test is disabled; \"make test\" gets it")
    set_tests_properties(maxout_learns_alike_on_any_threads PROPERTIES DISABLED ON)
  endif()

  add_test(NAME maxout_names_a_missing_file COMMAND maxout --data nowhere)
  set_tests_properties(maxout_names_a_missing_file PROPERTIES PASS_REGULAR_EXPRESSION
                       "nowhere/train-images-idx3-ubyte.gz' cannot be opened")
endif()

# What a shared build exports

if(BUILD_SHARED_LIBS AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  add_script_test(exports check_exports NM=${CMAKE_NM} LIBRARY=$<TARGET_FILE:subgrad> "OBJECTS=$<JOIN:$<TARGET_OBJECTS:subgrad>,|>")
endif()

# The installed package

if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_script_test(installed_package check_install BUILD=${PROJECT_BINARY_DIR} CONFIG=$<CONFIG>
                WORK=${CMAKE_CURRENT_BINARY_DIR}/installed "GENERATOR=${CMAKE_GENERATOR}" CXX=${CMAKE_CXX_COMPILER}
                "CXX_FLAGS=${CMAKE_CXX_FLAGS}" "LINKER_FLAGS=${CMAKE_EXE_LINKER_FLAGS}" HAS_CLI=$<TARGET_EXISTS:subgrad_cli>
                HAS_MPI=$<TARGET_EXISTS:subgrad_mpi> HAS_ONNX=$<TARGET_EXISTS:subgrad_onnx>
                HAS_IMAGES=$<TARGET_EXISTS:subgrad_images> UNITY=${SUBGRAD_UNITY})
set_tests_properties(installed_package PROPERTIES ENVIRONMENT "${mpi_environment}" FIXTURES_SETUP install)

find_path(SUBGRAD_DLPACK_HEADERS dlpack/dlpack.h)
set(wrapped $<$<BOOL:${SUBGRAD_DLPACK_HEADERS}>:${SUBGRAD_DLPACK_HEADERS}>
            $<TARGET_PROPERTY:subgrad_eigen,INTERFACE_INCLUDE_DIRECTORIES>
            $<TARGET_PROPERTY:Catch2::Catch2,INTERFACE_INCLUDE_DIRECTORIES> ${MPI_CXX_INCLUDE_DIRS})
list(JOIN wrapped | wrapped)
add_script_test(headers_compile_alone check_headers "PREFIX=${CMAKE_CURRENT_BINARY_DIR}/installed/moved here"
                CXX=${CMAKE_CXX_COMPILER} HAS_DLPACK=$<BOOL:${SUBGRAD_DLPACK_HEADERS}> "INCLUDES=$<JOIN:${wrapped},|>")
set_tests_properties(headers_compile_alone PROPERTIES FIXTURES_REQUIRED install)

set(released LIST=${CMAKE_CURRENT_SOURCE_DIR}/released_headers.txt)
add_script_test(released_headers_stay check_released_headers "PREFIX=${CMAKE_CURRENT_BINARY_DIR}/installed/moved here"
                ${released} "WITHOUT=^$$<$<NOT:$<TARGET_EXISTS:subgrad_mpi>>:|mpi>$<$<NOT:$<TARGET_EXISTS:subgrad_onnx>>:|onnx>")
set_tests_properties(released_headers_stay PROPERTIES FIXTURES_REQUIRED install)

set(root ${CMAKE_CURRENT_BINARY_DIR}/header_fault)
add_script_test(released_headers_rejects_a_gap check_released_headers PREFIX=${root} ${released})
expect_error(released_headers_rejects_a_gap "ops/reduce.hpp was released")
file(WRITE ${root}/include/subgrad/dependent.hpp "std::string name();\n")
add_script_test(headers_rejects_missing_include check_headers PREFIX=${root} CXX=${CMAKE_CXX_COMPILER})
set_tests_properties(headers_rejects_missing_include PROPERTIES PASS_REGULAR_EXPRESSION "dependent.hpp.*CMake Error")
