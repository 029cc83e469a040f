#include "support/support.hpp"

namespace subgrad::test {
namespace {

Tensor two_by_three() { return tensor({{1., 2., 3.}, {4., 5., 6.}}); }

TEST_CASE("concat and stack join in order and promote") {
  for (const Placement placement : {Placement::dense, Placement::permuted, Placement::flipped, Placement::stepped}) {
    const Tensor x = placed(two_by_three(), placement);
    CHECK(same(concat({x, tensor({{7, 8, 9}})}), tensor({{1., 2., 3.}, {4., 5., 6.}, {7., 8., 9.}})));
    CHECK(same(concat({tensor({{0.F}, {9.F}}), zeros({2, 0}), x}, -1), tensor({{0., 1., 2., 3.}, {9., 4., 5., 6.}})));
    CHECK(same(stack({x[0], x[1]}, 1), tensor({{1., 4.}, {2., 5.}, {3., 6.}})));
  }
  CHECK(same(stack({tensor(true), tensor(false)}), tensor({true, false})));
}

TEST_CASE("split and unbind give views") {
  const Tensor x = two_by_three();
  const Tensors pieces = split(x, {1, 0, 2}, 1);
  REQUIRE(pieces.size() == 3);
  CHECK(same(pieces[0], tensor({{1.}, {4.}})));
  CHECK(pieces[1].shape() == Shape{2, 0});
  CHECK(pieces[2].data<double>() == x.data<double>() + 1);
  CHECK(same(unbind(x, -1)[2], tensor({3., 6.})));
  CHECK(unbind(variable(zeros({0, 2}))).empty());
}

TEST_CASE("the gradient of split is right whether or not those of its pieces lie joined in memory") {
  const auto in_order = [](const Tensor& x) { return concat(split(x, {1, 2}, 1), 1); };
  const auto swapped = [](const Tensor& x) {
    const Tensors pieces = split(x, {1, 2}, 1);
    return concat({pieces[1], pieces[0]}, 1);
  };
  const Tensor g = two_by_three();
  CHECK(has_gradient(in_order, g, g, g));
  CHECK(has_gradient(in_order, g, flip(g, 0), tensor({{4., 5., 6.}, {1., 2., 3.}})));
  CHECK(has_gradient(swapped, g, g, tensor({{3., 1., 2.}, {6., 4., 5.}})));
}

TEST_CASE("tile aligns the repeats with the last axes") {
  CHECK(same(tile(tensor({1, 2}), {2, 2}), tensor({{1, 2, 1, 2}, {1, 2, 1, 2}})));
  CHECK(same(tile(tensor({{1}, {2}}), {3}), tensor({{1, 1, 1}, {2, 2, 2}})));
  CHECK(same(tile(flip(tensor({{1, 2}, {3, 4}})), {2, 1}), tensor({{4, 3}, {2, 1}, {4, 3}, {2, 1}})));
  CHECK(tile(ones(Shape::filled(20, 1)), Shape::filled(20, 1)).rank() == 20);
  const Tensor x = variable(two_by_three());
  sum(tile(x, {0, 2})).backward();
  CHECK(same(x.grad(), zeros_like(x)));
}

TEST_CASE("pad puts a border around") {
  CHECK(same(pad(tensor({{1, 2}}), {1, 0}, {0, 1}, {.value = -1}), tensor({{-1, -1, -1}, {1, 2, -1}})));
  CHECK(same(pad(zeros({0}), {1}, {1}, {.value = 2}), tensor({2.F, 2.F})));
}

TEST_CASE("a triangle drops NaNs and infinities, also from its gradient") {
  const Tensor x = tensor({{1., nan, inf}, {4., 5., nan}});
  CHECK(same(tril(x), tensor({{1., 0., 0.}, {4., 5., 0.}})));
  CHECK(same(triu(two_by_three(), {.diagonal = 1}), tensor({{0., 2., 3.}, {0., 0., 6.}})));
  CHECK(same(tril(x, {.diagonal = INT64_MAX}), x));
  CHECK(same(tril(x, {.diagonal = INT64_MIN}), zeros_like(x)));
  CHECK(same(triu(x, {.diagonal = INT64_MIN}), x));
  CHECK(same(triu(ones({2, 2}, DType::boolean)), tensor({{true, true}, {false, true}})));
  CHECK(has_gradient([](const Tensor& v) { return tril(v); }, two_by_three(), x, tensor({{1., 0., 0.}, {4., 5., 0.}})));
}

TEST_CASE("joins have first and second derivatives") {
  const auto f = [](const Tensors& v) {
    const Tensors pieces = split(concat({v[0], v[1] * v[0], v[0]}, 1), {2, 3, 4}, 1);
    const Tensor framed = pad(tile(stack({pieces[1], v[1]}, 1), {2, 1, 2}), {1, 0, 2}, {0, 1, 1}, {.value = 3});
    return tril(framed, {.diagonal = 3}) * triu(framed);
  };
  CHECK(matches_differences(f, {two_by_three(), 1 / two_by_three()}));
}

TEST_CASE("each part gets its gradient in its own dtype") {
  const Tensor x = variable(ones({2}, DType::float16));
  concat({tensor({1.}), x}).backward({.grad_output = tensor({1., 2., 3.})});
  CHECK(same(x.grad(), cast(tensor({2., 3.}), DType::float16)));
}

TEST_CASE("the gradient of a thousand time steps is joined once") {
  const Tensor x = variable(ones({1000, 2}));
  Tensors states;
  for (const Tensor& step : unbind(x)) states.push_back(states.empty() ? step : states.back() + step);
  const Tensor dx = grad(stack(states), {x}, {.grad_output = variable(ones({1000, 2})), .create_graph = true})[0];
  CHECK(same(dx(Slice{}, 1), arange(1000., 0., -1.)));
  int64_t elements_made = 0;
  for (const Tape::Entry& entry : Tape(dx)) {
    for (const Tape::Value& output : entry.outputs) elements_made += numel(output.shape);
  }
  CHECK(elements_made < 10 * x.numel());
}

TEST_CASE("joins refuse what does not fit") {
  const Tensor x = two_by_three();
  CHECK(throws<ValueError>([] { concat({}); }, {"concat", "no tensors"}));
  CHECK(throws<ShapeError>([&] { concat({x, zeros({2, 2})}); }, {"concat", "tensor 1", "[2, 2]", "[2, 3]"}));
  CHECK(throws<ShapeError>([&] { concat({x, zeros({3})}); }, {"tensor 1"}));
  CHECK(throws<ShapeError>([&] { stack({x, x[0]}); }, {"stack", "[3]"}));
  CHECK(throws<AxisError>([&] { stack({x}, 3); }, {"stack", "axis 3"}));
  CHECK(throws<ShapeError>([&] { split(x, {1, 1}, 1); }, {"split", "add up to 2"}));
  CHECK(throws<ShapeError>([&] { split(x, {3, -1}); }, {"-1"}));
  CHECK(throws<ValueError>([&] { tile(x, {-1}); }, {"tile", "negative"}));
  CHECK(throws<ShapeError>([&] { tile(x, {INT64_MAX}); }, {"overflows"}));
  CHECK(throws<ShapeError>([&] { pad(x, {1}, {1}); }, {"pad", "every axis"}));
  CHECK(throws<ShapeError>([&] { pad(x, {0, INT64_MAX}, {0, 0}); }, {"overflows"}));
  CHECK(throws<ValueError>([&] { pad(tensor({1}), {1}, {0}, {.value = 0.5}); }, {"0.5", "int32"}));
  CHECK(throws<ShapeError>([&] { triu(x[0]); }, {"triu", "[3]"}));
}

}  // namespace
}  // namespace subgrad::test
