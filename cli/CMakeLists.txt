file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
add_executable(subgrad_cli ${cli_sources})
set_target_properties(subgrad_cli PROPERTIES OUTPUT_NAME subgrad)
subgrad_warnings(subgrad_cli)
target_link_libraries(subgrad_cli PRIVATE subgrad::subgrad CLI11::CLI11)
# Optimising CLI11 takes the compiler a long time, and gains nothing.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(BUILD_SHARED_LIBS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(subgrad_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
endif()
install(TARGETS subgrad_cli)
