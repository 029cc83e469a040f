#pragma once

#include <filesystem>
#include <string>

namespace subgrad::detail {

/// The path that UTF-8 names. On Windows, a `std::string` would by itself be read in the local code page. The way back
/// is `.string()`.
std::filesystem::path to_path(const std::string& utf8);

}  // namespace subgrad::detail
