// Reductions and scans on a device, against the plain loops of the reference.

#include "core/kernels/gpu/support.hpp"

namespace subgrad::test {
namespace {

using reference::Side;

/// Rows and columns on both sides of each edge of the tiling: one item, several, a whole group and several groups a
/// line.
const std::vector<std::pair<Shape, Ints>> lines = {{{1}, {0}},
                                                   {{257}, {0}},
                                                   {{4352}, {0}},
                                                   {{4353}, {0}},
                                                   {{70001}, {0}},
                                                   {{300, 5}, {1}},
                                                   {{3, 5000}, {1}},
                                                   {{65, 129}, {1}},
                                                   {{5, 300}, {0}},
                                                   {{4099, 3}, {0}},
                                                   {{700, 70}, {0}},
                                                   {{9, 57, 33}, {1}},
                                                   {{7, 3, 41}, {0, 2}},
                                                   {{6, 50}, {0, 1}},
                                                   {{4, 0}, {1}},
                                                   {{0, 4}, {1}},
                                                   // Enough elements to be read in packs, along rows or across them.
                                                   {{40004}, {0}},
                                                   {{9000, 4}, {1}},
                                                   {{9000, 4}, {0}},
                                                   {{131, 260}, {1}},
                                                   {{131, 260}, {0}},
                                                   {{9, 14, 264}, {0, 2}}};

void for_each_input(std::initializer_list<Fill> fills, detail::FunctionRef<void(const Trial&)> body) {
  Draw draw(1);
  for (const auto& [shape, axes] : lines) {
    for (const Fill fill : fills) {
      for (const Placement placement : {Placement::dense, draw.one_of(all_placements)}) {
        const Trial trial{placed(draw.tensor(shape, DType::float32, fill), placement), axes, draw};
        CAPTURE(trial);
        body(trial);
      }
    }
  }
}

TEST_CASE("sums and means on a device are within their bound", "[kernels]") {
  for_each_input({Fill::noise, Fill::specials}, [](const Trial& t) {
    CHECK(same(back(sum(on_device(t.x), t.axes)), reference::sum(t.x, t.axes)));
    CHECK(same(back(mean(on_device(t.x), t.axes)), reference::mean(t.x, t.axes)));
  });
  const Tensor wraps = Draw(2).tensor({50001}, DType::int32, Fill::noise);
  CHECK(same(back(sum(on_device(wraps))), reference::sum(wraps, {0})));
}

TEST_CASE("extremes on a device, and their gradients under each rule for ties, match the reference", "[kernels]") {
  for_each_input({Fill::ties, Fill::specials}, [](const Trial& t) {
    const Side side = t.draw.coin() ? Side::min : Side::max;
    const Tensor expected = reference::extreme(side, t.x, t.axes);
    const Tensor g = t.draw.tensor(expected.shape(), DType::float32, Fill::noise);
    for (const Ties ties : tie_rules) {
      CAPTURE(ties);
      const auto f = [&](const Tensor& x) {
        return (side == Side::min ? reduce_min : reduce_max)(x, t.axes, {.ties = ties});
      };
      CHECK(same(back(f(on_device(t.x))), expected));
      CHECK(same(device_gradient(f, t.x, g), reference::extreme_gradient(side, t.x, t.axes, ties, g)));
    }
  });
}

TEST_CASE("cumsum on a device is within its bound in all four modes", "[kernels]") {
  for_each_input({Fill::noise, Fill::specials}, [](const Trial& t) {
    for (int mode = 0; mode < 4; ++mode) {
      const ScanOptions options{.exclusive = mode % 2 == 1, .reverse = mode >= 2};
      CAPTURE(mode);
      CHECK(same(back(cumsum(on_device(t.x), t.axes[0], options)),
                 reference::cumsum(t.x, t.axes[0], options.exclusive, options.reverse)));
    }
  });
}

TEST_CASE("scans and sums of columns that move whole packs are right", "[kernels][packs]") {
  const auto& [shape, axis] =
      GENERATE(table<Shape, int>({{{300004}, 0}, {{205, 196}, 1}, {{9, 5004}, 1}, {{1003, 40}, 0}, {{7, 35, 136}, 1}}));
  CAPTURE(shape);
  for (const DType dtype : {DType::float32, DType::int64}) {
    const Tensor x = Draw(4).tensor(shape, dtype, Fill::noise);
    for (const bool turned : {false, true})
      CHECK(same(back(cumsum(on_device(x), axis, {.exclusive = turned, .reverse = turned})),
                 reference::cumsum(x, axis, turned, turned)));
  }
  const Tensor halves = Draw(5).tensor(shape, DType::bfloat16, Fill::noise);
  CHECK(same(back(sum(on_device(halves), axis)), reference::sum(halves, {axis})));
}

TEST_CASE("a running sum of -0 on a device is -0, and +0 if it is exclusive", "[kernels]") {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const bool exclusive : {false, true}) {
      const Tensor sums = back(cumsum(on_device(full({5000}, -0.0, dtype)), 0, {.exclusive = exclusive}));
      CHECK(std::ranges::all_of(sums.to_vector<double>(), [&](double x) { return std::signbit(x) != exclusive; }));
    }
  }
}

