#pragma once

#include <cstdio>
#include <string>

namespace subgrad::cli {

enum class Colour { red = 31, green = 32 };

/// `words` in colour if `stream` is a terminal and `NO_COLOR` is not set, and else as they are.
std::string coloured(const std::string& words, Colour colour, std::FILE* stream = stdout);

/// Prints one line to the standard error.
void print_error(const std::string& message);

/// Throws an `IoError` if some of the standard output was lost, as on a full disk.
void flush_output();

}  // namespace subgrad::cli
