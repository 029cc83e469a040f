#pragma once

// Strings and files, for the tools and the tests of the manual.

#include <string>
#include <string_view>
#include <vector>

namespace subgrad::docs {

/// A file that cannot be read or written is a `std::runtime_error`.
std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& content);

std::vector<std::string> lines_of(const std::string& text);
std::string trimmed(const std::string& text);
std::string replaced(std::string text, std::string_view old, std::string_view replacement);
inline bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

/// Whether `c` can be part of a C++ name.
bool is_word(char c);

/// Whether `text` is `pattern`, in which `...` stands for any text.
bool matches(const std::string& pattern, const std::string& text);

}  // namespace subgrad::docs
