#include "ops/reduce/lines.hpp"

namespace subgrad::test {
namespace {

bool is_below(Real a, Real b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

Sorted stably_sorted(const Tensor& x, int64_t axis, bool descending) {
  const Reals values = values_of(x);
  Reals sorted(values.size());
  Reals indices(values.size());
  for (const Line& line : lines_of(x.shape(), {axis})) {
    Line order = offsets_of({std::ssize(line)}, {1});
    std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
      return descending ? is_below(values[line[j]], values[line[i]]) : is_below(values[line[i]], values[line[j]]);
    });
    for (size_t i = 0; i < line.size(); ++i) {
      sorted[line[i]] = values[line[order[i]]];
      indices[line[i]] = order[i];
    }
  }
  return {tensor_of(sorted, x.shape(), x.dtype()), tensor_of(indices, x.shape(), DType::int64)};
}

TEST_CASE("sort and topk match a stable sort") {
  for_some_trials(all_dtypes, all_fills, [](const Trial& t) {
    const int64_t axis = t.axes[0];
    const bool descending = t.draw.coin();
    const int64_t k = t.draw.between(0, t.x.size(axis) >> t.draw.between(0, 6));
    CAPTURE(t, descending, k);
    const Sorted expected = stably_sorted(t.x, axis, descending);
    REQUIRE(same(sort(t.x, axis, {descending}).values, expected.values));
    REQUIRE(computes([&] { return sort(t.x, axis, {descending}).indices; }, expected.indices));
    REQUIRE(same(topk(t.x, k, axis, {descending}).values, slice(expected.values, axis, 0, k)));
    REQUIRE(computes([&] { return topk(t.x, k, axis, {descending}).indices; }, slice(expected.indices, axis, 0, k)));
  });
}

TEST_CASE("topk takes a row in which every element beats those before it") {
  const int64_t k = GENERATE(1, 16, 17, 700);
  CHECK(same(topk(arange(9000), k).indices, arange(8999, 8999 - k, -1)));
}

TEST_CASE("the gradient of a sorted value goes to the element that it came from") {
  const Tensor x = variable(doubles({2, 7, 2, nan, 1}));
  const auto [values, indices] = topk(x, 3);
  CHECK(same(indices, tensor_of({3, 1, 0}, {3}, DType::int64)));
  CHECK_FALSE(indices.requires_grad());
  CHECK(same(grad(values, {x}, {.grad_output = doubles({10, 20, inf})})[0], doubles({inf, 20, 0, 10, 0})));
  CHECK(matches_differences([](const Tensors& v) { return sort(v[0]).values; }, {doubles({3, 1, 2})}));
}

TEST_CASE("searchsorted counts the elements that go before each value") {
  Draw draw(6);
  const bool right = GENERATE(false, true);
  const bool shared = GENERATE(false, true);
  for (const int64_t length : edge_lengths(64)) {
    for (const DType dtype : all_dtypes) {
      const Shape shape = shared ? Shape{length} : Shape{2, length};
      const Tensor sorted = stably_sorted(draw.tensor(shape, dtype, draw.one_of(all_fills)), -1, false).values;
      const Tensor values = draw.strided({2, 11}, dtype, draw.one_of(all_fills));
      const Reals elements = values_of(sorted, {2, length});
      Reals places = values_of(values);
      for (int64_t i = 0; i < std::ssize(places); ++i) {
        const auto row = elements.begin() + i / 11 * length;
        places[i] = std::count_if(row, row + length,
                                  [&](Real e) { return right ? !is_below(places[i], e) : is_below(e, places[i]); });
      }
      CAPTURE(sorted, values, right);
      REQUIRE(same(searchsorted(sorted, values, {right}), tensor_of(places, values.shape(), DType::int64)));
    }
  }
  CHECK(same(searchsorted(tensor({1, 2, 3}), tensor(2.5)), tensor(int64_t{2})));
}

TEST_CASE("one_hot marks each index along a new last axis") {
  CHECK(same(one_hot(tensor({2, 0, -2}), 3), tensor_of({0, 0, 1, 1, 0, 0, 0, 1, 0}, {3, 3}, DType::int64)));
  CHECK(same(one_hot(tensor(1), 2), tensor_of({0, 1}, {2}, DType::int64)));
  CHECK(one_hot(zeros({0}, DType::int64), 4).shape() == Shape{0, 4});
}

TEST_CASE("the sorting ops name what is wrong with their arguments") {
  CHECK(throws<AxisError>([] { sort(ones({2}), 1); }, {"sort", "axis 1"}));
  CHECK(throws<ValueError>([] { topk(ones({2}), 3); }, {"topk", "k = 3", "0 to 2"}));
  CHECK(throws<ValueError>([] { topk(ones({2}), -1); }, {"topk", "k = -1"}));
  CHECK(throws<ShapeError>([] { searchsorted(ones({2, 3}), ones({3, 3})); }, {"searchsorted", "[2, 3]", "[3, 3]"}));
  CHECK(throws<ShapeError>([] { searchsorted(ones({}), ones({3})); }, {"searchsorted", "needs an axis"}));
  CHECK(throws<ValueError>([] { one_hot(tensor({3}), 3); }, {"one_hot", "index 3", "3 classes"}));
  CHECK(throws<ValueError>([] { one_hot(tensor({0}), -1); }, {"one_hot", "negative"}));
  CHECK(throws<DTypeError>([] { one_hot(ones({2}), 3); }, {"one_hot", "float32"}));
}

}  // namespace
}  // namespace subgrad::test
