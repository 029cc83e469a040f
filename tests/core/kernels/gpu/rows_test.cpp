// Softmax, cross-entropy and the norm layers, against the CPU in float64.

#include <cmath>

#include "core/kernels/gpu/support.hpp"

namespace subgrad::test {
namespace {

Tensor wide(const Tensor& x) { return is_floating(x.dtype()) ? cast(to(detach(x), "cpu"), DType::float64) : x; }

/// The result of `f`, and then the gradient of each floating input.
Tensors outcome(Function f, Tensors inputs, const Tensor& upstream) {
  Tensors variables;
  for (Tensor& x : inputs) {
    if (is_floating(x.dtype())) variables.push_back(x = variable(x));
  }
  Tensors all{f(inputs)};
  for (const Tensor& gradient : grad(all[0], variables, {cast(upstream, all[0].dtype())})) all.push_back(gradient);
  return all;
}

/// Allows a rounding to `dtype`, and an error in its compute dtype that is relative to the largest finite element.
Expected near(const Tensor& exact, DType dtype) {
  const Reals values = values_of(exact);
  double largest = 0;
  for (const Real value : values) largest = std::max(largest, std::isfinite(value) ? std::abs(double(value)) : 0);
  std::vector<double> slack;
  for (const Real value : values)
    slack.push_back(ulp(value, dtype) + largest * (dtype == DType::float64 ? 1e-13 : 4e-6));
  return {values, slack, exact.shape(), dtype};
}

/// Holds the result, which has `dtype`, and the gradients against those in float64.
void check(Function f, const Tensors& inputs, DType dtype) {
  CAPTURE(inputs[0].shape(), inputs[0].dtype(), dtype);
  Tensors placed;
  Tensors widened;
  for (const Tensor& x : inputs) {
    placed.push_back(on_device(x));
    widened.push_back(wide(x));
  }
  const Tensor upstream = Draw(1).tensor(f(widened).shape(), dtype, Fill::noise);
  const Tensors exact = outcome(f, widened, upstream);
  const Tensors actual = outcome(f, placed, on_device(upstream));
  for (size_t i = 0; i < exact.size(); ++i) {
    CAPTURE(i);
    CHECK(same(back(actual[i]), near(detach(exact[i]), i == 0 ? dtype : inputs[i - 1].dtype())));
  }
}

void check(Function f, const Tensors& inputs) { check(f, inputs, inputs[0].dtype()); }

Tensor noise(const Shape& shape, DType dtype = DType::float32) {
  return Draw(numel(shape) + std::ssize(shape)).tensor(shape, dtype, Fill::noise);
}

Tensor labels_for(const Shape& shape) { return Draw(2).integers({shape[0]}, 0, shape[1] - 1); }

/// An input with a weight and a bias along `axis`.
Tensors with_parameters(const Tensor& x, int64_t axis, DType dtype = DType::float32) {
  const Tensor both = noise({2, x.size(axis)}, dtype);
  return {x, clone(both[0]), clone(both[1])};
}

const auto by_softmax = [](const Tensors& x) { return softmax(x[0]); };
const auto by_log_softmax = [](const Tensors& x) { return log_softmax(x[0]); };
const auto by_labels = [](const Tensors& x) { return cross_entropy(x[0], x[1], {.reduction = Reduction::none}); };
const auto by_smoothed = [](const Tensors& x) {
  return cross_entropy(x[0], x[1], {.ignore_index = 1, .label_smoothing = 0.25, .reduction = Reduction::none});
};
const auto by_layer = [](const Tensors& x) { return layer_norm(x[0], x[1], x[2]); };
const auto by_rms = [](const Tensors& x) { return rms_norm(x[0], x[1]); };
const auto by_batch = [](const Tensors& x) { return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true}); };
const auto by_given = [](const Tensors& x) {
  return batch_norm(x[0], detach(x[2]), detach(x[1] * x[1] + 1), x[1], x[2]);
};

// Rows within a warp and across warps, in whole packs and not, held, streamed by one group, and split among several.
const Shape row_shapes[] = {{131, 10}, {9, 65}, {37, 768}, {3, 8192}, {3, 8193}, {2, 32765}, {2, 32766}};

TEST_CASE("softmax on a device is right for rows of any length", "[kernels][rows]") {
  for (const Shape& shape : row_shapes) check(by_softmax, {noise(shape) * 4});
  for (const Shape& shape : {Shape{131, 10}, Shape{2, 50257}}) check(by_log_softmax, {noise(shape) * 4});
  check([](const Tensors& x) { return softmax(x[0], 0); }, {noise({10, 7}, DType::float64)});
  check(by_softmax, {noise({2, 50257}, DType::bfloat16)});
  check(by_log_softmax, {noise({131, 10}, DType::float16)});
}

