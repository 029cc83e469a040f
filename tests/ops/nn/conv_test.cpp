#include <subgrad/core/kernels/launch.hpp>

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
  bool last = false;

  Tensor operator()(const Tensors& in) const {
    return conv2d(last ? channels_last(in[0]) : in[0], in[1], in[2], {stride, padding, dilation, groups});
  }
  int64_t room(size_t axis) const {
    return x[2 + axis] + 2 * padding[axis] - (weight[2 + axis] - 1) * dilation[axis] - 1;
  }
  Shape y() const { return {x[0], weight[0], room(0) / stride[0] + 1, room(1) / stride[1] + 1}; }
};

/// Checks the result and all three gradients against the definition, one product at a time.
void check_against_loops(const Conv& conv, DType dtype, Draw& draw) {
  CAPTURE(conv.x, conv.weight, conv.stride, conv.padding, conv.dilation, conv.groups, conv.last, dtype);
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

TEST_CASE("channels-last and depthwise convolutions match plain loops under random settings") {
  Draw draw(4);
  const auto pair = [&](int64_t low, int64_t high) { return Ints{draw.between(low, high), draw.between(low, high)}; };
  for (int trial = 0; trial < 45; ++trial) {
    const bool depthwise = trial % 3 != 0;
    const int64_t groups = depthwise ? draw.between(15, 35) : draw.between(1, 2);
    const int64_t channels = depthwise ? 1 : draw.between(15, 18);
    const Ints taps = pair(1, depthwise ? 4 : 3);
    Conv conv{{depthwise ? 2 : 3, groups * channels, 0, 0},
              {groups * (depthwise ? 1 : draw.between(15, 19)), channels, taps[0], taps[1]},
              pair(1, 3),
              pair(0, 3),
              pair(1, 2),
              groups,
              trial % 3 != 1};
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t positions = depthwise ? draw.between(1, axis == 0 ? 4 : 19) : 7;
      conv.x[2 + axis] =
          std::max<int64_t>((positions - 1) * conv.stride[axis] - conv.room(axis) + draw.between(0, 1), 1);
    }
    check_against_loops(conv, either_float(draw), draw);
  }
}

/// A layer for each method of channels-last images, and for each side of its limits.
std::vector<Conv> layers_of_each_kind() {
  const Ints one{1, 1};
  return {
      {{2, 16, 8, 8}, {16, 16, 3, 3}, one, one, one, 1, true},          // Winograd's smallest
      {{1, 16, 2, 62}, {16, 16, 3, 3}, one, one, one, 1, true},         // a tile too few for that
      {{2, 37, 9, 11}, {70, 37, 3, 3}, one, {0, 2}, one, 1, true},      // odd sizes, and several panels
      {{1, 34, 13, 11}, {38, 17, 3, 3}, one, {3, 1}, one, 2, true},     // groups, and padding wider than a window
      {{1, 3, 30, 33}, {16, 3, 7, 7}, {2, 2}, {3, 3}, one, 1, true},    // a stem
      {{1, 60, 22, 23}, {17, 60, 3, 3}, {2, 2}, one, one, 1, true},     // a sum of two blocks
      {{2, 17, 16, 16}, {16, 17, 1, 1}, {2, 2}, {0, 0}, one, 1, true},  // phases without a tap
      {{2, 5, 4, 3}, {7, 5, 1, 1}, one, {0, 0}, one, 1, true},          // a plain product
      {{1, 20, 3, 17}, {20, 4, 3, 3}, one, one, one, 5, true},          // narrow groups
      {{2, 24, 6, 31}, {24, 8, 3, 2}, {2, 2}, one, one, 3, false},
      {{1, 22, 12, 12}, {23, 22, 3, 3}, one, one, one, 1, false},  // row-major, and worth turning round
      {{1, 17, 2, 530}, {17, 1, 3, 3}, one, one, one, 17, true},   // depthwise rows of several runs
  };
}

