# A short run of the demo at MAXOUT ends within half a point of the CPU's accuracy on OpenCL.

cmake_minimum_required(VERSION 3.24)

foreach(device cpu opencl)
  execute_process(COMMAND ${MAXOUT} --device ${device} --epochs 1 --limit 5000
                  OUTPUT_VARIABLE output ECHO_OUTPUT_VARIABLE COMMAND_ERROR_IS_FATAL ANY)
  if(NOT output MATCHES "on ${device}.*test accuracy: ([0-9]+)\\.([0-9][0-9])%\n$")
    message(FATAL_ERROR "The output lacks the device or the accuracy")
  endif()
  set(hundredths_on_${device} ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
endforeach()

math(EXPR gap "${hundredths_on_opencl} - ${hundredths_on_cpu}")
if(gap GREATER 50 OR gap LESS -50)
  message(FATAL_ERROR "The accuracies differ by more than half a point")
endif()
