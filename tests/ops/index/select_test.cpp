// Subscripts with tensors, the ops whose sizes depend on the data, and reductions of some elements.

#include "ops/reduce/lines.hpp"

namespace subgrad::test {
namespace {

Tensor int64s(const Reals& values, const Shape& shape) { return tensor_of(values, shape, DType::int64); }

TEST_CASE("subscripts with masks and indices give what they give in NumPy") {
  const Tensor x = reshape(arange(24), {2, 3, 4});
  const Tensor i = tensor({1, -2});
  const Tensor j = tensor({{0}, {-1}, {2}});
  const Tensor mask = tensor({true, false, true});
  CHECK(same(x[x > 20], int64s({21, 22, 23}, {3})));
  CHECK(same(x[x > 30], int64s({}, {0})));
  CHECK(same(x(1, mask, Slice{2}), int64s({14, 15, 22, 23}, {2, 2})));
  CHECK(same(x(ellipsis, x[0] > 9), int64s({10, 11, 22, 23}, {2, 2})));
  CHECK(same(x(Slice{}, mask, i), int64s({1, 10, 13, 22}, {2, 2})));
  CHECK(same(x(i, j, 0), int64s({12, 0, 20, 8, 20, 8}, {3, 2})));
  // Indices that stand apart give the first axes.
  CHECK(same(x(i, Slice{}, i), int64s({13, 17, 21, 2, 6, 10}, {2, 3})));
  CHECK(x(new_axis, Slice{}, j).shape() == Shape{1, 2, 3, 1, 4});
  CHECK(x[tensor(true)].shape() == Shape{1, 2, 3, 4});

  CHECK(throws<ShapeError>([&] { x[mask]; }, {"subscript:", "mask", "[3]", "[2, 3, 4]"}));
  CHECK(throws<AxisError>([&] { x(0, x > 0); }, {"subscript:", "too many"}));
  CHECK(throws<ValueError>([&] { x(i, tensor({3})); }, {"subscript:", "index 3", "axis 1"}));
  CHECK(throws<DTypeError>([&] { x[ones({1})]; }, {"subscript:", "float32"}));
}

TEST_CASE("index_put takes masks as subscripts do") {
  const Tensor x = tensor({{1, -2}, {-3, 4}});
  CHECK(same(index_put(x, {x < 0}, 0), tensor({{1, 0}, {0, 4}})));
  CHECK(same(index_put(x, {x < 0}, tensor({7, 8})), tensor({{1, 7}, {8, 4}})));
  CHECK(same(index_put(x, {tensor({false, true})}, 9), tensor({{1, -2}, {9, 9}})));
  CHECK(same(index_put(x, {tensor({false, true})}, 9, {.accumulate = true, .axis = 1}), tensor({{1, 7}, {-3, 13}})));
}

TEST_CASE("nonzero counts a NaN and not -0, and unique makes one value of each") {
  const Tensor x = tensor({nan, -0.0, 2.0, nan, 0.0});
  CHECK(same(nonzero(x), int64s({0, 2, 3}, {3, 1})));
  CHECK(nonzero(tensor(1)).shape() == Shape{1, 0});
  CHECK(nonzero(ones({2, 0})).shape() == Shape{0, 2});
  const auto [values, inverse, counts, first] = unique(x);
  CHECK(same(values, tensor({-0.0, 2.0, nan})));
  CHECK(same(inverse, int64s({2, 0, 1, 2, 0}, {5})));
  CHECK(same(counts, int64s({2, 1, 2}, {3})));
  CHECK(same(first, int64s({1, 2, 0}, {3})));
  CHECK(same(unique(x, 0, {.sorted = false}).inverse, int64s({0, 1, 2, 0, 1}, {5})));
  CHECK(has_gradient([](const Tensor& v) { return unique(v).values; }, x, tensor({1.0, 2.0, 3.0}),
                     tensor({3.0, 1.0, 2.0, 0.0, 0.0})));
}

TEST_CASE("a size that depends on the data follows the feed of a traced graph") {
  const auto f = [](const Tensor& x) {
    const Tensor rows = x[x(Slice{}, 0) > 0];
    return concat({sum(Flatten()(unsqueeze(rows, 1)), 1), unique(x).values, index_put(x, {x > 2}, x[x > 2] * 2)[0]});
  };
  const Graph graph = trace(f, {{"x", tensor({{1.F, 1.F}, {-1.F, 1.F}})}});
  CHECK(same(graph.run({{"x", tensor({{1.F, 3.F}, {4.F, 3.F}})}})["output"],
             tensor({4.F, 7.F, 1.F, 3.F, 4.F, 1.F, 6.F})));
}

TEST_CASE("an element that is left out of a reduction has no effect, and no gradient") {
  const Tensor x = tensor({{inf, nan, inf}, {nan, nan, nan}});
  const Tensor g = tensor({4.0, inf});
  const Tensor halves = tensor({{2.0, 0.0, 2.0}, {0.0, 0.0, 0.0}});
  CHECK(same(nanmin(x, 1), tensor({inf, inf})));
  CHECK(same(nansum(x, 1), tensor({inf, 0.0})));
  CHECK(same(nanmean(x, 1), tensor({inf, nan})));
  CHECK(same(nanquantile(x, 0.3, 1), tensor({inf, nan})));
  CHECK(has_gradient([](const Tensor& v) { return nanmin(v, 1); }, x, g, halves));
  CHECK(has_gradient([](const Tensor& v) { return nanmean(v, 1); }, x, g, halves));
  CHECK(has_gradient([](const Tensor& v) { return nanmedian(v, 1); }, x, g, halves));
  CHECK(has_gradient(
      [](const Tensor& v) {
        return masked_min(v, tensor({false, false, true}), 1, {.ties = Ties::first});
      },
      x, g, tensor({{0.0, 0.0, 4.0}, {0.0, 0.0, inf}})));
  CHECK(same(masked_mean(full({2}, 3e38), tensor(true)), tensor(3e38F)));
}

TEST_CASE("a median or a quantile follows the rule for ties, and a NaN wins") {
  const Tensor x = tensor({2.0, 9.0, 2.0, 1.0, 2.0});
  const auto shares = [&](double q, Ties ties) {
    return gradient_of([=](const Tensor& v) { return quantile(v, q, 0, {.ties = ties}); }, x, tensor(12.0));
  };
  CHECK(same(shares(0.5, Ties::split), tensor({4.0, 0.0, 4.0, 0.0, 4.0})));
  CHECK(same(shares(0.5, Ties::last), tensor({0.0, 0.0, 0.0, 0.0, 12.0})));
  CHECK(same(shares(0.5, Ties::all), tensor({12.0, 0.0, 12.0, 0.0, 12.0})));
  CHECK(same(shares(0.3125, Ties::first), tensor({9.0, 0.0, 3.0, 0.0, 0.0})));
  CHECK(same(shares(0.875, Ties::split), tensor({2.0, 6.0, 2.0, 0.0, 2.0})));

  const Tensor spoiled = tensor({1.0, nan, 3.0});
  CHECK(same(median(spoiled), tensor(nan)));
  CHECK(has_gradient([](const Tensor& v) { return quantile(v, 0.2); }, spoiled, tensor(1.0), tensor({0.0, 1.0, 0.0})));
  CHECK(same(quantile(tensor({-inf, 1.0}), 0.5), tensor(-inf)));
  CHECK(same(quantile(tensor({-3e38F, 3e38F}), 0.5), tensor(0.F)));
  CHECK(same(median(tensor({INT64_MAX, INT64_MAX - 1})), tensor(INT64_MAX - 1)));
}

TEST_CASE("cumargmin and cumargmax take the first or the last of a tie by index, in either direction") {
  const Tensor x = tensor({-inf, 1.0, 1.0, nan, nan, -inf});
  CHECK(same(cumargmax(x, 0), int64s({0, 1, 1, 3, 3, 3}, {6})));
  CHECK(same(cumargmax(x, 0, {.last = true}), int64s({0, 1, 2, 3, 4, 4}, {6})));
  CHECK(same(cumargmax(x, 0, {.reverse = true}), int64s({3, 3, 3, 3, 4, 5}, {6})));
  CHECK(same(cumargmax(x, 0, {.reverse = true, .last = true}), int64s({4, 4, 4, 4, 4, 5}, {6})));
  CHECK(same(cumargmin(x, 0), int64s({0, 0, 0, 3, 3, 3}, {6})));
}

TEST_CASE("roll takes any shift, and several axes") {
  CHECK(same(roll(tensor({1, 2, 3}), INT64_MIN), tensor({3, 1, 2})));
  CHECK(same(roll(tensor({{1, 2}, {3, 4}}), {1, -1}, {0, 1}), tensor({{4, 3}, {2, 1}})));
}

TEST_CASE("selections and rearrangements name what is wrong with their arguments") {
  const Tensor x = ones({3, 2});
  CHECK(throws<DTypeError>([&] { masked_select(x, x); }, {"masked_select:", "bool", "float32"}));
  CHECK(throws<DTypeError>([&] { masked_sum(x, x); }, {"masked_sum:", "bool", "float32"}));
  CHECK(throws<ValueError>([&] { bincount(tensor({1, -2})); }, {"bincount:", "-2"}));
  CHECK(throws<ValueError>([&] { quantile(x, 1.5); }, {"quantile:", "1.5"}));
  CHECK(throws<ValueError>([&] { median(ones({2, 0}), 1); }, {"median:", "[2, 0]", "no elements"}));
  CHECK(throws<ValueError>([&] { repeat_interleave(x, tensor({1, -1}), 1); }, {"repeat_interleave:", "-1"}));
  CHECK(throws<ShapeError>(
      [&] {
        repeat_interleave(x, tensor({1, 1}), 0);
      },
      {"repeat_interleave:", "3 slices", "[2]"}));
  CHECK(throws<AxisError>([&] { flatten(x, 1, 0); }, {"flatten:", "axis 1", "axis 0"}));
  CHECK(throws<ShapeError>([&] { meshgrid({x}); }, {"meshgrid:", "[3, 2]"}));
}

}  // namespace
}  // namespace subgrad::test
