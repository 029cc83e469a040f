# A short run of the example EXAMPLE, built at PROGRAM, in the folder WORK. With RANKS, MPIEXEC starts it.

cmake_minimum_required(VERSION 3.24)

file(REMOVE_RECURSE ${WORK})
file(MAKE_DIRECTORY ${WORK})

macro(run)
  execute_process(COMMAND ${EMULATOR} ${PROGRAM} ${ARGN} WORKING_DIRECTORY ${WORK} OUTPUT_VARIABLE output ECHO_OUTPUT_VARIABLE
                  COMMAND_ERROR_IS_FATAL ANY)
endmacro()

# The last output holds `pattern`, and its group is a number for which `comparison` with `bound` holds.
function(expect pattern comparison bound)
  if(NOT output MATCHES "${pattern}" OR NOT CMAKE_MATCH_1 ${comparison} ${bound})
    message(FATAL_ERROR "Expected '${pattern}' with a number ${comparison} ${bound}")
  endif()
endfunction()

function(expect_in_file name pattern)
  file(READ ${WORK}/${name} content)
  if(NOT content MATCHES "${pattern}")
    message(FATAL_ERROR "${name} lacks '${pattern}'")
  endif()
endfunction()

# With --compile and these flags, the group of `pattern` is the number that it was in the last run, give or take `slack`
# in its last digit.
function(expect_alike_when_compiled pattern slack)
  string(REGEX MATCH "${pattern}" found "${output}")
  string(REPLACE "." "" eager ${CMAKE_MATCH_1})
  run(${ARGN} --compile)
  string(REGEX MATCH "${pattern}" found "${output}")
  string(REPLACE "." "" compiled ${CMAKE_MATCH_1})
  math(EXPR apart "${compiled} - ${eager}")
  if(apart GREATER slack OR apart LESS -${slack})
    message(FATAL_ERROR "With --compile, '${pattern}' is ${apart} in its last digit from the eager run's")
  endif()
endfunction()

function(expect_same_run first second)
  foreach(name checkpoint.safetensors metrics.csv)
    execute_process(COMMAND ${CMAKE_COMMAND} -E compare_files ${WORK}/${first}/${name} ${WORK}/${second}/${name}
                    COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
endfunction()

run(--help)
if(NOT output MATCHES "--seed")
  message(FATAL_ERROR "The help does not offer a seed")
endif()

if(RANKS)
  list(PREPEND PROGRAM ${MPIEXEC} -n ${RANKS})
else()
  set(RANKS 1)
endif()

if(EXAMPLE STREQUAL "cnn")
  # On three ranks the last batch is of one image, so two of them get none.
  math(EXPR batch "32 / ${RANKS}")
  run(--seed 1 --epochs 1 --limit 2011 --batch ${batch} --save weights.safetensors)
  expect("test accuracy: ([0-9.]+)%" GREATER 70)
  expect_alike_when_compiled("test accuracy: ([0-9.]+)%" 100 --seed 1 --epochs 1 --limit 2011 --batch ${batch})
  file(STRINGS ${WORK}/weights.safetensors header REGEX "features.1.running_mean" LIMIT_COUNT 1)
  if(NOT header)
    message(FATAL_ERROR "The saved weights lack the running statistics")
  endif()
  run(--seed 1 --epochs 1 --limit 2011 --batch ${batch} --bf16)
  expect("test accuracy: ([0-9.]+)%" GREATER 70)

elseif(EXAMPLE STREQUAL "transformer")
  # From the last character alone, the loss on this text cannot go below 0.6.
  string(REPEAT "the quick brown fox jumps over the lazy dog. " 100 text)
  file(WRITE ${WORK}/text.txt "${text}")
  set(flags text.txt --seed 1 --layers 2 --width 32 --context 16 --steps 120 --every 40 --rate 0.01 --sample 200)
  run(${flags} --out whole)
  expect("validation loss: ([0-9.]+)\nsample:.*brown fox" LESS 0.3)
  expect_in_file(whole/loss.svg "<svg.*>validation<")
  expect_alike_when_compiled("validation loss: ([0-9.]+)\nsample" 20 ${flags} --out compiled)
  run(${flags} --out mixed --bf16)
  expect("validation loss: ([0-9.]+)\nsample:.*brown fox" LESS 0.3)

  run(${flags} --out paused --until 40)
  expect_in_file(paused/metrics.csv "^step,training,validation\r?\n40,[^\n]*\n$")
  run(${flags} --out paused --resume)
  expect("^[^\n]*\n\r?to step ([0-9]+)" EQUAL 80)
  expect_same_run(whole paused)
  run(${flags} --out compiled_paused --compile --until 40)
  run(${flags} --out compiled_paused --compile --resume)
  expect_same_run(compiled compiled_paused)

elseif(EXAMPLE STREQUAL "chamfer")
  run(--seed 1 --points 200 --steps 150)
  expect("down ([0-9]+) times" GREATER_EQUAL 100)
  expect_in_file(chamfer-before.svg "<svg.*>Before<")
  expect_in_file(chamfer-after.svg "<svg.*>After<")
  expect_alike_when_compiled("down ([0-9]+) times" 50 --seed 1 --points 200 --steps 150)

elseif(EXAMPLE STREQUAL "unet")
  # A model that found the figures, but could not tell them apart, would stay under 0.5 for one of them.
  run(--seed 1 --steps 200)
  expect("discs ([0-9.]+)" GREATER 0.6)
  expect("squares ([0-9.]+)" GREATER 0.6)
  # A longer run of this model magnifies any rounding, such as that of another instruction set.
  run(--seed 1 --steps 10)
  expect_alike_when_compiled("10/10  loss ([0-9.]+)" 10 --seed 1 --steps 10)

else()
  run(--seed 1 --steps 400 --rays 32)
  expect("down ([0-9]+) times" GREATER_EQUAL 100)
  expect_in_file(radiance.svg "<svg.*>fitted density<")
  expect_alike_when_compiled("down ([0-9]+) times" 20 --seed 1 --steps 400 --rays 32)
endif()
