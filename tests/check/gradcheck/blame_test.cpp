// The report names the op at fault, wherever it is in the function.

#include "check/gradcheck/support.hpp"

namespace subgrad::test {
namespace {

using T = const Tensor&;

Unary tanh_times(double factor) {
  return with_rule(tanh, [=](T x, T g) { return factor * g * (1 - square(tanh(x))); });
}

Verdict names(const GradcheckReport& report, const std::string& op) {
  return {report.failed() && report.op == op ? "" : "expected " + op + ", but it " + Catch::Detail::stringify(report)};
}

struct Network {
  Draw draw{3};
  Tensor x = draw.tensor({4, 5}, DType::float32, Fill::noise);
  Tensor w = variable(draw.tensor({5, 5}, DType::float32, Fill::noise) / 2);

  /// Eight layers, with `odd_one` as the activation of the sixth.
  Tensor loss(Tensor h, const Unary& odd_one, const Unary& others = tanh) const {
    for (int layer = 1; layer <= 8; ++layer) h = (layer == 6 ? odd_one : others)(matmul(h, w)) + relu(h);
    return mean(square(h));
  }
};

TEST_CASE_METHOD(Network, "a smooth error deep in a network is named") {
  const Unary ignoring = with_rule(tanh, [](T v, T) { return 1 - square(tanh(v)); });
  for (const Unary& faulty : {tanh_times(1.1), tanh_times(-1), ignoring}) {
    CHECK(names(gradcheck([&](T v) { return loss(v, faulty); }, x), "planted"));
    CHECK(names(gradcheck([&] { return loss(x, faulty); }, w), "planted"));
  }
  const GradcheckReport report = gradcheck([&](T v) { return loss(v, tanh_times(2), tanh_times(1)); }, x);
  CHECK(mentions(report.message, {"the op planted([4, 5]) fails on its own, in call 6 of 8", "constant factor of 2"}));
}

TEST_CASE_METHOD(Network, "a wrong second derivative is blamed on the op whose rule it comes from") {
  const Unary cut = with_rule(tanh, [](T v, T g) { return g * (1 - square(tanh(detach(v)))); });
  CHECK(names(gradgradcheck([&](T v) { return loss(v, cut); }, x), "planted"));
  CHECK(names(gradgradcheck([&](T v) { return loss(v, tanh_times(2)); }, x), "planted"));
}

TEST_CASE("an error too small to fail in one call is named where it adds up") {
  const Unary op = with_slope([](T v) { return 1 * v; }, 1.00003);
  REQUIRE_THAT(gradcheck(op, tensor(1.0)), Passes());
  const auto many = [&](Tensor v) {
    for (int i = 0; i < 40; ++i) v = op(v);
    return v;
  };
  CHECK(names(gradcheck(many, tensor(1.0)), "planted"));
}

TEST_CASE("the op that takes only float32 is named, though another refuses to be moved") {
  const Tensor x = tensor({0.25F, 0.75F});
  const auto strict = [](T v) {
    v.data<float>();
    return sin(v);
  };
  const auto normalised = [](T v) {
    return std::abs(sum(v).item<double>() - 1) < 1e-6 ? clone(v) : throw std::domain_error("no distribution");
  };
  CHECK(names(gradcheck([&](T v) { return with_slope(strict, 3)(with_slope(normalised, 1)(softmax(v))); }, x),
              "planted"));
}

TEST_CASE("an op takes no blame for another's error") {
  const Tensor x = tensor({0.5, 0.5});
  const Unary tie = largest_under(Ties::all);
  CHECK(names(gradcheck([&](T v) { return tie(v) + tanh_times(2)(v); }, x), "planted"));
  CHECK(names(gradcheck([](T v) { return sin(v) * detach(v); }, x), "detach"));
  CHECK(names(gradcheck([](T v) { return softmax(v - detach(sum(v))) * sum(v).item<double>(); }, x), ""));
}

}  // namespace
}  // namespace subgrad::test
