# Short runs of the demo at MAXOUT: it learns, and its weights depend on the seed but not on the threads.

cmake_minimum_required(VERSION 3.24)

function(train seed threads weights)
  set(ENV{SUBGRAD_NUM_THREADS} ${threads})
  execute_process(COMMAND ${EMULATOR} ${MAXOUT} --seed ${seed} --epochs 1 --limit 5000
                  OUTPUT_VARIABLE output ECHO_OUTPUT_VARIABLE COMMAND_ERROR_IS_FATAL ANY)
  if(NOT output MATCHES "\nepoch 1  40/40  loss [^\r]*fingerprint: ([0-9a-f]+)\ntest accuracy: ([0-9.]+)%\n$")
    message(FATAL_ERROR "The output lacks the plain progress line, the fingerprint or the accuracy")
  endif()
  if(CMAKE_MATCH_2 LESS 70)
    message(FATAL_ERROR "The test accuracy is ${CMAKE_MATCH_2}%, under 70%")
  endif()
  set(${weights} ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()

train(1 1 expected)
foreach(threads 2 3)
  train(1 ${threads} weights)
  if(NOT weights STREQUAL expected)
    message(FATAL_ERROR "The weights at ${threads} threads differ from those at 1")
  endif()
endforeach()

train(2 1 weights)
if(weights STREQUAL expected)
  message(FATAL_ERROR "Another seed gave the same weights")
endif()
