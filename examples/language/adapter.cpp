#include <cmath>

#include "../json_file.hpp"
#include "adapter.hpp"

namespace examples {
namespace {

std::string peft_name(const std::string& projection, char factor) {
  return "base_model.model." + projection + ".lora_" + factor + ".weight";
}

}  // namespace

sg::NamedTensors add_adapter(Llama& model, const Adapter& adapter) {
  const std::map<std::string, Projection*> projections = model.projections();
  sg::NamedTensors tensors;
  for (const std::string& target : adapter.targets) {
    bool is_known = false;
    for (const auto& [name, projection] : projections) {
      if (!('.' + name).ends_with('.' + target)) continue;
      is_known = true;
      if (projection->lora) continue;
      const sg::LoraLinear& layer = projection->lora.emplace(projection->plain, adapter.lora);
      tensors.add(peft_name(name, 'A'), layer.lora_a.weight);
      tensors.add(peft_name(name, 'B'), layer.lora_b.weight);
    }
    if (!is_known)
      throw sg::ValueError("the target '" + target +
                           "' is none of q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj and down_proj");
  }
  model.train(model.training());
  return tensors;
}

void write_adapter(const std::string& folder, const Adapter& adapter, const sg::NamedTensors& tensors,
                   const std::string& base_model) {
  sg::write_safetensors(folder + "/adapter_model.safetensors", tensors, {{"format", "pt"}});
  write_json(folder + "/adapter_config.json", {{"peft_type", "LORA"},
                                               {"task_type", "CAUSAL_LM"},
                                               {"base_model_name_or_path", base_model},
                                               {"r", adapter.lora.rank},
                                               {"lora_alpha", adapter.lora.alpha},
                                               {"lora_dropout", adapter.lora.dropout},
                                               {"target_modules", adapter.targets}});
}

void load_adapter(Llama& model, const std::string& folder) {
  const Document config(folder + "/adapter_config.json");
  config.allow("peft_type", {"LORA"});
  config.allow("bias", {"none"});
  for (const char* flag : {"lora_bias", "fan_in_fan_out"}) config.allow(flag, {false});
  for (const char* more :
       {"rank_pattern", "alpha_pattern", "modules_to_save", "layer_replication", "alora_invocation_tokens"})
    config.allow(more, {Json::object(), Json::array()});
  // The other starts also change the model's own weights.
  config.allow("init_lora_weights", {true, false, "gaussian", "eva", "orthogonal"});
  // PEFT names each further variant of LoRA in one of these ways.
  for (const auto& setting : config.json().items()) {
    const std::string& key = setting.key();
    if ((key.starts_with("use_") && key != "use_rslora") || (key.ends_with("_config") && key != "eva_config"))
      config.allow(key, {false, Json::object()});
  }
  Adapter adapter{{.rank = config["r"].integer(1, most_rank), .alpha = config["lora_alpha"].as<double>()}, {}};
  if (config.get("use_rslora", false)) adapter.lora.alpha *= std::sqrt(adapter.lora.rank);
  // The config may name its targets by a regular expression, so the tensors tell which they are.
  const sg::SafetensorsFile weights(folder + "/adapter_model.safetensors");
  for (const auto& [name, projection] : model.projections()) {
    if (weights.contains(peft_name(name, 'A'))) adapter.targets.push_back(name);
  }
  weights.load_into(add_adapter(model, adapter));
  if (model.embedding.weight.dtype() != sg::DType::float32) return;
  for (const auto& [name, projection] : model.projections()) {
    if (projection->lora) projection->plain = std::exchange(projection->lora, std::nullopt)->merged();
  }
}

}  // namespace examples