TEST_CASE("cross_entropy on a device is right for rows of any length", "[kernels][rows]") {
  for (const Shape& shape : row_shapes) check(by_labels, {noise(shape) * 4, labels_for(shape)});
  for (const Shape& shape : {Shape{131, 10}, Shape{2, 50257}}) {
    check(by_smoothed, {noise(shape) + 1000, labels_for(shape)});
    check(by_labels, {noise(shape, DType::bfloat16), labels_for(shape)});
  }
  check(by_smoothed, {noise({131, 10}, DType::float64), labels_for({131, 10})});
  // The upstream gradient of a single row may be on the host.
  const Tensor row = variable(to(zeros({2}), device()));
  CHECK(same(back(grad(cross_entropy(row, tensor(1)), {row}, {tensor(2.F)})[0]), about(tensor({1.F, -1.F}), 1e-6)));
  // Every place in the packs at both ends of a row.
  check(by_labels, {noise({67, 67}, DType::bfloat16), arange(67)});
}

TEST_CASE("scores that are masked, NaN or far ahead keep to their rows on a device", "[kernels][rows]") {
  for (const int64_t length : {10, 50257}) {
    // The rows: all but the last score masked, all masked, a NaN, +inf, a lead of 40, and the same twice.
    const Tensor x = zeros({6, length});
    assign(slice(x, 0, 0, 2), -inf);
    assign(x[0][length - 1], 3);
    assign(x[2][length - 1], nan);
    assign(x[3][0], inf);
    assign(slice(x, 0, 4, 6), -40);
    assign(slice(x, 0, 4, 6)[1][2], 0);
    assign(x[4][7], 0);
    assign(x[5][7], 0);
    check(by_softmax, {x});
    check(by_log_softmax, {x});
    check(by_labels, {x, tensor<int64_t>({length - 1, 0, 0, 3, 7, 7})});
    check(by_smoothed, {x, tensor<int64_t>({length - 1, 1, 1, 1, 7, 0})});

    // Alone, the confident row must keep the digits of its tiny loss and gradient.
    const Tensor confident = clone(slice(x, 0, 4, 5));
    check(by_softmax, {confident});
    check(by_softmax, {cast(confident, DType::bfloat16)});
    check(by_labels, {confident, tensor({7})});
    check([](const Tensors& v) { return log_softmax(v[0])[0][7]; }, {confident});
  }
}

TEST_CASE("layer_norm and rms_norm on a device are right for rows of any length", "[kernels][rows]") {
  for (const Shape& shape : {Shape{131, 10}, Shape{2117, 768}, Shape{3, 4096}, Shape{67, 4100}, Shape{2, 20001}})
    check(by_layer, with_parameters(noise(shape) + 1000, 1));
  check(by_rms, {noise({131, 10}), noise({10})});
  check([](const Tensors& x) { return layer_norm(x[0]); }, {noise({131, 10}, DType::float64)});
  check(by_layer, with_parameters(noise({37, 768}, DType::bfloat16), 1, DType::bfloat16));
  check(by_layer, with_parameters(noise({131, 10}, DType::float16), 1), DType::float32);
}

TEST_CASE("batch_norm on a device is right in both layouts", "[kernels][rows]") {
  for (const Shape& shape : {Shape{3, 5, 7, 7}, Shape{24, 3, 40, 36}, Shape{2, 132, 9, 16}}) {
    const Tensor x = noise(shape) + 1000;
    check(by_batch, with_parameters(x, 1));
    check(by_batch, with_parameters(channels_last(x), 1));
  }
  const Tensor images = noise({5, 64, 13, 12}, DType::bfloat16);
  check(by_batch, with_parameters(channels_last(images), 1), DType::float32);
  for (const Tensor& x : {images, channels_last(images)}) check(by_given, with_parameters(x, 1), DType::float32);
  // Each work-item goes through several tiles.
  check(by_batch, with_parameters(noise({270, 16900}) + 1000, 1));
  check(by_batch, with_parameters(noise({300, 6}, DType::float64), 1, DType::float64));
  CHECK(is_channels_last(batch_norm(channels_last(to(images, device())), {}, {}, {}, {}, {.training = true})));
}

