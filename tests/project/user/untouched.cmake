# Checks that a subproject left its parent as it was.

# Leaves the entries of the cache that a user could see or set in `result`, as NAME=VALUE.
function(read_cache result)
  get_cmake_property(names CACHE_VARIABLES)
  # subgrad's own entries, and those of what it links, compiles against or was fetched by.
  list(FILTER names EXCLUDE REGEX "^(SUBGRAD_|subgrad_|ZLIB_|OpenMP_|CUDAToolkit_|CUDA_|FETCHCONTENT_|GIT_)")
  set(entries)
  foreach(name IN LISTS names)
    get_property(type CACHE ${name} PROPERTY TYPE)
    if(NOT type STREQUAL "INTERNAL")
      list(APPEND entries "${name}=$CACHE{${name}}")
    endif()
  endforeach()
  set(${result} ${entries} PARENT_SCOPE)
endfunction()

macro(remember_cache)
  read_cache(cache_before)
endmacro()

function(expect_untouched folder)
  read_cache(changes)
  list(REMOVE_ITEM changes ${cache_before})
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^subgrad(_sse2|_avx2|_avx512|_neon)?$")
  get_directory_property(tests DIRECTORY ${folder} TESTS)
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  set(added ${changes} ${targets} ${tests} ${folders})
  if(added)
    message(FATAL_ERROR "Nobody asked subgrad for ${added}")
  endif()
endfunction()
