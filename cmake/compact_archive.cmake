# Runs at install time, and writes a static library again in less space.
#
# Each object file has its own copy of every inline function that it uses, which makes up a quarter of an archive. So the
# objects of a folder that programs use as a whole, or not at all, are linked into one. The others stay apart, since a
# program should hold only the ops and layers that it calls.

function(subgrad_compact_archive archive objects)
  cmake_path(GET archive FILENAME name)
  set(work "${subgrad_binary_dir}/compact/${name}")
  file(REMOVE_RECURSE "${work}")
  file(MAKE_DIRECTORY "${work}")
  list(FILTER objects INCLUDE REGEX "\\.o$")
  list(REMOVE_DUPLICATES objects)
  set(members "")
  set(folders "")
  # Each folder under the first of these makes an object, and each of the second makes one with all that is under it.
  set(by_folder "(graph|images|onnx|train/(mpi|optim|report)|transforms/(batching|compile))(/[a-z_/]+)?")
  set(as_one "autograd/engine|check|core/base|core/kernels/[cg]pu|io|ops/elementwise")
  foreach(object IN LISTS objects)
    if(object MATCHES "/(eigen_factors|fft|triangular)\\.cpp") # only their own ops call these kernels
      list(APPEND members "${object}")
    elseif(object MATCHES "\\.dir/+(\\./)?((${by_folder})/[^/]+$|(${as_one})/)")
      string(REGEX REPLACE "/[^/]*$" "" folder ${CMAKE_MATCH_2})
      string(REPLACE / _ folder ${folder})
      list(APPEND folders ${folder})
      list(APPEND objects_of_${folder} "${object}")
    else()
      list(APPEND members "${object}")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    execute_process(COMMAND "${subgrad_linker}" -r ${objects_of_${folder}} -o "${work}/${folder}.o" COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND members "${work}/${folder}.o")
  endforeach()
  execute_process(COMMAND "${subgrad_ar}" qcs "${work}/${name}" ${members} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "${subgrad_strip}" --strip-unneeded "${work}/${name}" -o "${archive}" COMMAND_ERROR_IS_FATAL ANY)
  file(REMOVE_RECURSE "${work}")
endfunction()
