# The optional `subgrad::mpi` library. The core never links it.

if(NOT (SUBGRAD_MPI OR SUBGRAD_BUILD_EXAMPLES OR subgrad_testing))
  return()
endif()

set(subgrad_mpi_dir ${PROJECT_SOURCE_DIR}/train/mpi)
file(GLOB subgrad_mpi_sources CONFIGURE_DEPENDS ${subgrad_mpi_dir}/*.cpp)
list(FILTER subgrad_mpi_sources EXCLUDE REGEX "/(mpi_[a-z]+|without_mpi)\\.cpp$")
add_library(subgrad_collectives OBJECT EXCLUDE_FROM_ALL)
subgrad_sources(subgrad_collectives ${subgrad_mpi_sources})
# The same interface for a group of one, so that the examples have one source with and without MPI. It is not installed.
add_library(subgrad_without_mpi STATIC EXCLUDE_FROM_ALL ${subgrad_mpi_dir}/without_mpi.cpp
                                                        $<TARGET_OBJECTS:subgrad_collectives>)
target_compile_definitions(subgrad_without_mpi PUBLIC SUBGRAD_WITHOUT_MPI)
foreach(target subgrad_collectives subgrad_without_mpi)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  subgrad_warnings(${target})
  target_link_libraries(${target} PUBLIC subgrad::subgrad)
endforeach()

subgrad_optional(mpi SUBGRAD_MPI)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 ${subgrad_mpi_search} COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "MPI was not found, so subgrad is built without its MPI component")
  return()
endif()

subgrad_library(subgrad_mpi mpi ${subgrad_mpi_dir}/mpi_run.cpp ${subgrad_mpi_dir}/mpi_threads.cpp
                ${subgrad_mpi_dir}/mpi_transport.cpp)
target_sources(subgrad_mpi PRIVATE $<TARGET_OBJECTS:subgrad_collectives>)
target_link_libraries(subgrad_mpi PUBLIC subgrad::subgrad MPI::MPI_CXX)
if(SUBGRAD_OPENMP AND OpenMP_CXX_FOUND)
  target_link_libraries(subgrad_mpi PRIVATE OpenMP::OpenMP_CXX)
endif()
