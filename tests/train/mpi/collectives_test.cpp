// Each collective is held to the ops of one process on the whole tensor. Small whole numbers keep sums exact.

#include "ranks.hpp"

using namespace subgrad;
using namespace subgrad::test;
using mpi::Group;
using mpi::Reduce;
using mpi::Sharded;

namespace {

/// Where to cut `length` into a piece for each rank; some are empty.
std::vector<int64_t> random_sizes(Draw& draw, int64_t length, int ranks) {
  std::vector<int64_t> sizes(ranks);
  for (int64_t& size : sizes) length -= size = draw.between(0, length);
  sizes[draw.between(0, ranks - 1)] += length;
  return sizes;
}

/// Sums of zeros differ in sign with their order.
Tensor unsigned_zeros(const Tensor& x) { return is_floating(x.dtype()) ? where(x == 0, 0, detach(x)) : x; }

Verdict close(const Tensor& actual, const Tensor& expected) {
  if (!is_floating(expected.dtype())) return same(actual, expected);
  const bool finite = all(isfinite(expected)).item<bool>();
  if (!finite) return same(unsigned_zeros(actual), unsigned_zeros(expected));
  return same(detach(actual), about(detach(expected), 2 * ulp(1, expected.dtype())));
}

using Cut = std::function<Tensor(const Tensor& whole, int rank)>;
using Collective = std::function<Tensor(const Tensor&)>;

/// `collective` on this rank's `cut` of `values` gives `reference(values, rank)`. With another upstream gradient on
/// each rank, its gradient is that of the sum of the ranks' losses.
void check_collective(const Group& group, Draw& draw, const Tensor& values, const Cut& cut,
                      const Collective& collective, const Cut& reference, bool exact = false) {
  const bool floating = is_floating(values.dtype());
  const Tensor piece = cut(values, group.rank());
  const Tensor x = floating ? variable(piece) : piece;
  const Tensor y = collective(x);
  const Tensor expected = reference(values, group.rank());
  CHECK((exact ? same(detach(y), expected) : close(y, expected)));
  if (!floating) return;

  const Tensor whole = variable(cast(values, DType::float64));
  for (int rank = 0; rank < group.size(); ++rank) {
    const Tensor result = reference(whole, rank);
    const Tensor upstream = draw.integers(result.shape(), -3, 3, DType::float64);
    result.backward({.grad_output = upstream});
    if (rank == group.rank()) y.backward({.grad_output = cast(upstream, y.dtype())});
  }
  CHECK(close(x.grad(), cast(cut(whole.grad(), group.rank()), x.dtype())));
}

Tensor row(const Tensor& stacked, int rank) { return stacked[rank]; }

}  // namespace

TEST_CASE("collectives over stacked tensors match one process, in every dtype") {
  on_all_ranks([](const Group& group) {
    Draw draw(1);
    const int root = group.size() - 1;
    for (const DType dtype : all_dtypes) {
      const Shape shape = draw.one_of(std::vector<Shape>{{group.size()}, {group.size(), 0}, {group.size(), 5, 7}});
      for (const Shape& each : {shape, Shape{group.size(), 29}}) {
        const Tensor values = draw.strided(each, dtype, Fill::ties);
        CAPTURE(dtype, each);
        const auto check = [&](const Collective& collective, const Cut& reference) {
          check_collective(group, draw, values, row, collective, reference);
        };
        check([&](const Tensor& x) { return mpi::all_reduce(group, x); },
              [](const Tensor& w, int) { return sum(w, 0); });
        check([&](const Tensor& x) { return mpi::all_reduce(group, x, Reduce::mean); },
              [](const Tensor& w, int) { return mean(w, 0); });
        check([&](const Tensor& x) { return mpi::broadcast(group, x, root); },
              [&](const Tensor& w, int) { return w[root]; });
        const mpi::RankScanOptions scan{draw.coin(), draw.coin()};
        check([&](const Tensor& x) { return mpi::cumsum_over_ranks(group, x, scan); },
              [&](const Tensor& w, int rank) {
                return cumsum(w, 0, {scan.exclusive, scan.reverse})[rank];
              });
        if (each.size() == 1) continue;
        const Ints sizes = random_sizes(draw, each.back(), group.size());
        check([&](const Tensor& x) { return mpi::reduce_scatter(group, x, -1, {sizes}); },
              [&](const Tensor& w, int rank) { return split(sum(w, 0), sizes, -1)[rank]; });
      }
    }
  });
}

