#pragma once

// Image files, folders of them, and augmentation; see docs/image-files.md. Link `subgrad::images`.

#include <subgrad/images/image_file.hpp>
#include <subgrad/images/image_folder.hpp>
#include <subgrad/images/transforms.hpp>
