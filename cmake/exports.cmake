# What a shared build exports: the declarations of the public headers, and those of the internal headers through which
# the components and the program reach the core. The rest is hidden.
#
# No declaration is marked. The libraries instead find each of those headers through a wrapper that makes it visible.

if(NOT BUILD_SHARED_LIBS)
  return()
elseif(WIN32)
  # Each DLL would have its own copy of the thread-local state in the headers, such as that of NoGrad.
  message(FATAL_ERROR "On Windows subgrad is a static library; turn BUILD_SHARED_LIBS off for it")
endif()

include(${CMAKE_CURRENT_LIST_DIR}/public_headers.cmake)
file(GLOB subgrad_exported RELATIVE ${PROJECT_SOURCE_DIR}/include/subgrad ${PROJECT_SOURCE_DIR}/include/subgrad/*.hpp)
foreach(folder cli images onnx train/mpi)
  file(GLOB_RECURSE files ${PROJECT_SOURCE_DIR}/${folder}/*pp)
  foreach(file IN LISTS files)
    subgrad_includes_of(includes ${file})
    list(FILTER includes EXCLUDE REGEX "^${folder}/")
    list(APPEND subgrad_exported ${includes})
  endforeach()
endforeach()
subgrad_reached_headers(subgrad_exported ${PROJECT_SOURCE_DIR} ${subgrad_exported})

set(subgrad_wrappers_dir ${PROJECT_BINARY_DIR}/exported)
foreach(name IN LISTS subgrad_exported)
  subgrad_header_file(file ${PROJECT_SOURCE_DIR} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(CONFIGURE OUTPUT ${subgrad_wrappers_dir}/subgrad/${name}
       CONTENT "#pragma GCC visibility push(default)\n#include \"${file}\"\n#pragma GCC visibility pop\n")
endforeach()

# The standard library's templates would be exported whatever the default is. Each symbol also gets the minor version,
# so that the loader refuses a program that was built for other layouts of the structs.
file(CONFIGURE OUTPUT exports.map @ONLY CONTENT [[
SUBGRAD_@PROJECT_VERSION_MAJOR@.@PROJECT_VERSION_MINOR@ {
  global: _ZN7subgrad*; _ZN[KORV]7subgrad*; _ZNK[OR]7subgrad*; _ZT[HISTVW]N7subgrad*; _ZTh*7subgrad*;
          _ZZN7subgrad*; _ZZNK7subgrad*; _ZGVN7subgrad*; _ZGVZN7subgrad*; _ZGVZNK7subgrad*;
  local: *;
};
]])

foreach(target subgrad ${subgrad_isa_targets} subgrad_collectives subgrad_mpi subgrad_onnx subgrad_images)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    target_include_directories(${target} BEFORE PRIVATE ${subgrad_wrappers_dir})
    if(NOT APPLE)
      target_link_options(${target} PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map)
    endif()
  endif()
endforeach()
