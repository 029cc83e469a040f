# Fails unless each header in the file LIST is under PREFIX/include/subgrad. Those whose path matches WITHOUT belong to a
# component that was not built. check_headers.cmake compiles them.

cmake_minimum_required(VERSION 3.24)

file(STRINGS ${LIST} headers REGEX "^[^#]")
if(WITHOUT)
  list(FILTER headers EXCLUDE REGEX ${WITHOUT})
endif()
foreach(header IN LISTS headers)
  if(NOT EXISTS ${PREFIX}/include/subgrad/${header})
    message(SEND_ERROR " ${header} was released, but is not installed; list its new path in cmake/moved_headers.txt")
  endif()
endforeach()
