# Fails if code in OBJECTS (separated by |), compiled for ISA, could run on a processor that lacks it: through a weak
# symbol that the linker may pick over another ISA's copy, or through an initialiser that runs before the ISA is chosen.

cmake_minimum_required(VERSION 3.24)

string(REPLACE "|" ";" objects "${OBJECTS}")
list(FILTER objects EXCLUDE REGEX "\\.[gp]ch$") # precompiled headers
if(NOT objects)
  message(FATAL_ERROR "No objects to check")
endif()

# The compilers' own helpers for exceptions are the same for every ISA.
set(harmless "DW\\.ref\\.|__clang_call_terminate")

foreach(object IN LISTS objects)
  cmake_path(GET object FILENAME name)

  execute_process(COMMAND ${NM} --defined-only --demangle ${object} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "[][;]" "_" symbols "${symbols}") # these would upset a CMake list
  string(REGEX MATCHALL "[0-9a-f]+ [WVu] [^\n]+" weak "${symbols}")
  list(TRANSFORM weak REPLACE "^[0-9a-f]+ . (.*)$" "\\1")
  list(FILTER weak EXCLUDE REGEX "${ISA}|${harmless}")
  foreach(symbol IN LISTS weak)
    message(SEND_ERROR " ${name}: the weak symbol ${symbol} lacks '${ISA}' in its name")
  endforeach()

  execute_process(COMMAND ${OBJDUMP} --section-headers ${object} OUTPUT_VARIABLE sections COMMAND_ERROR_IS_FATAL ANY)
  if(sections MATCHES " \\.(init_array|ctors)")
    message(SEND_ERROR " ${name} has a static initialiser")
  endif()
endforeach()
