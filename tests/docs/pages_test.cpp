// What the pages point at, and the tools that read them. The tests of their examples are generated; see extract.hpp.

#include <subgrad/ops/table/table.hpp>

#include <algorithm>
#include <filesystem>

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
  return file.empty() ? page : (std::filesystem::path(page).parent_path() / file).lexically_normal().generic_string();
}

bool has_word(const std::string& text, const std::string& word) {
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if (!is_word(text[at - 1]) && !is_word(text[at + word.size()])) return true;
  }
  return false;
}

/// The lines of a header that declare something outside classes and outside `detail`, each up to its body or comment.
/// It relies on clang-format, which indents all that is inside a class or a function, and nothing for a namespace.
std::string public_declarations(const std::string& header) {
  std::string found;
  std::string end_of_detail;
  for (const std::string& line : lines_of(header)) {
    if (!end_of_detail.empty()) {
      if (line == end_of_detail) end_of_detail.clear();
    } else if (!line.starts_with(' ') && !line.starts_with('#')) {
      const std::string head = trimmed(line.substr(0, std::min(line.find('{'), line.find("//"))));
      found += ' ' + head + '\n';
      // A namespace of one line ends without a comment.
      const bool opens_detail = head.starts_with("namespace ") && contains(head, "detail");
      if (opens_detail && contains(header, "}  // " + head + '\n')) end_of_detail = "}  // " + head;
    }
  }
  return found;
}

/// Those of all the headers that the entry headers reach, by the rule of cmake/install_headers.cmake.
std::string public_api() {
  std::vector<std::string> pending;
  for (const auto& entry : std::filesystem::directory_iterator(root + "include/subgrad")) {
    pending.push_back(entry.path().filename().string());
  }
  std::set<std::string> seen;
  std::string api;
  while (!pending.empty()) {
    const std::string name = pending.back();
    pending.pop_back();
    if (!seen.insert(name).second) continue;
    const std::string folder = contains(name, "/") ? root : root + "include/subgrad/";
    const std::string header = read_file(folder + name);
    api += public_declarations(header);
    for (const std::string& line : lines_of(header)) {
      const std::string start = "#include <subgrad/";
      if (line.starts_with(start)) pending.push_back(line.substr(start.size(), line.find('>') - start.size()));
    }
  }
  return api;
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
  const std::string api = public_api();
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
        if (!word.empty()) CHECK(has_word(api, word));
      }
    }
  }
}

TEST_CASE("a public header declares every op of the table") {
  const std::string api = public_api();
  for (const detail::OpFamily& family : detail::op_families()) {
    for (const detail::OpRow& row : family.rows) {
      INFO(row.name);
      CHECK(contains(api, std::string(" ") + row.name + '('));
    }
  }
}

TEST_CASE("a name is not public for standing in a comment, a body, a class or detail") {
  const std::string found = public_declarations(R"(#pragma once
namespace subgrad {
namespace detail {
inline void helper() {
}
Tensor hidden(const Tensor& x);
}  // namespace detail
/// As mentioned() does.
inline Tensor twice(const Tensor& x) { return called(x); }
class Layer {
  void member();
};
}  // namespace subgrad
)");
  for (const char* name : {"twice", "Layer"}) CHECK(has_word(found, name));
  for (const char* name : {"helper", "hidden", "mentioned", "called", "member"}) CHECK_FALSE(has_word(found, name));
}

TEST_CASE("a page in a subfolder has its own programs, and its links and pictures start there") {
  const std::string path = "docs/tutorials/training.md";
  CHECK(program_name(path, 0) == "docs_tutorials_training_1");
  CHECK(program_name("docs/training.md", 0) == "docs_training_1");
  const Page page = parse_page(path, "![From (1, 0)](../pictures/a.svg), [`b`](../../examples/b.cpp) and [c](#c)\n");
  std::vector<std::string> files;
  files.reserve(page.links.size());
  for (const std::string& link : page.links) files.push_back(linked_file(path, link));
  CHECK(files == std::vector<std::string>{"docs/pictures/a.svg", "examples/b.cpp", path});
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
