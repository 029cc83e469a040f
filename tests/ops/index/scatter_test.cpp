// Scatters and segments.

#include "ops/reduce/lines.hpp"

namespace subgrad::test {
namespace {

const Tensor none = tensor(std::vector<int64_t>{});

TEST_CASE("a segment reduction is the reduction of its rows, in value and in gradient") {
  Draw draw(1);
  // Rows that are folded in order, by elements, by groups from a counting sort, by groups from a comparison sort, and
  // in pieces.
  for (const auto [rows, cols, count] :
       {std::array<int64_t, 3>{9, 20, 4}, {70, 3, 6}, {300, 37, 9}, {40, 16, 700}, {33001, 3, 5}}) {
    for (const DType dtype : {DType::float32, DType::float64, DType::int8, DType::int64}) {
      const Tensor x = draw.tensor({rows, cols}, dtype, rows >= 300 ? Fill::ties : Fill::specials);
      const Tensor ids = draw.integers({rows}, 1, std::min<int64_t>(count - 1, 12));
      CAPTURE(rows, dtype);
      const auto one_by_one = [&, count = count](const Tensor& v, auto reduce) {
        Tensors parts;
        for (int64_t id = 0; id < std::min<int64_t>(count, 14); ++id) parts.push_back(reduce(v[ids == id]));
        return take(stack(parts), minimum(arange(count), 13), 0);
      };
      const auto total = [](const Tensor& part) { return sum(part, 0); };
      CHECK(same(segment_sum(x, ids, count) + 0, one_by_one(x, total) + 0));
      for (const Ties ties : tie_rules) {
        for (const bool largest : {false, true}) {
          CAPTURE(ties, largest);
          const auto ours = [&, count = count](const Tensor& v) {
            return (largest ? segment_max : segment_min)(v, ids, count, {ties});
          };
          const auto plain = [&](const Tensor& v) {
            return one_by_one(
                v, [&](const Tensor& part) { return (largest ? reduce_max : reduce_min)(part, 0, {.ties = ties}); });
          };
          CHECK(computes([&] { return ours(x); }, plain(x)));
          if (!is_floating(dtype)) continue;
          const Tensor g = draw.tensor({count, cols}, dtype, Fill::noise);
          CHECK(has_gradient(ours, x, g, about(gradient_of(plain, x, g), 1e-6)));
        }
      }
    }
  }
}

TEST_CASE("segment reductions have the same bits at any thread count") {
  Draw draw(2);
  const Tensor x = draw.tensor({6000, 40}, DType::float32, Fill::noise);
  const Tensor ids = draw.integers({6000}, 0, 99);
  CHECK(ignores_thread_count([&] { return segment_mean(x, ids, 100); }));
  CHECK(ignores_thread_count([&] { return segment_max(x, ids, 100); }));
  const Tensor many = draw.integers({x.numel()}, 0, 99);
  CHECK(ignores_thread_count([&] { return segment_sum(flatten(x), many, 100); }));
}

TEST_CASE("a long scatter keeps what it does not hit, and finds a bad index anywhere") {
  const Tensor x = tensor({-0.F, 2.F, 9.F});
  const Tensor index = full({100'000}, -2, DType::int64);
  const Tensor ones = full({100'000}, 1.F);
  CHECK(same(scatter_add(x, index, ones, 0), tensor({-0.F, 100'002.F, 9.F})));
  CHECK(same(scatter_reduce(x, index, ones, 0, ScatterReduction::max), x));
  for (const int64_t bad : {int64_t{3}, int64_t{-4}, INT64_MAX, INT64_MIN}) {
    assign(index[99'998], bad);
    CHECK(throws<ValueError>([&] { scatter_add(x, index, ones, 0); }, {std::to_string(bad).c_str()}));
  }
}

TEST_CASE("an empty segment has the identity, and its gradient goes nowhere") {
  const Tensor x = tensor({-inf, 3.0});
  const Tensor ids = tensor({0, 2});
  CHECK(same(segment_max(x, ids, 3), tensor({-inf, -inf, 3.0})));
  CHECK(same(segment_min(tensor({int8_t{1}, int8_t{2}}), ids, 3), tensor_of({1, 127, 2}, {3}, DType::int8)));
  CHECK(same(segment_mean(tensor({1, 2}), ids, 3), tensor({1.F, 0.F, 2.F})));
  CHECK(same(segment_max(zeros({0, 2}), none, 1), full({1, 2}, -inf)));
  // An element that equals the identity still has its segment to itself.
  const Tensor g = tensor({2.0, nan, 5.0});
  CHECK(has_gradient([&](const Tensor& v) { return segment_max(v, ids, 3); }, x, g, tensor({2.0, 5.0})));
  CHECK(has_gradient([&](const Tensor& v) { return segment_mean(v, ids, 3); }, x, g, tensor({2.0, 5.0})));
}

TEST_CASE("a segment scan is the scan of each run of ids") {
  Draw draw(3);
  const Ints sizes{1, 6, 2, 13, 1, 8};
  const Tensor ids = repeat_interleave(tensor({0, 4, 0, 1, 0, 1}), tensor(sizes.to_vector()));
  for (int mode = 0; mode < 16; ++mode) {
    const SegmentScanOptions options{mode % 2 == 1, mode / 2 % 2 == 1, tie_rules[mode / 4]};
    CAPTURE(mode);
    const Tensor x = draw.strided({31, 3}, DType::float64, Fill::specials);
    const Tensor g = draw.tensor({31, 3}, DType::float64, Fill::noise);
    const auto check = [&](auto ours, auto scan) {
      const auto f = [&](const Tensor& v) { return ours(v, ids, options); };
      const auto run_by_run = [&](const Tensor& v) {
        Tensors parts = split(v, sizes);
        for (Tensor& part : parts) part = scan(part);
        return concat(parts);
      };
      CHECK(same(f(x) + 0, run_by_run(x) + 0));
      CHECK(has_gradient(f, x, g, about(gradient_of(run_by_run, x, g), 1e-13)));
    };
    check(segment_cumsum, [&](const Tensor& v) { return cumsum(v, 0, {options.exclusive, options.reverse}); });
    check(segment_cummin, [&](const Tensor& v) {
      return cummin(v, 0, {options.exclusive, options.reverse, options.ties});
    });
    check(segment_cummax, [&](const Tensor& v) {
      return cummax(v, 0, {options.exclusive, options.reverse, options.ties});
    });
  }
}

TEST_CASE("of several values for one place the last stays, and only it gets a gradient") {
  const Tensor index = tensor({1, -1, 1, 2});
  const Tensor x = tensor({1.0, 2.0, 3.0});
  const Tensor source = tensor({4.0, 5.0, 6.0, 7.0});
  const Tensor g = tensor({10.0, 20.0, 30.0});
  CHECK(same(scatter(x, index, source, 0), tensor({1.0, 6.0, 7.0})));
  CHECK(has_gradient([&](const Tensor& v) { return scatter(x, index, v, 0); }, source, g,
                     tensor({0.0, 0.0, 20.0, 30.0})));
  CHECK(has_gradient([&](const Tensor& v) { return index_put(v, {index}, source); }, x, g, tensor({10.0, 0.0, 0.0})));
}

TEST_CASE("in scatter_reduce the element of x comes first in a tie, unless it is left out") {
  const Tensor index = tensor({0, 0});
  const auto shares = [&](const ScatterReduceOptions& options) {
    const auto f = [&](const Tensor& v) {
      return scatter_reduce(v[Slice{0, 1}], index, v[Slice{1}], 0, ScatterReduction::max, options);
    };
    return gradient_of(f, ones({3}), tensor({6.F}));
  };
  CHECK(same(shares({}), tensor({2.F, 2.F, 2.F})));
  CHECK(same(shares({.ties = Ties::first}), tensor({6.F, 0.F, 0.F})));
  CHECK(same(shares({.ties = Ties::last}), tensor({0.F, 0.F, 6.F})));
  CHECK(same(shares({.include_self = false}), tensor({0.F, 3.F, 3.F})));
  CHECK(same(shares({.include_self = false, .ties = Ties::first}), tensor({0.F, 6.F, 0.F})));
}

TEST_CASE("an update takes over the memory of a sole owner, and of nothing else") {
  using Update = Tensor (*)(Tensor);
  const Update update = GENERATE(
      as<Update>(),
      [](Tensor x) {
        return scatter(std::move(x), tensor({{1, 1}}), 5, 0);
      },
      [](Tensor x) { return scatter_reduce(std::move(x), tensor({{1}}), 5, 0, ScatterReduction::sum); },
      [](Tensor x) {
        return index_add(std::move(x), tensor({1}), ones({1, 2}), 0);
      },
      [](Tensor x) {
        return index_put(std::move(x), {tensor({1}), tensor({0})}, 5);
      },
      [](Tensor x) { return slice_scatter(std::move(x), 5, 0, 1); });
  const Tensor w = variable(ones({3, 2}));
  Tensor sole = w * 2;
  const float* const memory = sole.data<float>();
  const Tensor reused = update(std::move(sole));
  CHECK(reused.data<float>() == memory);

  const Tensor held = w * 2;
  const Tensor copied = update(held);
  CHECK(same(held, full({3, 2}, 2)));
  CHECK(same(reused, detach(copied)));
  CHECK(same(grad(sum(reused), {w})[0], grad(sum(copied), {w})[0]));

  Tensor viewed = ones({3, 2});
  const Tensor view = viewed[1];
  update(std::move(viewed));
  CHECK(same(view, ones({2})));

  // The rule of exp reads its result.
  CHECK(same(grad(sum(update(exp(w))), {w})[0], grad(sum(update(clone(exp(w)))), {w})[0]));
}

TEST_CASE("backward through a chain of updates clears one gradient in place, but never the caller's") {
  const Tensor w = variable(ones({4}));
  const Tensor first = w * 1;
  const Tensor second = slice_scatter(first, w[0], 0, 1, 2);
  const Tensor last = scatter(scatter(second, tensor({2}), 7, 0), tensor({3}), 7, 0);
  std::vector<const float*> seen;
  const auto note = [&](const Tensor& g) { seen.push_back(g.data<float>()); };
  const auto hooks = std::array{on_grad(first, note), on_grad(second, note)};
  const Tensor g = tensor({1.F, 2.F, 3.F, 4.F});
  CHECK(same(grad(last, {w}, {.grad_output = g})[0], tensor({3.F, 0.F, 0.F, 0.F})));
  CHECK(same(g, tensor({1.F, 2.F, 3.F, 4.F})));
  CHECK(seen.at(0) == seen.at(1));
}

TEST_CASE("scatters and segments name what is wrong with their arguments") {
  const Tensor x = ones({3, 2});
  CHECK(throws<ValueError>([&] { segment_sum(x, tensor({0, 2, 1}), 2); }, {"segment_sum:", "id 2", "2 segments"}));
  CHECK(throws<ValueError>([&] { segment_max(x, tensor({0, -1, 1}), 2); }, {"segment_max:", "id -1"}));
  CHECK(throws<ValueError>([&] { segment_min(x, tensor({0, 0, 0}), -1); }, {"segment_min:", "negative"}));
  CHECK(throws<ShapeError>([&] { segment_mean(x, tensor({0, 1}), 2); }, {"segment_mean:", "[3, 2]", "[2]"}));
  CHECK(throws<DTypeError>([&] { segment_sum(x, ones({3}), 2); }, {"segment_sum:", "ids", "float32"}));
  CHECK(throws<ShapeError>([&] { segment_cumsum(x, tensor({0, 1})); }, {"segment_cumsum:", "[3, 2]", "[2]"}));
  CHECK(throws<ShapeError>([&] { index_add(x, tensor({0}), ones({2}), 0); }, {"index_add:", "[1, 2]", "[2]"}));
  CHECK(throws<ValueError>([&] { index_put(x, {tensor({0}), tensor({2})}, 1); }, {"index_put:", "index 2", "axis 1"}));
  CHECK(throws<ShapeError>([&] { index_put(x, {tensor({true, false})}, 1); }, {"index_put:", "mask", "[2]"}));
  CHECK(throws<ShapeError>([&] { slice_scatter(x, ones({3}), 0, 1); }, {"slice_scatter:", "[3]", "[2, 2]"}));
  CHECK(throws<ValueError>([&] { scatter(zeros({1}, DType::int8), tensor({0}), 300, 0); }, {"scatter:", "300"}));
}

}  // namespace
}  // namespace subgrad::test
