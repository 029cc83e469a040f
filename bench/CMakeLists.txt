find_package(benchmark 1.7 REQUIRED)

add_library(bench_harness OBJECT device.cpp inputs.cpp main.cpp many_cores.cpp measure.cpp python_side.cpp report.cpp
                                 subgrad_side.cpp suites.cpp workload.cpp)
subgrad_warnings(bench_harness)
target_link_libraries(bench_harness PUBLIC subgrad::subgrad benchmark::benchmark subgrad_json)
if(TARGET subgrad::onnx)
  target_sources(bench_harness PRIVATE onnx_side.cpp)
  target_link_libraries(bench_harness PUBLIC subgrad::onnx)
  target_compile_definitions(bench_harness PRIVATE BENCH_HAS_ONNX)
endif()
if("cuda" IN_LIST subgrad_drivers)
  target_sources(bench_harness PRIVATE dry_card.cpp dry_run.cpp)
  target_compile_definitions(bench_harness PRIVATE BENCH_HAS_CUDA)
endif()
# The programs look for their workers in their own folder.
foreach(script jax_worker.py onnx_worker.py torch_models.py torch_worker.py worker.py)
  configure_file(${script} ${script} COPYONLY)
endforeach()

add_executable(device_bench no_cpu_peers.cpp)
subgrad_warnings(device_bench)
target_link_libraries(device_bench PRIVATE bench_harness)

set(SUBGRAD_LIBTORCH "" CACHE PATH "The folder with libtorch's include/ and lib/")
if(NOT EXISTS "${SUBGRAD_LIBTORCH}/include/ATen/ATen.h")
  message(STATUS "ops_bench is left out, since it needs libtorch: use \"make bench\", or pass -DSUBGRAD_LIBTORCH=FOLDER")
  return()
endif()

# A conda environment holds many other libraries' headers, so only this one file gets its include path.
add_library(libtorch_side OBJECT libtorch_side.cpp)
subgrad_warnings(libtorch_side)
target_compile_features(libtorch_side PRIVATE cxx_std_20)
target_include_directories(libtorch_side SYSTEM PRIVATE ${SUBGRAD_LIBTORCH}/include
                                                        ${SUBGRAD_LIBTORCH}/include/torch/csrc/api/include)

add_executable(ops_bench plain_side.cpp)
subgrad_warnings(ops_bench)
target_link_libraries(ops_bench PRIVATE bench_harness libtorch_side OpenMP::OpenMP_CXX)
set_source_files_properties(plain_side.cpp PROPERTIES COMPILE_OPTIONS "-march=native;-ffp-contract=fast")

# With libtorch's folder first on the run path, both sides load its OpenMP runtime. It may bring a newer C++ library
# too, whose symbols the linker cannot see yet. Plain flags keep CMake from warning about exactly that.
set(libtorch_dir ${SUBGRAD_LIBTORCH}/lib)
target_link_libraries(ops_bench PRIVATE -l:libtorch_cpu.so -l:libc10.so)
target_link_options(ops_bench PRIVATE -L${libtorch_dir} LINKER:-rpath,${libtorch_dir} LINKER:--allow-shlib-undefined)
