
#include <ostream>

#include "support/inputs.hpp"

namespace subgrad::test {
namespace {

struct Site {
  Shape shape;
  Ints axes;
};

void add_edge_sites(std::vector<Site>& sites, Draw& draw) {
  for (const int64_t n : edge_lengths()) {
    sites.push_back({{n}, {0}});
    const auto add_both_ways = [&](int64_t m) {
      for (const int64_t axis : {0, 1}) sites.insert(sites.end(), {{{n, m}, {axis}}, {{m, n}, {axis}}});
    };
    add_both_ways(n > 4096 ? 2 + n % 2 : draw.between(2, 9));
    if (n < 4096) add_both_ways(n < 200 ? draw.between(33, 70) : draw.between(16, 20));
  }
  // Each short side against enough of the other for whole blocks.
  for (int64_t n = 1; n <= 17; ++n) {
    const int64_t m = draw.between(2049, 2400);
    sites.insert(sites.end(), {{{m, n}, {0}}, {{m, n}, {1}}, {{3, m / 8, n}, {1}}});
  }
  sites.insert(sites.end(), {{{257, 513}, {0}}, {{513, 257}, {1}}, {{40, 50, 41}, {0, 2}}, {{5, 130, 131}, {1}}});
}

void add_random_sites(std::vector<Site>& sites, Draw& draw) {
  constexpr std::array<int64_t, 12> sizes{0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 9, 17};
  for (int i = 0; i < 120; ++i) {
    Site site;
    const int64_t rank = draw.between(2, 5);
    const int64_t first = draw.between(0, rank - 1);
    site.axes.push_back(first);
    for (int64_t axis = 0; axis < rank; ++axis) {
      site.shape.push_back(draw.one_of(sizes));
      if (axis != first && draw.coin()) site.axes.push_back(draw.coin() ? axis : axis - rank);
    }
    sites.push_back(site);
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Trial& trial) {
  const Tensor& x = trial.x;
  return out << x.dtype() << x.shape() << " with strides " << x.strides() << ", axes " << trial.axes << '\n' << x;
}

void for_each_trial(std::span<const DType> dtypes, std::span<const Fill> fills,
                    detail::FunctionRef<void(const Trial&)> body) {
  Draw draw(1);
  std::vector<Site> sites;
  add_edge_sites(sites, draw);
  add_random_sites(sites, draw);
  for (const Site& site : sites) {
    const auto run = [&](DType dtype, bool dense) {
      const Tensor x = draw.tensor(site.shape, dtype, draw.one_of(fills));
      body({dense ? x : placed(x, draw.one_of(std::span(all_placements).subspan(1))), site.axes, draw});
    };
    const int64_t size = numel(site.shape);
    if (size <= 600) {
      for (const DType dtype : dtypes) {
        for (const bool dense : {true, false}) run(dtype, dense);
      }
    } else {
      // float32 on dense memory is what most programs run, so it has the most turns.
      const bool plain = size <= 20000 || draw.coin();
      if (plain) run(DType::float32, true);
      if (size <= 20000 || !plain) {
        const bool dense = draw.coin();
        run(draw.one_of(dtypes), dense);
      }
    }
  }
}

}  // namespace subgrad::test
