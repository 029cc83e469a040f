# The sources of a folder are compiled as one file. Most of the time goes into the headers and templates that they share,
# so this takes about a quarter as long. In return, no two files of a folder may have a helper of the same name.

# subgrad_sources(TARGET SOURCE... [OPTIMISE -Os])
function(subgrad_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" OPTIMISE "")
  set(units)
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source)
    get_property(has_options SOURCE ${source} PROPERTY COMPILE_OPTIONS SET)
    get_property(has_definitions SOURCE ${source} PROPERTY COMPILE_DEFINITIONS SET)
    if(NOT SUBGRAD_UNITY OR has_options OR has_definitions)
      target_sources(${target} PRIVATE ${source})
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS ${arg_OPTIMISE})
    else()
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(MAKE_C_IDENTIFIER "${folder}${arg_OPTIMISE}" unit)
      list(APPEND units ${unit})
      string(APPEND includes_of_${unit} "#include \"${source}\"\n")
    endif()
  endforeach()

  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    set(file ${CMAKE_CURRENT_BINARY_DIR}/unity/${target}/${unit}.cpp)
    file(CONFIGURE OUTPUT ${file} CONTENT "@includes_of_${unit}@" @ONLY)
    target_sources(${target} PRIVATE ${file})
    # These would take the sources for headers, and the helpers of one for globals of the next.
    set_property(SOURCE ${file} PROPERTY COMPILE_OPTIONS ${arg_OPTIMISE}
                                $<IF:$<CXX_COMPILER_ID:GNU>,-Wno-subobject-linkage,-Wno-shadow>)
  endforeach()
endfunction()
