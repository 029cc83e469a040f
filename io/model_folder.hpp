#pragma once

#include <string>

namespace subgrad {

/// The folder with a published model's files. `name` is that folder, or a model's folder in the Hugging Face cache, or
/// a name such as "timm/resnet18.a1_in1k" that `hf download` has put into the cache. Nothing is downloaded: any other
/// is an `IoError`.
std::string model_folder(const std::string& name);

namespace detail {

/// The safetensors file or index in a model's folder, or `path` itself if that is no folder.
std::string weights_at(const std::string& path);

}  // namespace detail
}  // namespace subgrad
