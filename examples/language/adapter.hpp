#pragma once

// LoRA adapters, in the two files of Hugging Face's PEFT.

#include "llama.hpp"

namespace examples {

inline constexpr int most_rank = 4096;

struct Adapter {
  sg::LoraOptions lora;
  /// The ends of the names of the projections that it changes, such as "q_proj".
  std::vector<std::string> targets;
};

/// Gives the targets their updates, and returns those tensors under PEFT's names.
sg::NamedTensors add_adapter(Llama& model, const Adapter& adapter);

void write_adapter(const std::string& folder, const Adapter& adapter, const sg::NamedTensors& tensors,
                   const std::string& base_model);

/// It is merged into weights of float32, and runs beside those of a half type, which would round it away.
void load_adapter(Llama& model, const std::string& folder);

}  // namespace examples
