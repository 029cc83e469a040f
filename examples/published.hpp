#pragma once

// What the programs for published models share: finding the model, and the folder of a run.

#include <cmath>

#include "json_file.hpp"

namespace examples {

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

/// The checkpoint of a run. It makes the folder, and overwrites neither an earlier run nor a model by accident. The
/// `settings` are what a resumed run must share with its start.
inline sg::Checkpoint checkpoint_in(const std::string& folder, bool resumes, const Json& settings) {
  const std::string path = folder + "/checkpoint.safetensors";
  if (!std::filesystem::exists(path)) {
    if (std::filesystem::exists(folder + "/config.json") || std::filesystem::exists(folder + "/adapter_config.json"))
      throw sg::IoError("'" + folder + "' holds a model; choose another --out");
    std::filesystem::create_directories(folder);
    write_json(folder + "/run.json", settings);
    return sg::Checkpoint(path);
  }
  if (!resumes) throw sg::IoError("'" + folder + "' holds a run; add --resume, or choose another --out");
  const auto shown = [](const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); };
  const Document first(folder + "/run.json");
  std::string changes;
  for (const auto& setting : settings.items()) {
    const std::string before = shown(first[setting.key()].json());
    if (before != shown(setting.value()))
      changes += "\n  " + setting.key() + " was " + before.substr(0, 200) + ", and is " +
                 shown(setting.value()).substr(0, 200);
  }
  if (!changes.empty()) throw sg::ValueError("the run in '" + folder + "' cannot go on with other settings:" + changes);
  return sg::Checkpoint(path);
}

/// Call it before saving, so that the last good checkpoint stays.
inline double finite_loss(double loss) {
  if (!std::isfinite(loss))
    throw sg::ValueError("the loss is not finite, so nothing more was saved; try a lower --rate");
  return loss;
}

}  // namespace examples
