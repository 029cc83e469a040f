#pragma once

// What the programs for published models share: finding the model, and the folder of a run.

#include <subgrad/subgrad.hpp>

#include <filesystem>
#include <string>

namespace examples {

namespace sg = subgrad;

inline std::string download_line(const std::string& model) {
  return "hf download " + model + " --include '*.json' --include '*.safetensors'";
}

/// `model_folder`, whose error tells how to fetch the program's `usual` model.
inline std::string find_model(const std::string& name, const std::string& usual) {
  try {
    return sg::model_folder(name);
  } catch (const sg::IoError& error) {
    throw sg::IoError(error.what() + (name == usual ? "; fetch it with\n  " + download_line(usual) : ""));
  }
}

/// The checkpoint of a run. It makes the folder, and overwrites neither an earlier run nor a model by accident.
inline sg::Checkpoint checkpoint_in(const std::string& folder, bool resumes) {
  const std::string path = folder + "/checkpoint.safetensors";
  if (std::filesystem::exists(path)) {
    if (!resumes) throw sg::IoError("'" + folder + "' holds a run; add --resume, or choose another --out");
  } else if (std::filesystem::exists(folder + "/config.json") ||
             std::filesystem::exists(folder + "/adapter_config.json")) {
    throw sg::IoError("'" + folder + "' holds a model; choose another --out");
  }
  std::filesystem::create_directories(folder);
  return sg::Checkpoint(path);
}

}  // namespace examples
