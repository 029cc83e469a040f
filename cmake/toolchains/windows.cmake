# The toolchain for Windows on Debian: MinGW-w64 compiles, and Wine runs the tests. Programs need no DLL of their own.

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_PREFIX_PATH /usr/x86_64-w64-mingw32 ${CMAKE_CURRENT_LIST_DIR}/../../build/packages/headers/usr)
set(ZLIB_USE_STATIC_LIBS ON)
set(OpenMP_gomp_LIBRARY gomp CACHE STRING "By its name, so that -static applies")
