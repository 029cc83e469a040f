# Compiles core/kernels/cpu/isa/ once for each instruction set.
#
# The linker keeps one copy of each inline function, whichever processor it was compiled for. So the namespaces of xsimd
# and Eigen are renamed for each ISA, and these files are optimised in every build type, which inlines the standard
# library's small functions, and are kept out of LTO. A test rejects any weak symbol in them that lacks the ISA's name.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(subgrad_isas sse2 avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(subgrad_isas neon)
else()
  message(FATAL_ERROR "subgrad has kernels for x86-64 and AArch64, not for ${CMAKE_SYSTEM_PROCESSOR}")
endif()
if(SUBGRAD_BASELINE_ISA)
  list(GET subgrad_isas 0 subgrad_isas)
  target_compile_definitions(subgrad PUBLIC $<BUILD_INTERFACE:SUBGRAD_BASELINE_ISA>)
endif()
set(subgrad_flags_sse2 -march=x86-64)
set(subgrad_flags_avx2 -march=x86-64 -mavx2 -mfma -mf16c)
set(subgrad_flags_avx512 ${subgrad_flags_avx2} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 warns about the deliberately undefined registers in its own AVX-512 headers.
  list(APPEND subgrad_flags_avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
endif()

if(WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # There GCC aligns the stack to 16 bytes only, yet spills wider vectors with aligned moves (its bug 54412). The
  # assembler, from binutils 2.38 on, makes them unaligned ones.
  set(subgrad_stack_flags -Wa,-muse-unaligned-vector-move)
  list(APPEND subgrad_flags_avx2 ${subgrad_stack_flags})
  list(APPEND subgrad_flags_avx512 ${subgrad_stack_flags})
endif()

# These checks keep every vector temporary in memory, and then one file takes minutes. Loads and stores stay checked.
if("${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${subgrad_type}}" MATCHES "-fsanitize=[a-z,-]*address")
  set(subgrad_sanitizer_flags -fno-sanitize-address-use-after-scope -fno-sanitize=null,alignment,object-size,pointer-overflow)
endif()

file(GLOB subgrad_isa_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/kernels/cpu/isa/*.cpp)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # On x86, GCC interleaves independent chains only when it is told to.
  foreach(name activations functions slopes)
    set_source_files_properties(core/kernels/cpu/isa/${name}.cpp PROPERTIES COMPILE_OPTIONS -fschedule-insns)
  endforeach()
endif()
list(TRANSFORM subgrad_isas PREPEND subgrad_ OUTPUT_VARIABLE subgrad_isa_targets)
foreach(isa IN LISTS subgrad_isas)
  set(target subgrad_${isa})
  add_library(${target} OBJECT ${subgrad_isa_sources})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
  subgrad_warnings(${target})
  target_compile_features(${target} PRIVATE cxx_std_20)
  # -fwrapv: integer overflow wraps. -ffp-contract=off: a loop's rounding does not depend on what was inlined into it.
  target_compile_options(${target} PRIVATE ${subgrad_flags_${isa}} -O3 -fno-lto -fwrapv -ffp-contract=off
                                           -fno-math-errno -fno-trapping-math ${subgrad_sanitizer_flags})
  target_compile_definitions(${target} PRIVATE NDEBUG SUBGRAD_THIS_ISA=${isa} xsimd=xsimd_${isa} Eigen=Eigen_${isa})
  target_include_directories(${target} PRIVATE ${subgrad_include_dirs})
  target_link_libraries(${target} PRIVATE subgrad_xsimd subgrad_eigen)
  target_sources(subgrad PRIVATE $<TARGET_OBJECTS:${target}>)
endforeach()
