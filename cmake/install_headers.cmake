# Runs at install time. It copies the public headers, and the forwards from their old paths.

cmake_policy(VERSION 3.24)
include(${CMAKE_CURRENT_LIST_DIR}/public_headers.cmake)

function(subgrad_install_headers source_dir destination)
  subgrad_reached_headers(installed ${source_dir} ${ARGN})
  foreach(name IN LISTS installed)
    cmake_path(GET name PARENT_PATH folder)
    subgrad_header_file(file ${source_dir} ${name})
    file(INSTALL ${file} DESTINATION ${destination}/subgrad/${folder})
  endforeach()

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
