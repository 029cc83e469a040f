#pragma once

#include <subgrad/check/engine.hpp>

#include <span>

namespace subgrad::detail {

/// A Markdown table of how the engines treat ties, NaN, signed zeros, empty axes and integers, with a column for each.
std::string conventions_table(std::span<Engine* const> engines);

}  // namespace subgrad::detail
