// The edges and the errors of the ops that resize, pad, pool and sample. Their plain values are in cases/ops.

#include <subgrad/core/kernels/launch.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr Interpolation nearest = Interpolation::nearest, linear = Interpolation::linear, cubic = Interpolation::cubic,
                        area = Interpolation::area;

Tensor line(const std::vector<double>& values) { return reshape(tensor(values), {1, 1, -1}); }
Tensor noise(const Shape& shape, DType dtype = DType::float64) {
  return Draw(numel(shape)).tensor(shape, dtype, Fill::noise);
}

TEST_CASE("an infinity spreads only to the new elements that give it weight") {
  const bool composes = GENERATE(false, true);
  const detail::ScopedValue guard(detail::kernels::composes_everything, composes);
  const Tensor x = line({1, inf, 3});
  CHECK(same(interpolate(x, {.size = 5, .mode = linear, .align_corners = true}), line({1, inf, inf, inf, 3})));
  CHECK(same(interpolate(x, {.size = 5, .mode = cubic, .align_corners = true}), line({1, inf, inf, inf, 3})));
  CHECK(same(interpolate(line({-0.0, inf}), {.scale_factor = 2}), line({-0.0, -0.0, inf, inf})));
  CHECK(same(grid_sample(line({inf, 1}), tensor({{{-5.0}, {inf}}})), line({0, 0})));
}

TEST_CASE("a whole factor repeats every element equally often") {
  const Tensor x = arange(7);
  for (int64_t factor = 1; factor <= 64; ++factor)
    CHECK(same(interpolate(x, {.size = 7 * factor, .axes = {0}}), floor_divide(arange(7 * factor), factor)));
}

TEST_CASE("the kernel that resamples gives what gathering gives, in both layouts and at any thread count") {
  const Tensor x = variable(noise({3, GENERATE(7, 35), 37, 29}, DType::float32));
  const InterpolateOptions options =
      GENERATE(InterpolateOptions{.size = {80, 61}, .mode = cubic},
               InterpolateOptions{.size = {2, 40}, .mode = linear, .antialias = true},
               InterpolateOptions{.size = {9, 5}}, InterpolateOptions{.size = 5, .mode = area, .axes = {0, 1}});
  const auto outcome = [&](const Tensor& input) {
    const Tensor y = interpolate(input, options);
    CHECK(is_channels_last(y) == is_channels_last(input));
    return concat(
        {reshape(detach(y), {-1}), reshape(grad(y, {x}, {.grad_output = noise(y.shape(), y.dtype())})[0], {-1})});
  };
  CHECK(ignores_thread_count([&] { return outcome(x); }));
  const Tensor expected = outcome(x);
  CHECK(same(outcome(channels_last(x)), about(expected, 1e-5)));
  const detail::ScopedValue composes(detail::kernels::composes_everything, true);
  CHECK(same(outcome(x), about(expected, 1e-5)));
}

TEST_CASE("a long mean does not drift") {
  CHECK(same(adaptive_avg_pool1d(full({400000}, 0.1), 2), about(full({2}, 0.1), 1e-7)));
}

TEST_CASE("padding goes on reflecting and wrapping past a whole axis") {
  const Tensor x = tensor({1, 2, 3});
  CHECK(same(pad_with(x, {5}, {3}, PadMode::reflect), tensor({2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2})));
  CHECK(same(pad_with(x, {4}, {0}, PadMode::circular), tensor({3, 1, 2, 3, 1, 2, 3})));
  CHECK(same(pad_with(tensor({7}), {1}, {1}, PadMode::reflect), tensor({7, 7, 7})));
}

TEST_CASE("the padding of a max pool takes no share of a tie, even at -inf") {
  const Tensor x = variable(full({4}, -inf, DType::float64));
  const auto gradient = [&](Ties ties) {
    return grad(sum(max_pool1d(x, 3, {.stride = 2, .padding = 1, .ties = ties, .ceil_mode = true})), {x})[0];
  };
  // The windows are {0, 1}, {1, 2, 3} and {3}.
  CHECK(same(gradient(Ties::first), tensor({1.0, 1.0, 0.0, 1.0})));
  CHECK(same(gradient(Ties::last), tensor({0.0, 1.0, 0.0, 2.0})));
  CHECK(same(gradient(Ties::all), tensor({1.0, 2.0, 1.0, 2.0})));
  CHECK(same(gradient(Ties::split), about(tensor({3.0, 5.0, 2.0, 8.0}) / 6, 1e-15)));
}

TEST_CASE("the general pools are the plain ones where both apply") {
  const Tensor x = variable(Draw(1).tensor({2, 7, 6}, DType::float64, Fill::ties));
  for (const Ties ties : {Ties::first, Ties::last, Ties::split, Ties::all}) {
    const Tensor plain = max_pool2d(x, 3, {.stride = 2, .padding = 1, .ties = ties});
    const Tensor general = max_pool(x, {3, 3}, {.stride = 2, .padding = 1, .ties = ties});
    CHECK(same(detach(general), detach(plain)));
    CHECK(same(grad(sum(general), {x})[0], about(grad(sum(plain), {x})[0], 1e-14)));
  }
}

