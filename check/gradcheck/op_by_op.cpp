#include <subgrad/check/gradcheck/blame.hpp>
#include <subgrad/check/gradcheck/op_by_op.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

constexpr size_t comparison_pairs = 16;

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
  return checker::find_faulty_op(recording_.calls(Rerun::tracked), [&](const RecordedCall& call) {
    return examine(problem_of(call, subject_.problem()), Stages::without_ops);
  });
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
