set(SUBGRAD_LIBTORCH "" CACHE PATH "The folder with libtorch's include/ and lib/")
if(NOT EXISTS "${SUBGRAD_LIBTORCH}/include/ATen/ATen.h")
  message(FATAL_ERROR "The benchmarks need libtorch: use \"make bench\", or pass -DSUBGRAD_LIBTORCH=FOLDER")
endif()
find_package(benchmark 1.7 REQUIRED)

# A conda environment holds many other libraries' headers, so only this one file gets its include path.
add_library(libtorch_side OBJECT libtorch_side.cpp)
subgrad_warnings(libtorch_side)
target_compile_features(libtorch_side PRIVATE cxx_std_20)
target_include_directories(libtorch_side SYSTEM PRIVATE ${SUBGRAD_LIBTORCH}/include
                                                        ${SUBGRAD_LIBTORCH}/include/torch/csrc/api/include)

add_executable(ops_bench jax_side.cpp main.cpp many_cores.cpp measure.cpp plain_side.cpp report.cpp subgrad_side.cpp
                         suites.cpp workload.cpp)
subgrad_warnings(ops_bench)
target_link_libraries(ops_bench PRIVATE subgrad::subgrad libtorch_side benchmark::benchmark subgrad_json
                                        OpenMP::OpenMP_CXX)
set_source_files_properties(plain_side.cpp PROPERTIES COMPILE_OPTIONS "-march=native;-ffp-contract=fast")
set_source_files_properties(jax_side.cpp PROPERTIES COMPILE_DEFINITIONS
                            JAX_WORKER="${CMAKE_CURRENT_SOURCE_DIR}/jax_worker.py")

# With libtorch's folder first on the run path, both sides load its OpenMP runtime. It may bring a newer C++ library
# too, whose symbols the linker cannot see yet. Plain flags keep CMake from warning about exactly that.
set(libtorch_dir ${SUBGRAD_LIBTORCH}/lib)
target_link_libraries(ops_bench PRIVATE -l:libtorch_cpu.so -l:libc10.so)
target_link_options(ops_bench PRIVATE -L${libtorch_dir} LINKER:-rpath,${libtorch_dir} LINKER:--allow-shlib-undefined)
