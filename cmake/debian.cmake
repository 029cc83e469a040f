# `cpack` makes one Debian package of the whole install.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The library, its headers, its CMake and pkg-config files, and the subgrad program.")
set(CPACK_PACKAGE_CONTACT "not stated" CACHE STRING "The Maintainer of the Debian package: whoever hands it out")
set(CPACK_STRIP_FILES ON)

# dpkg-shlibdeps finds what the program loads. A user's build also links zlib, and what a component needs.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS zlib1g-dev)
if(subgrad_openmp_flags AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libomp-dev")
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "catch2, libdlpack-dev, libeigen3-dev")
if(TARGET subgrad_onnx)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", libonnx-dev, libprotobuf-dev")
endif()
if(TARGET subgrad_images)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", libjpeg-dev, libpng-dev")
endif()
if("opencl" IN_LIST subgrad_drivers)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", ocl-icd-libopencl1, libclblast1")
endif()
if(TARGET subgrad_mpi)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", libopenmpi-dev")
endif()

# All that cpack needs built.
add_custom_target(subgrad_installed)
foreach(target subgrad subgrad_mpi subgrad_onnx subgrad_images subgrad_cli)
  if(TARGET ${target})
    add_dependencies(subgrad_installed ${target})
  endif()
endforeach()

include(CPack)
