#include <cctype>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "text.hpp"

namespace subgrad::docs {

std::string read_file(const std::string& path) {
  const std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

void write_file(const std::string& path, const std::string& content) {
  if (!(std::ofstream(path) << content << std::flush)) throw std::runtime_error("cannot write " + path);
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

std::string trimmed(const std::string& text) {
  const size_t first = text.find_first_not_of(" \n");
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \n") + 1 - first);
}

std::string replaced(std::string text, std::string_view old, std::string_view replacement) {
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size())) {
    text.replace(at, old.size(), replacement);
  }
  return text;
}

bool is_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool matches(const std::string& pattern, const std::string& text) {
  const size_t gap = pattern.find("...");
  if (gap == std::string::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, gap))) return false;
  for (size_t end = gap; end <= text.size(); ++end) {
    if (matches(pattern.substr(gap + 3), text.substr(end))) return true;
  }
  return false;
}

}  // namespace subgrad::docs
