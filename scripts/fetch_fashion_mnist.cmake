# Downloads Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research; MIT licence) into build/data/fashion-mnist,
# unless Debian's package is installed. The sums are those in the publisher's README.
# Usage: cmake [-DMIRROR=URL] -P scripts/fetch_fashion_mnist.cmake

cmake_minimum_required(VERSION 3.24)

if(NOT MIRROR)
  if(EXISTS /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz)
    return()
  endif()
  set(MIRROR http://fashion-mnist.s3-website.eu-central-1.amazonaws.com)
endif()

function(fetch name expected)
  set(path ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../build/data/fashion-mnist/${name})
  if(EXISTS ${path})
    return()
  endif()
  message(STATUS "Downloading ${MIRROR}/${name}")
  # A file gets its real name only once it is known to be whole.
  file(DOWNLOAD ${MIRROR}/${name} ${path}.part STATUS status INACTIVITY_TIMEOUT 60)
  list(POP_FRONT status code)
  if(code EQUAL 0)
    file(MD5 ${path}.part actual)
    if(actual STREQUAL expected)
      file(RENAME ${path}.part ${path})
      return()
    endif()
    set(status "its MD5 sum is ${actual}, not ${expected}")
  endif()
  file(REMOVE ${path}.part)
  message(FATAL_ERROR "Cannot download ${name}: ${status}. If you have the files, pass DATA=FOLDER to make.")
endfunction()

fetch(train-images-idx3-ubyte.gz 8d4fb7e6c68d591d4c3dfef9ec88bf0d)
fetch(train-labels-idx1-ubyte.gz 25c81989df183df01b3e8a0aad5dffbe)
fetch(t10k-images-idx3-ubyte.gz bef4ecab320f06d8554ea6380940ec79)
fetch(t10k-labels-idx1-ubyte.gz bb300cfdad3c16e7a12a480ee83cd310)