TEST_CASE("a float32 sum on a device neither stalls, nor overflows on its way to a result that fits", "[kernels]") {
  const Tensor tenths = broadcast_to(full({}, 0.1), {1 << 22});
  CHECK(same(back(sum(on_device(tenths))), reference::sum(tenths, {0})));
  CHECK(same(back(cumsum(on_device(tenths), 0)), reference::cumsum(tenths, 0, false, false)));

  const Tensor huge = on_device(tensor({3e38F, 3e38F, -3e38F, -3e38F, 1.F}));
  CHECK(sum(huge[Slice{.stop = 3}]).item<float>() == 3e38F);
  CHECK(mean(huge[Slice{.stop = 2}]).item<float>() == 3e38F);
  CHECK(same(back(cumsum(huge, 0)[Slice{.stop = 4}]), tensor_of({3e38F, inf, 3e38F, 0}, {4}, DType::float32)));
  CHECK(std::signbit(sum(on_device(full({5000}, -0.0))).item<float>()));
  CHECK(std::abs(prod(on_device(tensor({1e300, 1e300, 1e-300, 1e-300, 3.0}))).item<double>() - 3) < 1e-14);
}

TEST_CASE("one long reduction or scan spreads over at least 132 work-groups", "[kernels]") {
  const Shape shape = GENERATE(Shape{1 << 20}, Shape{1 << 19, 3});
  const Tensor x = on_device(ones(shape));
  CHECK(activity_of([&] { sum(x, 0); }).groups >= 132);
  CHECK(activity_of([&] { reduce_max(x, 0); }).groups >= 132);
  CHECK(activity_of([&] { argmin(x, 0); }).groups >= 132);
  // Only CUDA does this in one pass.
  CHECK(activity_of([&] { cumsum(x, 0); }).groups >= 132 * (backend_of(device()).properties().capability > 0 ? 1 : 2));
}

TEST_CASE("kernels reach elements that lie far into a buffer", "[kernels]") {
  constexpr int64_t far = int64_t{1} << 29;
  const Tensor values = Draw(3).tensor({3000}, DType::int8, Fill::noise);
  const Tensor tail = detail::uninitialized({far + 3000}, DType::int8, device())[Slice{.start = far}];
  assign(tail, values);
  CHECK(same(back(sum(tail)), reference::sum(values, {0})));
  CHECK(same(back(flip(tail, 0) + tail), flip(values, 0) + values));
}

TEST_CASE("more than 2^31 elements map and reduce on a device", "[.][huge]") {
  constexpr int64_t count = (int64_t{1} << 31) + 4099;
  const DefaultDevice guard(device());
  const Tensor x = zeros({count}, DType::int8);
  assign(x[count - 7], 5);
  CHECK(sum(x + 1, all_axes, {.dtype = DType::int64}).item<int64_t>() == count + 5);
  CHECK(reduce_max(x).item<int>() == 5);
}

TEST_CASE("large half tensors reduce in packs, with their gradients", "[kernels]") {
  Draw draw(4);
  const Tensor x = draw.tensor({140, 264}, DType::bfloat16, GENERATE(Fill::noise, Fill::specials));
  const Ints axes = GENERATE(Ints{0}, Ints{1});
  CHECK(same(back(sum(on_device(x), axes)), reference::sum(x, axes)));
  const Tensor g = draw.tensor({x.size(1 - axes[0])}, x.dtype(), Fill::noise);
  CHECK(same(device_gradient([&](const Tensor& v) { return reduce_max(v, axes); }, x, g),
             reference::extreme_gradient(Side::max, x, axes, Ties::split, g)));
}

TEST_CASE("the gradient of an extreme finds a sole winner among lines that tie", "[kernels]") {
  Draw draw(5);
  const Ints axes = GENERATE(Ints{0}, Ints{1}, Ints{0, 1});
  for (const Placement placement : {Placement::dense, Placement::permuted, Placement::flipped}) {
    Tensor x = draw.tensor({260, 132}, DType::float32, Fill::noise);
    assign(x[7], -inf);
    assign(slice(x, 1, 9, 10), -inf);
    x = placed(x, placement);
    const Tensor g = draw.tensor(reduce_max(x, axes).shape(), x.dtype(), Fill::noise);
    CHECK(same(device_gradient([&](const Tensor& v) { return reduce_max(v, axes); }, x, g),
               reference::extreme_gradient(Side::max, x, axes, Ties::split, g)));
  }
}

TEST_CASE("a scan in one pass, whose groups wait for one another, is right and repeats", "[kernels]") {
  const Device chained =
      fresh_device([](gpu::Driver::Properties& its) { its.capability = std::max(its.capability, 70); });
  Draw draw(6);
  // Each has more chunks than lanes, so that the chain has several links.
  for (const auto& [shape, axis] : {std::pair<Shape, int>{{2300000}, 0}, {{2500, 1030}, 0}, {{3, 20000}, 1}}) {
    const Tensor x = draw.tensor(shape, DType::float32, Fill::noise), there = to(x, chained);
    const ScanOptions options{.exclusive = shape.size() == 2, .reverse = axis == 1};
    CAPTURE(shape);
    const Tensor sums = to(cumsum(there, axis, options), "cpu");
    CHECK(same(sums, reference::cumsum(x, axis, options.exclusive, options.reverse)));
    CHECK(same(sums, to(cumsum(there, axis, options), "cpu")));
  }
  const Tensor counts = draw.tensor({700000}, DType::int64, Fill::noise);
  CHECK(same(to(cumsum(to(counts, chained), 0), "cpu"), reference::cumsum(counts, 0, false, false)));
}

TEST_CASE("float32 sums keep their bound on a device without float64", "[kernels]") {
  const Device narrow = fresh_device([](gpu::Driver::Properties& its) { its.has_float64 = false; });
  const Tensor tenths = full({1 << 20}, 0.1), huge = tensor({3e38F, 3e38F, -3e38F});
  for (const Tensor& x : {tenths, huge}) {
    CHECK(same(to(sum(to(x, narrow)), "cpu"), reference::sum(x, {0})));
    CHECK(same(to(cumsum(to(x, narrow), 0), "cpu"), reference::cumsum(x, 0, false, false)));
  }
}

}  // namespace
}  // namespace subgrad::test
