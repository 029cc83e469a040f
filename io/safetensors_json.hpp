#pragma once

// The JSON of a safetensors header, both ways.

#include <subgrad/io/safetensors_header.hpp>

namespace subgrad::detail {

/// Checks the form of the header, but not yet what its numbers say.
SafetensorsHeader parse_safetensors_json(const TensorFile& file, std::string_view source);

/// A name or a piece of metadata that the format cannot hold is a `ValueError`.
std::string safetensors_json(const SafetensorsHeader& header);

}  // namespace subgrad::detail
