#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/check/fuzz/finding_files.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/print.hpp>
#include <subgrad/io/atomic_file.hpp>

#include <algorithm>
#include <filesystem>

namespace subgrad::detail {
namespace {

namespace fs = std::filesystem;

/// A larger tensor is printed in part, and a longer case is left out of the report.
constexpr int64_t most_listed_elements = 64;
constexpr int64_t most_listed_bytes = 2048;

/// An indented block of Markdown, which no text inside can end.
std::string code_block(const std::string& content) {
  std::string block = "    ";
  for (const char c : content) c == '\n' || c == '\r' ? block.append("\n    ") : block.append(1, c);
  return block + "\n\n";
}

/// With every digit, so that it can be typed in again.
std::string listed(const Tensor& x) {
  if (x.numel() > most_listed_elements) return text(x.dtype(), x.shape(), '\n', x);
  std::string elements;
  const auto add_all = [&](const auto& values) {
    for (const auto value : values) append_item(elements, element_text(value, x.dtype()));
  };
  is_floating(x.dtype()) ? add_all(x.to_vector<double>()) : add_all(x.to_vector<int64_t>());
  return text(x.dtype(), x.shape(), " [", elements, ']');
}

std::string report_of(const HeldCase& test, const Answer& answer, const EngineInfo& engine, const std::string& file,
                      const std::string& origin) {
  std::string call;
  for (const auto& [name, x] : test.inputs) append_item(call, text(name, " = ", listed(x)), "\n");
  for (const Step& step : test.steps) {
    std::string outputs;
    std::string arguments;
    for (const std::string& name : step.outputs) append_item(outputs, name);
    for (const std::string& name : step.inputs) append_item(arguments, name.empty() ? "none" : name);
    for (const auto& [name, value] : step.attrs) append_item(arguments, text(name, " = ", to_string(value)));
    append_item(call, text(outputs, " = ", step.op, '(', arguments, ')'), "\n");
  }
  for (const auto& [name, g] : test.grad_outputs) call += text("\nthe upstream gradient of ", name, " = ", listed(g));
  std::string results;
  const auto add_all = [&](const char* role, const TensorsByName& given, const TensorsByName& expected) {
    for (const auto& [name, x] : expected) {
      append_item(results, text(role, name, "\n  expected: ", listed(x)), "\n");
      if (given.contains(name)) results += text("\n  actual:   ", listed(given.at(name)));
    }
  };
  add_all("", answer.values, test.expected);
  add_all("the gradient of ", answer.gradients, test.expected_grads);

  std::string report = text("# ", test.name, "\n\n", code_block(test.note), "## To reproduce\n\nThe engine is\n\n",
                            code_block(label_of(engine)), "The elements of each tensor are in row-major order.\n\n",
                            code_block(call), "## Expected and actual\n\n", code_block(results), origin,
                            " To run it again, give `subgrad replay` the engine and the case `", file, '`');
  if (written_bytes(test) > most_listed_bytes) return report + ".\n";
  const std::string json = cases_to_json({&test, 1});
  return text(report, ":\n\n", code_block(json.substr(0, json.size() - 1)));
}

}  // namespace

std::string write_finding(const std::string& folder, const HeldCase& test, const Answer& answer,
                          const EngineInfo& engine, uint64_t seed) {
  const std::string stem = file_stem(test.name, '-');
  const std::string origin = text("`subgrad fuzz` ", version(), " found this with seed ", seed,
                                  ", and subgrad computed the expected values, for a single step in float64.");
  for (int number = 1;; ++number) {
    const fs::path base = to_path(folder) / to_path(number == 1 ? stem : text(stem, '-', number));
    std::string case_path = base.string() + ".json";
    const std::string report_path = base.string() + ".md";
    const std::string report = report_of(test, answer, engine, to_path(case_path).filename().string(), origin);
    const bool is_repeat =
        fs::is_regular_file(to_path(report_path)) && read_up_to(report_path, std::ssize(report)) == report;
    if (is_repeat && fs::exists(to_path(case_path))) return case_path;
    if (fs::exists(to_path(case_path)) || fs::exists(to_path(report_path))) continue;
    write_cases("fuzz", case_path, {&test, 1}, origin);
    AtomicFile file("fuzz", report_path);
    file.write(report);
    file.commit();
    return case_path;
  }
}

}  // namespace subgrad::detail
