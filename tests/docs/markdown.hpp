#pragma once

// As much of Markdown as the manual uses. CONTRIBUTING.md describes the comments that steer the tests.

#include <set>
#include <string>
#include <vector>

namespace subgrad::docs {

/// A fenced block that is not skipped, or the code of a `given` comment.
struct Block {
  std::string language;
  std::string text;
  /// The line that the text starts on.
  int line = 0;
  /// How many `##` headings are above it.
  int section = 0;
  /// What its `file` and `within` comments say.
  std::string file = {};
  std::string within = {};

  bool is_program() const { return text.find("\nint main(") != std::string::npos; }
};

struct Page {
  std::vector<Block> blocks;
  std::set<std::string> anchors;
  /// The targets of links and images.
  std::vector<std::string> links;
  /// What stands between backticks.
  std::vector<std::string> code_spans;
};

/// An open fence, a comment without its reason or its block, or a program that is skipped is a `std::runtime_error`
/// that starts with `name` and the line.
Page parse_page(const std::string& name, const std::string& markdown);

}  // namespace subgrad::docs
