// Gather, scatter, sort and matrix products on a device.

#include "core/kernels/gpu/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("gather and scatter on a device match the reference, and a scatter has the CPU's bits", "[kernels]") {
  Draw draw(1);
  for (const int64_t length : {0, 5, 33, 1000}) {
    for (const int64_t axis : {0, 1}) {
      CAPTURE(length, axis);
      const Tensor x = draw.strided({11, 11}, DType::float32, Fill::noise);
      const Shape shape = axis == 0 ? Shape{length, 11} : Shape{11, length};
      const Tensor index = draw.integers(shape, -11, 10);
      const Tensor source = draw.strided(shape, DType::float32, Fill::noise);
      CHECK(same(back(take_along_axis(on_device(x), on_device(index), axis)),
                 reference::take_along_axis(x, index, axis)));
      CHECK(same(back(scatter_add(on_device(x), on_device(index), on_device(source), axis)),
                 scatter_add(x, index, source, axis)));

      // Whole slices, as an embedding takes them, with gradients whose sums are exact.
      const Tensor rows = draw.integers({length}, -11, 10);
      const Tensor g = draw.tensor(shape, DType::float32, Fill::ties);
      const Tensor spread = contiguous(broadcast_to(unsqueeze(rows, 1 - axis), shape));
      const auto f = [&](const Tensor& v) { return take(v, on_device(rows), axis); };
      CHECK(same(back(f(on_device(x))), reference::take(x, rows, axis)));
      CHECK(same(device_gradient(f, x, g), about(reference::scatter_add(zeros_like(x), spread, g, axis), 0)));
    }
  }
}

TEST_CASE("every fold of a scatter on a device gives the CPU's result, in short lines and in long ones", "[kernels]") {
  using enum ScatterReduction;
  Draw draw(3);
  for (const int64_t length : {5, 70}) {
    for (const DType dtype : {DType::float32, DType::int8}) {
      const Tensor x = draw.tensor({11, 3}, dtype, Fill::ties);
      const Tensor index = draw.integers({length, 3}, -11, 10);
      const Tensor source = draw.tensor({length, 3}, dtype, Fill::specials);
      CHECK(same(back(scatter(on_device(x), on_device(index), on_device(source), 0)), scatter(x, index, source, 0)));
      for (const ScatterReduction reduction : {prod, min, max}) {
        CAPTURE(length, dtype, name_of(reduction));
        CHECK(same(back(scatter_reduce(on_device(x), on_device(index), on_device(source), 0, reduction)),
                   scatter_reduce(x, index, source, 0, reduction)));
      }
    }
  }
}

TEST_CASE("a long scatter into one line is shared among work-groups", "[kernels]") {
  const DefaultDevice guard(device());
  const Tensor index = randint(0, 5000, {40000});
  const Activity activity = activity_of([&] { scatter_add(zeros({5000}), index, ones({40000}), 0); });
  // The index check, the copy and the fills take the other launches.
  CHECK(activity.groups >= 132 * (activity.launches - 5));
}

TEST_CASE("sorting on a device is stable, with NaNs last", "[kernels]") {
  Draw draw(2);
  for (const int64_t length : {1, 2, 3, 4, 5, 257, 1030}) {
    const Tensor x = draw.tensor({3, length}, DType::float32, Fill::specials);
    for (const bool descending : {false, true}) {
      CAPTURE(length, descending);
      CHECK(same(back(sort(on_device(x), 1, {descending}).indices), sort(x, 1, {descending}).indices));
      CHECK(same(back(topk(on_device(x), length / 2, 1, {descending}).indices),
                 topk(x, length / 2, 1, {descending}).indices));
    }
  }
}

