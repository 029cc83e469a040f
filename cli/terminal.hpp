#pragma once

#include <cstdio>
#include <string>

namespace subgrad::cli {

enum class Colour { red = 31, green = 32 };

/// `words` in colour if `stream` is a terminal and `NO_COLOR` is not set, and else as they are.
std::string coloured(const std::string& words, Colour colour, std::FILE* stream = stdout);

/// Prints one line to the standard error.
void print_error(const std::string& message);

/// Flushes the standard output, and throws an `IoError` if it is closed or some of it was lost. Call it before any file
/// is opened too, since that file would take the place of a closed output.
void check_output();

}  // namespace subgrad::cli
