#include <subgrad/check/fuzz/draw.hpp>
#include <subgrad/check/judge/conventions.hpp>
#include <subgrad/check/judge/op_traits.hpp>
#include <subgrad/check/judge/whole.hpp>
#include <subgrad/core/base/axes.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

/// They come in pairs of opposite errors, so that a value at a jump is seen on both its sides.
constexpr int noisy_runs = 8;

/// Runs the program in float64, with an error of up to 4 `share` in each upstream gradient and each result that rounds.
Evaluation with_noise(const HeldCase& plain, double share, Draw draw) {
  HeldCase test = plain;
  const auto shake = [&](Tensor& x, double terms) {
    if (!is_floating(x.dtype())) return;
    const Tensor size = abs(nan_to_num(detach(x), {0, 0, 0})) + terms;
    x = x + draw.tensor(x.shape(), DType::float64, Fill::noise) * size * share;
  };
  for (auto& entry : test.grad_outputs) shake(entry.second, 0);
  const auto runner = [&](const Step& step, Values& values) {
    run_step(step, values);
    const Rounding rounding = rounding_of(step_op(step.op));
    if (rounding == Rounding::none && step.op != "cast") return;
    double terms = has_trait(step.op, Trait::absolute_value) ? 1 : 0;
    for (const std::string& name : rounding == Rounding::blended ? names_read_by(step) : std::vector<std::string>())
      terms = std::max(terms, magnitude(values.at(name)));
    for (const std::string& name : step.outputs) shake(values.at(name), terms);
  };
  return evaluate_in_budget(test, {.in_float64 = true, .keeps_flows = false, .runner = runner});
}

class Whole {
 public:
  Whole(const HeldCase& test, const Evaluation& own) : test_(test) {
    for (const auto& [name, x] : test.inputs) take_in(x);
    const bool is_given_infinity = has_infinity_;
    for (const auto& [name, x] : own.values) take_in(x);
    overflows_half_ = has_infinity_ && !is_given_infinity && epsilon_ > epsilon_of(DType::float32);
    for (const auto& [name, seed] : own.seeds) take_in_gradient(seed);
    for (const GradientFlow& flow : own.flows) take_in_gradient(flow.gradient);
  }

  std::optional<Remark> compare(bool is_gradient, const std::string& name, const Tensor& whole,
                                const Tensor& stepwise) {
    const auto remark = [&](const char* kind, const std::string& fault) {
      const std::string message = text("each step is right alone, but in the whole program ",
                                       is_gradient ? "the gradient of " : "", json_string(name), fault);
      if (overflows_half_) return Remark{Remark::Weight::convention, out_of_range, message};
      return Remark{is_tame() ? Remark::Weight::wrong : Remark::Weight::unchecked, kind, message};
    };
    if (whole.shape() != stepwise.shape())
      return remark("wrong shape", text(" has the shape ", whole.shape(), ", and step by step ", stepwise.shape()));
    const std::vector<double> got = whole.to_vector<double>();
    const std::vector<double> wanted = stepwise.to_vector<double>();
    std::vector<double> spread;
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      const double size = is_gradient ? largest_gradient_ : is_floating(stepwise.dtype()) ? std::abs(wanted[i]) : 0;
      const double excess = std::abs(got[i] - wanted[i]) - std::sqrt(epsilon_) * size - least_;
      if (excess <= 0) continue;
      if (spread.empty()) spread = spread_of(is_gradient, name, wanted);
      if (excess <= 4 * spread[i]) continue;
      // Where an infinity turns into a NaN depends on the order of the work.
      if (has_infinity_ && !std::isfinite(got[i] + wanted[i])) is_wild_ = true;
      return remark(is_gradient ? "wrong gradient" : "wrong result",
                    text(" at ", index_at(static_cast<int64_t>(i), whole.shape()), " is ", got[i],
                         ", and step by step ", wanted[i]));
    }
    return std::nullopt;
  }

 private:
  /// A half type may overflow in one run and not in the other, where an engine keeps a value wider between steps.
  bool is_tame() const { return !is_wild_ && !(has_infinity_ && epsilon_ > epsilon_of(DType::float32)); }

  void take_in(const Tensor& x) {
    if (!is_floating(x.dtype())) return;
    epsilon_ = std::max(epsilon_, epsilon_of(x.dtype()));
    least_ = std::max(least_, smallest_normal(x.dtype()));
    const double most = std::sqrt(largest_finite(compute_dtype(x.dtype())));
    for (const double value : x.to_vector<double>()) {
      const double size = std::abs(value);
      has_infinity_ = has_infinity_ || std::isinf(size);
      is_wild_ = is_wild_ || (size != 0 && !std::isinf(size) && !(size < most && size > 1 / most));
    }
  }

  void take_in_gradient(const Tensor& gradient) {
    take_in(gradient);
    largest_gradient_ = std::max(largest_gradient_, magnitude(gradient));
  }

  /// How far from `wanted` float64 gets at each element, with errors of the size of the program's roundings.
  std::vector<double> spread_of(bool is_gradient, const std::string& name, const std::vector<double>& wanted) const {
    std::vector<double> spread(wanted.size());
    for (int run = 0; run < noisy_runs; ++run) {
      const Evaluation noisy = with_noise(test_, (run % 2 == 0 ? 2 : -2) * epsilon_, Draw(run / 2));
      const std::vector<double> values =
          !noisy.error.empty() ? std::vector<double>()
                               : (is_gradient ? noisy.gradients.at(name) : noisy.values.at(name)).to_vector<double>();
      for (size_t i = 0; i < spread.size(); ++i) {
        const double change = values.size() != spread.size() ? NAN
                              : values[i] == wanted[i]       ? 0
                                                             : std::abs(values[i] - wanted[i]);
        spread[i] = std::isnan(change) ? INFINITY : std::max(spread[i], change);
      }
    }
    return spread;
  }

  const HeldCase& test_;
  double epsilon_ = epsilon_of(DType::float64);
  double least_ = 0;
  double largest_gradient_ = 0;
  bool has_infinity_ = false;
  bool is_wild_ = false;
  bool overflows_half_ = false;
};

}  // namespace

std::optional<Remark> judge_whole(const HeldCase& test, const Evaluation& own, const Answer& whole,
                                  const Answer& stepwise) {
  Whole judge(test, own);
  for (const bool is_gradient : {false, true}) {
    const TensorsByName& expected = is_gradient ? stepwise.gradients : stepwise.values;
    for (const auto& [name, x] : is_gradient ? whole.gradients : whole.values) {
      if (!expected.contains(name)) continue;
      if (std::optional<Remark> remark = judge.compare(is_gradient, name, x, expected.at(name))) return remark;
    }
  }
  return std::nullopt;
}

}  // namespace subgrad::detail
