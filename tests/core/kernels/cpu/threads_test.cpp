#include <functional>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

struct Op {
  const char* name;
  std::function<Tensor(const Tensor&)> run;
};

std::vector<Op> ops_along(int64_t axis, const Tensor& row, const Tensor& index) {
  return {
      {"sum", [=](const Tensor& x) { return sum(x, axis); }},
      {"mean", [=](const Tensor& x) { return mean(x); }},
      {"cumsum", [=](const Tensor& x) { return cumsum(x, axis); }},
      {"reverse cumsum", [=](const Tensor& x) { return cumsum(x, axis, {.exclusive = true, .reverse = true}); }},
      {"reduce_max", [=](const Tensor& x) { return reduce_max(cast(x, DType::bfloat16), axis); }},
      {"reduce_min", [=](const Tensor& x) { return reduce_min(x, axis, {.ties = Ties::last}); }},
      {"minimum", [=](const Tensor& x) { return minimum(x, mean(x, axis, {.keepdims = true})); }},
      {"element-wise", [=](const Tensor& x) { return log(exp(x) + 1) * row / (relu(x) + 1); }},
      {"softmax", [=](const Tensor& x) { return softmax(x, axis) + log_softmax(x, axis); }},
      {"take_along_axis", [=](const Tensor& x) { return take_along_axis(x, index, axis); }},
      {"scatter_add", [=](const Tensor& x) { return scatter_add(x, index, x, axis); }},
  };
}

void check_both_ways(const std::function<Tensor(const Tensor&)>& f, const Tensor& x, Draw& draw) {
  const Tensor y = f(x);
  const Tensor upstream = draw.tensor(y.shape(), y.dtype(), Fill::noise);
  CHECK(ignores_thread_count([&] { return f(x); }));
  CHECK(ignores_thread_count([&] { return gradient_of(f, x, upstream); }));
}

TEST_CASE("results have the same bits at any thread count, forward and backward") {
  const Shape shape = GENERATE(Shape{1, 200003}, Shape{50021, 3}, Shape{389, 401}, Shape{5, 30011});
  const int64_t axis = GENERATE(0, 1);
  Draw draw(13);
  // float64 too, since a wider accumulator can hide a change of order in float32.
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Tensor x = draw.tensor(shape, dtype, Fill::noise);
  const Tensor row = draw.tensor({shape[1]}, dtype, Fill::noise);
  const Tensor index = draw.integers(shape, 0, std::min<int64_t>(shape[axis] - 1, 50));
  for (const Op& op : ops_along(axis, row, index)) {
    CAPTURE(op.name, shape, axis);
    check_both_ways(op.run, x, draw);
  }
}

TEST_CASE("matmul and cross_entropy have the same bits at any thread count") {
  const Shape sizes = GENERATE(Shape{301, 200, 150}, Shape{7, 900, 500}, Shape{3001, 70, 10}, Shape{1, 700, 900});
  Draw draw(14);
  const Tensor x = draw.tensor({sizes[0], sizes[1]}, DType::float32, Fill::noise);
  const Tensor w = draw.tensor({sizes[1], sizes[2]}, DType::float32, Fill::noise);
  const Tensor labels = draw.integers({sizes[0]}, 0, sizes[1] - 1);
  CAPTURE(sizes);
  check_both_ways([&](const Tensor& leaf) { return matmul(leaf, w); }, x, draw);
  check_both_ways([&](const Tensor& leaf) { return matmul(x, leaf); }, w, draw);
  check_both_ways([&](const Tensor& leaf) { return cross_entropy(leaf, labels); }, x, draw);
}

}  // namespace
}  // namespace subgrad::test