TEST_CASE("each method for channels-last images matches plain loops") {
  Draw draw(5);
  for (const Conv& conv : layers_of_each_kind()) check_against_loops(conv, DType::float32, draw);
}

TEST_CASE("each method for channels-last images has the same bits at any thread count") {
  Draw draw(6);
  std::vector<Conv> layers = layers_of_each_kind();
  layers.push_back({{3, 130, 20, 20}, {140, 130, 3, 3}, {1, 1}, {1, 1}, {1, 1}, 1, true});
  layers.push_back({{3, 20, 60, 60}, {140, 20, 3, 3}, {2, 2}, {1, 1}, {1, 1}, 1, true});
  layers.push_back({{3, 20, 60, 60}, {24, 20, 1, 1}, {1, 1}, {0, 0}, {1, 1}, 1, true});
  for (Conv& conv : layers) {
    CAPTURE(conv.x, conv.weight);
    Tensors inputs = noise(draw, {conv.x, conv.weight, {conv.weight[0]}}, DType::float32);
    REQUIRE(repeats_on_threads(conv, inputs));
    // On whole numbers every method is exact, so this holds its parts and its blocks against the plain one.
    for (Tensor& x : inputs) x = round(x);
    const Tensor upstream = draw.tensor(conv.y(), DType::float32, Fill::ties);
    const auto results = [&] {
      return Tensors{conv(inputs), gradient_of(of_input(conv, inputs, 0), inputs[0], upstream),
                     gradient_of(of_input(conv, inputs, 1), inputs[1], upstream)};
    };
    const Tensors last = results();
    conv.last = false;
    const Tensors plain = results();
    for (size_t i = 0; i < last.size(); ++i) REQUIRE(all(last[i] == plain[i]).item<bool>());
  }
}

TEST_CASE("in each method, an infinity or a NaN reaches the results that it does in the plain one") {
  Draw draw(7);
  for (Conv conv : layers_of_each_kind()) {
    for (size_t spoiled = 0; spoiled < 3; ++spoiled) {
      CAPTURE(conv.x, conv.weight, spoiled);
      Tensors tensors;
      for (const Shape& shape : {conv.x, conv.weight, conv.y()})
        tensors.push_back(cast(draw.integers(shape, 1, 3), DType::float32));
      assign(tensors[spoiled](0, 0, 0, 0), inf);
      assign(tensors[spoiled](-1, -1, -1, -1), nan);
      const Tensors inputs{tensors[0], tensors[1], {}};
      const auto results = [&](bool last) {
        conv.last = last;
        const detail::ScopedValue<bool> plain(detail::kernels::composes_everything, !last);
        return Tensors{conv(inputs), gradient_of(of_input(conv, inputs, 0), inputs[0], tensors[2]),
                       gradient_of(of_input(conv, inputs, 1), inputs[1], tensors[2])};
      };
      const Tensors plain = results(false);
      const Tensors last = results(true);
      for (size_t i = 0; i < last.size(); ++i) REQUIRE(same(last[i], plain[i]));
    }
  }
}

TEST_CASE("a channels-last result takes no rounding error from outside its window, nor through a masked tap") {
  Draw draw(8);
  const Tensor x = draw.tensor({1, 16, 12, 12}, DType::float32, Fill::noise);
  const Tensor spiked = clone(x);
  assign(spiked(0, Slice{}, 5, 5), 1e30);
  Tensor weight = draw.tensor({16, 16, 3, 3}, DType::float32, Fill::noise);
  const auto changed = [&] {
    const auto filtered = [&](const Tensor& images) { return conv2d(channels_last(images), weight, {.padding = 1}); };
    return sum(any(filtered(x) != filtered(spiked), 1)).item<int>();
  };
  CHECK(changed() == 9);
  weight = weight * tensor({{1, 1, 1}, {1, 0, 0}, {0, 0, 0}});
  CHECK(changed() == 4);
}

}  // namespace
}  // namespace subgrad::test
