// What the pages point at, and the tools that read them. The tests of their examples are generated; see extract.hpp.

#include <subgrad/ops/table/table.hpp>

#include <filesystem>

#include "docs/declarations.hpp"
#include "docs/extract.hpp"
#include "docs/text.hpp"
#include "paths.hpp"
#include "support/catch.hpp"

namespace subgrad::docs {
namespace {

Page page_at(const std::string& path) { return parse_page(path, read_file(root + path)); }

/// The path from the root of the file that a link on `page` leads to.
std::string linked_file(const std::string& page, const std::string& link) {
  const std::string file = link.substr(0, link.find('#'));
  return file.empty() ? page : (std::filesystem::path(page).parent_path() / file).lexically_normal().string();
}

bool has_word(const std::string& text, const std::string& word) {
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if (!is_word(text[at - 1]) && !is_word(text[at + word.size()])) return true;
  }
  return false;
}

Extract extracted(const std::string& markdown) { return extract("page.md", parse_page("page.md", markdown)); }

bool is_refused(const std::string& markdown) { return contains(extracted(markdown).test, "FAIL_CHECK"); }

TEST_CASE("every link leads to a file, and to a heading in it") {
  for (const std::string& page : lines_of(pages)) {
    for (const std::string& link : page_at(page).links) {
      if (link.starts_with("https://")) continue;
      INFO(page << " links to " << link);
      const std::string file = linked_file(page, link);
      const bool exists = std::filesystem::exists(root + file);
      CHECK(exists);
      if (exists && contains(link, "#")) CHECK(page_at(file).anchors.contains(link.substr(link.find('#') + 1)));
    }
  }
}

TEST_CASE("the index of the README leads to every page") {
  std::set<std::string> listed{"README.md"};
  for (const std::string& link : page_at("README.md").links) listed.insert(linked_file("README.md", link));
  for (const std::string& page : lines_of(pages)) {
    INFO(page);
    if (!page.starts_with("docs/performance/")) CHECK(listed.contains(page));
  }
}

TEST_CASE("the source files and the C++ names that the prose mentions exist") {
  const std::string reference = read_file(root + "docs/reference.md");
  for (const std::string& page : lines_of(pages)) {
    for (const std::string& span : page_at(page).code_spans) {
      INFO(page << " mentions " << span);
      const size_t slash = span.find('/');
      const bool is_path = slash != std::string::npos && is_word(span[0]) && span.find_first_of(" {*") == span.npos;
      if (is_path && !span.starts_with("build/") && std::filesystem::is_directory(root + span.substr(0, slash))) {
        CHECK(std::filesystem::exists(root + span));
      }
      for (size_t at = span.find("sg::"); at != std::string::npos; at = span.find("sg::", at + 1)) {
        const auto name = span.begin() + static_cast<std::ptrdiff_t>(at) + 4;
        const std::string word(name, std::find_if_not(name, span.end(), is_word));
        if (!word.empty()) CHECK(has_word(reference, word));
      }
    }
  }
}

TEST_CASE("the reference declares every op of the table") {
  const std::string reference = read_file(root + "docs/reference.md");
  for (const detail::OpFamily& family : detail::op_families()) {
    for (const detail::OpRow& row : family.rows) {
      INFO(row.name);
      CHECK(contains(reference, std::string(" ") + row.name + '('));
    }
  }
}

TEST_CASE("the reference keeps what is public, with its comments, and nothing else") {
  const Declarations found = public_declarations(R"(#pragma once

namespace subgrad {
namespace detail {
class Base : public Module {
 public:
  Tensor weight;  // [n]
};
}  // namespace detail

class Later;

/// A layer.
class Layer : public detail::Base {
 public:
  explicit Layer(int n = 1'000) : list_{n}, brace_('}') { f("};"); }
  Layer(const Layer&) = default;

 protected:
  virtual void parts() = 0;
  void helper();

 private:
  /// Hidden.
  Ints list_ = {};
};

template <class T>
[[nodiscard]] inline T twice(T x,
                             const Options& options = {}) {
  return x + x;  // }
}
enum class Side { left, right };

}  // namespace subgrad
)");
  CHECK(found.text == R"(/// A layer.
class Layer : public Module {
  explicit Layer(int n = 1'000);

  virtual void parts() = 0;  // protected
  Tensor weight;  // [n]
};

template <class T>
T twice(T x, const Options& options = {});
enum class Side { left, right };)");
  CHECK(found.names == std::vector<std::string>{"Layer", "twice", "Side"});
}

TEST_CASE("a block that nothing runs is refused, unless a comment gives the reason") {
  for (const std::string block : {"```python\nx\n```\n", "```\nx\n```\n", "```text\nx\n```\n", "```sh\nmake\n```\n",
                                  "```console\n$ subgrad info\n$ make\n```\n"}) {
    INFO(block);
    CHECK(is_refused(block));
    CHECK_THROWS(extracted("<!-- skip: -->\n" + block));
    CHECK_THROWS(extracted("<!-- skip: a reason -->\nProse.\n" + block));
    CHECK(is_refused("<!-- skip: a reason -->\n```\n```\n" + block));
    CHECK(is_refused("<!-- file: unused.json -->\n" + block));
    CHECK(extracted("<!-- skip: a reason -->\n\n" + block).test.empty());
  }
}

TEST_CASE("shown output matches only itself, but for its dots") {
  CHECK(matches("took ... s, ...", "took 0.5 s, or so"));
  CHECK_FALSE(matches("took ... s", "took 0.5 s, or so"));
  CHECK_FALSE(matches("12", "112"));
}

}  // namespace
}  // namespace subgrad::docs
