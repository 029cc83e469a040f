# Whole jobs of the program JOB, in the folder WORK: how they start, fail and resume.

cmake_minimum_required(VERSION 3.24)

file(REMOVE_RECURSE ${WORK})
file(MAKE_DIRECTORY ${WORK})

# `ranks` 0 means no launcher. The job must end by itself, as `outcome` (passes or fails) says, and print `pattern`.
function(job ranks scenario outcome pattern)
  if(ranks GREATER 0)
    set(launcher ${MPIEXEC} -n ${ranks})
  endif()
  execute_process(COMMAND ${launcher} ${JOB} ${scenario} WORKING_DIRECTORY ${WORK} TIMEOUT 60 RESULT_VARIABLE result
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(result STREQUAL "0")
    set(actual passes)
  elseif(result MATCHES "^[0-9]+$")
    set(actual fails)
  endif()
  if(NOT actual STREQUAL outcome OR NOT output MATCHES "${pattern}")
    message(SEND_ERROR "'${scenario}' on ${ranks} ranks ended with '${result}'. Expected: it ${outcome} with "
                       "'${pattern}'. It printed:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

job(0 greet passes "^rank 0 of 1\n$")
job(3 greet passes "^rank 0 of 3\n$")
job(0 twice fails "caught: mpi::run: MPI has ended")
job(0 throw fails "caught: out of cheese")

set(ends "ends the job:")
job(3 throw fails "rank 2 of 3, on [^\n]*, ${ends} out of cheese")
job(2 throw_in_sweep fails "rank 1 of 2, on [^\n]*, ${ends} a hook failed")
job(3 shape fails "${ends} the ranks disagree.*ranks 0, 1: [^\n]*float32.3.\n  rank 2: [^\n]*float32.4.")
job(2 return fails "${ends} the ranks disagree.*rank 0: Group::barrier\n  rank 1: the end of mpi::run")
job(2 stall fails "rank 0 of 2, on [^\n]*, ${ends} Group::barrier: some other rank did not arrive")

# A run that is killed goes on from its last save: to the same bits on as many ranks, and also on any other number.
file(REMOVE ${WORK}/run.safetensors)
job(2 train passes "^from step 0\n")
file(RENAME ${WORK}/run.safetensors ${WORK}/whole.safetensors)
job(2 kill fails "rank 1 [^\n]*signal 9")
file(COPY_FILE ${WORK}/run.safetensors ${WORK}/killed.safetensors)
job(2 train passes "^from step 8\n")
execute_process(COMMAND ${CMAKE_COMMAND} -E compare_files ${WORK}/whole.safetensors ${WORK}/run.safetensors
                COMMAND_ERROR_IS_FATAL ANY)
foreach(ranks 1 3)
  file(COPY_FILE ${WORK}/killed.safetensors ${WORK}/run.safetensors)
  job(${ranks} train passes "^from step 8\n")
endforeach()
