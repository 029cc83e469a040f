// docs_tool FOLDER PAGE...    writes the C++ of the pages into FOLDER. Run it in the root of the checkout.

#include <iostream>
#include <span>

#include "extract.hpp"
#include "text.hpp"

namespace subgrad::docs {
namespace {

void write_sources(const std::string& folder, std::span<const std::string> pages) {
  std::string includes = "#include \"docs/reader.hpp\"\n";
  std::string tests = "namespace sg = subgrad;\n";
  for (const std::string& path : pages) {
    const Extract code = extract(path, parse_page(path, read_file(path)));
    includes += code.includes;
    tests += code.test;
    for (size_t i = 0; i < code.programs.size(); ++i) {
      write_file(folder + '/' + program_name(path, i) + ".cpp", code.programs[i]);
    }
  }
  write_file(folder + "/examples.cpp", includes + tests);
}

}  // namespace
}  // namespace subgrad::docs

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    const std::string& folder = words.at(0);
    subgrad::docs::write_sources(folder, std::span(words).subspan(1));
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
