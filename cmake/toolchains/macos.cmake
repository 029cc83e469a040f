# Compiles for Apple silicon on Linux, with the clang, the libc++ and the headers of macOS in Zig's package. Nothing is
# linked or run. It shows what only macOS has, such as an int64_t that is not a ptrdiff_t.

set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG_PYTHON)
set(CMAKE_CXX_COMPILER ${ZIG_PYTHON} -m ziglang c++ -target aarch64-macos.13.3)
set(CMAKE_CXX_FLAGS_INIT "-g0 -fno-sanitize=all")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_INSTALL_NAME_TOOL true)
set(CMAKE_PREFIX_PATH ${CMAKE_CURRENT_LIST_DIR}/../../build/packages/macos/usr)
set(ZLIB_LIBRARY z)
