# Fails if a file under ROOT includes one from a higher layer, or from another folder of its own layer, or if
# it includes a header of the operating system outside core/base/system/.

cmake_minimum_required(VERSION 3.24)

# Each folder and its height. A folder comes before the one that holds it.
set(folders core/base core/kernels/cpu core/kernels/gpu core/kernels core autograd ops io transforms graph train check onnx
            images include cli)
set(heights 0 2 2 1 3 4 5 6 6 7 8 8 9 9 10 11)

# Sets <prefix>_folder and <prefix>_height for a path from the root. Anything outside the layers is above them all.
function(locate path prefix)
  foreach(folder height IN ZIP_LISTS folders heights)
    if(path MATCHES "^${folder}/")
      set(${prefix}_folder ${folder} PARENT_SCOPE)
      set(${prefix}_height ${height} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  set(${prefix}_folder "" PARENT_SCOPE)
  set(${prefix}_height 100 PARENT_SCOPE)
endfunction()

set(patterns)
foreach(folder IN LISTS folders)
  list(APPEND patterns ${ROOT}/${folder}/*.hpp ${ROOT}/${folder}/*.cpp)
endforeach()
file(GLOB_RECURSE files RELATIVE ${ROOT} ${patterns})
list(REMOVE_DUPLICATES files)
if(NOT files)
  message(FATAL_ERROR "No sources under ${ROOT}")
endif()

foreach(file IN LISTS files)
  file(STRINGS ${ROOT}/${file} lines REGEX "^ *# *include *<(sys/.*|dlfcn|fcntl|io|malloc|poll|pthread|sched|spawn|unistd|windows)\\.h>")
  if(lines AND NOT file MATCHES "^core/base/system/")
    message(SEND_ERROR " ${file} includes a header of the operating system, which is for core/base/system/: ${lines}")
  endif()

  locate(${file} from)
  file(STRINGS ${ROOT}/${file} lines REGEX "^ *# *include *(<subgrad/|\")")
  foreach(line IN LISTS lines)
    if(line MATCHES "<subgrad/([^/>]+)>")
      set(included include/subgrad/${CMAKE_MATCH_1})
    elseif(line MATCHES "<subgrad/([^>]+)>")
      set(included ${CMAKE_MATCH_1})
    elseif(line MATCHES "\"([^\"]+)\"")
      set(included ${file}/../${CMAKE_MATCH_1})
    else()
      continue()
    endif()
    cmake_path(NORMAL_PATH included)
    locate(${included} to)
    if(NOT to_folder STREQUAL from_folder AND to_height GREATER_EQUAL from_height)
      message(SEND_ERROR " ${file} includes ${included}, which is not in a lower layer")
    endif()
  endforeach()
endforeach()
