#include <subgrad/core/tensor_access.hpp>

#include <algorithm>
#include <cstring>
#include <ostream>

#include "support/inputs.hpp"

namespace subgrad::test {
namespace {

Strides strides_for(const Shape& shape, Placement placement) {
  Strides strides = shape;
  int64_t stride = placement == Placement::stepped ? 3 : 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = placement == Placement::permuted ? i : shape.size() - 1 - i;
    strides[axis] = placement == Placement::flipped && i % 2 == 0 ? -stride : stride;
    stride *= shape[axis] + (placement == Placement::offset ? 1 : 0);
  }
  return strides;
}

Reals rare_values(DType dtype, Fill fill) {
  if (!is_floating(dtype)) return {lowest(dtype), highest(dtype), lowest(dtype) + 1, highest(dtype) - 1};
  if (fill == Fill::specials) return {nan, -nan, inf, -inf};
  return {nan, inf, -inf, lowest(dtype), highest(dtype), ulp(0, dtype), -ulp(0, dtype)};
}

void fill_with_ties(Reals& values, DType dtype, Draw& draw) {
  // Some inputs stop at zero, so that it is their extreme.
  const int64_t low = lowest(dtype) < 0 && draw.between(0, 3) > 0 ? -2 : 0;
  const int64_t high = low < 0 && draw.between(0, 2) == 0 ? 0 : dtype == DType::boolean ? 1 : 2;
  for (Real& value : values) {
    value = draw.between(low, high);
    if (value == 0 && draw.coin()) value = -0.0;
  }
}

void fill_with_distinct(Reals& values, DType dtype, Draw& draw) {
  const int64_t count = std::ssize(values);
  const int64_t middle = count / 2;
  const Real scale = is_floating(dtype) ? Real{8} / std::max<int64_t>(count, 1) : 1;
  for (int64_t i = 0; i < count; ++i) {
    values[i] = (i - middle) * scale;
    std::swap(values[i], values[draw.between(0, i)]);
  }
}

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

Tensor placed(const Tensor& x, Placement placement) {
  if (x.numel() == 0 || x.rank() == 0) return x;
  if (placement == Placement::broadcast) {
    Strides strides = x.strides();
    strides[0] = 0;
    return detail::view_of(x, {x.shape(), strides});
  }
  const Strides strides = strides_for(x.shape(), placement);
  const std::vector<int64_t> from = offsets_of(x.shape(), x.strides());
  const std::vector<int64_t> to = offsets_of(x.shape(), strides);
  const auto [low, high] = std::minmax_element(to.begin(), to.end());
  const int64_t start = (placement == Placement::offset ? 1 : 0) - *low;
  const int64_t size = start + *high + 1;
  const Tensor storage = detail::uninitialized({size}, x.dtype());
  const Tensor gap = tensor_of({is_floating(x.dtype()) ? nan : highest(x.dtype())}, {}, x.dtype());
  detail::visit_dtype(x.dtype(), [&]<class T>(T) {
    T* elements = reinterpret_cast<T*>(detail::array_of(storage).data);
    const T* source = x.data<T>();
    std::fill_n(elements, size, *gap.data<T>());
    for (size_t i = 0; i < to.size(); ++i) elements[start + to[i]] = source[from[i]];
  });
  return detail::view_of(storage, {x.shape(), strides}, start);
}

// SplitMix64.
uint64_t Draw::bits() {
  uint64_t z = state_ += 0x9e3779b97f4a7c15U;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
  z = (z ^ z >> 27) * 0x94d049bb133111ebU;
  return z ^ z >> 31;
}

double Draw::unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

int64_t Draw::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(unit() * static_cast<double>(high - low + 1));
}

Tensor Draw::tensor(const Shape& shape, DType dtype, Fill fill) {
  Reals values(numel(shape));
  if (fill == Fill::distinct && dtype != DType::boolean) {
    fill_with_distinct(values, dtype, *this);
  } else if (fill == Fill::noise && dtype != DType::boolean) {
    for (Real& value : values) value = is_floating(dtype) ? 8 * Real{unit()} - 4 : static_cast<int64_t>(bits());
  } else {
    fill_with_ties(values, dtype, *this);
  }
  if (fill >= Fill::specials && !values.empty()) {
    // From one to very many, so that slices with none, one and several all occur.
    const Reals rare = rare_values(dtype, fill);
    const int64_t count = 1 + (std::ssize(values) >> between(1, 10));
    for (int64_t i = 0; i < count; ++i) {
      const Real value = one_of(rare);
      values[between(0, std::ssize(values) - 1)] = value;
    }
  }
  return tensor_of(values, shape, dtype);
}

Tensor Draw::strided(const Shape& shape, DType dtype, Fill fill) {
  const Tensor x = tensor(shape, dtype, fill);
  return coin() ? x : placed(x, one_of(std::span(all_placements).subspan(1)));
}

Tensor Draw::partner(const Tensor& x, Fill fill) {
  if (coin()) return strided(x.shape(), x.dtype(), fill);
  Shape shape;
  for (const int64_t size : x.shape()) {
    if (coin()) {
      shape.push_back(size);
    } else if (!shape.empty() || coin()) {
      shape.push_back(1);
    }
  }
  return strided(shape, x.dtype(), fill);
}

Tensor Draw::integers(const Shape& shape, int64_t low, int64_t high, DType dtype) {
  Reals values(numel(shape));
  for (Real& value : values) value = between(low, high);
  return tensor_of(values, shape, dtype);
}

std::vector<int64_t> edge_lengths(int64_t limit) {
  std::vector<int64_t> lengths;
  for (int64_t n = 0; n <= 17; ++n) lengths.push_back(n);
  for (const int64_t edge : {32, 64, 128, 256, 512, 1024, 2048, 16384, 32768, 65536}) {
    if (edge <= limit) lengths.insert(lengths.end(), {edge - 1, edge, edge + 1});
  }
  return lengths;
}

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
