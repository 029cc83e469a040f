# The outside engine that the tests of the protocol start.

add_executable(misbehaving_engine misbehaving_engine.cpp)
subgrad_warnings(misbehaving_engine)
target_compile_options(misbehaving_engine PRIVATE -O0)
target_link_libraries(misbehaving_engine PRIVATE subgrad::subgrad subgrad_json subgrad_utf8)
add_dependencies(engines_tests misbehaving_engine)
target_compile_definitions(engines_tests PRIVATE
                           SUBGRAD_MISBEHAVING_ENGINE="${CMAKE_CURRENT_BINARY_DIR}/misbehaving_engine${CMAKE_EXECUTABLE_SUFFIX}")
