#include <cctype>
#include <map>
#include <stdexcept>

#include "declarations.hpp"
#include "markdown.hpp"
#include "reference.hpp"
#include "text.hpp"

namespace subgrad::docs {
namespace {

constexpr const char* introduction = R"(# API reference

<!-- Generated from the public headers: see CONTRIBUTING.md -->
<!-- skip all cpp: these are declarations, which the library compiles -->

Every public name, in the namespace `subgrad`. They come with `<subgrad/subgrad.hpp>`, unless a part names another header.
The members shown are public, unless marked; bodies, copies and moves are left out. What is in `subgrad::detail` may
change: where a signature names such a type, pass what its comment says.
)";

struct Part {
  const char* title;
  const char* note;
  /// The starts of its headers' paths, in the order of the page. A header goes with the longest that fits.
  std::vector<std::string> starts;
};

const Part parts[] = {
    {"Tensors", "See [Tensors](tensors.md).", {"core/tensor.", "core/", "core/base/"}},
    {"Ops", "See [Rules of ops](semantics.md). [The list of ops](ops.md) has a line on each.", {"ops/"}},
    {"Autograd", "See [Autograd and ties](autograd.md).", {"autograd/grad", "autograd/", "transforms/"}},
    {"Checks", "See [Gradient checks](gradcheck.md) and [Replay](replay.md).", {"check/gradcheck", "check/"}},
    {"Modules", "See [Training](training.md).", {"train/modules/module.", "train/modules/"}},
    {"Training", "See [Optimizers, data and checkpoints](optimizers.md).", {"train/optim/optimizer", "train/"}},
    {"Files", "See [Files](files.md).", {"io/"}},
    {"Graphs", "See [Graphs](graphs.md).", {"graph/", "autograd/attrs.", "ops/table/"}},
    {"ONNX", "Include `<subgrad/onnx.hpp>`; see [ONNX](onnx.md).", {"onnx/"}},
    {"Images", "Include `<subgrad/images.hpp>`; see [Image files](image-files.md).", {"images/"}},
    {"MPI", "Include `<subgrad/mpi.hpp>`; see [MPI](distributed.md).", {"train/mpi/group.", "train/mpi/"}},
    {"Other libraries",
     "Include `<subgrad/catch2.hpp>`, `<subgrad/dlpack.hpp>` or `<subgrad/eigen.hpp>`.",
     {"include/"}},
};

void add_header(const std::string& path, std::map<std::string, Declarations>& headers) {
  if (headers.contains(path)) return;
  const std::string source = read_file(path);
  headers[path] = public_declarations(source);
  for (const std::string& line : lines_of(source)) {
    const std::string start = "#include <subgrad/";
    if (!line.starts_with(start)) continue;
    const std::string included = line.substr(start.size(), line.find('>') - start.size());
    add_header(contains(included, "/") ? included : "include/subgrad/" + included, headers);
  }
}

std::string longest_start(const std::string& path) {
  std::string longest;
  for (const Part& part : parts) {
    for (const std::string& start : part.starts) {
      if (path.starts_with(start) && start.size() > longest.size()) longest = start;
    }
  }
  if (longest.empty()) throw std::runtime_error("no part of the reference takes " + path);
  return longest;
}

/// "Data loader" for train/data/data_loader.hpp.
std::string title_of(const std::string& path) {
  std::string title = replaced(replaced(path.substr(path.rfind('/') + 1), ".hpp", ""), "_", " ");
  title[0] = static_cast<char>(std::toupper(title[0]));
  return replaced(replaced(replaced(title, "Isa", "ISA"), "Idx", "IDX"), "Onnx", "ONNX");
}

/// An options struct stands beside what takes it, so the index can do without.
std::string index_line(const std::vector<std::string>& names) {
  std::string line;
  for (const std::string& name : names) {
    if (!name.ends_with("Options")) line += " `" + name + '`';
  }
  return line;
}

}  // namespace

std::string reference_page(const std::vector<std::string>& entry_headers) {
  std::map<std::string, Declarations> headers;
  for (const std::string& path : entry_headers) add_header(path, headers);

  std::string contents;
  std::string body;
  std::set<std::string> anchors;
  for (const Part& part : parts) {
    contents +=
        std::string(contents.empty() ? "\n[" : " · [") + part.title + "](#" + add_anchor(part.title, anchors) + ')';
    std::string index;
    std::string sections;
    for (const std::string& start : part.starts) {
      for (const auto& [path, declarations] : headers) {
        if (declarations.names.empty() || longest_start(path) != start) continue;
        const std::string title = title_of(path);
        index += "| [" + title + "](#" + add_anchor(title, anchors) + ") |" + index_line(declarations.names) + " |\n";
        sections += "\n### " + title + "\n\n```cpp\n" + declarations.text + "\n```\n";
      }
    }
    body += std::string("\n## ") + part.title + "\n\n" + part.note + "\n\n| Section | Names |\n|---|---|\n" + index;
    body += sections;
  }
  return introduction + contents + '\n' + body;
}

}  // namespace subgrad::docs
