#include "ops/nn/checks.hpp"

namespace subgrad::test {
namespace {

struct Conv {
  Shape x;
  Shape weight;
  Ints stride = {1, 1};
  Ints padding = {0, 0};
  Ints dilation = {1, 1};
  int64_t groups = 1;

  Tensor operator()(const Tensors& in) const {
    return conv2d(in[0], in[1], in[2], {stride, padding, dilation, groups});
  }
  int64_t room(size_t axis) const {
    return x[2 + axis] + 2 * padding[axis] - (weight[2 + axis] - 1) * dilation[axis] - 1;
  }
  Shape y() const { return {x[0], weight[0], room(0) / stride[0] + 1, room(1) / stride[1] + 1}; }
};

/// Checks the result and all three gradients against the definition, one product at a time.
void check_against_loops(const Conv& conv, DType dtype, Draw& draw) {
  CAPTURE(conv.x, conv.weight, conv.stride, conv.padding, conv.dilation, conv.groups, dtype);
  const Shape shape = conv.y();
  const Tensors inputs = noise(draw, {conv.x, conv.weight, {shape[1]}}, dtype);
  const Tensor upstream = draw.strided(shape, dtype, Fill::noise);
  const Reals x = values_of(inputs[0]);
  const Reals weight = values_of(inputs[1]);
  const Reals bias = values_of(inputs[2]);
  const Reals g = values_of(upstream);
  Totals y(shape);
  Totals gradients[] = {Totals(conv.x), Totals(conv.weight), Totals({shape[1]})};
  const int64_t height = conv.x[2];
  const int64_t width = conv.x[3];
  const int64_t channels = conv.weight[1];
  const int64_t rows = conv.weight[2];
  const int64_t cols = conv.weight[3];
  for (int64_t at = 0; at < numel(shape); ++at) {
    const int64_t filter = at / (shape[2] * shape[3]) % shape[1];
    const int64_t image = at / (shape[1] * shape[2] * shape[3]);
    const int64_t first_plane = image * conv.x[1] + filter / (shape[1] / conv.groups) * channels;
    const int64_t top = at / shape[3] % shape[2] * conv.stride[0] - conv.padding[0];
    const int64_t left = at % shape[3] * conv.stride[1] - conv.padding[1];
    const int64_t down = conv.dilation[0];
    const int64_t across = conv.dilation[1];
    y.add(at, bias[filter]);
    gradients[2].add(filter, g[at]);
    for (int64_t tap = 0; tap < channels * rows * cols; ++tap) {
      const int64_t row = top + tap / cols % rows * down;
      const int64_t col = left + tap % cols * across;
      if (row < 0 || row >= height || col < 0 || col >= width) continue;
      const int64_t from = ((first_plane + tap / (rows * cols)) * height + row) * width + col;
      const int64_t by = filter * channels * rows * cols + tap;
      y.add(at, x[from] * weight[by]);
      gradients[0].add(from, g[at] * weight[by]);
      gradients[1].add(by, g[at] * x[from]);
    }
  }
  REQUIRE(computes([&] { return conv(inputs); }, y.expected(dtype)));
  for (size_t i = 0; i < 3; ++i) {
    CAPTURE(i);
    REQUIRE(computes([&] { return gradient_of(of_input(conv, inputs, i), inputs[i], upstream); },
                     gradients[i].expected(dtype)));
  }
}

TEST_CASE("conv2d and its gradients match plain loops under random settings") {
  Draw draw(3);
  const auto pair = [&](int64_t low, int64_t high) { return Ints{draw.between(low, high), draw.between(low, high)}; };
  for (int trial = 0; trial < 250; ++trial) {
    const int64_t groups = draw.between(1, 2);
    const int64_t channels = draw.between(trial % 16 == 0 ? 0 : 1, 3);
    const Conv conv{
        {draw.between(trial % 16 == 1 ? 0 : 1, 3), groups * channels, draw.between(0, 7), draw.between(0, 40)},
        {groups * draw.between(trial % 16 == 2 ? 0 : 1, 3), channels, draw.between(1, 3), draw.between(1, 4)},
        pair(1, 3),
        pair(0, 4),
        pair(1, 3),
        groups};
    if (conv.room(0) >= 0 && conv.room(1) >= 0) check_against_loops(conv, either_float(draw), draw);
  }
}

TEST_CASE("conv2d matches plain loops however it is cut into panels") {
  const Conv conv = GENERATE(Conv{{2, 1, 70, 45}, {2, 1, 3, 3}, {1, 1}, {1, 1}},    // bands of rows
                             Conv{{1, 2, 2, 9001}, {2, 2, 2, 3}, {1, 2}, {0, 2}},   // parts of a row
                             Conv{{1, 45, 15, 16}, {2, 45, 3, 3}, {1, 1}, {1, 1}},  // blocks of channels
                             Conv{{43, 50, 5, 5}, {1, 50, 3, 3}},                   // stacks of images, in blocks
                             Conv{{70, 1, 11, 11}, {1, 1, 2, 2}},                   // several panels in a part
                             Conv{{2, 2, 3, 3}, {131, 2, 2, 2}},                    // shares of the filters
                             Conv{{2, 4, 50, 50}, {4, 2, 1, 1}, {1, 1}, {0, 0}, {1, 1}, 2});  // no panel at all
  Draw draw(4);
  check_against_loops(conv, DType::float32, draw);
  check_against_loops(conv, DType::float64, draw);
}

TEST_CASE("conv1d slides along the last axis, with or without a batch") {
  const Tensor x = tensor<float>({1, 2, 3, 4, 5}, {1, 5});
  const Tensor weight = tensor<float>({10, 1}, {1, 1, 2});
  CHECK(same(conv1d(x, weight), tensor<float>({12, 23, 34, 45}, {1, 4})));
  CHECK(same(conv1d(unsqueeze(x, 0), weight, tensor({0.5F}), {.stride = 2, .padding = 1, .dilation = 2}),
             tensor<float>({2.5, 24.5, 40.5}, {1, 1, 3})));
  CHECK(same(conv1d(cast(x, DType::float16), cast(weight, DType::float16), {.stride = 3}),
             cast(tensor<float>({12, 45}, {1, 2}), DType::float16)));
}

TEST_CASE("an infinity reaches only the results whose window holds it") {
  const Tensor x = tensor<double>({1, 2, inf, 3, 4, 5}, {1, 2, 3});
  CHECK(computes(
      [&] {
        return conv2d(x, ones({1, 1, 1, 2}), {.padding = {0, 1}});
      },
      tensor<double>({1, 3, inf, inf, 3, 7, 9, 5}, {1, 2, 4})));
}

TEST_CASE("convolutions have first and second derivatives") {
  Draw draw(5);
  const Conv conv{{1, 2, 3, 4}, {2, 1, 2, 2}, {1, 2}, {1, 0}, {2, 1}, 2};
  CHECK(matches_differences(conv, noise(draw, {conv.x, conv.weight, {2}})));
  CHECK(matches_differences([](const Tensors& x) { return conv1d(x[0], x[1], x[2], {.padding = 1}); },
                            noise(draw, {{2, 3}, {2, 2, 2}, {2}})));
}

TEST_CASE("conv2d has the same bits at any thread count") {
  Draw draw(6);
  const Conv conv{{9, 8, 20, 21}, {8, 8, 3, 3}, {1, 1}, {1, 1}};
  CHECK(repeats_on_threads(conv, noise(draw, {conv.x, conv.weight, {8}}, DType::float32)));
}

TEST_CASE("convolutions name the setting or the shape at fault") {
  const Tensor x = ones({1, 4, 5, 5});
  const Tensor weight = ones({6, 4, 3, 3});
  CHECK(throws<ValueError>([&] { conv2d(x, weight, {.stride = 0}); }, {"conv2d", "stride", "not 0"}));
  CHECK(throws<ValueError>([&] { conv2d(x, weight, {.padding = {1, 2, 3}}); }, {"padding", "[1, 2, 3]"}));
  CHECK(throws<ValueError>([&] { conv2d(x, weight, {.padding = INT64_MAX}); }, {"padding"}));
  CHECK(throws<ValueError>([&] { conv2d(x, weight, {.groups = 0}); }, {"groups"}));
  CHECK(throws<ShapeError>([&] { conv2d(x, weight, {.dilation = 3}); }, {"spans 7", "axis 2"}));
  CHECK(throws<ShapeError>([&] { conv2d(x, weight, {.groups = 2}); }, {"4 channels", "2 groups"}));
  CHECK(throws<ShapeError>([&] { conv2d(x, weight, {.groups = 4}); }, {"6 filters"}));
  CHECK(throws<ShapeError>([&] { conv2d(x, weight, ones({4})); }, {"bias", "[6]"}));
  CHECK(throws<ShapeError>([&] { conv1d(x, weight); }, {"conv1d", "rank 3"}));
  CHECK(throws<DTypeError>([&] { conv2d(cast(x, DType::uint8), weight); }, {"uint8"}));
}

}  // namespace
}  // namespace subgrad::test
