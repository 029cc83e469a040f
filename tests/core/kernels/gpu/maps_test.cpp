// Element-wise kernels, conversions and random numbers on a device.

#include <subgrad/core/launch.hpp>

#include "core/kernels/gpu/support.hpp"

namespace subgrad::test {
namespace {

using detail::kernels::Elementwise;

TEST_CASE("every element-wise function gives the CPU's values, at zeros, infinities and NaNs too", "[kernels]") {
  const DType dtype = GENERATE(DType::float32, DType::float64, DType::int32);
  const Reals edges = is_floating(dtype) ? Reals{0, -0.0, 1, -1, 2, 0.5, -2.5, 0.3, 7, -12, inf, -inf, nan}
                                         : Reals{0, 1, -1, 2, 3, -7, 31, lowest(dtype), highest(dtype)};
  // Every triple of them meets.
  const auto along = [&](int64_t rank) {
    Shape shape = Shape::filled(rank, 1);
    shape[0] = std::ssize(edges);
    return contiguous(broadcast_to(tensor_of(edges, shape, dtype), Shape::filled(3, std::ssize(edges))));
  };
  const Tensor x = along(1), y = along(2), z = along(3), w = flip(contiguous(flip(z, 0)), 1) * 0 + 1;
  for (int code = 0; code < static_cast<int>(Elementwise::count); ++code) {
    const auto op = static_cast<Elementwise>(code);
    const bool for_integers = op >= Elementwise::bitwise_and && op <= Elementwise::integer_power;
    if (is_floating(dtype) ? for_integers : op > Elementwise::integer_power) continue;
    CAPTURE(dtype, code);
    // Some inputs must be what the others make.
    Tensors in{x, y, z, contiguous(nan_to_num(w))};
    if (op == Elementwise::softshrink) in[1] = abs(y);
    if (op == Elementwise::pow_gradient || op == Elementwise::polygamma) in[1] = tensor_of({3}, {}, dtype);
    if (op == Elementwise::exp_gradient) in[1] = exp(x);
    if (op == Elementwise::tanh_gradient) in[1] = tanh(x);
    if (op == Elementwise::sigmoid_gradient) in[1] = sigmoid(x);
    if (op == Elementwise::rsqrt_gradient) in[1] = rsqrt(x);
    if (op == Elementwise::exponent_gradient) in[3] = pow(x, y);
    if (op == Elementwise::direction) {
      in[1] = sqrt(square(x) + square(y));
      in[2] = sqrt(in[1]);
      in[3] = z;
    }
    const auto run = [&](auto place) {
      Tensor out = place(zeros_like(x));
      detail::launch(detail::kernels::Map{op, dtype}, {out}, {place(in[0]), place(in[1]), place(in[2]), place(in[3])});
      return out;
    };
    const Tensor expected = run([](const Tensor& v) { return v; });
    const Tensor actual = back(run(on_device));
    // What takes no function of the device's math library has the same bits.
    if (op < Elementwise::exp || (op >= Elementwise::pass_positive && op <= Elementwise::pass_extreme)) {
      CHECK(same(actual, expected));
    } else {
      // The CPU's slope of gelu is not good to the last digits in the far tail either.
      CHECK_THAT(actual, CloseTo(expected, {.rtol = 256 * ulp(1, dtype), .atol = std::pow(ulp(1, dtype), 2)}));
    }
  }
}

TEST_CASE("both forms of gelu keep their relative accuracy in the tail", "[kernels]") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const bool approximate = GENERATE(false, true);
  const Tensor x = arange(dtype == DType::float32 ? -9.5 : -20, 4, 0.0137, dtype);
  CHECK_THAT(back(gelu(on_device(x), {approximate})), CloseTo(gelu(x, {approximate}), {.ulp = 16}));
}

TEST_CASE("every cast on a device gives the reference's bits", "[kernels]") {
  Draw draw(1);
  for (const DType from : all_dtypes) {
    Tensors parts{draw.tensor({300}, from, Fill::noise), draw.tensor({100}, from, Fill::limits)};
    // Ties and edges of the half types, of which the first two fall wrongly if they are rounded twice.
    if (is_floating(from))
      parts.push_back(
          tensor_of({1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-8 + 0x1p-40, 65519, 65520, 0x1p-25, 3 * 0x1p-25, 6e-5, -3e9, 1e19},
                    {9}, from));
    const Tensor x = concat(parts);
    for (const DType to : all_dtypes) {
      CAPTURE(from, to);
      CHECK(same(back(cast(on_device(x), to)), reference::cast(x, to)));
    }
  }
}

TEST_CASE("a map on a device broadcasts, and takes any strides and dtypes", "[kernels]") {
  Draw draw(2);
  for (const Shape& shape : {Shape{}, Shape{1025}, Shape{3, 0}, Shape{37, 59}, Shape{3, 4, 5, 7}}) {
    for (const Placement placement : all_placements) {
      const Tensor x = placed(draw.tensor(shape, DType::float32, Fill::specials), placement);
      const Tensor y = draw.partner(x, Fill::noise);
      CAPTURE(shape, x.strides(), y.shape(), y.strides());
      CHECK(same(back(on_device(x) - on_device(y)), reference::arithmetic(reference::Arithmetic::sub, x, y)));
    }
  }
  const Tensor bytes = draw.tensor({4, 1}, DType::int8, Fill::noise);
  const Tensor halves = draw.tensor({3}, DType::bfloat16, Fill::noise);
  CHECK(same(back(on_device(bytes) * on_device(halves)),
             reference::arithmetic(reference::Arithmetic::mul, bytes, halves)));

  // No two of these axes merge, and their sizes and strides are more than a launch has room for.
  const Tensor many = draw.tensor(Shape::filled(20, 2), DType::int32, Fill::noise);
  Ints reversed;
  for (int64_t axis = 20; axis-- > 0;) reversed.push_back(axis);
  const auto f = [&](const Tensor& v) { return where(v > 0, permute(v, reversed), v); };
  CHECK(same(back(f(on_device(many))), f(many)));
}

TEST_CASE("minimum and maximum on a device follow each rule for ties", "[kernels]") {
  Draw draw(3);
  const Tensor x = draw.tensor({40, 33}, DType::float32, Fill::specials);
  const Tensor y = draw.tensor({33}, DType::float32, Fill::specials);
  const Tensor g = draw.tensor({40, 33}, DType::float32, Fill::ties);
  for (const reference::Side side : {reference::Side::min, reference::Side::max}) {
    for (const Ties ties : tie_rules) {
      const Tensors inputs{variable(on_device(x)), variable(on_device(y))};
      const Tensor result = (side == reference::Side::min ? minimum : maximum)(inputs[0], inputs[1], {.ties = ties});
      CHECK(same(back(result), reference::extreme_of_pair(side, x, y)));
      const Tensors gradients = grad(result, inputs, {on_device(g)});
      for (int k = 0; k < 2; ++k)
        CHECK(same(back(gradients[k]), reference::extreme_of_pair_gradient(side, x, y, ties, g, k)));
    }
  }
}

TEST_CASE("a device draws the CPU's random numbers", "[kernels]") {
  const auto both = [](auto make) {
    set_random_state({.seed = 0x123456789abcdef, .position = 0xffffffff - 3});
    const Tensor on_cpu = make();
    const RandomState after = random_state();
    set_random_state({.seed = 0x123456789abcdef, .position = 0xffffffff - 3});
    const DefaultDevice guard(device());
    const Tensor drawn = back(make());
    CHECK(random_state() == after);
    return std::pair(drawn, on_cpu);
  };
  const auto exact = [&](auto make) {
    return std::apply([](const Tensor& a, const Tensor& b) { return same(a, b); }, both(make));
  };
  for (const DType dtype : float_dtypes) {
    CAPTURE(dtype);
    CHECK(exact([&] { return rand({2049}, dtype); }));
    const auto [normal, expected] = both([&] { return randn({2049}, dtype); });
    CHECK_THAT(normal, CloseTo(expected, {.rtol = 4 * ulp(1, dtype), .atol = 1e-14}));
  }
  CHECK(exact([] { return randint(INT64_MIN, INT64_MAX, {777}); }));
  CHECK(exact([] { return randperm(1000); }));
  CHECK(exact([] { return dropout(ones({1001}), 0.3); }));
  CHECK(exact([] { return arange(-1.5, 300, 0.1); }));
}

TEST_CASE("a large map moves packs, whatever the strides, offsets and dtypes of its arrays", "[kernels]") {
  Draw draw(4);
  const DType dtype = GENERATE(DType::float32, DType::bfloat16, DType::float64, DType::int8);
  const auto check = [](const Tensor& x, const Tensor& y) {
    CAPTURE(x.dtype(), x.shape(), x.strides(), y.shape(), y.strides());
    CHECK(same(back(on_device(x) - on_device(y)), reference::arithmetic(reference::Arithmetic::sub, x, y)));
  };
  // Rows that packs divide, and rows that they straddle; both leave a tail of single elements.
  for (const Shape& shape : {Shape{264, 136}, Shape{333, 101}}) {
    const Tensor x = draw.tensor(shape, dtype, Fill::noise);
    for (const Shape& other : {shape, Shape{shape[1]}, Shape{shape[0], 1}})
      check(x, draw.tensor(other, dtype, Fill::noise));
    if (dtype != DType::float32) continue;
    for (const Placement placement : all_placements)
      check(placed(x, placement), draw.tensor(shape, DType::int16, Fill::noise));
    check(x[Slice{.start = 1}], transpose(draw.tensor({shape[1], shape[0] - 1}, dtype, Fill::noise)));
  }
}

TEST_CASE("a large copy writes only the elements of its view", "[kernels]") {
  const Tensor values = Draw(5).tensor({300, 128}, DType::float32, Fill::noise);
  for (const Slice columns : {Slice{.start = 4, .stop = 132}, Slice{.start = 3, .stop = 131}, Slice{.step = 2}}) {
    const Tensor expected = zeros({300, 256}), actual = on_device(expected);
    assign(slice(expected, 1, columns.start.value_or(0), columns.stop.value_or(256), columns.step), values);
    assign(slice(actual, 1, columns.start.value_or(0), columns.stop.value_or(256), columns.step), on_device(values));
    CHECK(same(back(actual), expected));
  }
  const Tensor images = reshape(values, {3, 16, 25, 32});
  CHECK(same(back(channels_last(on_device(images)) * 1), images));
}

TEST_CASE("a map that is repeated on other buffers, offsets and numbers reads those", "[kernels]") {
  const Tensor x = arange(40100.0), there = on_device(x);
  for (const int64_t count : {5, 40000}) {
    for (const int64_t start : {0, 4, 1, 8, 5}) {
      const Slice part{.start = start, .stop = start + count};
      CHECK(same(back(there[part] * start + on_device(x[part])), x[part] * (start + 1)));
    }
  }
}

}  // namespace
}  // namespace subgrad::test
