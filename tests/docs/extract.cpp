#include <span>

#include "extract.hpp"
#include "text.hpp"

namespace subgrad::docs {
namespace {

std::string literal(const std::string& text) { return "R\"docs(" + text + ")docs\""; }

/// The comments on the lines that print, which say what they print.
std::string printed_comments(const std::string& code) {
  std::string comments;
  for (const std::string& line : lines_of(code)) {
    const size_t comment = line.find("  // ");
    if (comment != std::string::npos && line.find("std::cout") < comment) comments += line.substr(comment + 4);
  }
  return comments;
}

class Extractor {
 public:
  explicit Extractor(std::string path) : path_(std::move(path)) {}

  Extract run(std::span<const Block> blocks) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      const bool follows_code = i > 0 && blocks[i - 1].language == "cpp";
      add(blocks[i], follows_code, blocks.subspan(i + 1));
    }
    if (blocks.empty()) return {};
    const std::string test = definitions_ + "TEST_CASE(" + literal("the examples of " + path_) +
                             ") {\nsubgrad::docs::Reader reader;\n" + body_ + std::string(scopes_, '}') + "}\n";
    result_.test = test;
    for (const auto& [header, macro] : {std::pair{"<subgrad/onnx.hpp>", "ONNX"}, {"<subgrad/images.hpp>", "IMAGES"}}) {
      if (contains(result_.includes, header))
        result_.test = std::string("#ifdef SUBGRAD_HAS_") + macro + '\n' + result_.test + "#endif\n";
    }
    return result_;
  }

 private:
  /// It fails the test and not the build, so that the other tests still run.
  void refuse(const Block& block, const std::string& reason) {
    body_ += origin(block) + "FAIL_CHECK(" + literal(reason + "; see \"The manual\" in CONTRIBUTING.md") + ");\n";
  }

  /// With it the compiler and Catch2 name the line of the page.
  std::string origin(const Block& block) const {
    return "\n#line " + std::to_string(block.line) + " \"" + path_ + "\"\n";
  }

  void call(const Block& block, const std::string& method, const std::string& arguments) {
    body_ += origin(block) + "reader.at(__FILE__, __LINE__)." + method + "(" + arguments + ");\n";
  }

  void add(const Block& block, bool follows_code, std::span<const Block> later) {
    if (block.section != section_) {
      if (section_ == 0) page_scopes_ = scopes_;
      body_ += std::string(scopes_ - page_scopes_, '}');
      scopes_ = page_scopes_;
      section_ = block.section;
    }
    if (!block.file.empty()) {
      add_file(block, later);
    } else if (block.language == "cpp") {
      add_code(block, !later.empty() && later.front().language == "text");
    } else if (block.language == "text" && follows_code) {
      call(block, "compare_output", literal(block.text));
    } else if (block.language == "json") {
      call(block, "replay", literal(block.text));
    } else if (block.language == "sh" || block.language == "console") {
      add_commands(block);
    } else {
      refuse(block, "nothing runs this block, and no comment says why");
    }
  }

  void add_file(const Block& block, std::span<const Block> later) {
    bool is_used = false;
    for (const Block& user : later) is_used = is_used || contains(user.text, block.file);
    if (!is_used) return refuse(block, "no later block uses " + block.file);
    call(block, "save", literal(block.file) + ", " + literal(block.text));
  }

  void add_code(const Block& block, bool shows_output) {
    if (block.is_program()) {
      call(block, "run_program", literal(program_name(path_, result_.programs.size())));
      result_.programs.push_back(origin(block) + block.text);
    } else {
      add_fragment(block);
    }
    const std::string comments = printed_comments(block.text);
    if (!shows_output && !comments.empty()) call(block, "compare_comments", literal(comments));
  }

  void add_fragment(const Block& block) {
    std::string code = origin(block);
    for (const std::string& line : lines_of(block.text)) {
      const bool is_include = line.starts_with("#include");
      if (is_include) result_.includes += line + '\n';
      code += is_include ? "\n" : line + '\n';
    }
    if (!block.within.empty()) {
      definitions_ += replaced(block.within, "@", code) + '\n';
      return;
    }
    // A scope of its own that stays open, so that the next block can both use its names and take them anew.
    call(block, "start_fragment", "");
    body_ += '{' + code;
    ++scopes_;
  }

  void add_commands(const Block& block) {
    const bool shows_output = block.language == "console";
    if (shows_output && !block.text.starts_with("$ ")) return refuse(block, "a console block starts with a prompt");
    for (const std::string& line : lines_of(block.text)) {
      if (shows_output && !line.starts_with("$ ")) continue;
      const std::string command = line.substr(shows_output ? 2 : 0);
      // Any other command might install, download or take minutes.
      if (!command.starts_with("subgrad ") && command != "echo $?")
        return refuse(block, "the tests do not run " + command);
    }
    call(block, shows_output ? "run_console" : "run_script", literal(block.text));
  }

  std::string path_;
  Extract result_;
  std::string definitions_;
  std::string body_;
  int section_ = 0;
  size_t scopes_ = 0;
  size_t page_scopes_ = 0;  // those above the first section, which stay open to the end
};

}  // namespace

Extract extract(const std::string& path, const Page& page) { return Extractor(path).run(page.blocks); }

std::string program_name(const std::string& path, size_t index) {
  const std::string page = path.substr(path.starts_with("docs/") ? 5 : 0);
  return "docs_" + replaced(page.substr(0, page.rfind('.')), "/", "_") + '_' + std::to_string(index + 1);
}

}  // namespace subgrad::docs
