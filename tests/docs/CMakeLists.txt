# Runs the examples of the manual, and keeps its generated pages fresh. CONTRIBUTING.md has the rules.

file(GLOB_RECURSE pages CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/docs/*.md)
list(APPEND pages README.md CONTRIBUTING.md)
list(TRANSFORM pages PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE page_files)
set(here ${CMAKE_CURRENT_BINARY_DIR})

add_library(docs_parsers STATIC extract.cpp markdown.cpp text.cpp)
target_compile_features(docs_parsers PUBLIC cxx_std_20)
target_compile_options(docs_parsers PUBLIC -O0)
add_executable(docs_tool tool.cpp)
target_link_libraries(docs_tool PRIVATE docs_parsers)

add_executable(docs_tests pages_test.cpp)
target_include_directories(docs_tests PRIVATE ${here})
target_link_libraries(docs_tests PRIVATE docs_parsers test_support)
add_test(NAME docs COMMAND docs_tests)
foreach(target docs_parsers docs_tool docs_tests)
  subgrad_warnings(${target})
endforeach()

list(JOIN pages "\n" page_lines)
file(GENERATE OUTPUT paths.hpp CONTENT "#pragma once
#include <string>
inline const std::string root = \"${PROJECT_SOURCE_DIR}/\";
inline const std::string programs_folder = \"${here}/\";
inline const std::string cli_folder = \"${PROJECT_BINARY_DIR}/cli\";
inline const std::string pages = R\"(${page_lines})\";
")

# The rest runs the program from a shell.
if(NOT TARGET subgrad_cli OR CMAKE_CROSSCOMPILING)
  return()
endif()

# Adds a test that fails unless the file in docs/ is what the command prints, and a step of update_docs that makes it so.
add_custom_target(update_docs)
add_dependencies(update_docs subgrad_cli)
function(generated_page name file)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/generated_page.cmake)
  list(JOIN ARGN "," command)
  add_test(NAME docs.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${CMAKE_COMMAND} -DCOMMAND=${command} -DFILE=docs/${file} -P ${script})
  add_custom_command(TARGET update_docs POST_BUILD WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DCOMMAND=${command} -DFILE=docs/${file} -DUPDATE=ON -P ${script})
endfunction()
generated_page(op_list ops.md $<TARGET_FILE:subgrad_cli> ops --markdown)
generated_page(case_schema case.schema.json $<TARGET_FILE:subgrad_cli> schema)

# Each block with a main is a program, with a script that starts it: on two ranks, if it is for MPI and there is one.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
set(program_sources)
foreach(page IN LISTS pages)
  # As program_name in extract.cpp has it.
  string(REGEX REPLACE "^docs/|\\.md$" "" stem ${page})
  string(REPLACE "/" "_" stem ${stem})
  file(STRINGS ${PROJECT_SOURCE_DIR}/${page} mains REGEX "^int main\\(")
  file(STRINGS ${PROJECT_SOURCE_DIR}/${page} mpi_includes REGEX "^#include <subgrad/mpi.hpp>")
  set(library subgrad::subgrad)
  set(launcher)
  if(mpi_includes AND TARGET subgrad::mpi)
    set(library subgrad::mpi)
    string(JOIN " " launcher env ${mpi_environment} SUBGRAD_NUM_THREADS=1 ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2)
  elseif(mpi_includes)
    set(library subgrad_without_mpi)
  endif()
  set(number 0)
  foreach(main IN LISTS mains)
    math(EXPR number "${number} + 1")
    set(program docs_${stem}_${number})
    list(APPEND program_sources ${here}/${program}.cpp)
    add_executable(${program} ${here}/${program}.cpp)
    target_compile_options(${program} PRIVATE -O0)
    target_link_libraries(${program} PRIVATE ${library})
    subgrad_warnings(${program})
    add_dependencies(${program} docs_sources)
    add_dependencies(docs_tests ${program})
    file(GENERATE OUTPUT ${program}.sh CONTENT "${launcher} '$<TARGET_FILE:${program}>'")
  endforeach()
endforeach()

add_custom_command(OUTPUT examples.cpp ${program_sources} DEPENDS docs_tool ${page_files} VERBATIM
                   COMMAND docs_tool ${here} ${pages} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_custom_target(docs_sources DEPENDS examples.cpp)
add_dependencies(docs_tests docs_sources subgrad_cli)
target_sources(docs_tests PRIVATE reader.cpp ${here}/examples.cpp)
target_link_libraries(docs_tests PRIVATE subgrad_eigen)
# An example may leave a result unused, and take a name of the one before it.
set_source_files_properties(${here}/examples.cpp PROPERTIES COMPILE_OPTIONS -w)
if(TARGET subgrad::onnx)
  target_link_libraries(docs_tests PRIVATE subgrad::onnx)
  target_compile_definitions(docs_tests PRIVATE SUBGRAD_HAS_ONNX)
endif()
if(TARGET subgrad::images)
  target_link_libraries(docs_tests PRIVATE subgrad::images)
  target_compile_definitions(docs_tests PRIVATE SUBGRAD_HAS_IMAGES)
endif()
