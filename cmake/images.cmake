# The optional `subgrad::images` library. The core never links it.

subgrad_optional(images SUBGRAD_IMAGES)
find_package(JPEG ${subgrad_images_search})
find_package(PNG 1.6.32 ${subgrad_images_search})
if(NOT JPEG_FOUND OR NOT PNG_FOUND)
  message(STATUS "libjpeg-turbo or libpng was not found, so subgrad is built without its component for images")
  return()
endif()

file(GLOB subgrad_images_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/images/*.cpp)
subgrad_library(subgrad_images images ${subgrad_images_sources})
target_compile_options(subgrad_images PRIVATE -ffp-contract=off)
target_link_libraries(subgrad_images PUBLIC subgrad::subgrad PRIVATE JPEG::JPEG PNG::PNG)
