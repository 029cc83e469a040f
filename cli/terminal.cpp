#include <subgrad/core/base/error.hpp>
#include <subgrad/core/base/system/process.hpp>

#include <iostream>

#include "terminal.hpp"

namespace subgrad::cli {

using detail::environment_variable;

std::string coloured(const std::string& words, Colour colour, std::FILE* stream) {
  const bool is_unwanted =
      !environment_variable("NO_COLOR").value_or("").empty() || environment_variable("TERM") == "dumb";
  if (is_unwanted || !detail::is_terminal(stream)) return words;
  return "\033[" + std::to_string(static_cast<int>(colour)) + "m" + words + "\033[0m";
}

void print_error(const std::string& message) {
  std::cerr << coloured("error:", Colour::red, stderr) << ' ' << message << '\n';
}

void flush_output() {
  if (!std::cout.flush()) throw IoError("cannot write to the standard output");
}

}  // namespace subgrad::cli
