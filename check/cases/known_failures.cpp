#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/case_paths.hpp>
#include <subgrad/check/cases/known_failures.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/words.hpp>

#include <algorithm>
#include <filesystem>

namespace subgrad {
namespace detail {
namespace {

constexpr std::string_view heading = "# subgrad known failures, version ";
constexpr std::string_view list_version = "1";
constexpr int64_t most_bytes = int64_t{16} << 20;

std::string_view trimmed(std::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t\r"), line.size()));
  return line.substr(0, line.find_last_not_of(" \t\r") + 1);
}

std::vector<std::string_view> lines_of(std::string_view content) {
  if (content.starts_with("\xEF\xBB\xBF")) content.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!content.empty()) {
    const size_t end = std::min(content.find_first_of("\r\n"), content.size());
    lines.push_back(trimmed(content.substr(0, end)));
    content.remove_prefix(std::min(end + (content.substr(end, 2) == "\r\n" ? 2 : 1), content.size()));
  }
  return lines;
}

/// The case by its name, and by that after the name of its file, as either would stand on a line.
std::array<std::string, 2> spellings_of(const CaseResult& result) {
  std::string name(trimmed(result.name));
  std::ranges::replace_if(
      name, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return {name, std::string(trimmed(text(to_path(result.file).filename().string(), ": ", name)))};
}

/// Whether `pattern`, which has a `*`, covers all of `words`.
bool covers(std::string_view pattern, std::string_view words) {
  const std::string_view start = pattern.substr(0, pattern.find('*'));
  const std::string_view end = pattern.substr(pattern.rfind('*') + 1);
  if (words.size() < start.size() + end.size() || !words.starts_with(start) || !words.ends_with(end)) return false;
  const auto middle = [&](std::string_view whole) {
    return whole.substr(start.size(), whole.size() - start.size() - end.size());
  };
  return holds_parts(middle(words), middle(pattern));
}

}  // namespace

KnownFailures::KnownFailures(const std::vector<std::string>& lines) : names_(lines.begin(), lines.end()) {
  std::ranges::copy_if(names_, std::back_inserter(patterns_),
                       [](const std::string& line) { return line.find('*') != std::string::npos; });
}

void KnownFailures::mark(CaseResult& result) const {
  if (names_.empty()) return;
  const auto [name, full_name] = spellings_of(result);
  const bool is_named = names_.contains(name) || names_.contains(full_name);
  const auto matches = [&, &name = name, &full_name = full_name](const std::string& pattern) {
    return covers(pattern, name) || covers(pattern, full_name);
  };
  if (result.failed() && (is_named || std::ranges::any_of(patterns_, matches))) {
    result.skip_reason = "known failure: " + std::exchange(result.failures, {}).front();
    result.mark = CaseMark::known_failure;
  } else if (is_named && (result.passed() || result.mark == CaseMark::convention)) {
    result.mark = CaseMark::now_passes;
    result.notes.emplace_back("it is on the list of known failures, and no longer fails");
  }
}

std::string updated_known_failures(std::string_view old, const ReplayReport& report) {
  std::set<std::string, std::less<>> mended;
  for (const CaseResult& result : report.cases) {
    if (result.mark != CaseMark::now_passes) continue;
    for (const std::string& spelling : spellings_of(result)) mended.insert(spelling);
  }
  std::set<std::string> listed;
  std::string content = text(heading, list_version, '\n');
  for (const std::string_view line : lines_of(old)) {
    if (line.starts_with(heading) || mended.contains(line)) continue;
    listed.emplace(line);
    content.append(line).append("\n");
  }
  for (const CaseResult& result : report.cases) {
    const auto [name, full_name] = spellings_of(result);
    // A name that cases of two files share may have gone with the one that is mended.
    const bool is_missing = result.failed() || (result.mark == CaseMark::known_failure && mended.contains(name));
    const bool is_file = lower_case(result.file).ends_with(".json");
    const std::string& line = is_file || name.empty() || name.starts_with('#') ? full_name : name;
    if (is_missing && listed.insert(line).second) content += line + '\n';
  }
  return content;
}

}  // namespace detail

std::vector<std::string> read_known_failures(const std::string& path) {
  using namespace detail;
  const std::string content = read_up_to(path, most_bytes);
  if (std::ssize(content) > most_bytes) throw IoError(path + ": a list of known failures may have 16 MiB at most");
  std::vector<std::string> names;
  size_t number = 0;
  for (const std::string_view line : lines_of(content)) {
    ++number;
    if (line.starts_with(heading) && line.substr(heading.size()) != list_version) {
      throw IoError(text(path, ": version ", line.substr(heading.size()),
                         " is not supported; this subgrad reads version ", list_version));
    }
    if (line.empty() || line.starts_with('#')) continue;
    for (size_t at = 0; at < line.size(); at += character_length(line.substr(at))) {
      if (character_length(line.substr(at)) == 0)
        throw IoError(text(path, ": line ", number, " is not UTF-8 text; save the file as UTF-8"));
    }
    names.emplace_back(line);
  }
  return names;
}

}  // namespace subgrad