TEST_CASE("min and max over ranks keep the rules for ties, NaNs and signed zeros") {
  on_all_ranks([](const Group& group) {
    Draw draw(2);
    for (const DType dtype : all_dtypes) {
      const Tensor values = draw.strided({group.size(), 150}, dtype, Fill::specials);
      const Ties ties = tie_rules[static_cast<size_t>(dtype) % tie_rules.size()];
      CAPTURE(dtype, name_of(ties));
      for (const Reduce how : {Reduce::min, Reduce::max}) {
        check_collective(
            group, draw, values, row, [&](const Tensor& x) { return mpi::all_reduce(group, x, how, {ties}); },
            [&](const Tensor& w, int) { return (how == Reduce::min ? reduce_min : reduce_max)(w, 0, {.ties = ties}); },
            true);
      }
    }
  });
}

TEST_CASE("ops on uneven and empty shards give the values and gradients of the whole tensor") {
  on_all_ranks([](const Group& group) {
    Draw draw(3);
    const std::vector<Ints> choices{{0, 1, 2}, {0}, {1}, {2}, {0, 2}, {1, 2}, {}};
    for (int trial = 0; trial < 40; ++trial) {
      const DType dtype = trial < 10 ? all_dtypes[trial] : draw.one_of(float_dtypes);
      const Shape shape{draw.between(1, 4), draw.between(0, 6), draw.between(1, 3)};
      const int64_t axis = draw.between(0, 2);
      const Ints sizes = random_sizes(draw, shape[axis], group.size());
      const Ints axes = draw.one_of(choices);
      const Ties ties = tie_rules[trial % tie_rules.size()];
      const ScanOptions scan{draw.coin(), draw.coin()};
      const int64_t scanned = draw.coin() ? axis : draw.between(0, 2);
      const Tensor numbers = draw.strided(shape, dtype, Fill::ties);
      const Tensor specials = draw.strided(shape, dtype, draw.coin() ? Fill::specials : Fill::ties);
      CAPTURE(trial, dtype, shape, axis, sizes, axes, name_of(ties));

      const Cut cut = [&](const Tensor& w, int rank) { return split(w, sizes, axis)[rank]; };
      const bool crosses = std::ranges::count(axes, axis) > 0;
      const auto seen_by = [&](int rank, const Tensor& y) { return crosses ? y : cut(y, rank); };
      const auto sharded = [&](const Tensor& x) { return Sharded(group, x, axis); };
      const auto check = [&](const Tensor& values, const Collective& collective, const Cut& reference) {
        check_collective(group, draw, values, cut, collective, reference, &values == &specials);
      };
      check(
          specials, [&](const Tensor& x) { return mpi::all_gather(group, x, axis); },
          [](const Tensor& w, int) { return clone(w); });
      check(
          specials,
          [&](const Tensor& x) {
            return mpi::reduce_min(sharded(x), axes, {true, ties});
          },
          [&](const Tensor& w, int rank) {
            return seen_by(rank, reduce_min(w, axes, {true, ties}));
          });
      check(
          specials, [&](const Tensor& x) { return mpi::reduce_max(sharded(x), all_axes, {.ties = ties}); },
          [&](const Tensor& w, int) { return reduce_max(w, all_axes, {.ties = ties}); });
      check(
          numbers, [&](const Tensor& x) { return mpi::sum(sharded(x), axes, {true}); },
          [&](const Tensor& w, int rank) { return seen_by(rank, sum(w, axes, {true})); });
      check(
          numbers, [&](const Tensor& x) { return mpi::mean(sharded(x), axes, {true}); },
          [&](const Tensor& w, int rank) { return seen_by(rank, mean(w, axes, {true})); });
      check(
          numbers, [&](const Tensor& x) { return mpi::cumsum(sharded(x), scanned, scan); },
          [&](const Tensor& w, int rank) { return cut(cumsum(w, scanned, scan), rank); });
    }
  });
}

TEST_CASE("a cumsum across ranks keeps an infinity out of the sums that do not hold it") {
  on_all_ranks([](const Group& group) {
    const Tensor whole = tensor({1.0, 2.0, inf, 4.0});
    const Sharded x(group, mpi::shard_of(group, whole));
    CHECK(same(mpi::all_gather(group, mpi::cumsum(x, 0, {.exclusive = true})), tensor({0.0, 1.0, 3.0, inf})));
    CHECK(same(mpi::all_gather(group, mpi::cumsum(x, 0, {.reverse = true})), tensor({inf, inf, inf, 4.0})));
  });
}

