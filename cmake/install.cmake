# Installs the libraries, their public headers, the program, and what find_package and pkg-config read. The result can
# be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(subgrad_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/subgrad)
set(subgrad_origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)

# Installs a library as an export of its own, so that only those who ask for a component need its dependencies.
# REQUIRES and LIBS are what else a pkg-config user links.
function(subgrad_install_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESCRIPTION;REQUIRES" "LIBS")
  string(REPLACE _ - name ${target})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${subgrad_origin})
  install(TARGETS ${target} EXPORT ${name}-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${name}-targets NAMESPACE subgrad:: DESTINATION ${subgrad_package_dir})

  file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  set(libs "")
  if(BUILD_SHARED_LIBS)
    set(libs "\nLibs.private:")
  endif()
  list(JOIN arg_LIBS " " others)
  file(CONFIGURE OUTPUT ${name}.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@lib_to_include@

Name: @name@
Description: @arg_DESCRIPTION@
Version: @PROJECT_VERSION@
Requires: @arg_REQUIRES@
Cflags: -I${includedir}
Libs: -L${libdir} -l@target@@libs@ @others@
]])
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

set(subgrad_entry_headers subgrad.hpp catch2.hpp dlpack.hpp eigen.hpp)
subgrad_install_library(subgrad DESCRIPTION "${PROJECT_DESCRIPTION}" LIBS -lz -pthread ${subgrad_dl_flags} ${subgrad_openmp_flags})
if(TARGET subgrad_mpi)
  subgrad_install_library(subgrad_mpi DESCRIPTION "subgrad on MPI; compile with mpicxx" REQUIRES subgrad)
  list(APPEND subgrad_entry_headers mpi.hpp)
endif()
if(TARGET subgrad_onnx)
  subgrad_install_library(subgrad_onnx DESCRIPTION "ONNX models for subgrad" REQUIRES "subgrad protobuf" LIBS -lonnx_proto)
  install(FILES ${CMAKE_CURRENT_LIST_DIR}/find_onnx.cmake DESTINATION ${subgrad_package_dir})
  list(APPEND subgrad_entry_headers onnx.hpp)
endif()
if(TARGET subgrad_images)
  subgrad_install_library(subgrad_images DESCRIPTION "JPEG and PNG files for subgrad" REQUIRES "subgrad libjpeg libpng")
  list(APPEND subgrad_entry_headers images.hpp)
endif()

if(TARGET subgrad_cli)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH subgrad_bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(subgrad_cli PROPERTIES INSTALL_RPATH ${subgrad_origin}/${subgrad_bin_to_lib})
  endif()
  install(TARGETS subgrad_cli)
endif()

# All that an install needs built.
add_custom_target(subgrad_installed)
foreach(target subgrad subgrad_mpi subgrad_onnx subgrad_images subgrad_cli)
  if(TARGET ${target})
    add_dependencies(subgrad_installed ${target})
  endif()
endforeach()

install(CODE "set(subgrad_source_dir \"${PROJECT_SOURCE_DIR}\")
              set(subgrad_forwards_dir \"${subgrad_forwards_dir}\")
              set(subgrad_header_dir \"${CMAKE_INSTALL_INCLUDEDIR}\")
              set(subgrad_entry_headers ${subgrad_entry_headers})")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/install_headers.cmake)

install(FILES ${PROJECT_SOURCE_DIR}/docs/case.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/subgrad)

configure_file(${CMAKE_CURRENT_LIST_DIR}/subgrad-config.cmake.in subgrad-config.cmake @ONLY)
# The major version decides, here as in the SOVERSION: a project that asks for 0.1 builds with every later 0.x.
write_basic_package_version_file(subgrad-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/subgrad-config.cmake ${PROJECT_BINARY_DIR}/subgrad-config-version.cmake
        DESTINATION ${subgrad_package_dir})