TEST_CASE("the norms on a device take data whose squares are out of range, and keep a NaN in its group",
          "[kernels][rows]") {
  const Tensor sizes = tensor<float>({3e38F, 1e-30F, nan, 1});
  for (const int64_t length : {10, 36000}) {
    const Tensor unit = tile(tensor({{1.F}, {-1.F}}), {length / 2, 1});
    const Tensor x = to(unit * sizes, device());
    const Tensor expected = unit * tensor<float>({1, 1, nan, 1});
    CHECK(same(back(batch_norm(x, {}, {}, {}, {}, {.eps = 0, .training = true})), about(expected, 1e-6)));
    CHECK(same(back(layer_norm(transpose(x), {}, {}, {.eps = 0})), about(transpose(expected), 1e-6)));
    CHECK(same(back(rms_norm(transpose(x), {}, {.eps = 0})), about(transpose(expected), 1e-6)));
    CHECK(same(back(layer_norm(to(full({length}, 0.1e9), device()))), about(zeros({length}), 0)));
  }
}

TEST_CASE("rows that start between packs give the same bits on a device", "[kernels][rows]") {
  const Tensor all = to(noise({1 + 37 * 768}), device());
  const Tensor x = reshape(slice(all, 0, 1, all.numel()), {37, 768});
  CHECK(same(back(softmax(x)), back(softmax(clone(x)))));
  CHECK(same(back(layer_norm(x, x[0], x[1])), back(layer_norm(clone(x), clone(x[0]), clone(x[1])))));
}

TEST_CASE("under Autocast a device reads half rows as they are, and casts none", "[kernels][rows]") {
  const Tensor x = noise({37, 768}, DType::bfloat16);
  const Tensors parameters = with_parameters(x, 1, DType::bfloat16);
  const Autocast guard(DType::bfloat16);
  check(by_softmax, {x}, DType::float32);
  check(by_labels, {x, labels_for(x.shape())}, DType::float32);
  check(by_layer, parameters, DType::float32);
  check(by_batch, parameters, DType::bfloat16);

  const Tensor placed = variable(to(x, device()));
  CHECK(activity_of([&] { softmax(placed); }).launches == 1);
  CHECK(activity_of([&] { layer_norm(placed); }).launches == 1);
  const Tensor labels = to(labels_for(x.shape()), device());
  reset_peak_memory(device());
  const int64_t before = memory_stats(device()).in_use;
  grad(cross_entropy(placed, labels), {placed});
  CHECK(memory_stats(device()).peak - before < 3 * x.numel());

  // The rules that make a graph give the same gradients, in the dtype of the input.
  for (const bool widens : {false, true}) {
    const Autocast inner(widens ? DType::bfloat16 : DType::float32);
    const auto loss = [&](const Tensor& v) {
      return cross_entropy(v, labels) + sum(softmax(v)[0][0]) + layer_norm(v)[1][1];
    };
    const Tensor one = ones_like(loss(placed));
    CHECK(same(back(gradient_of(loss, placed, one, true)), about(back(gradient_of(loss, placed, one)), 0x1p-7)));
  }
}

TEST_CASE("under Autocast a batch norm on a device keeps half images so, in the launches that normalize",
          "[kernels][rows]") {
  const Tensor images = channels_last(noise({5, 64, 13, 12}, DType::bfloat16));
  const Tensor upstream = channels_last(noise(images.shape(), DType::bfloat16) + 1);
  const BatchNorm on_host(64);
  const BatchNorm layer = to(on_host, device());
  const Autocast mixed(DType::bfloat16);
  const Tensor x = on_device(images);
  Tensor y;
  CHECK(activity_of([&] { y = layer(x); }).launches == 3);
  CHECK(same(back(y), about(detach(on_host(images)), 1e-2)));
  CHECK(same(back(gradient_of(layer, x, on_device(upstream * images))),
             about(gradient_of(on_host, images, upstream * images), 1e-2)));
}

TEST_CASE("a BatchNorm on a device tracks its statistics in the launches that normalize", "[kernels][rows]") {
  const BatchNorm reference(64);
  const BatchNorm layer = to(reference, device());
  const Tensor images = noise({5, 64, 13, 12}) + 3;
  for (const Tensor& x : {images, channels_last(images * 2)}) {
    const Tensor placed = on_device(x);
    reference(x);
    CHECK(activity_of([&] { layer(placed); }).launches == (is_channels_last(x) ? 3 : 1));
    CHECK(same(back(layer.running_mean), about(reference.running_mean, 1e-6)));
    CHECK(same(back(layer.running_var), about(reference.running_var, 1e-6)));
  }
  CHECK(layer.num_batches_tracked.item<int64_t>() == 2);

  // The update counts as a write.
  const Tensor product = variable(ones_like(layer.running_mean)) * layer.running_mean;
  layer(on_device(images));
  CHECK(throws<AutogradError>([&] { sum(product).backward(); }, {}));
}

}  // namespace
}  // namespace subgrad::test