TEST_CASE("half types are added up in float32") {
  on_all_ranks([](const Group& group) {
    const Tensor large = full({3}, 60000, DType::float16);
    CHECK(same(mpi::all_reduce(group, large, Reduce::mean), large));
    CHECK(same(mpi::mean(Sharded(group, large)), large[0]));
  });
}

TEST_CASE("collectives have second derivatives") {
  on_all_ranks([](const Group& group) {
    const Tensor values = Draw(4).tensor({group.size(), 6}, DType::float64, Fill::noise);
    const auto curvature = [](const Tensor& loss, const Tensor& x) {
      return grad(sum(sin(grad(loss, {x}, {.create_graph = true})[0])), {x})[0];
    };
    const Tensor x = variable(values[group.rank()]);
    const Tensor mixed = sin(mpi::all_reduce(group, x)) + sin(mpi::broadcast(group, x)) +
                         sin(mpi::all_reduce(group, x, Reduce::max)) + sin(mpi::cumsum_over_ranks(group, x));
    const Tensor spread = mpi::all_gather(group, sin(mpi::reduce_scatter(group, mixed * x)));
    const Tensor w = variable(values);
    const Tensor whole = sin(sum(w, 0)) + sin(w[0]) + sin(reduce_max(w, 0)) + sin(cumsum(w, 0));
    const Tensor expected = curvature(sum(sin(sum(whole * w, 0)) * w), w)[group.rank()];
    CHECK(same(curvature(sum(spread * x), x), about(expected, 1e-10)));
  });
}

TEST_CASE("metrics cover all ranks, and leave out what has no weight") {
  on_all_ranks([](const Group& group) {
    const int n = group.size();
    CHECK(group.sum(group.rank() + 1) == n * (n + 1) / 2.0);
    CHECK(group.mean(group.rank() + 1, group.rank() + 1) == Approx((2 * n + 1) / 3.0));
    CHECK((group.is_root() ? group.mean(5, 2) : group.mean(test::nan, 0)) == 5);
  });
}

TEST_CASE("bad arguments are refused before anything is sent") {
  on_all_ranks([](const Group& group) {
    const Tensor x = ones({4});
    CHECK(throws<ValueError>([&] { mpi::broadcast(group, x, 3); }, {"mpi::broadcast", "no rank 3"}));
    CHECK(throws<AxisError>([&] { mpi::all_gather(group, x, 1); }, {"mpi::all_gather", "axis 1"}));
    CHECK(throws<ShapeError>([&] { mpi::reduce_scatter(group, x, 0, {Ints{5, -1}}); }, {"[5, -1]"}));
    CHECK(throws<ValueError>([&] { group.mean(1, -1); }, {"weight", "-1"}));
  });
}

TEST_CASE("ranks that disagree all throw, and can go on") {
  on_all_ranks([](const Group& group) {
    if (group.size() == 1) return;
    const bool odd = group.rank() == 1;
    const Tensor x = ones({2, 3});
    const auto disagree = throws<MpiError>;
    CHECK(
        disagree([&] { mpi::all_reduce(group, odd ? transpose(x) : x); }, {"rank 1: all_reduce", "[3, 2]", "[2, 3]"}));
    CHECK(disagree([&] { mpi::all_reduce(group, odd ? cast(x, DType::int32) : x); }, {"int32", "float32"}));
    CHECK(disagree([&] { mpi::all_reduce(group, odd ? variable(x) : x); }, {"rank 1: all_reduce (sum) of tracked"}));
    CHECK(disagree([&] { mpi::all_reduce(group, x, odd ? Reduce::min : Reduce::max); }, {"min", "max"}));
    CHECK(disagree([&] { mpi::broadcast(group, x, odd ? 1 : 0); }, {"rank 1: broadcast from rank 1"}));
    CHECK(disagree([&] { mpi::all_gather(group, odd ? ones({2, 4}) : x); }, {"[*, 4]", "[*, 3]"}));

    const Tensor first = mpi::all_reduce(group, variable(x));
    const Tensor second = mpi::all_reduce(group, variable(x));
    CHECK(disagree([&] { sum(odd ? first : second).backward(); }, {"rank 1: the backward of mpi::all_reduce"}));
    CHECK(group.sum(1) == group.size());
  });
}
