# Installs the library, its public headers and a package for find_package(subgrad). The result can be moved.

include(CMakePackageConfigHelpers)

install(TARGETS subgrad EXPORT subgrad-targets)

install(CODE "set(subgrad_source_dir \"${PROJECT_SOURCE_DIR}\")
              set(subgrad_header_dir \"${CMAKE_INSTALL_INCLUDEDIR}\")")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/install_headers.cmake)

install(FILES ${PROJECT_SOURCE_DIR}/docs/case.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/subgrad)

set(subgrad_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/subgrad)
install(EXPORT subgrad-targets NAMESPACE subgrad:: DESTINATION ${subgrad_package_dir})
if(TARGET subgrad_mpi)
  # An export of its own, so that only those who ask for the component need MPI.
  install(TARGETS subgrad_mpi EXPORT subgrad-mpi-targets)
  install(EXPORT subgrad-mpi-targets NAMESPACE subgrad:: DESTINATION ${subgrad_package_dir})
endif()
if(TARGET subgrad_onnx)
  install(TARGETS subgrad_onnx EXPORT subgrad-onnx-targets)
  install(EXPORT subgrad-onnx-targets NAMESPACE subgrad:: DESTINATION ${subgrad_package_dir})
  install(FILES ${CMAKE_CURRENT_LIST_DIR}/find_onnx.cmake DESTINATION ${subgrad_package_dir})
  set_target_properties(subgrad_onnx PROPERTIES INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/subgrad-config.cmake.in subgrad-config.cmake @ONLY)
write_basic_package_version_file(subgrad-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/subgrad-config.cmake ${PROJECT_BINARY_DIR}/subgrad-config-version.cmake
        DESTINATION ${subgrad_package_dir})

if(BUILD_SHARED_LIBS AND TARGET subgrad_cli)
  file(RELATIVE_PATH subgrad_bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET subgrad_cli APPEND PROPERTY INSTALL_RPATH
                                                  $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${subgrad_bin_to_lib})
endif()
