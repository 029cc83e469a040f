// Rules that are right only for contiguous tensors.

#include "check/gradcheck/support.hpp"

namespace subgrad::test {
namespace {

using T = const Tensor&;

/// What a loop over `data()` sees if it takes each step for `step`.
Tensor read_flat(T x, int64_t step = 1) {
  std::vector<double> values(x.numel());
  for (int64_t i = 0; i < x.numel(); ++i) {
    values[i] = x.dtype() == DType::float32 ? x.data<float>()[i * step] : x.data<double>()[i * step];
  }
  return cast(tensor(values, x.shape()), x.dtype());
}

/// The sine, with a rule that reads its input and its upstream gradient through these.
Unary sine(const Unary& input, const Unary& upstream) {
  return with_rule(sin, [=](T x, T g) { return upstream(g) * cos(input(x)); });
}

Tensor careless(T x) { return read_flat(x); }
Tensor careful(T x) { return read_flat(contiguous(x)); }

Verdict blames_strides(const GradcheckReport& report, const char* when, const char* op = "planted") {
  const bool named =
      report.failed() && report.op == op && report.mismatch && report.mismatch->cause == GradCause::strides_ignored;
  return named ? mentions(report.message, {"strides are ignored", when}) : Verdict{Catch::Detail::stringify(report)};
}

TEST_CASE("a rule that ignores strides fails, and the report says which") {
  for (const Tensor& x : {tensor({0.3, -1.2}), tensor({{0.3, -1.2, 2.0}, {0.9, 1.7, -0.4}}), zeros({2, 1, 3})}) {
    CAPTURE(x);
    CHECK(blames_strides(gradcheck(sine(careful, careless), x), "the upstream gradient is"));
    CHECK(blames_strides(gradcheck(sine(careless, careful), x), "the inputs are"));
    CHECK(is(gradcheck(sine(careful, careful), x), GradVerdict::smooth));
    CHECK(is(gradcheck(sine(careless, careless), x, {.try_strides = false}), GradVerdict::smooth));
  }
}

TEST_CASE("a rule that mishandles only one kind of view fails") {
  const Tensor x = tensor({{0.3, -1.2, 2.0}, {0.9, 1.7, -0.4}});
  const auto careless_if = [&](bool (*is_kind)(const Strides&)) {
    return gradcheck(sine(careful, [=](T g) { return is_kind(g.strides()) ? careless(g) : g; }), x);
  };
  CHECK(blames_strides(careless_if([](const Strides& s) { return s[1] == 1; }), "is a slice"));
  CHECK(blames_strides(careless_if([](const Strides& s) { return s[1] < 0; }), "is flipped"));
  CHECK(blames_strides(careless_if([](const Strides& s) { return s[0] == 1; }), "is transposed"));
  CHECK(blames_strides(careless_if([](const Strides& s) { return s[0] == 0; }), "is broadcast"));
  CHECK(
      blames_strides(gradcheck(sine(careful, [](T g) { return read_flat(g, g.strides().back()); }), x), "is a slice"));
}

TEST_CASE("a careless op inside a function is found before a sweep gives it a broadcast gradient") {
  const Tensor x = tensor({0.3, -1.2, 2.0});
  const Unary op = sine(careful, [](T g) {
    REQUIRE(g.strides()[0] != 0);  // the gradient of `sum` has one element, and the read would pass its end
    return careless(g);
  });
  CHECK(blames_strides(gradcheck([&](T v) { return sum(op(v * 2)); }, x), "the upstream gradient is"));
  const Tensor w = variable(tensor({0.3F, -1.2F}));
  CHECK(blames_strides(gradcheck([&] { return sum(op(w)); }, w), "the upstream gradient is"));
  CHECK(blames_strides(gradgradcheck([&] { return sum(op(w)); }, w), "the upstream gradient is"));
}

TEST_CASE("strides reach an op that takes only float32, and a hook") {
  const Tensor x = tensor({0.3F, -1.2F, 2.F});
  const auto only_float32 = [](T v) {
    v.data<float>();
    return sin(v);
  };
  const Unary op = with_rule(only_float32, [](T v, T g) { return g * cos(careless(v)); });
  CHECK(blames_strides(gradcheck(op, x), "the inputs are"));
  const auto hooked = [](T v) {
    Tensor y = sin(v);
    on_grad(y, careless);
    return y;
  };
  CHECK(blames_strides(gradcheck(hooked, x), "the upstream gradient is", ""));
}

TEST_CASE("an op may refuse strides, or be given contiguous inputs by its caller") {
  const Tensor x = tensor({0.3, -1.2, 2.0});
  const Unary op = sine(careless, careful);
  CHECK_THAT(gradcheck([&](T v) { return op(contiguous(v)); }, x), Passes());
  const auto refusing = [](T v) { return v.is_contiguous() ? careless(v) : throw std::invalid_argument("strides"); };
  CHECK_THAT(gradcheck(sine(refusing, careful), x), Passes());
}

}  // namespace
}  // namespace subgrad::test
