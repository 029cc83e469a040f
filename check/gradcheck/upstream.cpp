#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/check/gradcheck/upstream.hpp>
#include <subgrad/core/base/fail.hpp>

namespace subgrad::detail::checker {
namespace {

/// Whether a gradient on its way back from `results` is rounded to float16 or bfloat16.
bool passes_through_halves(const Tensors& results) {
  const TapeOrder tape = TapeOrder::behind(results);
  for (size_t position = 0; position < tape.size(); ++position) {
    for (const Spec& output : tape.node(position).outputs) {
      if (output.dtype == DType::float16 || output.dtype == DType::bfloat16) return true;
    }
  }
  return false;
}

}  // namespace

void require_linear_backward(Subject& subject, const Evaluation& at, const std::vector<size_t>& outputs) {
  // Both signs, and sizes on either side of 1, even for a single output.
  const Reals a = subject.dice().weights(outputs.size());
  const Reals b = subject.dice().weights(outputs.size());
  const Reals mix = plus(scaled(-4.7, a), 0.6, b);
  const Row row{outputs, mix};
  double allowed = 0;
  Reals actual;
  Reals expected;
  const auto error_at = [&](double factor) {
    const Reals first = subject.gradient(at, {outputs, scaled(factor, a)});
    const Reals second = subject.gradient(at, {outputs, scaled(factor, b)});
    actual = subject.gradient(at, {outputs, scaled(factor, mix)});
    expected = plus(scaled(-4.7, first), 0.6, second);
    allowed = subject.tolerance() * (norm(first) + norm(second)) + noise_margin * subject.least_noise(at, row);
    return minus(actual, expected);
  };
  const Reals error = error_at(1);
  if (!(norm(error) > allowed)) return;
  // Where terms cancel, the error is rounding. That changes with the last digits of the upstream, and a fault does not.
  for (int repeat = 0; repeat < 16; ++repeat) {
    if (!(norm(minus(error_at(subject.dice().between(1, 1.001)), error)) < norm(error) / 100)) return;
  }
  // The last digits do not reach a half float, so its rounding repeats as a fault would.
  if (passes_through_halves(at.results))
    throw Stop{{GradVerdict::too_noisy,
                "rounding to a half float hides whether the gradient is linear in the upstream gradient"}};
  const size_t element = largest_at(error);
  const double scale = subject.scales()[element];
  throw Stop{
      {GradVerdict::upstream_mishandled,
       text("the gradient is not linear in the upstream gradient, which a rule may be ignoring or altering\nfor ",
            subject.input_element(element), ", a mix of two upstream gradients gives ", actual[element] / scale,
            ", the same mix of their gradients ", expected[element] / scale)}};
}

}  // namespace subgrad::detail::checker
