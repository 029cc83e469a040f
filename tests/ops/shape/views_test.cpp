#include <algorithm>
#include <numeric>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// A view of arange(n), beside the values that index arithmetic says it holds.
struct Chain {
  Tensor view;
  Shape shape;
  Reals values;

  /// Reads the expected values anew, at `start` plus the dot product of each index with `strides`.
  void remap(const Shape& new_shape, const Strides& strides, int64_t start = 0) {
    Reals picked;
    for (const int64_t offset : offsets_of(new_shape, strides)) picked.push_back(values.at(start + offset));
    shape = new_shape;
    values = picked;
  }
};

void permute_step(Chain& chain, Draw& draw) {
  Ints axes;
  for (int64_t i = 0; i < std::ssize(chain.shape); ++i) {
    axes.push_back(i);
    std::swap(axes[i], axes[draw.between(0, i)]);
  }
  Shape shape;
  Strides strides;
  for (const int64_t axis : axes) {
    shape.push_back(chain.shape[axis]);
    strides.push_back(dense_strides(chain.shape)[axis]);
  }
  chain.view = permute(chain.view, axes);
  chain.remap(shape, strides);
}

/// Keeps `count` elements along `axis`, `step` apart from `start`.
void keep(Chain& chain, int64_t axis, int64_t start, int64_t count, int64_t step) {
  Shape shape = chain.shape;
  Strides strides = dense_strides(shape);
  const int64_t offset = start * strides[axis];
  shape[axis] = count;
  strides[axis] *= step;
  chain.remap(shape, strides, offset);
}

void slice_step(Chain& chain, Draw& draw) {
  const int64_t axis = draw.between(0, std::ssize(chain.shape) - 1);
  const int64_t size = chain.shape[axis];
  const int64_t step = draw.one_of(std::array{1, 1, 2, 3, -1, -2});
  const int64_t start = step > 0 ? draw.between(0, size / 3) : size - 1 - draw.between(0, size / 3);
  int64_t count = 0;
  for (int64_t i = start; i >= 0 && i < size; i += step) ++count;
  chain.view = slice(chain.view, axis, draw.coin() ? start : start - size, std::nullopt, step);
  keep(chain, axis, start, count, step);
}

void flip_step(Chain& chain, Draw& draw) {
  const int64_t axis = draw.between(0, std::ssize(chain.shape) - 1);
  chain.view = flip(chain.view, axis);
  keep(chain, axis, chain.shape[axis] - 1, chain.shape[axis], -1);
}

void reshape_step(Chain& chain, Draw& draw) {
  Shape shape;
  int64_t rest = numel(chain.shape);
  for (int i = 0; i < 4; ++i) {
    shape.push_back(std::gcd(rest, draw.between(1, 6)));
    rest /= shape[i];
  }
  shape.push_back(-1);
  chain.view = reshape(chain.view, shape);
  shape[4] = rest;
  chain.shape = shape;
}

void broadcast_step(Chain& chain, Draw& draw) {
  Shape shape = chain.shape;
  for (int64_t& size : shape) size = size == 1 && draw.coin() ? 2 : size;
  chain.view = broadcast_to(chain.view, shape);
  chain.remap(shape, repeating_strides(chain.shape, dense_strides(chain.shape), shape.size()));
}

TEST_CASE("random chains of views agree with index arithmetic, in value and in gradient") {
  constexpr std::array steps{permute_step, slice_step, flip_step, reshape_step, broadcast_step};
  for (int seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    Draw draw(seed);
    const Shape shape{draw.between(1, 6), draw.between(1, 4), draw.between(1, 8)};
    Reals positions(numel(shape));
    std::iota(positions.begin(), positions.end(), 0);
    const Tensor x = variable(tensor_of(positions, shape, DType::float32));
    Chain chain{x, shape, positions};
    for (int i = 0; i < 6; ++i) draw.one_of(steps)(chain, draw);
    REQUIRE(same(chain.view, tensor_of(chain.values, chain.shape, DType::float32)));

    const Tensor upstream = draw.integers(chain.shape, 1, 9, DType::float32);
    const Reals weights = values_of(upstream);
    Reals slopes(positions.size());
    for (size_t i = 0; i < weights.size(); ++i) slopes[static_cast<size_t>(chain.values[i])] += weights[i];
    REQUIRE(same(grad(chain.view, {x}, {.grad_output = upstream})[0], tensor_of(slopes, shape, DType::float32)));
  }
}

TEST_CASE("slice follows Python") {
  const Tensor x = tensor({0, 1, 2, 3, 4});
  const auto sliced = [&](std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step) {
    return slice(x, -1, start, stop, step).to_vector<int>();
  };
  CHECK(sliced(1, -1, 1) == std::vector{1, 2, 3});
  CHECK(sliced(-99, 99, 2) == std::vector{0, 2, 4});
  CHECK(sliced(std::nullopt, std::nullopt, -2) == std::vector{4, 2, 0});
  CHECK(sliced(99, -99, -1) == std::vector{4, 3, 2, 1, 0});
  CHECK(sliced(3, 0, -1) == std::vector{3, 2, 1});
  CHECK(sliced(3, 1, 1).empty());
  CHECK(sliced(3, -1, -1).empty());
  CHECK(sliced(INT64_MIN, INT64_MAX, INT64_MAX) == std::vector{0});
  CHECK(sliced(INT64_MAX, INT64_MIN, INT64_MIN) == std::vector{4});
}

TEST_CASE("squeeze, unsqueeze and transpose move only the axes that they name") {
  const Tensor x = zeros({1, 2, 1, 3});
  CHECK(squeeze(x).shape() == Shape{2, 3});
  CHECK(squeeze(x, -2).shape() == Shape{1, 2, 3});
  CHECK(squeeze(x, {}).shape() == x.shape());
  CHECK(unsqueeze(x, -1).shape() == Shape{1, 2, 1, 3, 1});
  CHECK(transpose(x).shape() == Shape{1, 2, 3, 1});
  CHECK(transpose(x, 0, 1).shape() == Shape{2, 1, 1, 3});
  CHECK(same(shape(x), tensor<int64_t>({1, 2, 1, 3})));
}

TEST_CASE("views share their elements, and copies are made only when needed") {
  const Tensor x = zeros({4, 6});
  for (const Tensor& view : {reshape(x, {2, -1}), reshape(transpose(x), {2, 3, 4}), reshape(slice(x, 1, 0, 6, 2), {12}),
                             broadcast_to(x, {2, 4, 6}), detach(x), contiguous(x), cast(x, DType::float32)}) {
    CHECK(view.data<float>() == x.data<float>());
  }
  CHECK(clone(x).data<float>() != x.data<float>());
  CHECK(contiguous(transpose(x)).is_contiguous());
}

}  // namespace
}  // namespace subgrad::test
