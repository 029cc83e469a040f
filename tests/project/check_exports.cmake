# Fails unless LIBRARY exports each function of the public namespace that OBJECTS define, and nothing of the kernels or of
# another library.

cmake_minimum_required(VERSION 3.24)

function(symbols result)
  execute_process(COMMAND ${NM} --defined-only --extern-only ${ARGN} OUTPUT_VARIABLE listed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[A-Za-z] _Z[^@\n]+" listed "${listed}")
  set(${result} ${listed} PARENT_SCOPE)
endfunction()

symbols(exported --dynamic ${LIBRARY})
set(strays ${exported})
list(FILTER strays EXCLUDE REGEX "^. _Z[A-Z]*(Thn?[0-9]+_NK?)?7subgrad")
set(kernels ${exported})
list(FILTER kernels INCLUDE REGEX "^. _ZNK?7subgrad6detail(7kernels3[cg]pu|7checker|5plans)")
if(strays OR kernels)
  message(FATAL_ERROR "${LIBRARY} exports ${strays} ${kernels}")
endif()

string(REPLACE | ";" objects ${OBJECTS})
symbols(public ${objects})
list(FILTER public INCLUDE REGEX "^T _ZNK?7subgrad")
list(FILTER public EXCLUDE REGEX "6detail")
list(LENGTH public count)
list(REMOVE_ITEM public ${exported})
if(public OR count EQUAL 0)
  message(FATAL_ERROR "Of ${count} public functions, ${LIBRARY} lacks ${public}")
endif()
