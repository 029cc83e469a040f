#pragma once

// Runs JSON case files; see docs/case-format.md and docs/replay.md.

#include <subgrad/check/engine.hpp>
#include <subgrad/check/gradcheck.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace subgrad {

class CaseFile;

namespace detail {
struct Case;
const Case& case_at(const CaseFile& file, size_t index);
}  // namespace detail

/// What a case file may ask for; see docs/limits.md.
struct CaseLimits {
  /// The size of a file.
  int64_t file_bytes = int64_t{256} << 20;
  /// The elements of one tensor, whether the file states it or a step computes it.
  int64_t elements = int64_t{1} << 28;
  /// The memory of the tensors that one case holds at once.
  int64_t case_bytes = int64_t{3} << 30;
  /// The steps of one case.
  int64_t steps = 1'000'000;
  /// The work of one case. A unit is about one element read, or eight multiply-adds of a matrix product.
  int64_t work = int64_t{1} << 35;
};

/// What is special about a case's outcome.
enum class CaseMark : uint8_t {
  none,
  convention,     ///< it counts as skipped: the engine differs where engines rightly do
  known_failure,  ///< it counts as skipped: it failed, and is on the list
  now_passes,     ///< it is on that list, and did not fail
};

struct CaseResult {
  std::string file;
  std::string name;
  /// One line for each tensor that differs, or for an error that was or was not thrown.
  std::vector<std::string> failures = {};
  /// Why the case was not run; empty if it was.
  std::string skip_reason = {};
  /// The wall time that it took in `replay`.
  double seconds = 0;
  CaseMark mark = CaseMark::none;
  /// What else there is to know of it, such as the engine's tie rule.
  std::vector<std::string> notes = {};

  /// Exactly one of these three holds.
  bool passed() const { return !failed() && !skipped(); }
  bool failed() const { return !failures.empty(); }
  bool skipped() const { return !failed() && !skip_reason.empty(); }
};

/// The file and the case on one line, then a line for each failure, for the reason to skip it, and for each note.
std::ostream& operator<<(std::ostream& out, const CaseResult& result);

/// How strictly an engine is judged; see docs/engines.md.
struct JudgeOptions {
  /// At a kink any valid subgradient passes, and not only that of the case's tie rule.
  bool any_subgradient = false;
  /// What differs by convention fails.
  bool strict = false;
};

/// The cases of one file, checked in full and ready to run.
class CaseFile {
 public:
  /// A file that is unreadable, invalid or past a limit is an `IoError` that names the file, the case and the cause.
  static CaseFile read(const std::string& path, const CaseLimits& limits = {});
  /// The same for text in memory; `label` stands for the path in messages and results. It has no folder, so it
  /// cannot refer to tensor files.
  static CaseFile parse(std::string_view json, const std::string& label = "<text>", const CaseLimits& limits = {});

  /// The path that it was read from, or its label.
  const std::string& path() const;
  size_t size() const;
  const std::string& name(size_t index) const;
  /// Runs one case, on the thread's `DefaultDevice`. What its ops throw is part of the result, and does not reach the
  /// caller.
  CaseResult run(size_t index) const;
  /// The same on another engine.
  CaseResult run(size_t index, Engine& engine, const JudgeOptions& judging = {}) const;
  /// Checks the gradients of one case's steps at its inputs, whatever values it expects. Nothing for a case that
  /// expects an error, or has no floating result of a floating input. What its ops throw does reach the caller.
  std::optional<GradcheckReport> gradcheck(size_t index, const GradcheckOptions& options = {}) const;
  /// Holds an engine's gradients against its own values, in the case's dtypes. `UnsupportedError` reaches the caller
  /// too.
  std::optional<GradcheckReport> gradcheck(size_t index, Engine& engine, const GradcheckOptions& options = {}) const;

 private:
  friend const detail::Case& detail::case_at(const CaseFile& file, size_t index);

  struct Content;
  explicit CaseFile(std::shared_ptr<const Content> content);

  std::shared_ptr<const Content> content_;
};

struct ReplayOptions {
  CaseLimits limits = {};
  /// If there are any, only the cases whose name or file holds one of these. `*` stands for any text.
  std::vector<std::string> filters = {};
  /// Runs nothing, and reports each case as skipped.
  bool list_only = false;
  /// Runs an ONNX test folder: `run_onnx_test` of <subgrad/onnx.hpp>. Without it such folders are skipped.
  CaseResult (*onnx)(const std::string& folder, const CaseLimits& limits) = nullptr;
  /// Called as each case ends.
  std::function<void(const CaseResult&)> on_case = {};
  /// Called with the message for each file or folder that cannot be used.
  std::function<void(const std::string&)> on_error = {};
  /// Where the cases run; without one, on the thread's `DefaultDevice`.
  std::optional<Device> device = std::nullopt;
  /// Runs the cases in place of subgrad, under the judge of docs/engines.md. ONNX test folders are then skipped.
  Engine* engine = nullptr;
  JudgeOptions judging = {};
  /// The names of the cases that are expected to fail, alone or as `FILE: NAME`. `*` stands for any text.
  std::vector<std::string> known_failures = {};
};

struct ReplayReport {
  /// Every case that ran or was skipped, in order.
  std::vector<CaseResult> cases;
  /// A message for each file or folder that could not be used.
  std::vector<std::string> errors;

  size_t failed_count() const;
  size_t skipped_count() const;
  size_t marked_count(CaseMark mark) const;
  size_t passed_count() const { return cases.size() - failed_count() - skipped_count(); }
  /// Whether at least one case ran, none failed, and every file could be used.
  bool passed() const { return has_run() && failed_count() == 0 && errors.empty(); }
  /// Whether any case ran. One that has a mark did.
  bool has_run() const;
  /// `N passed, N failed`, and how many have each mark or were skipped, if any.
  std::string summary() const;
};

/// The errors, the failed and the skipped cases, and the summary.
std::ostream& operator<<(std::ostream& out, const ReplayReport& report);

/// Runs the cases of each path: a file, or a folder searched at any depth for `*.json` and ONNX test folders. Neither
/// a failed case nor a bad file stops the run.
ReplayReport replay(const std::vector<std::string>& paths, const ReplayOptions& options = {});

/// Writes the report as JUnit XML. If that fails, a file already at `path` stays whole.
void write_junit(const std::string& path, const ReplayReport& report);

/// The names in a list of known failures: a line each, but for empty lines and those that start with `#`.
std::vector<std::string> read_known_failures(const std::string& path);

}  // namespace subgrad
