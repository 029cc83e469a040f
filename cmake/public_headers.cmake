# A header is public if an entry header in include/subgrad/ reaches it. The install and the exports both follow this.

# The file of the header that is included as <subgrad/NAME>.
function(subgrad_header_file result source_dir name)
  if(name MATCHES /)
    set(${result} ${source_dir}/${name} PARENT_SCOPE)
  else()
    set(${result} ${source_dir}/include/subgrad/${name} PARENT_SCOPE)
  endif()
endfunction()

# The names of the headers of ours that a file includes.
function(subgrad_includes_of result file)
  file(STRINGS ${file} includes REGEX "^#include <subgrad/")
  list(TRANSFORM includes REPLACE "^#include <subgrad/([^>]+)>.*" "\\1")
  set(${result} ${includes} PARENT_SCOPE)
endfunction()

# The names that follow `source_dir`, and those of all the headers that they reach.
function(subgrad_reached_headers result source_dir)
  set(pending ${ARGN})
  set(reached)
  while(pending)
    list(POP_FRONT pending name)
    if(NOT name IN_LIST reached)
      list(APPEND reached ${name})
      subgrad_header_file(file ${source_dir} ${name})
      subgrad_includes_of(includes ${file})
      list(APPEND pending ${includes})
    endif()
  endwhile()
  set(${result} ${reached} PARENT_SCOPE)
endfunction()
