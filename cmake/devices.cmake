# The drivers for CUDA and OpenCL, and the back end that they share. A build needs only the vendors' headers, since their
# libraries are loaded at run time. Without either driver, none of this is compiled.

set(subgrad_gpu_dir ${PROJECT_SOURCE_DIR}/core/kernels/gpu)
set(subgrad_drivers)

# Adds the driver in gpu/NAME/ if its option asks for it, or is AUTO and `found` holds. The rest are include folders.
function(subgrad_driver name found remedy)
  string(TOUPPER ${name} upper)
  if(NOT SUBGRAD_${upper} OR (SUBGRAD_${upper} STREQUAL "AUTO" AND NOT found))
    message(STATUS "subgrad is built without the device ${name}")
    return()
  elseif(NOT found)
    message(FATAL_ERROR "SUBGRAD_${upper} is on, but its headers were not found; ${remedy}")
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${subgrad_gpu_dir}/${name}/*.cpp)
  target_sources(subgrad PRIVATE ${sources})
  set(folders ${ARGN})
  list(REMOVE_ITEM folders ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(TRANSFORM folders PREPEND -isystem)
  # As options of these files alone, so that the vendor's folder hides no other header.
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS ${folders})
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/core/devices.cpp APPEND PROPERTY COMPILE_DEFINITIONS SUBGRAD_HAS_${upper})
  set(subgrad_drivers ${subgrad_drivers} ${name} PARENT_SCOPE)
endfunction()

set(subgrad_cuda_found OFF)
if(SUBGRAD_CUDA AND CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND)
    find_path(SUBGRAD_NVRTC_HEADERS nvrtc.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
    find_path(SUBGRAD_CUBLAS_HEADERS cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
    if(SUBGRAD_NVRTC_HEADERS AND SUBGRAD_CUBLAS_HEADERS)
      set(subgrad_cuda_found ON)
      set(subgrad_cuda_headers ${CUDAToolkit_INCLUDE_DIRS} ${SUBGRAD_NVRTC_HEADERS} ${SUBGRAD_CUBLAS_HEADERS})
      # cuDNN is optional. Version 9 is the first with this header.
      find_path(SUBGRAD_CUDNN_HEADERS cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
      if(SUBGRAD_CUDNN_HEADERS)
        list(APPEND subgrad_cuda_headers ${SUBGRAD_CUDNN_HEADERS})
        set_property(SOURCE ${subgrad_gpu_dir}/cuda/cudnn.cpp APPEND PROPERTY COMPILE_DEFINITIONS SUBGRAD_HAS_CUDNN)
      else()
        message(STATUS "subgrad is built without cuDNN, so convolutions on CUDA are slow; set SUBGRAD_CUDNN_HEADERS")
      endif()
      list(REMOVE_DUPLICATES subgrad_cuda_headers)
    endif()
  endif()
endif()
subgrad_driver(cuda ${subgrad_cuda_found} "install the CUDA toolkit, 12 or later, or set CUDAToolkit_ROOT"
               ${subgrad_cuda_headers})

set(subgrad_opencl_found OFF)
if(SUBGRAD_OPENCL)
  find_path(SUBGRAD_OPENCL_HEADERS NAMES CL/cl.h OpenCL/cl.h)
  find_path(SUBGRAD_CLBLAST_HEADERS clblast_c.h)
  if(SUBGRAD_OPENCL_HEADERS AND SUBGRAD_CLBLAST_HEADERS)
    set(subgrad_opencl_found ON)
  endif()
endif()
subgrad_driver(opencl ${subgrad_opencl_found} "install ocl-icd-opencl-dev and libclblast-dev" ${SUBGRAD_OPENCL_HEADERS}
               ${SUBGRAD_CLBLAST_HEADERS})

if(NOT subgrad_drivers)
  return()
endif()

# The kernels' source goes into the library as text.
file(GLOB subgrad_kernel_files CONFIGURE_DEPENDS ${subgrad_gpu_dir}/source/*.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${subgrad_kernel_files})
set(subgrad_kernel_texts "")
foreach(file IN LISTS subgrad_kernel_files)
  cmake_path(GET file STEM stem)
  file(READ ${file} content)
  string(APPEND subgrad_kernel_texts "  if (name == \"${stem}\") return R\"source(${content})source\";\n")
endforeach()
file(CONFIGURE OUTPUT kernel_source.cpp @ONLY CONTENT [[
#include <subgrad/core/kernels/gpu/driver.hpp>

std::string_view subgrad::detail::kernels::gpu::source_file(std::string_view name) {
@subgrad_kernel_texts@  return {};
}
]])

file(GLOB subgrad_gpu_sources CONFIGURE_DEPENDS ${subgrad_gpu_dir}/*.cpp)
subgrad_sources(subgrad ${subgrad_gpu_sources})
target_sources(subgrad PRIVATE ${PROJECT_BINARY_DIR}/kernel_source.cpp)
