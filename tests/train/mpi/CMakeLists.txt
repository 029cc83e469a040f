# The tests of subgrad::mpi. The same objects also run on the group of one that stands in for it.

add_library(mpi_test_objects OBJECT collectives_test.cpp data_parallel_test.cpp group_checkpoint_test.cpp)
subgrad_warnings(mpi_test_objects)
target_link_libraries(mpi_test_objects PUBLIC test_support)
target_compile_definitions(mpi_test_objects PRIVATE SUBGRAD_WITHOUT_MPI)

add_executable(without_mpi_tests)
target_link_libraries(without_mpi_tests PRIVATE mpi_test_objects subgrad_without_mpi)
add_test(NAME without_mpi COMMAND without_mpi_tests)

if(NOT TARGET subgrad::mpi)
  return()
endif()

set(mpirun ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})

add_executable(mpi_tests device_test.cpp group_test.cpp)
add_executable(mpi_job job.cpp)
target_link_libraries(mpi_tests PRIVATE mpi_test_objects)
target_compile_options(mpi_job PRIVATE -O0)
foreach(program mpi_tests mpi_job)
  subgrad_warnings(${program})
  target_link_libraries(${program} PRIVATE subgrad::mpi)
endforeach()

foreach(ranks 1 2 3)
  add_test(NAME mpi_on_${ranks} COMMAND ${mpirun} ${ranks} $<TARGET_FILE:mpi_tests> --order decl)
  set_tests_properties(mpi_on_${ranks} PROPERTIES PROCESSORS ${ranks})
endforeach()
add_test(NAME mpi_jobs
         COMMAND ${CMAKE_COMMAND} -DMPIEXEC=${MPIEXEC_EXECUTABLE} -DJOB=$<TARGET_FILE:mpi_job>
                 -DWORK=${CMAKE_CURRENT_BINARY_DIR}/jobs -P ${CMAKE_CURRENT_SOURCE_DIR}/check_jobs.cmake)
set_tests_properties(mpi_on_1 mpi_on_2 mpi_on_3 mpi_jobs PROPERTIES TIMEOUT 300
                     ENVIRONMENT "${mpi_environment};SUBGRAD_NUM_THREADS=1")
