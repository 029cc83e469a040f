# The tests of devices. Those that run kernels use OpenCL, which PoCL gives to any machine; see docs/devices.md.

if(NOT subgrad_drivers)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(gpu_tests ${sources})
subgrad_warnings(gpu_tests)
target_link_libraries(gpu_tests PRIVATE test_support)
foreach(driver IN LISTS subgrad_drivers)
  string(TOUPPER ${driver} driver)
  target_compile_definitions(gpu_tests PRIVATE SUBGRAD_HAS_${driver})
endforeach()

# PoCL allows work-groups of 4,096 items, and a GPU far fewer. It also leaks by design.
set(cache ${CMAKE_CURRENT_BINARY_DIR}/kernel_cache)
set(environment SUBGRAD_CACHE_DIR=${cache} POCL_MAX_WORK_GROUP_SIZE=256 LSAN_OPTIONS=detect_leaks=0)
add_test(NAME gpu.empty_cache COMMAND ${CMAKE_COMMAND} -E rm -rf ${cache})
set_tests_properties(gpu.empty_cache PROPERTIES FIXTURES_SETUP empty_kernel_cache)

# A test whose kernels stay in the cache, for NVRTC to compile afterwards.
file(GLOB opencl_vendors /etc/OpenCL/vendors/*.icd)
function(add_device_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" FIXTURES_REQUIRED empty_kernel_cache
                                          FIXTURES_SETUP kernels_ran COST 1000)
endfunction()

if(NOT "opencl" IN_LIST subgrad_drivers OR NOT opencl_vendors)
  message(STATUS "There is no OpenCL driver, so no test runs a kernel on a device; \"make test\" installs one")
else()
  foreach(part kernels table device)
    add_device_test(gpu.${part} gpu_tests [${part}])
  endforeach()
  if(TARGET subgrad_cli)
    set(cases ${PROJECT_SOURCE_DIR}/tests/cases)
    add_device_test(gpu.cases subgrad_cli replay ${cases} --device opencl)
  endif()
  if(TARGET maxout AND SUBGRAD_FASHION_MNIST)
    add_device_test(gpu.maxout ${CMAKE_COMMAND} -DMAXOUT=$<TARGET_FILE:maxout> -P ${CMAKE_CURRENT_SOURCE_DIR}/check_maxout.cmake)
  endif()

  # It stands in for the OpenCL library, and so cannot run beside a sanitizer's.
  find_program(SUBGRAD_OCLGRIND oclgrind)
  if(SUBGRAD_OCLGRIND AND TARGET subgrad_cli AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    add_test(NAME gpu.races COMMAND ${CMAKE_COMMAND} -DOCLGRIND=${SUBGRAD_OCLGRIND} -DSUBGRAD=$<TARGET_FILE:subgrad_cli>
                                    -DTESTS=$<TARGET_FILE:gpu_tests> -DCASES=${cases}/core -P ${CMAKE_CURRENT_SOURCE_DIR}/check_races.cmake)
    set_tests_properties(gpu.races PROPERTIES ENVIRONMENT SUBGRAD_CACHE_DIR= COST 1000)
  endif()
endif()

if("cuda" IN_LIST subgrad_drivers)
  find_library(SUBGRAD_CUDA_STUB cuda HINTS ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES stubs NO_DEFAULT_PATH)
  add_executable(cuda_tests cuda/toolkit_test.cpp)
  subgrad_warnings(cuda_tests)
  target_link_libraries(cuda_tests PRIVATE test_support ${CMAKE_DL_LIBS})
  target_include_directories(cuda_tests SYSTEM PRIVATE ${subgrad_cuda_headers})
  target_compile_definitions(cuda_tests PRIVATE SUBGRAD_CUDA_STUB="${SUBGRAD_CUDA_STUB}")
  set(parts symbols)
  if(TEST gpu.kernels)
    list(APPEND parts sm_75 sm_90)
  endif()
  foreach(part IN LISTS parts)
    add_test(NAME cuda.${part} COMMAND cuda_tests [${part}])
    set_tests_properties(cuda.${part} PROPERTIES ENVIRONMENT "${environment}"
                         ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_append:${CUDAToolkit_LIBRARY_DIR})
    if(part MATCHES "^sm_")
      set_tests_properties(cuda.${part} PROPERTIES FIXTURES_REQUIRED kernels_ran)
    endif()
  endforeach()
endif()
