// Attention on tensor cores. A device without them runs the same kernels on the portable twins of their instructions.

#include <subgrad/check/selftest/selftest.hpp>

#include "core/kernels/gpu/support.hpp"

namespace subgrad::test {
namespace {

Device with_tensor_cores() {
  static const Device changed = fresh_device([](gpu::Driver::Properties& properties) { properties.capability = 80; });
  return backend_of(device()).properties().capability >= 80 ? device() : changed;
}

Tensor exact(const Tensor& x) { return cast(to(detach(x), "cpu"), DType::float64); }

Tensor summed_to(Tensor x, const Shape& shape) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] == 1) x = sum(x, axis, {.keepdims = true});
  }
  return x;
}

/// Holds the result and the gradients against the CPU's in float64. The operands are on a device, and of one rank.
void check_attention(const Tensors& in, AttentionOptions options, Draw& draw) {
  const Device on = in[0].device();
  const DType dtype = in[0].dtype();
  CAPTURE(on, dtype, in[0].shape(), in[1].shape(), in[2].shape(), options.causal, options.causal_from_end);
  Tensors x, wide;
  for (const Tensor& operand : in) {
    x.push_back(variable(operand));
    wide.push_back(variable(exact(operand)));
  }
  const Tensor expected = attention(wide[0], wide[1], wide[2], options);
  const Tensor p = attention(exact(in[0]), exact(in[1]), eye(in[1].size(-2), DType::float64), options);
  const Tensor upstream = draw.tensor(expected.shape(), dtype, Fill::noise);
  const Tensors expected_gradients = grad(expected, wide, {exact(upstream)});

  if (options.mask.defined()) options.mask = to(options.mask, on);
  Tensor y;
  // The composed form would take more launches than three copies, two for a mask, and the kernel.
  CHECK(activity_of([&] { y = attention(x[0], x[1], x[2], options); }, on).launches <= 6);
  const Tensors gradients = grad(y, x, {to(upstream, on), false, true});
  const Tensors again = grad(y, x, {to(upstream, on)});

  // The weights and the gradients of the scores are rounded, and then each head's result, and then a sum over heads.
  const double rounding = std::ldexp(1.0, -detail::traits_of(dtype).digits);
  const double least = dtype == DType::float16 ? 0x1p-24 : 0;
  const auto check = [&](const char* name, const Tensor& found, const Tensor& right, const Tensor& errors,
                         const Tensor& factor) {
    CAPTURE(name);
    REQUIRE(found.dtype() == dtype);
    const Tensor bound = summed_to(matmul(errors + least, abs(factor)), right.shape()) + least;
    CHECK(reduce_max(abs(exact(found) - detach(right)) - bound).item<double>() <= 0);
  };
  const Tensor q = exact(in[0]), k = exact(in[1]), v = exact(in[2]), g = exact(upstream);
  check("result", y, expected, 2 * rounding * p, v);
  check("dv", gradients[2], expected_gradients[2], 3 * rounding * transpose(p), g);
  // The mean of a query's slopes comes from the rounded result.
  const auto mean_by = [&](const Tensor& result) { return sum(g * exact(result), -1, {.keepdims = true}); };
  const Tensor of_slopes = 3 * rounding * abs(matmul(g, transpose(v)) - mean_by(expected)) +
                           (1 + 3 * rounding) * abs(mean_by(y) - mean_by(expected)) +
                           1e-6 * matmul(abs(g), transpose(abs(v)));
  const double scale = std::abs(options.scale.value_or(1 / std::sqrt(q.size(-1))));
  check("dq", gradients[0], expected_gradients[0], p * of_slopes, k * scale);
  check("dk", gradients[1], expected_gradients[1], transpose(p * of_slopes), q * scale);
  for (size_t i = 0; i < 3; ++i) CHECK(same(exact(again[i]), exact(gradients[i])));
}

Tensors noises(Draw& draw, std::initializer_list<Shape> shapes, DType dtype, Device on) {
  Tensors drawn;
  for (const Shape& shape : shapes) drawn.push_back(to(draw.tensor(shape, dtype, Fill::noise), on));
  return drawn;
}

TEST_CASE("attention on tensor cores is right on both sides of each tile and each group", "[kernels][attention]") {
  const Device on = with_tensor_cores();
  Draw draw(1);
  for (const auto& [queries, keys] : {std::pair(1, 1), {64, 65}, {129, 63}, {128, 128}, {3, 200}, {270, 257}}) {
    const Tensors in = noises(draw, {{1, queries, 64}, {1, keys, 64}, {1, keys, 64}}, DType::bfloat16, on);
    check_attention(in, {}, draw);
    check_attention(in, {.causal = true}, draw);
    if (queries != keys) check_attention(in, {.causal_from_end = true}, draw);
  }
}

TEST_CASE("attention on tensor cores pads its widths", "[kernels][attention]") {
  const Device on = with_tensor_cores();
  Draw draw(2);
  for (const auto& [width, of_values] : {std::pair(8, 24), {80, 72}, {128, 128}}) {
    const Tensors in = noises(draw, {{2, 70, width}, {2, 97, width}, {2, 97, of_values}}, DType::float16, on);
    check_attention(in, {.causal_from_end = true}, draw);
  }
}

