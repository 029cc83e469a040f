# Runs at install time. A header is public if an entry header in include/subgrad/ reaches it, and only those are copied,
# with the forwards from their old paths.

cmake_policy(VERSION 3.24)

function(subgrad_install_headers source_dir destination)
  set(pending ${ARGN})
  set(installed)
  while(pending)
    list(POP_FRONT pending header)
    if(header IN_LIST installed)
      continue()
    endif()
    list(APPEND installed ${header})

    cmake_path(GET header PARENT_PATH folder)
    if(folder)
      set(path ${source_dir}/${header})
    else()
      set(path ${source_dir}/include/subgrad/${header})
    endif()
    file(INSTALL ${path} DESTINATION ${destination}/subgrad/${folder})

    file(STRINGS ${path} includes REGEX "^#include <subgrad/")
    list(TRANSFORM includes REPLACE "^#include <subgrad/([^>]+)>.*" "\\1")
    list(APPEND pending ${includes})
  endwhile()

  file(GLOB_RECURSE forwards RELATIVE ${subgrad_forwards_dir} ${subgrad_forwards_dir}/*.hpp)
  foreach(forward IN LISTS forwards)
    file(READ ${subgrad_forwards_dir}/${forward} content)
    if(content MATCHES "<subgrad/([^>]+)>" AND CMAKE_MATCH_1 IN_LIST installed)
      cmake_path(GET forward PARENT_PATH folder)
      file(INSTALL ${subgrad_forwards_dir}/${forward} DESTINATION ${destination}/${folder})
    endif()
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

cmake_path(ABSOLUTE_PATH subgrad_header_dir BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/")
subgrad_install_headers(${subgrad_source_dir} ${subgrad_header_dir} ${subgrad_entry_headers})
