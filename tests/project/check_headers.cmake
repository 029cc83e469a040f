# Fails unless each header under PREFIX/include compiles as the only include of a file. INCLUDES (separated by |) are the
# folders of the libraries that some of them wrap.

cmake_minimum_required(VERSION 3.24)

file(GLOB_RECURSE headers ${PREFIX}/include/*.hpp)
if(NOT headers)
  message(FATAL_ERROR "No headers under ${PREFIX}/include")
endif()

if(NOT HAS_DLPACK)
  list(FILTER headers EXCLUDE REGEX "/dlpack\\.hpp$")
endif()

# A header that another includes before anything else is compiled alone on the way, which saves time.
set(needed ${headers})
foreach(header IN LISTS headers)
  file(STRINGS ${header} first REGEX "^#(include|if)" LIMIT_COUNT 1)
  if(first MATCHES "^#include <(subgrad/[^>]+)>")
    list(REMOVE_ITEM needed ${PREFIX}/include/${CMAKE_MATCH_1})
  endif()
endforeach()

string(REPLACE "|" ";" folders "${INCLUDES}")
list(FILTER folders EXCLUDE REGEX "^(/usr/include)?$")
list(TRANSFORM folders PREPEND -I)
execute_process(COMMAND ${CXX} -std=c++20 -fsyntax-only -w -DOMPI_SKIP_MPICXX -I${PREFIX}/include ${folders} -x c++ ${needed}
                COMMAND_ERROR_IS_FATAL ANY)
