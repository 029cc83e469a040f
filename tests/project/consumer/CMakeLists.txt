cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

find_package(subgrad 0.1 REQUIRED)
add_executable(fixed_api fixed_api.cpp)
target_link_libraries(fixed_api PRIVATE subgrad::subgrad)

if(HAS_MPI)
  find_package(subgrad REQUIRED COMPONENTS mpi)
  add_executable(mpi_job ../../train/mpi/job.cpp)
  target_link_libraries(mpi_job PRIVATE subgrad::mpi)
endif()

if(HAS_ONNX)
  find_package(subgrad REQUIRED COMPONENTS onnx)
  add_executable(onnx_user onnx_user.cpp)
  target_link_libraries(onnx_user PRIVATE subgrad::onnx)
endif()

if(HAS_IMAGES)
  find_package(subgrad REQUIRED COMPONENTS images)
  add_executable(images_user images_user.cpp)
  target_link_libraries(images_user PRIVATE subgrad::images)
endif()
