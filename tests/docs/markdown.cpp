#include <cctype>
#include <sstream>
#include <stdexcept>

#include "markdown.hpp"
#include "text.hpp"

namespace subgrad::docs {
namespace {

/// Adds the anchor that GitHub gives the next heading of a page.
void add_anchor(const std::string& heading, std::set<std::string>& taken) {
  std::string plain;
  for (const char c : replaced(heading, " ", "-")) {
    if (is_word(c) || c == '-') plain += static_cast<char>(std::tolower(c));
  }
  std::string anchor = plain;
  for (int repeat = 1; !taken.insert(anchor).second; ++repeat) anchor = plain + '-' + std::to_string(repeat);
}

class PageParser {
 public:
  PageParser(std::string name, const std::string& markdown) : name_(std::move(name)), lines_(lines_of(markdown)) {}

  Page parse() {
    while (read_ < lines_.size()) {
      const std::string line = trimmed(lines_[read_++]);
      if (line.starts_with("```") || line.starts_with("~~~")) {
        read_block(line);
      } else if (line.starts_with("<!--")) {
        read_comment(line);
      } else if (!line.empty()) {
        require_nothing_pending();
        read_prose(line);
      }
    }
    require_nothing_pending();
    return page_;
  }

 private:
  [[noreturn]] void fail(const std::string& message) const {
    throw std::runtime_error(name_ + ":" + std::to_string(read_) + ": " + message);
  }

  void require_nothing_pending() const {
    if (skip_next_ || !next_.file.empty() || !next_.within.empty()) fail("the comment above is not before a block");
  }

  void read_block(const std::string& fence) {
    Block block = std::move(next_);
    next_ = {};
    block.language = fence.substr(3);
    block.line = static_cast<int>(read_) + 1;
    block.section = section_;
    for (;; block.text += lines_[read_++] + '\n') {
      if (read_ == lines_.size()) fail("the block is not closed");
      if (trimmed(lines_[read_]) == fence.substr(0, 3)) break;
    }
    ++read_;
    const bool is_skipped = skip_next_ || skipped_languages_.contains(block.language);
    // CMake makes a target of each before any page is parsed.
    if (is_skipped && block.is_program()) fail("a program cannot be skipped");
    if (!is_skipped) page_.blocks.push_back(block);
    skip_next_ = false;
  }

  void read_comment(const std::string& line) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos || !line.ends_with("-->")) return;
    const std::string kind = trimmed(line.substr(4, colon - 4));
    const std::string value = trimmed(line.substr(colon + 1, line.size() - colon - 4));
    if (value.empty()) fail("the comment says nothing after its colon");
    if (kind == "skip") {
      skip_next_ = true;
    } else if (kind.starts_with("skip all ")) {
      std::istringstream languages(kind.substr(9));
      for (std::string language; languages >> language;) skipped_languages_.insert(language);
    } else if (kind == "file") {
      next_.file = value;
    } else if (kind == "within") {
      next_.within = value;
    } else if (kind == "given") {
      page_.blocks.push_back({"cpp", value + '\n', static_cast<int>(read_), section_});
    }
  }

  void read_prose(const std::string& line) {
    if (line.starts_with("#")) add_anchor(trimmed(line.substr(line.find(' '))), page_.anchors);
    if (line.starts_with("## ")) ++section_;
    for (size_t at = 0; at < line.size(); ++at) {
      const bool is_link = line.compare(at, 2, "](") == 0;
      if (!is_link && line[at] != '`') continue;
      const size_t start = at + (is_link ? 2 : 1);
      const size_t end = line.find(is_link ? ')' : '`', start);
      if (end == std::string::npos) continue;
      (is_link ? page_.links : page_.code_spans).push_back(line.substr(start, end - start));
      at = end;
    }
  }

  std::string name_;
  std::vector<std::string> lines_;
  size_t read_ = 0;
  int section_ = 0;
  Block next_;
  bool skip_next_ = false;
  std::set<std::string> skipped_languages_;
  Page page_;
};

}  // namespace

Page parse_page(const std::string& name, const std::string& markdown) { return PageParser(name, markdown).parse(); }

}  // namespace subgrad::docs
