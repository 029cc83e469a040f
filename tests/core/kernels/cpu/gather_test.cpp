#include "support/support.hpp"

namespace subgrad::test {
namespace {

Tensor indices_for(const Trial& t, const Shape& shape) {
  const int64_t size = t.x.size(t.axes[0]);
  const Tensor indices = t.draw.integers(shape, -size, size - 1, t.draw.coin() ? DType::int64 : DType::int32);
  return placed(indices, t.draw.one_of(all_placements));
}

/// The shape of the input, with another length along the axis.
Shape resized(const Trial& t) {
  Shape shape = t.x.shape();
  shape[t.axes[0]] = t.draw.between(0, std::min<int64_t>(shape[t.axes[0]] * 2, shape[t.axes[0]] + 9));
  return shape;
}

Tensor zeros_for(const Tensor& x) { return tensor_of(Reals(x.numel()), x.shape(), x.dtype()); }

TEST_CASE("take matches the reference") {
  for_each_trial(all_dtypes, std::array{Fill::noise}, [](const Trial& t) {
    const int64_t axis = t.axes[0];
    const int64_t count = resized(t)[axis];
    const Tensor indices = indices_for(t, t.draw.coin() ? Shape{count} : Shape{2, count / 2});
    CAPTURE(t, indices);
    REQUIRE(computes([&] { return take(t.x, indices, axis); }, reference::take(t.x, indices, axis)));
  });
}

TEST_CASE("take_along_axis matches the reference, and its gradient adds up repeats") {
  for_each_trial(all_dtypes, std::array{Fill::noise}, [](const Trial& t) {
    const int64_t axis = t.axes[0];
    Shape shape = resized(t);
    if (axis != 0 && t.draw.coin()) shape[0] = 1;
    const Tensor indices = indices_for(t, shape);
    const auto f = [&](const Tensor& x) { return take_along_axis(x, indices, axis); };
    const Tensor expected = reference::take_along_axis(t.x, indices, axis);
    CAPTURE(t, indices);
    REQUIRE(computes([&] { return f(t.x); }, expected));
    if (t.x.dtype() < DType::float32 || t.x.numel() > 20000) return;
    const Tensor g = t.draw.strided(expected.shape(), t.x.dtype(), Fill::ties);
    REQUIRE(has_gradient(f, t.x, g, about(reference::scatter_add(zeros_for(t.x), indices, g, axis), 0)));
  });
}

TEST_CASE("scatter_add matches the reference") {
  // Small whole numbers add up exactly in any order.
  for_each_trial(all_dtypes, std::array{Fill::ties, Fill::specials}, [](const Trial& t) {
    const Tensor index = indices_for(t, resized(t));
    const Tensor source = t.draw.strided(index.shape(), t.x.dtype(), Fill::specials);
    CAPTURE(t, index, source);
    REQUIRE(computes([&] { return scatter_add(t.x, index, source, t.axes[0]); },
                     about(reference::scatter_add(t.x, index, source, t.axes[0]), 0)));
  });
}

TEST_CASE("scatter_add accumulates half types in float32") {
  const DType dtype = GENERATE(DType::float16, DType::bfloat16);
  const Tensor total = scatter_add(zeros({1}, dtype), zeros({4096}, DType::int64), ones({4096}, dtype), 0);
  CHECK(same(total, tensor_of({4096}, {1}, dtype)));
}

}  // namespace
}  // namespace subgrad::test