TEST_CASE("attention on tensor cores takes masks, any scale and shared heads", "[kernels][attention]") {
  const Device on = with_tensor_cores();
  Draw draw(3);
  const Tensors in = noises(draw, {{2, 2, 37, 64}, {2, 1, 70, 64}, {1, 1, 70, 64}}, DType::bfloat16, on);
  // Some queries see no key, and some none in the first tile.
  const Tensor visible = arange(70) >= unsqueeze(arange(37) * 2, 1);
  check_attention(in, {.mask = visible}, draw);
  check_attention(in, {.causal = true, .mask = draw.tensor({2, 1, 1, 70}, DType::float32, Fill::noise)}, draw);
  // This absorbs every score, so the weights are equal. One number could not hold their log-sum-exp.
  check_attention(in, {.mask = full({37, 1}, std::numeric_limits<float>::lowest())}, draw);
  for (const double scale : {-0.2, 0.0}) check_attention(in, {.causal = true, .scale = scale}, draw);
}

TEST_CASE("attention on tensor cores reads one projection in place, and copies rows that are not aligned",
          "[kernels][attention]") {
  const Device on = with_tensor_cores();
  Draw draw(4);
  const Tensors given = noises(draw, {{2, 20, 3 * 192}, {2, 20, 192}}, DType::bfloat16, on);
  const Tensor packed = variable(given[0]);
  Tensors in = split(packed, {192, 192, 192}, 2);
  for (Tensor& x : in) x = transpose(reshape(x, {2, 20, 3, 64}), 1, 2);
  check_attention({detach(in[0]), detach(in[1]), detach(in[2])}, {.causal = true}, draw);

  // Nothing runs but the kernel, and the two of its gradient.
  const auto joined = [](const Tensor& x) { return reshape(transpose(x, 1, 2), {2, 20, 192}); };
  Tensor y, gradient;
  const auto step = [&] {
    y = joined(attention(in[0], in[1], in[2]));
    gradient = grad(y, {packed}, {given[1], false, true})[0];
  };
  CHECK(activity_of(step, on).launches == 3);
  const Tensors thirds = grad(y, in, {given[1]});
  CHECK(same(exact(gradient), exact(concat({joined(thirds[0]), joined(thirds[1]), joined(thirds[2])}, 2))));

  const Tensors roomy = noises(draw, {{2, 9, 72}, {2, 9, 65}, {2, 9, 64}}, DType::bfloat16, on);
  check_attention({slice(roomy[0], 2, 1, 65), slice(roomy[1], 2, 0, 64), flip(roomy[2], 0)}, {}, draw);
}

TEST_CASE("attention on tensor cores survives large scores, and shows a NaN only to the queries that see its key",
          "[kernels][attention]") {
  const Device on = with_tensor_cores();
  const auto rows = [&](std::initializer_list<double> values) {
    return to(cast(tensor<double>(values, {3, 1}) * ones({64}, DType::float64), DType::bfloat16), on);
  };
  const Tensor v = rows({1, 2, 3});
  const Tensor k = rows({1e30, 2e30, std::numeric_limits<double>::quiet_NaN()});
  CHECK(
      same(exact(attention(v, k, v, {.causal = true})), exact(rows({1, 2, std::numeric_limits<double>::quiet_NaN()}))));

  // All the weight is on the second key.
  const Tensor values = variable(v);
  const Tensor dv = grad(attention(v, rows({1e30, 3e30, -1e30}), values), {values}, {v})[0];
  CHECK(same(exact(dv), exact(rows({0, 6, 0}))));
}

TEST_CASE("attention on tensor cores reaches every head, where their keys do not fit the cache together",
          "[kernels][attention]") {
  Draw draw(8);
  const Tensors in = noises(draw, {{3, 130, 64}, {3, 16384, 64}}, DType::bfloat16, with_tensor_cores());
  const Tensors x{variable(in[0]), variable(in[1])};
  const auto results = [&](const Tensor& keys) {
    const Tensor y = attention(x[0], keys, keys, {.causal = true});
    Tensors all = grad(y, x, {in[0]});
    all.push_back(y);
    return all;
  };
  // No query sees the later keys.
  const Tensors found = results(x[1]), expected = results(slice(x[1], 1, 0, 130));
  for (size_t i = 0; i < found.size(); ++i) CHECK(all(exact(found[i]) == exact(expected[i])).item<bool>());
}

TEST_CASE("the result of attention on tensor cores may be overwritten before backward", "[kernels][attention]") {
  Draw draw(5);
  const Tensors in = noises(draw, {{5, 64}, {5, 64}}, DType::bfloat16, with_tensor_cores());
  const Tensor x = variable(in[0]);
  const Tensor y = attention(x, x, x);
  const Tensor before = grad(y, {x}, {in[1], false, true})[0];
  assign(detach(y), in[1]);
  CHECK(same(exact(grad(y, {x}, {in[1]})[0]), exact(before)));
}

TEST_CASE("attention that tensor cores do not take is composed", "[kernels][attention]") {
  const Device on = with_tensor_cores();
  Draw draw(6);
  for (const auto& [width, dtype] : {std::pair(12, DType::float16), {136, DType::float16}, {8, DType::float32}}) {
    const Tensor x = noises(draw, {{5, width}}, dtype, on)[0];
    CHECK(same(exact(attention(x, x, x)), about(attention(exact(x), exact(x), exact(x)), 1e-3)));
  }
}

TEST_CASE("attention on tensor cores passes the self-test", "[kernels][attention]") {
  const detail::SelftestOptions options{.device = with_tensor_cores(), .dtypes = {DType::float16, DType::bfloat16}};
  const std::vector failures = detail::selftest(*detail::find_op("attention"), options).failures;
  CAPTURE(failures);
  CHECK(failures.empty());
}

TEST_CASE("the warps of attention share their tiles in order", "[kernels][attention][races]") {
  Draw draw(7);
  check_attention(noises(draw, {{9, 8}, {70, 8}, {70, 24}}, DType::float16, with_tensor_cores()), {}, draw);
}

}  // namespace
}  // namespace subgrad::test
