#pragma once

#include "llama.hpp"

namespace examples {

/// The label of a token that is only read: padding, and all but the answers of a conversation.
inline constexpr int64_t unlearnt = -100;

/// Each has the tokens that the model reads, and for each the one that it should give next.
using Examples = std::vector<std::vector<sg::Tensor>>;

/// From a plain text or from JSON lines, for the model in `folder`. No example is longer than `context`.
Examples read_examples(const std::string& path, const std::string& folder, const LlamaConfig& config, int64_t context);

}  // namespace examples
