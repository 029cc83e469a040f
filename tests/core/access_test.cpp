#include <numeric>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

static_assert(!std::is_assignable_v<Tensor, Tensor>, "x[0] = y must not compile, since it would write nothing");
static_assert(std::forward_iterator<Elements<float>::Iterator>);

TEST_CASE("subscripts select as NumPy's do") {
  const Tensor x = reshape(arange(24, DType::int32), {2, 3, 4});
  CHECK(x(1, -1, 2).item<int>() == 22);
  CHECK(same(x[-1][0], tensor({12, 13, 14, 15})));
  CHECK(same(x(ellipsis, 1), tensor({{1, 5, 9}, {13, 17, 21}})));
  CHECK(same(x(0, Slice{1}, Slice{.step = -2}), tensor({{7, 5}, {11, 9}})));
  CHECK(same(x(1, new_axis, ellipsis, Slice{1, 2}, new_axis), tensor({{{{13}}, {{17}}, {{21}}}})));
  CHECK(same(x(Slice{}, 2, ellipsis, size_t{3}), tensor({11, 23})));
  CHECK(x[Slice{5, 9}].shape() == Shape{0, 3, 4});
  CHECK(tensor(1)[new_axis].shape() == Shape{1});
  CHECK(throws<ValueError>([&] { x(0, 3); }, {"index 3", "axis 1", "[2, 3, 4]"}));
  CHECK(throws<ValueError>([&] { x[-3]; }, {"index -3"}));
  CHECK(throws<AxisError>([&] { x(0, 0, 0, 0); }, {"too many"}));
  CHECK(throws<ValueError>([&] { x(ellipsis, ellipsis); }, {"one ellipsis"}));
}

TEST_CASE("a subscript is a differentiable view") {
  const Tensor x = variable(zeros({2, 3}));
  x(1, Slice{.step = -2}).backward({.grad_output = tensor({1.F, 2.F})});
  CHECK(same(x.grad(), tensor({{0.F, 0.F, 0.F}, {2.F, 0.F, 1.F}})));
  const NoGrad unrecorded;
  CHECK_FALSE(x[ellipsis].requires_grad());
  assign(x(Slice{}, 1), 7);
  CHECK(same(x, tensor({{0.F, 7.F, 0.F}, {0.F, 7.F, 0.F}})));
}

TEST_CASE("elements come in row-major order under any strides") {
  Draw draw(1);
  for (const Shape& shape : {Shape{}, Shape{2, 0, 3}, Shape{5}, Shape{2, 1, 3, 2}}) {
    for (const DType dtype : all_dtypes) {
      for (const Placement placement : all_placements) {
        const Tensor x = placed(draw.tensor(shape, dtype, Fill::distinct), placement);
        const auto range = elements<double>(x);
        CHECK(Reals(range.begin(), range.end()) == values_of(x));
      }
    }
  }
  const auto range = elements<int>(transpose(tensor({{1.5, 2.5}, {3.5, 4.5}})));
  CHECK(std::accumulate(range.begin(), range.end(), 0) == 10);
  CHECK(std::ranges::max_element(range).index() == Ints{1, 1});
}

TEST_CASE("a wrapped buffer is shared both ways") {
  float buffer[] = {1, 2, 3, 4, 5, 6};
  const Tensor x = wrap(buffer, {2, 3});
  buffer[0] = 9;
  assign(x(1, 2), 0);
  CHECK(same(x, tensor({{9.F, 2.F, 3.F}, {4.F, 5.F, 0.F}})));
  CHECK(buffer[5] == 0);
  CHECK(same(wrap(buffer + 4, {2, 2}, {.strides = {-1, -2}}) + 0, tensor({{5.F, 3.F}, {4.F, 2.F}})));
  assign(wrap(buffer, {3}), wrap(buffer + 2, {3}, {.strides = {-1}}));
  CHECK(same(x[0], tensor({3.F, 2.F, 9.F})));
}

TEST_CASE("the owner of a buffer lives as long as a tape needs it") {
  bool freed = false;
  auto* buffer = new double[2]{2, 3};
  const auto deleter = [&](const double* data) {
    freed = true;
    delete[] data;
  };
  const Tensor w = variable(tensor({1., 1.}));
  const Tensor loss = sum(w * wrap(buffer, {2}, {.owner = std::shared_ptr<void>(buffer, deleter)}));
  CHECK_FALSE(freed);
  loss.backward();
  CHECK(freed);
  CHECK(same(w.grad(), tensor({2., 3.})));
}

TEST_CASE("a sweep neither adds into a wrapped buffer nor keeps it") {
  float buffer[] = {1, 2};
  const Tensor x = variable(zeros({2}));
  on_grad(x, [&](const Tensor& /*gradient*/) { return wrap(buffer, {2}); });
  sum(x).backward();
  sum(x).backward();
  CHECK(buffer[1] == 2);
  CHECK(same(x.grad(), tensor({2.F, 4.F})));
}

TEST_CASE("wrap refuses what it cannot describe, and writes to const") {
  const int buffer[] = {1, 2};
  const Tensor x = wrap(buffer, {2});
  CHECK(throws<ValueError>([&] { assign(x[0], 5); }, {"assign", "const"}));
  CHECK(throws<ValueError>([&] { x.mutable_data<int>(); }, {"mutable_data", "const"}));
  CHECK(buffer[0] == 1);
  CHECK(throws<ValueError>([] { wrap<float>(nullptr, {1}); }, {"wrap", "null"}));
  CHECK(wrap<float>(nullptr, {0, 2}).shape() == Shape{0, 2});
  CHECK(throws<ShapeError>([&] { wrap(buffer, {2}, {.strides = {1, 1}}); }, {"[1, 1]", "[2]"}));
  CHECK(throws<ShapeError>([&] { wrap(buffer, {2}, {.strides = {INT64_MIN}}); }, {"overflow"}));
}

TEST_CASE("mutable_data counts as a write in place") {
  const Tensor w = variable(tensor({1.F}));
  const Tensor x = tensor({2.F});
  const Tensor y = w * x;
  *x.mutable_data<float>() = 3;
  CHECK(x.item<float>() == 3);
  CHECK(throws<AutogradError>([&] { y.backward(); }, {"mul", "written in place"}));
  CHECK(throws<AutogradError>([&] { w.mutable_data<float>(); }, {"NoGrad"}));
  CHECK_THROWS_AS(x.mutable_data<double>(), DTypeError);
}

}  // namespace
}  // namespace subgrad::test
