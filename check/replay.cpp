#include <subgrad/check/replay.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/graph/json.hpp>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <ostream>

namespace subgrad {
namespace {

namespace fs = std::filesystem;
using detail::text;

class Replay {
 public:
  explicit Replay(const ReplayOptions& options) : options_(options) {}

  ReplayReport run(const std::vector<std::string>& paths) && {
    for (const std::string& path : paths) {
      std::error_code reported_by_the_read;
      fs::is_directory(path, reported_by_the_read) ? run_folder(path) : run_file(path);
    }
    return std::move(report_);
  }

 private:
  /// Like a shell's `*.json`, it passes over hidden names. It follows no link to a folder, which could be a loop.
  void run_folder(const fs::path& folder) {
    std::error_code error;
    std::vector<fs::path> entries;
    for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
      if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path());
    }
    if (error) refuse(text(folder.string(), ": cannot read the folder: ", error.message()));
    std::sort(entries.begin(), entries.end());
    for (const fs::path& path : entries) {
      if (fs::is_directory(fs::symlink_status(path, error))) {
        run_folder(path);
      } else if (detail::lower_case(path.extension().string()) == ".json") {
        run_file(path);
      }
    }
  }

  void run_file(const std::string& path) {
    const std::optional<CaseFile> file = read(path);
    for (size_t i = 0; file && i < file->size(); ++i) {
      report_.cases.push_back(file->run(i));
      if (options_.on_case) options_.on_case(report_.cases.back());
    }
  }

  std::optional<CaseFile> read(const std::string& path) {
    try {
      return CaseFile::read(path, options_.limits);
    } catch (const IoError& error) {
      refuse(error.what());
      return std::nullopt;
    }
  }

  void refuse(const std::string& message) {
    report_.errors.push_back(message);
    if (options_.on_error) options_.on_error(message);
  }

  const ReplayOptions& options_;
  ReplayReport report_;
};

}  // namespace

ReplayReport replay(const std::vector<std::string>& paths, const ReplayOptions& options) {
  return Replay(options).run(paths);
}

size_t ReplayReport::failed_count() const { return std::ranges::count_if(cases, &CaseResult::failed); }

size_t ReplayReport::skipped_count() const { return std::ranges::count_if(cases, &CaseResult::skipped); }

std::string ReplayReport::summary() const {
  const size_t skipped = skipped_count();
  return text(passed_count(), " passed, ", failed_count(), " failed",
              skipped > 0 ? text(", ", skipped, " skipped") : "");
}

std::ostream& operator<<(std::ostream& out, const CaseResult& result) {
  out << result.file << ": case " << detail::json_string(result.name);
  for (const std::string& failure : result.failures) out << "\n  " << failure;
  if (result.skipped()) out << "\n  skipped: " << result.skip_reason;
  return out;
}

std::ostream& operator<<(std::ostream& out, const ReplayReport& report) {
  for (const std::string& error : report.errors) out << error << '\n';
  for (const CaseResult& result : report.cases) {
    if (!result.passed()) out << result << '\n';
  }
  return out << report.summary();
}

}  // namespace subgrad