TEST_CASE("a NaN coordinate gives NaN in every mode") {
  for (const Interpolation mode : {nearest, linear, cubic}) {
    for (const GridPadding padding : {GridPadding::zeros, GridPadding::border, GridPadding::reflection})
      CHECK(same(grid_sample(line({1, 2, 3}), tensor({{{nan}, {0.0}}}), {mode, padding}), line({nan, 2})));
  }
}

TEST_CASE("a transposed convolution is the adjoint of the convolution, at sizes that take the fast kernels") {
  const Tensor weight = noise({32, 16, 4, 4});
  const Tensor x = noise({2, 16, 21, 20});
  const Tensor y = noise({2, 32, 10, 10});
  const Tensor expected = sum(conv2d(x, weight, {.stride = 2, .padding = 1}) * y);
  for (const Tensor& input : {y, channels_last(y)}) {
    const Tensor spread = conv_transpose2d(input, weight, {.stride = 2, .padding = 1, .output_padding = {1, 0}});
    CHECK(is_channels_last(spread) == is_channels_last(input));
    CHECK(same(sum(spread * x), about(expected, 1e-10)));
  }
}

TEST_CASE("under Autocast the convolutions narrow, and sampling and the norms widen") {
  const Autocast guard(DType::bfloat16);
  const Tensor half = ones({1, 2, 2, 2}, DType::bfloat16);
  CHECK(conv_transpose2d(ones({1, 2, 2, 2}), ones({2, 1, 2, 2}), ones({1})).dtype() == DType::bfloat16);
  CHECK(conv3d(ones({1, 2, 2, 2}), ones({1, 1, 2, 2, 2}), {.same_padding = true}).dtype() == DType::bfloat16);
  CHECK(interpolate(half, {.size = 3, .mode = linear}).dtype() == DType::bfloat16);
  CHECK(grid_sample(half, half).dtype() == DType::float32);
  CHECK(group_norm(half, 2).dtype() == DType::float32);
}

TEST_CASE("the spatial ops name the cause of a bad call") {
  const Tensor x = ones({1, 4, 3, 3});
  const Tensor w = ones({4, 4, 2, 2});
  CHECK(throws<ValueError>([&] { conv2d(x, w, {.stride = 2, .same_padding = true}); }, {"conv2d", "stride of 1"}));
  CHECK(throws<ValueError>([&] { conv2d(x, w, {.padding = 1, .same_padding = true}); }, {"takes the place"}));
  CHECK(throws<ShapeError>([&] { conv3d(x, ones({1, 1, 5, 1, 1})); }, {"conv3d", "spans 5", "[1, 4, 3, 3]"}));
  CHECK(throws<ValueError>([&] { conv_transpose2d(x, w, {.output_padding = 1}); },
                           {"conv_transpose2d", "less than the stride"}));
  CHECK(throws<ShapeError>([&] { conv_transpose2d(x, w, {.padding = 2}); }, {"leaves nothing"}));
  CHECK(throws<ShapeError>([&] { conv_transpose2d(x, ones({3, 4, 2, 2})); }, {"4 channels", "takes 3"}));
  CHECK(throws<ShapeError>([&] { max_pool1d(ones({1}), 2, {.padding = 1, .dilation = 2}); }, {"only padding"}));
  CHECK(throws<ValueError>([&] { max_pool3d(x, {2, 2}); }, {"max_pool3d", "[2, 2]"}));
  CHECK(throws<ShapeError>([&] { adaptive_avg_pool2d(ones({2, 0}), 1); }, {"empty"}));
  CHECK(throws<ValueError>([&] { interpolate(x, {}); }, {"interpolate", "either a size or a scale_factor"}));
  CHECK(throws<ValueError>([&] { interpolate(x, {.size = 2, .align_corners = true}); }, {"align_corners", "nearest"}));
  CHECK(throws<ValueError>([&] { interpolate(x, {.scale_factor = nan}); }, {"scale_factor"}));
  CHECK(throws<ShapeError>([&] { interpolate(x, {.scale_factor = 1e300}); }, {"cannot be resized"}));
  CHECK(throws<ShapeError>([&] { interpolate(ones({1, 1, 0}), {.size = 2}); }, {"axis 2", "to 2"}));
  CHECK(throws<ShapeError>([&] { grid_sample(x, ones({1, 2, 2, 3})); }, {"grid_sample", "[1, 2, 2, 3]"}));
  CHECK(throws<ShapeError>([&] { pixel_shuffle(x, 3); }, {"4 channels", "3 * 3"}));
  CHECK(throws<ShapeError>([&] { pixel_unshuffle(x, 2); }, {"multiples of 2"}));
  CHECK(throws<ShapeError>([&] { group_norm(x, 3); }, {"group_norm", "3 groups"}));
  CHECK(throws<ShapeError>([&] { instance_norm(x, ones({3})); }, {"instance_norm", "weight", "[4]"}));
  CHECK(throws<ShapeError>([&] { pad_with(ones({0}), {1}, {1}, PadMode::circular); }, {"no element"}));
}

}  // namespace
}  // namespace subgrad::test
