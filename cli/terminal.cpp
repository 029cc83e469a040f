#include <subgrad/core/base/error.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "terminal.hpp"

namespace subgrad::cli {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::string coloured(const std::string& words, Colour colour, std::FILE* stream) {
  if (isatty(fileno(stream)) == 0 || !environment("NO_COLOR").empty() || environment("TERM") == "dumb") return words;
  return "\033[" + std::to_string(static_cast<int>(colour)) + "m" + words + "\033[0m";
}

void print_error(const std::string& message) {
  std::cerr << coloured("error:", Colour::red, stderr) << ' ' << message << '\n';
}

void hold_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) == -1) open("/dev/null", O_RDONLY);  // it gets the lowest free number
  }
}

void flush_output() {
  if (!std::cout.flush()) throw IoError("cannot write to the standard output");
}

}  // namespace subgrad::cli
