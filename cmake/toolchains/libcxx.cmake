# The toolchain of macOS, on Debian: clang, libc++ and LLVM's OpenMP, all of the version LLVM_VERSION. Debian can install
# only one version of those libraries, so scripts/packages.sh unpacks them.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES LLVM_VERSION)
cmake_path(SET llvm NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/packages/llvm-${LLVM_VERSION}/usr/lib/llvm-${LLVM_VERSION})
set(CMAKE_CXX_COMPILER clang++-${LLVM_VERSION})
set(CMAKE_CXX_FLAGS_INIT "-nostdinc++ -isystem ${llvm}/include/c++/v1 -idirafter ${llvm}/lib/clang/${LLVM_VERSION}/include")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-stdlib=libc++ -L${llvm}/lib -Wl,--disable-new-dtags,-rpath,${llvm}/lib")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
