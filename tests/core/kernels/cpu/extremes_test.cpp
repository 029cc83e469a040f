#include "support/support.hpp"

namespace subgrad::test {
namespace {

using reference::Side;
constexpr std::array sides{Side::min, Side::max};

Tensor reduce(Side side, const Tensor& x, const Ints& axes, Ties ties = Ties::split) {
  return (side == Side::min ? reduce_min : reduce_max)(x, axes, {.ties = ties});
}

Tensor locate(Side side, const Tensor& x, std::optional<int64_t> axis) {
  return (side == Side::min ? argmin : argmax)(x, axis, {});
}

Tensor choose(Side side, const Tensor& x, const Tensor& y, Ties ties = Ties::split) {
  return (side == Side::min ? minimum : maximum)(x, y, {.ties = ties});
}

Verdict has_extreme_gradient(Side side, const Tensor& x, const Ints& axes, Ties ties, const Tensor& upstream) {
  return has_gradient([&](const Tensor& leaf) { return reduce(side, leaf, axes, ties); }, x, upstream,
                      reference::extreme_gradient(side, x, axes, ties, upstream));
}

/// A square of `background` with `special` along its diagonal, and `partner` a few places on in each row.
Tensor in_every_lane(int64_t n, Real background, Real special, Real partner, DType dtype) {
  Reals values(n * n, background);
  for (int64_t i = 0; i < n; ++i) {
    values[i * n + (i + 5) % n] = partner;
    values[i * n + i] = special;
  }
  return tensor_of(values, {n, n}, dtype);
}

TEST_CASE("reduce_min and reduce_max match the reference") {
  for_each_trial(all_dtypes, all_fills, [](const Trial& t) {
    INFO(t);
    for (const Side side : sides) {
      REQUIRE(computes([&] { return reduce(side, t.x, t.axes); }, reference::extreme(side, t.x, t.axes)));
    }
  });
}

TEST_CASE("argmin and argmax find the first extreme") {
  for_each_trial(all_dtypes, all_fills, [](const Trial& t) {
    INFO(t);
    const Side side = t.draw.one_of(sides);
    const int64_t axis = t.axes[0];
    if (t.x.size(axis) == 0) {
      REQUIRE_THROWS_AS(locate(side, t.x, axis), ValueError);
    } else {
      REQUIRE(computes([&] { return locate(side, t.x, axis); }, reference::arg_extreme(side, t.x, {axis})));
    }
    if (t.x.rank() == 2 && t.x.numel() > 0 && t.x.numel() < 10000) {
      REQUIRE(computes([&] { return locate(side, t.x, std::nullopt); }, reference::arg_extreme(side, t.x, {0, 1})));
    }
  });
}

TEST_CASE("the gradient of an extreme follows each tie rule") {
  for_each_trial(float_dtypes, all_fills, [](const Trial& t) {
    const Side side = t.draw.one_of(sides);
    // An infinite upstream gradient shows up a mask that is multiplied in.
    const Fill fill = t.draw.coin() ? Fill::noise : Fill::specials;
    const Tensor upstream = t.draw.strided(reduce(side, t.x, t.axes).shape(), t.x.dtype(), fill);
    INFO(t);
    for (const Ties ties : tie_rules) {
      CAPTURE(side, name_of(ties));
      REQUIRE(has_extreme_gradient(side, t.x, t.axes, ties, upstream));
    }
  });
}

TEST_CASE("a NaN, a signed zero or a tie is seen in every lane") {
  struct Pattern {
    Real background, special, partner;
  };
  const std::array<Pattern, 8> patterns{{{1, nan, 1},
                                         {-inf, nan, nan},
                                         {0.0, -0.0, 0.0},
                                         {-0.0, 0.0, -0.0},
                                         {1, 2, 2},
                                         {1, -2, -2},
                                         {1, -0.0, 0.0},
                                         {1, 3, -3}}};
  const int64_t n = GENERATE(2, 3, 4, 8, 13, 16, 33, 83);
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Tensor upstream = Draw(2).tensor({n}, dtype, Fill::noise);
  for (const Pattern& pattern : patterns) {
    const Tensor x = in_every_lane(n, pattern.background, pattern.special, pattern.partner, dtype);
    for (const Side side : sides) {
      for (const int64_t axis : {0, 1}) {
        CAPTURE(x, side, axis);
        REQUIRE(computes([&] { return reduce(side, x, {axis}); }, reference::extreme(side, x, {axis})));
        REQUIRE(computes([&] { return locate(side, x, axis); }, reference::arg_extreme(side, x, {axis})));
        for (const Ties ties : tie_rules) REQUIRE(has_extreme_gradient(side, x, {axis}, ties, upstream));
      }
    }
  }
}

TEST_CASE("a lone tie is found however far apart its two elements lie") {
  const Shape shape = GENERATE(Shape{70001, 1}, Shape{40000, 3}, Shape{2100, 37});
  const bool along_rows = GENERATE(false, true);
  Draw draw(3);
  Reals values = values_of(draw.tensor(shape, DType::float32, Fill::distinct));
  values[shape[1] - 1] = values.back() = 9;
  Tensor x = tensor_of(values, shape, DType::float32);
  if (along_rows) x = contiguous(transpose(x));
  const Tensor upstream = draw.tensor({shape[1]}, DType::float32, Fill::noise);
  for (const Ties ties : tie_rules) REQUIRE(has_extreme_gradient(Side::max, x, {along_rows ? 1 : 0}, ties, upstream));
}

TEST_CASE("minimum and maximum match the reference") {
  for_each_trial(all_dtypes, all_fills, [](const Trial& t) {
    const Side side = t.draw.one_of(sides);
    const Tensor y = t.draw.partner(t.x, t.draw.one_of(all_fills));
    CAPTURE(t, y, side);
    REQUIRE(computes([&] { return choose(side, t.x, y); }, reference::extreme_of_pair(side, t.x, y)));
  });
}

TEST_CASE("the gradients of minimum and maximum follow each tie rule") {
  for_each_trial(float_dtypes, std::array{Fill::ties, Fill::limits}, [](const Trial& t) {
    const Side side = t.draw.one_of(sides);
    const Ties ties = t.draw.one_of(tie_rules);
    Tensor x = t.x;
    Tensor y = t.draw.partner(x, Fill::specials);
    if (t.draw.coin()) std::swap(x, y);
    const Tensor upstream = t.draw.strided(t.x.shape(), x.dtype(), t.draw.coin() ? Fill::noise : Fill::specials);
    CAPTURE(x, y, side, name_of(ties));
    REQUIRE(has_gradient([&](const Tensor& leaf) { return choose(side, leaf, y, ties); }, x, upstream,
                         reference::extreme_of_pair_gradient(side, x, y, ties, upstream, 0)));
    REQUIRE(has_gradient([&](const Tensor& leaf) { return choose(side, variable(x), leaf, ties); }, y, upstream,
                         reference::extreme_of_pair_gradient(side, x, y, ties, upstream, 1)));
  });
}

}  // namespace
}  // namespace subgrad::test