TEST_CASE("products on a device match the reference in every layout", "[kernels]") {
  const DType dtype = GENERATE(DType::float32, DType::float64, DType::int32);
  const std::pair<Shape, Shape> shapes[] = {{{1, 1}, {1, 1}},    {{17, 33}, {33, 5}},    {{1, 40}, {40, 19}},
                                            {{19, 40}, {40, 1}}, {{3, 5, 7}, {3, 7, 2}}, {{2, 1, 4, 18}, {3, 18, 17}},
                                            {{5, 6}, {4, 6, 3}}};
  Draw draw(3);
  for (const auto& [left, right] : shapes) {
    for (int turn = 0; turn < 5; ++turn) {
      const auto operand = [&](const Shape& shape, bool by_columns) {
        const Tensor x = draw.tensor(shape, dtype, Fill::noise);
        if (turn == 4) return placed(x, shape.size() > 2 ? Placement::dense : Placement::offset);
        return by_columns ? transpose(contiguous(transpose(x))) : x;
      };
      // The last turn has offsets, and batches that run backwards.
      const Tensor a = turn == 4 && left.size() > 2 ? flip(operand(left, false), 0) : operand(left, turn % 2 == 1);
      const Tensor b = operand(right, turn / 2 == 1);
      const Expected expected = reference::matmul(a, b);
      CAPTURE(dtype, left, right, turn);
      // The result takes over this buffer, whose NaNs a product that scales its output by 0 would keep.
      if (is_floating(dtype)) detail::filled(expected.rounded.shape(), nan, dtype, device());
      Tensor product;
      const Activity activity = activity_of([&] { product = matmul(on_device(a), on_device(b)); });
      CHECK(same(back(product), expected));
      CHECK((activity.library_products > 0) == is_floating(dtype));
    }
  }
  const Tensor x = draw.tensor({9, 20}, dtype, Fill::ties), weight = draw.tensor({21, 20}, dtype, Fill::ties),
               bias = draw.tensor({21}, dtype, Fill::ties);
  CHECK(same(back(linear(on_device(x), on_device(weight), on_device(bias))), about(linear(x, weight, bias), 0)));
}

TEST_CASE("a half type is rounded once after its bias is added, whichever kernel the library picks", "[kernels]") {
  Draw draw(5);
  for (const int64_t m : {1, 2, 8, 33}) {
    for (const auto& [k, n] : {std::pair(8, 8), {64, 1}, {64, 72}, {256, 1000}, {8192, 8}, {33, 64}}) {
      const DType dtype = draw.coin() ? DType::bfloat16 : DType::float16;
      CAPTURE(dtype, m, k, n);
      const Tensor a = draw.tensor({m, k}, dtype, Fill::noise), weight = draw.tensor({n, k}, dtype, Fill::noise);
      const Tensor bias = draw.tensor({n}, dtype, Fill::noise);
      CHECK(same(
          back(linear(on_device(a), on_device(weight), on_device(bias))),
          reference::matmul(concat({a, ones({m, 1}, dtype)}, 1), concat({transpose(weight), unsqueeze(bias, 0)}))));
    }
  }
}

TEST_CASE("products of half types, and very deep ones, match the reference", "[kernels]") {
  const DType dtype = GENERATE(DType::float32, DType::bfloat16, DType::float16);
  const std::pair<Shape, Shape> shapes[] = {
      {{64, 72}, {72, 40}},          {{17, 33}, {33, 5}},      {{1, 40}, {40, 1}},
      {{3, 8192}, {8192, 5}},        {{2, 70001}, {70001, 3}}, {{2, 3, 9000}, {2, 9000, 2}},
      {{70000, 1, 2}, {70000, 2, 1}}};
  Draw draw(4);
  for (const auto& [left, right] : shapes) {
    CAPTURE(dtype, left, right);
    const Tensor a = draw.tensor(left, dtype, Fill::noise), b = draw.tensor(right, dtype, Fill::noise);
    CHECK(same(back(matmul(on_device(a), on_device(b))), reference::matmul(a, b)));
    const Tensor wide_a = cast(a, DType::float32), wide_b = cast(b, DType::float32);
    CHECK(same(back(wide_matmul(on_device(a), on_device(b))), reference::matmul(wide_a, wide_b)));
    if (right.size() > 2) continue;
    // A bias is one more term of each sum.
    const Tensor bias = draw.tensor({right[1]}, dtype, Fill::noise);
    CHECK(same(back(linear(on_device(a), on_device(contiguous(transpose(b))), on_device(bias))),
               reference::matmul(concat({a, ones({left[0], 1}, dtype)}, 1), concat({b, unsqueeze(bias, 0)}))));
  }
}

}  // namespace
}  // namespace subgrad::test
