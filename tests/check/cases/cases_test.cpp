#include <filesystem>
#include <map>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// Catch enters the test once for each section, so the files are read only the first time.
const std::map<std::string, CaseFile>& case_files() {
  static const auto files = [] {
    const std::filesystem::path root = SUBGRAD_TESTS_DIR "/cases";
    std::map<std::string, CaseFile> found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
      if (entry.path().extension() != ".json") continue;
      found.emplace(entry.path().lexically_relative(root).generic_string(), CaseFile::read(entry.path().string()));
    }
    return found;
  }();
  return files;
}

void run_as_sections(const CaseFile& file) {
  std::map<std::string, int> uses;
  for (size_t i = 0; i < file.size(); ++i) {
    // Catch would run only the first of two sections with one name.
    const int use = ++uses[file.name(i)];
    DYNAMIC_SECTION(file.name(i) << (use > 1 ? " #" + std::to_string(use) : "")) {
      const CaseResult result = file.run(i);
      INFO(result);
      CHECK(result.passed());
    }
  }
}

TEST_CASE("cases") {
  if (case_files().empty()) FAIL("there are no case files");
  for (const auto& entry : case_files()) {
    DYNAMIC_SECTION(entry.first) { run_as_sections(entry.second); }
  }
}

}  // namespace
}  // namespace subgrad::test
