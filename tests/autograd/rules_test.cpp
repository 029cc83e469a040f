#include "support/support.hpp"

namespace subgrad::test {
namespace {

using Args = const Tensors&;

/// Checks `f` on inputs of these shapes, which are too far from ties and from zero for a step to reach a kink.
Verdict is_differentiable(const std::vector<Shape>& shapes, Function f) {
  Draw draw(15);
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(draw.tensor(shape, DType::float64, Fill::noise));
  return matches_differences(f, inputs);
}

TEST_CASE("central differences catch a wrong gradient") {
  CHECK_FALSE(is_differentiable({{3}}, [](Args x) { return x[0] * detach(x[0]); }));
}

TEST_CASE("central differences confirm the element-wise rules") {
  const auto shapes =
      GENERATE(std::vector<Shape>{{2, 3}, {2, 3}}, std::vector<Shape>{{2, 1, 3}, {2, 1}}, std::vector<Shape>{{}, {3}});
  CAPTURE(shapes);
  for (const auto op : {add, sub, mul, div}) CHECK(is_differentiable(shapes, [&](Args x) { return op(x[0], x[1]); }));
  for (const auto op : {minimum, maximum}) CHECK(is_differentiable(shapes, [&](Args x) { return op(x[0], x[1], {}); }));
  for (const auto op : {neg, exp, relu}) CHECK(is_differentiable({shapes[0]}, [&](Args x) { return op(x[0]); }));
  CHECK(is_differentiable({shapes[0]}, [](Args x) { return log(x[0] + 5); }));
  CHECK(is_differentiable({shapes[0]}, [](Args x) { return (2 - x[0]) * 3 + 1 / x[0] - x[0] / 4; }));
  CHECK(is_differentiable(shapes, [](Args x) { return where(x[0] < x[1], x[0], x[1] * x[1]); }));
}

TEST_CASE("central differences confirm minimum at a given axis") {
  CHECK(is_differentiable({{2, 3, 2}, {3}}, [](Args x) { return minimum(x[0], x[1], {.axis = 1}); }));
  CHECK(is_differentiable({{2}, {2, 3, 2}}, [](Args x) { return maximum(x[0], x[1], {.axis = 0}); }));
}

TEST_CASE("central differences confirm the reductions") {
  const Ints axes = GENERATE(Ints{}, Ints{1}, Ints{0, -1}, Ints{0, 1, 2});
  const bool keepdims = GENERATE(false, true);
  CAPTURE(axes, keepdims);
  for (const auto op : {sum, mean}) {
    CHECK(is_differentiable({{2, 3, 2}}, [&](Args x) { return op(x[0], axes, {.keepdims = keepdims}); }));
  }
  for (const auto op : {reduce_min, reduce_max}) {
    for (const Ties ties : tie_rules) {
      CHECK(is_differentiable({{2, 3, 2}}, [&](Args x) { return op(x[0], axes, {keepdims, ties}); }));
    }
  }
}

TEST_CASE("central differences confirm the ops along one axis") {
  const int64_t axis = GENERATE(0, 1, -1);
  for (const bool exclusive : {false, true}) {
    for (const bool reverse : {false, true}) {
      CHECK(is_differentiable({{2, 3, 4}}, [&](Args x) { return cumsum(x[0], axis, {exclusive, reverse}); }));
    }
  }
  for (const auto op : {softmax, log_softmax}) {
    CHECK(is_differentiable({{2, 3, 4}}, [&](Args x) { return op(x[0], axis); }));
  }
  const Tensor index = Draw(16).integers({2, 2, 2}, -2, 1);
  CHECK(is_differentiable({{2, 3, 2}}, [&](Args x) { return take(x[0], index, axis); }));
  CHECK(is_differentiable({{2, 2, 2}}, [&](Args x) { return take_along_axis(x[0], index, axis); }));
  CHECK(is_differentiable({{1, 2, 2}}, [&](Args x) { return take_along_axis(x[0], index, 1); }));
  CHECK(is_differentiable({{2, 2, 2}, {2, 2, 2}}, [&](Args x) { return scatter_add(x[0], index, x[1], axis); }));
}

TEST_CASE("central differences confirm the views and copies") {
  const std::vector<Shape> shapes{{2, 1, 5}};
  CHECK(is_differentiable(shapes, [](Args x) { return reshape(permute(x[0], {2, 0, 1}), {2, 5}); }));
  CHECK(is_differentiable(shapes, [](Args x) { return contiguous(transpose(squeeze(x[0]))); }));
  CHECK(is_differentiable(shapes, [](Args x) { return broadcast_to(unsqueeze(x[0], 1), {2, 2, 2, 3, 5}); }));
  CHECK(is_differentiable(shapes, [](Args x) { return clone(flip(slice(x[0], 2, 3, 0, -2))); }));
  CHECK(is_differentiable(shapes, [](Args x) { return take(x[0], tensor({9, 0, -1})); }));
}

TEST_CASE("central differences confirm matmul for every pairing of ranks") {
  const Shape left = GENERATE(Shape{3}, Shape{2, 3}, Shape{2, 1, 2, 3});
  const Shape right = GENERATE(Shape{3}, Shape{3, 2}, Shape{3, 3, 1});
  CAPTURE(left, right);
  CHECK(is_differentiable({left, right}, [](Args x) { return matmul(x[0], x[1]); }));
}

TEST_CASE("central differences confirm cross_entropy") {
  CrossEntropyOptions options{.label_smoothing = GENERATE(0.0, 0.1),
                              .reduction = GENERATE(Reduction::mean, Reduction::sum, Reduction::none)};
  CHECK(is_differentiable({{3, 4}}, [&](Args x) { return cross_entropy(x[0], tensor({3, 0, 1}), options); }));
  CHECK(is_differentiable({{3, 4}, {3, 4}}, [&](Args x) { return cross_entropy(x[0], softmax(x[1]), options); }));
  options.ignore_index = 1;
  CHECK(is_differentiable({{2, 3, 2}}, [&](Args x) { return cross_entropy(x[0], tensor({{2, 1}, {0, 0}}), options); }));
}

TEST_CASE("the slope of relu is 0 at the kink, and blocks an infinite gradient") {
  const Tensor x = tensor({-1.0, -0.0, 0.0, 2.0});
  CHECK(has_gradient(&relu, x, tensor({inf, nan, 3.0, 4.0}), tensor({0.0, 0.0, 0.0, 4.0})));
}

TEST_CASE("a gradient comes back in the dtype of its input") {
  for (const DType from : float_dtypes) {
    for (const DType to : float_dtypes) {
      const Tensor x = ones({2}, from);
      const Tensor threes = full({2}, 3, to);
      CHECK(has_gradient([&](const Tensor& leaf) { return cast(leaf, to); }, x, threes, full({2}, 3, from)));
      CHECK(has_gradient([&](const Tensor& leaf) { return sum(leaf, 0, {.dtype = to}); }, x, ones({}, to), x));
      CHECK(has_gradient([&](const Tensor& leaf) { return leaf * threes; }, x, ones({2}, promote(from, to)),
                         full({2}, 3, from)));
    }
  }
}

}  // namespace
}  // namespace subgrad::test
