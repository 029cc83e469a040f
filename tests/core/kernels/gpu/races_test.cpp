// Each kernel in each way that work-items share memory, at sizes that Oclgrind can simulate; see check_races.cmake.

#include "core/kernels/gpu/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("each kernel gives the CPU's result where several items and groups share a line", "[kernels][races]") {
  const auto check = [](const Tensor& x, auto f) { CHECK(same(back(f(on_device(x))), about(f(x), 0))); };
  Draw draw(1);
  for (const Shape& shape : {Shape{4400}, Shape{150, 40}, Shape{1500, 3}}) {
    CAPTURE(shape);
    const Tensor x = draw.tensor(shape, DType::float32, Fill::ties);
    check(x, [](const Tensor& v) { return sum(v, 0); });
    check(x, [](const Tensor& v) { return argmax(v, -1); });
    check(x, [](const Tensor& v) { return cumsum(v, 0, {.reverse = true}); });
  }
  for (const int64_t taps : {3, 4}) {
    const auto pool = [&](const Tensor& v) { return max_pool2d(channels_last(v), taps, {.stride = 2, .padding = 1}); };
    check(draw.tensor({2, 4, 7, 6}, DType::float32, Fill::ties),
          [&](const Tensor& v) { return gradient_of(pool, v, pool(v)); });
  }
  const Tensor packed = draw.tensor({130, 260}, DType::float32, Fill::ties);
  for (const int axis : {0, 1}) {
    check(packed, [=](const Tensor& v) {
      const Tensor tracked = variable(v);
      return grad(sum(reduce_max(tracked, axis)), {tracked})[0];
    });
  }
  const Tensor x = draw.tensor({20, 37}, DType::int32, Fill::ties);
  check(x, [](const Tensor& v) { return cumsum(v, 1, {.exclusive = true}); });
  check(x, [](const Tensor& v) { return matmul(v, transpose(v)); });
  check(x, [](const Tensor& v) { return sort(v).indices; });
  check(x, [](const Tensor& v) { return cumprod(v, 0); });
  check(x, [](const Tensor& v) { return scatter_add(v, v, v, 0) + scatter_add(v, v, v, 1); });

  check(x, [](const Tensor& v) { return take(v, sort(v[0]).indices, 1); });
  const DefaultDevice guard(device());
  const Tensors weights{variable(rand({1100})), variable(randn({3}))};
  for (const Tensor& weight : weights) set_grad(weight, cast(randperm(weight.numel()), DType::float32));
  Adam(weights).step_if(isfinite(clip_grad_norm_tensor(weights, 1)));

  // Indices that are out of range.
  const Tensor wild = on_device(x * 1000);
  scatter_add(take_along_axis(wild, wild, 1), wild, wild, 1);
  scatter_add(wild, wild, wild, 0);
  CHECK(throws<ValueError>([] { synchronize(device()); }, {"take_along_axis: index"}));
}

template <class F>
void check_gradient(const Shape& shape, F f) {
  CAPTURE(shape);
  Draw draw(2);
  const Tensor x = draw.tensor(shape, DType::float32, Fill::noise);
  const Tensor g = draw.tensor(f(x).shape(), DType::float32, Fill::noise);
  CHECK(same(device_gradient(f, x, g), about(gradient_of(f, x, g), 1e-4)));
}

void check_rows(const Shape& shape) {
  check_gradient(shape, [](const Tensor& v) { return softmax(v); });
  check_gradient(shape, [](const Tensor& v) { return cross_entropy(v, argmax(v, 1)); });
  check_gradient(shape, [](const Tensor& v) { return layer_norm(v, v[0], v[0]); });
}

TEST_CASE("the kernels of rows give the CPU's gradients where items and groups share them", "[kernels][races]") {
  check_rows({5, 768});
  check_rows({1, 33004});
  check_gradient({130, 68}, [](const Tensor& v) { return batch_norm(v, {}, {}, v[0], v[1], {.training = true}); });
}

// The last pack reaches past the tensor, into the rest of its buffer. Those elements are ignored, but a check for reads
// of uninitialized memory would report them.
TEST_CASE("so they do where a row ends within a pack", "[kernels][races][ragged]") { check_rows({1, 33001}); }

}  // namespace
}  // namespace subgrad::test
