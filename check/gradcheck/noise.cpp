#include <subgrad/check/gradcheck/noise.hpp>
#include <subgrad/check/gradcheck/recording.hpp>

#include <array>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

constexpr size_t runs = 5;
constexpr size_t samples = 13;
/// Differences of this order remove a smooth curve, and multiply the variance of noise by C(12, 6).
constexpr size_t order = 6;
constexpr double variance_gain = 924;

double finite_or_zero(double value) { return std::isfinite(value) ? value : 0; }

/// The scatter of evenly spaced samples about a smooth curve.
double scatter_of(std::array<double, samples> table) {
  for (size_t pass = 1; pass <= order; ++pass) {
    for (size_t i = 0; i + pass < samples; ++i) table[i] = table[i + 1] - table[i];
  }
  return finite_or_zero(norm({table.data(), samples - order}) / std::sqrt(variance_gain * (samples - order)));
}

double start_of_run(size_t run, double radius, double step) { return radius + 2 * step * samples * run; }

Reals scatter_of_run(Subject& subject, RealSpan direction, double start, double step) {
  std::vector<Reals> values;
  for (size_t i = 0; i < samples; ++i) values.push_back(subject.evaluate(scaled(start + i * step, direction)).values);
  Reals scatter(subject.output_count());
  std::array<double, samples> table{};
  for (size_t output = 0; output < scatter.size(); ++output) {
    for (size_t i = 0; i < samples; ++i) table[i] = values[i][output];
    scatter[output] = scatter_of(table);
  }
  return scatter;
}

}  // namespace

Reals measured_noise(Subject& subject, RealSpan direction, double radius, double step) {
  // The median drops a run that crossed a kink, and one whose step happened to be a whole number of roundings.
  std::vector<Reals> scatters;
  for (size_t run = 0; run < runs; ++run) {
    const double start = start_of_run(run, radius, step);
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

bool slope_explains(double scatter, Subject& subject, const Row& row, RealSpan direction, double radius, double step) {
  // One spacing alone may fall in step with a wave.
  for (const double spacing : {1.3 * step, 1.7 * step, 2 * step}) {
    std::array<double, samples> slopes{};
    for (size_t i = 0; i < samples; ++i) {
      const double distance = start_of_run(runs / 2, radius, step) + spacing * i;
      slopes[i] = dot(subject.gradient(subject.evaluate(scaled(distance, direction)), row), direction);
    }
    if (4 * step * scatter_of(slopes) > scatter) return true;
  }
  return false;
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
