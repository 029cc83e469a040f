#include <subgrad/check/gradcheck/examine.hpp>
#include <subgrad/check/gradcheck/op_by_op.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/words.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

constexpr size_t comparison_pairs = 16;

/// As `reduce_max([3, 2]; ties = all)`.
std::string signature_of(const OpCall& call) {
  std::string arguments;
  for (const Tensor& input : call.inputs) {
    if (input.defined()) append_item(arguments, text(input.shape()));
  }
  const char* separator = "; ";
  for (const Attrs::Entry& attr : call.attrs) {
    arguments += text(std::exchange(separator, ", "), attr.name, " = ", to_string(attr.value));
  }
  return text(call.name, "(", arguments, ")");
}

}  // namespace

OpByOp::OpByOp(Neighbourhood& nearby)
    : nearby_(nearby),
      subject_(nearby.subject()),
      recording_(subject_.problem().function, subject_.arguments_at(Reals(subject_.size()))) {
  recording_.require_complete(Rerun::tracked);
  const Function frozen = [this](const Tensors& arguments) { return recording_.rerun(arguments, Rerun::tracked); };
  rerun_at_centre_ = subject_.evaluate(frozen, Reals(subject_.size()));
  for (size_t pair = 0; pair < comparison_pairs; ++pair) {
    const Reals direction = subject_.rng().spread(subject_.size());
    for (const double radius : {near_level.radius, -near_level.radius}) {
      const Reals offset = scaled(radius, direction);
      const Reals values = subject_.evaluate(offset).values;
      gaps_.push_back(minus(values, subject_.evaluate(frozen, offset).values));
    }
  }
}

std::optional<GradcheckReport> OpByOp::find_faulty_op() const {
  const GradcheckOptions& options = subject_.problem().options;
  std::optional<GradcheckReport> doubt;
  for (const RecordedCall* call : recording_.calls(Rerun::tracked)) {
    Problem alone{.function = [call](const Tensors& arguments) { return call->run(arguments, true); },
                  .inputs = call->inputs,
                  .varied = {},
                  .options = {options.seed, options.tolerance, options.effort},
                  .create_graph = subject_.problem().create_graph};
    for (const Tensor& input : call->inputs) alone.varied.push_back(is_tracked(input));
    GradcheckReport report = examine(alone, Stages::without_ops);
    if (report.passed() || report.verdict == GradVerdict::nothing_to_check) continue;
    report.op = call->name;
    report.message = text("the op ", signature_of(*call), report.failed() ? " fails" : " is undecided", " on its own\n",
                          report.message);
    if (report.failed()) return report;
    if (!doubt) doubt = std::move(report);
  }
  return doubt;
}

std::optional<std::string> OpByOp::find_difference(NearbyGradients& samples) {
  const double allowed = subject_.tolerance() * std::max(samples.size, norm(samples.gradient));
  const Reals recorded = subject_.gradient(rerun_at_centre_, samples.row);
  if (!(norm(minus(recorded, samples.gradient)) <= allowed + noise_margin * samples.noise)) {
    return "the recorded ops give another gradient, so something else changes it, such as a hook";
  }
  double widest = 0;
  for (const Reals& gap : gaps_) widest = std::max(widest, std::abs(samples.row.of(gap)));
  const double excess = widest - allowed * near_level.radius;
  if (excess <= noise_margin * samples.noise || excess <= noise_margin * nearby_.points().front().noise(samples.row)) {
    return std::nullopt;
  }
  return "each op is right, but the ops recorded here are not the function nearby: a mask, an index, a detached value "
         "or a branch in C++ treats these very inputs apart";
}

}  // namespace subgrad::detail::checker
