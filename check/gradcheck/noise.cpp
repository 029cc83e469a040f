#include <subgrad/check/gradcheck/noise.hpp>
#include <subgrad/check/gradcheck/recording.hpp>

#include <cmath>

namespace subgrad::detail::checker {
namespace {

constexpr size_t runs = 5;
constexpr size_t samples = 13;
/// Differences of this order remove a smooth curve, and multiply the variance of noise by C(12, 6).
constexpr size_t order = 6;
constexpr double variance_gain = 924;

double finite_or_zero(double value) { return std::isfinite(value) ? value : 0; }

Reals scatter_of_run(Subject& subject, RealSpan direction, double start, double step) {
  std::vector<Reals> values;
  for (size_t i = 0; i < samples; ++i) values.push_back(subject.evaluate(scaled(start + i * step, direction)).values);
  Reals scatter(subject.output_count());
  double table[samples];
  for (size_t output = 0; output < scatter.size(); ++output) {
    for (size_t i = 0; i < samples; ++i) table[i] = values[i][output];
    for (size_t pass = 1; pass <= order; ++pass) {
      for (size_t i = 0; i + pass < samples; ++i) table[i] = table[i + 1] - table[i];
    }
    scatter[output] = finite_or_zero(norm({table, samples - order}) / std::sqrt(variance_gain * (samples - order)));
  }
  return scatter;
}

}  // namespace

Reals measured_noise(Subject& subject, RealSpan direction, double radius, double step) {
  // The median drops a run that crossed a kink, and one whose step happened to be a whole number of roundings.
  std::vector<Reals> scatters;
  for (size_t run = 0; run < runs; ++run) {
    const double start = radius + 2 * step * samples * run;
    scatters.push_back(scatter_of_run(subject, direction, start, step * subject.rng().between(1, 2)));
  }
  Reals noise(subject.output_count());
  Reals candidates(runs);
  for (size_t output = 0; output < noise.size(); ++output) {
    for (size_t run = 0; run < runs; ++run) candidates[run] = scatters[run][output];
    noise[output] = median(candidates);
  }
  return noise;
}

double carried_noise(Subject& subject, RealSpan offset, const Row& row) {
  const Recording recording(subject.problem().function, subject.arguments_at(offset));
  Tensors steps;
  for (const RecordedCall* call : recording.calls(Rerun::tracked)) {
    for (const Tensor& result : call->outputs) {
      if (is_tracked(result)) steps.push_back(result);
    }
  }
  const Tensors slopes = sweep_to(subject.seeds({{}, recording.results(), {}}, row), steps, {.retain_graph = true});
  Reals errors;
  for (size_t i = 0; i < steps.size(); ++i) {
    Reals terms = steps[i].to_vector<double>();
    const Reals slope = slopes[i].to_vector<double>();
    for (size_t j = 0; j < terms.size(); ++j) terms[j] = finite_or_zero(terms[j] * slope[j]);
    errors.push_back(norm(terms) * epsilon_of(steps[i].dtype()) / 2);
  }
  return norm(errors);
}

}  // namespace subgrad::detail::checker
