#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/transforms/compile/report.hpp>

#include <algorithm>
#include <ostream>

namespace subgrad {
namespace detail::plans {
namespace {

constexpr size_t most_named_ops = 12;

std::string name_of(const char* op, const char* rule) {
  return rule != nullptr ? text("gradient of ", rule) : op != nullptr ? op : "copy";
}

std::string line_of(const Step& step) {
  std::string line = label_of(step);
  const auto* const product = step.as<kernels::FusedProduct>();
  if (!step.outputs.empty() && step.outputs[0].present() && !step.host) line += text(" on ", step.outputs[0].shape());
  if (product != nullptr && product->fusion->keeps_weights) line += ", with its weights kept packed";
  if (step.members.size() > 1 || (product != nullptr && step.fusion)) line += text("; fused until ", step.ending);
  return line;
}

}  // namespace

std::string label_of(const Step& step) {
  if (step.host) return text(step.host->name, " (C++)");
  std::vector<std::pair<std::string, int>> counts;
  if (!step.as<kernels::Fused>()) counts.emplace_back(name_of(step.op, step.rule), 1);
  bool has_more = false;
  for (const auto& [op, rule] : step.members) {
    const std::string name = name_of(op, rule);
    const auto known = std::ranges::find(counts, name, &std::pair<std::string, int>::first);
    if (known != counts.end()) {
      ++known->second;
    } else if (counts.size() < most_named_ops) {
      counts.emplace_back(name, 1);
    } else {
      has_more = true;
    }
  }
  std::string label;
  for (const auto& [name, count] : counts) append_item(label, count > 1 ? text(count, " x ", name) : name);
  return has_more ? text(label, " and more, ", step.members.size(), " in all") : label;
}

int64_t bytes_of(const Step& step) {
  int64_t bytes = 0;
  if (!step.host) step.each_operand([&](const Operand& x, bool /*is_output*/) { bytes += x.bytes(); });
  return bytes;
}

PlanReport::Work work_of(std::span<const Step> steps) {
  PlanReport::Work work;
  for (const Step& step : steps) {
    if (!step.host && !step.is_boundary) work = {work.launches + 1, work.bytes + bytes_of(step)};
  }
  return work;
}

PlanReport report_of(const Executable& executable) {
  PlanReport report;
  report.held_bytes = executable.held_bytes();
  for (const auto& [section, prefix] :
       {std::pair{Section::prelude, "when a weight has changed: "}, std::pair{Section::forward, ""},
        std::pair{Section::backward, "in backward: "}}) {
    const std::span<const Step> steps = executable.steps_of(section);
    for (const Step& step : steps) report.steps.push_back(prefix + line_of(step));
    const PlanReport::Work work = section != Section::prelude ? work_of(steps) : PlanReport::Work();
    report.planned = {report.planned.launches + work.launches, report.planned.bytes + work.bytes};
  }
  return report;
}

}  // namespace detail::plans

std::ostream& operator<<(std::ostream& out, const PlanReport& report) {
  if (!report.remark.empty()) out << report.remark << '\n';
  if (report.steps.empty() && !report.remark.empty()) return out;
  out << detail::text("launches: ", report.planned.launches, " in place of ", report.eager.launches,
                      "\nbytes read and written: ", report.planned.bytes, " in place of ", report.eager.bytes,
                      "\nbytes held between steps: ", report.held_bytes, '\n');
  for (size_t i = 0; i < report.steps.size(); ++i) out << detail::text(i + 1, ". ", report.steps[i], '\n');
  return out;
}

}  // namespace subgrad
