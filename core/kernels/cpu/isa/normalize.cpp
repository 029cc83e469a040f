// One algorithm for layer, RMS and batch norms. They differ in how the elements of a group lie in memory.

#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/isa/standardizer.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// One vector of a group.
template <class T>
struct Place {
  int64_t at;
  int64_t col;
  Mask<T> mask;

  Batch<T> read(const T* x) const { return mask.load(x + at); }
  void write(T* out, Batch<T> x) const { mask.store(out + at, x); }
};

/// A sum in each lane. It moves to double precision before it grows long.
template <class T>
class LaneSums {
 public:
  static constexpr int64_t parts = Widened<double, T>::parts;

  LaneSums() {
    for (Batch<double>& total : totals_) total = Batch<double>(0.0);
  }
  void add(Batch<T> x) {
    recent_ += x;
    if (++count_ % 16 == 0) flush();
  }
  const Batch<double>* totals() {
    flush();
    return totals_;
  }

 private:
  void flush() {
    const Widened<double, T> wide(recent_);
    for (int part = 0; part < parts; ++part) totals_[part] += wide.part[part];
    recent_ = Batch<T>(T{0});
  }

  Batch<T> recent_ = Batch<T>(T{0});
  Batch<double> totals_[parts];
  unsigned count_ = 0;
};

/// One group, as runs along the inner axis. What belongs to the group stands in every lane.
template <class T>
struct Runs {
  static constexpr int64_t groups = 1;
  AroundAxis shape;
  int64_t group;

  template <class F>
  void each(F f) const {
    for (int64_t run = 0; run < shape.outer; ++run) {
      const int64_t start = (run * shape.size + group) * shape.inner;
      each_vector<T>(shape.inner, [&](int64_t col, Mask<T> mask) { f(Place<T>{start + col, col, mask}); });
    }
  }
  Batch<T> get(const T* values) const { return Batch<T>(values[group]); }
  void put(T* values, Batch<T> x) const { values[group] = first_lane(x); }
  Batch<T> total(LaneSums<T>& sums) const {
    const Batch<double>* totals = sums.totals();
    const Batch<double> both = LaneSums<T>::parts == 2 ? totals[0] + totals[1] : totals[0];
    return Batch<T>(static_cast<T>(first_lane(fold_lanes<Sum>(both))));
  }
};

/// Without an inner axis: neighbouring groups, one in each lane.
template <class T>
struct Columns {
  static constexpr int64_t groups = lanes<T>;
  AroundAxis shape;
  int64_t group;
  Mask<T> mask = Mask<T>::first(shape.size - group);

  template <class F>
  void each(F f) const {
    for (int64_t row = 0; row < shape.outer; ++row) f(Place<T>{row * shape.size + group, 0, mask});
  }
  Batch<T> get(const T* values) const { return mask.load(values + group); }
  void put(T* values, Batch<T> x) const { mask.store(values + group, x); }
  Batch<T> total(LaneSums<T>& sums) const {
    const Batch<double>* totals = sums.totals();
    T narrow[lanes<T>];
    for (int part = 0; part < LaneSums<T>::parts; ++part) store_as(narrow + part * lanes<double>, totals[part]);
    return load(narrow);
  }
};

template <class T>
struct Pair {
  Batch<T> first;
  Batch<T> second;
};

/// The totals over a group of the two vectors that `f(place)` returns.
template <class T, class Group, class F>
Pair<T> totals_of(const Group& group, F f) {
  LaneSums<T> first;
  LaneSums<T> second;
  group.each([&](Place<T> place) {
    const Pair<T> terms = f(place);
    first.add(place.mask.select(terms.first, Batch<T>(T{0})));
    second.add(place.mask.select(terms.second, Batch<T>(T{0})));
  });
  return {group.total(first), group.total(second)};
}

template <class T>
Batch<T> inverse_count(const Normalization& norm) {
  return Batch<T>(T{1} / static_cast<T>(norm.shape.outer * norm.shape.inner));
}

template <class T, class Group>
void measure(const Normalization& norm, const Group& group) {
  using B = Batch<T>;
  const auto* const x = static_cast<const T*>(norm.x);
  const B zero(T{0});
  const B per_count = inverse_count<T>(norm);
  const bool centres = norm.source == Statistics::moments;
  // Deviations from a rough mean are exact for data far from zero, and their own mean corrects it.
  const B coarse = centres ? totals_of<T>(
                                 group,
                                 [&](Place<T> place) {
                                   return Pair<T>{place.read(x), zero};
                                 }).first *
                                 per_count
                           : zero;
  const Pair<T> totals = totals_of<T>(group, [&](Place<T> place) {
    const B deviation = place.read(x) - coarse;
    return Pair<T>{deviation, deviation * deviation};
  });
  const B fine = centres ? totals.first * per_count : zero;
  const B variance = totals.second * per_count - fine * fine;
  auto* const statistics = static_cast<T*>(norm.statistics);
  group.put(statistics, coarse);
  group.put(statistics + norm.shape.size, fine);
  group.put(statistics + 2 * norm.shape.size, xsimd::select(variance < zero, zero, variance));
}

/// Measures one group again, in a type whose exponents hold the squares of any values of `T`.
template <class T>
[[gnu::noinline]] void measure_widely(const Normalization& norm, int64_t group) {
  using Wider = std::conditional_t<is_single<T>, double, long double>;
  const AroundAxis shape = norm.shape;
  const auto mean_of = [&](auto term) {
    Wider total = 0;
    for (int64_t run = 0; run < shape.outer; ++run) {
      const T* const x = static_cast<const T*>(norm.x) + (run * shape.size + group) * shape.inner;
      for (int64_t col = 0; col < shape.inner; ++col) total += term(Wider{x[col]});
    }
    return total / static_cast<Wider>(shape.outer * shape.inner);
  };
  const bool centres = norm.source == Statistics::moments;
  const T coarse = centres ? static_cast<T>(mean_of([](Wider x) { return x; })) : 0;
  const Wider fine = centres ? mean_of([&](Wider x) { return x - coarse; }) : 0;
  const Wider variance = mean_of([&](Wider x) { return (x - coarse - fine) * (x - coarse - fine); });
  T* const statistics = static_cast<T*>(norm.statistics) + group;
  statistics[0] = coarse;
  statistics[shape.size] = static_cast<T>(fine);
  statistics[2 * shape.size] = static_cast<T>(variance);
  statistics[3 * shape.size] = static_cast<T>(2 / __builtin_sqrtl(variance + norm.eps));
}

/// Fills in the last of the statistics, and measures again where a sum has overflowed or the squares have underflowed.
template <class T, class Group>
void find_scale(const Normalization& norm, const Group& group) {
  auto* const statistics = static_cast<T*>(norm.statistics);
  const Batch<T> spread = group.get(statistics + 2 * norm.shape.size) + splat<T>(norm.eps);
  group.put(statistics + 3 * norm.shape.size, splat<T>(2) / xsimd::sqrt(spread));
  constexpr T least_spread = std::numeric_limits<T>::min() * 4;
  const auto serves = (spread >= splat<T>(least_spread)) & (spread < splat<T>(infinity<T>));
  if (xsimd::all(serves) || norm.source == Statistics::given) return;
  for (int64_t lane = 0; lane < least(Group::groups, norm.shape.size - group.group); ++lane) {
    if (!(raw(spread)[lane] >= least_spread && raw(spread)[lane] < infinity<T>))
      measure_widely<T>(norm, group.group + lane);
  }
}

template <class T, class Group, bool AlongInner>
[[gnu::flatten]] void forward_groups(const Normalization norm, T* y, const T* bias, int64_t begin, int64_t end) {
  const auto* const x = static_cast<const T*>(norm.x);
  const auto* const weight = static_cast<const T*>(norm.weight);
  // Short groups are measured several at a time, so that one's long chain of dependent steps overlaps the next one's.
  const int64_t step = norm.shape.outer * norm.shape.inner <= 1024 ? 8 * Group::groups : Group::groups;
  for (int64_t first = begin; first < end; first += step) {
    const int64_t last = least(first + step, end);
    for (int64_t index = first; index < last; index += Group::groups) {
      if (norm.source != Statistics::given) measure<T>(norm, Group{norm.shape, index});
      find_scale<T>(norm, Group{norm.shape, index});
    }
    for (int64_t index = first; index < last; index += Group::groups) {
      const Group group{norm.shape, index};
      const Standardizer<T> standardized(norm, group);
      const Pair<T> own = AlongInner ? Pair<T>{} : Pair<T>{group.get(weight), group.get(bias)};
      group.each([&](Place<T> place) {
        const Pair<T> affine =
            AlongInner ? Pair<T>{place.mask.load(weight + place.col), place.mask.load(bias + place.col)} : own;
        place.write(y, mul_add(standardized(place.read(x)), affine.first, affine.second));
      });
    }
  }
}

template <class T, class Group, bool AlongInner>
[[gnu::flatten]] void backward_groups(const Normalization norm, T* dx, T* dweight, const T* g, int64_t begin,
                                      int64_t end) {
  using B = Batch<T>;
  const auto* const x = static_cast<const T*>(norm.x);
  const auto* const weight = static_cast<const T*>(norm.weight);
  T* const dbias = dweight + (AlongInner ? norm.shape.inner : norm.shape.size);
  if (AlongInner) std::memset(dweight, 0, 2 * norm.shape.inner * sizeof(T));
  const B per_count = inverse_count<T>(norm);
  for (int64_t index = begin; index < end; index += Group::groups) {
    const Group group{norm.shape, index};
    const Standardizer<T> standardized(norm, group);
    // A weight for the whole group waits until the end, so that the totals are the parameters' gradients too.
    const auto weighted = [&](Place<T> place) {
      return AlongInner ? place.read(g) * place.mask.load(weight + place.col) : place.read(g);
    };
    const Pair<T> totals = totals_of<T>(group, [&](Place<T> place) {
      return Pair<T>{weighted(place), weighted(place) * standardized(place.read(x))};
    });
    if (!AlongInner) {
      group.put(dbias, totals.first);
      group.put(dweight, totals.second);
    }
    const B scale = AlongInner ? standardized.scale() : standardized.scale() * group.get(weight);
    const B offset = norm.source == Statistics::moments ? totals.first * per_count : B(T{0});
    const B slope = totals.second * per_count;
    group.each([&](Place<T> place) {
      const B unit = standardized(place.read(x));
      const B direct = weighted(place);
      if (AlongInner) {
        const B upstream = place.read(g);
        place.mask.store(dweight + place.col, mul_add(upstream, unit, place.mask.load(dweight + place.col)));
        place.mask.store(dbias + place.col, upstream + place.mask.load(dbias + place.col));
      }
      place.write(dx, (norm.source == Statistics::given ? direct : direct - offset - unit * slope) * scale);
    });
  }
}

template <class T>
void forward(const Normalization& norm, void* y, const void* bias, int64_t begin, int64_t end) {
  const auto loop = norm.along_inner       ? forward_groups<T, Runs<T>, true>
                    : norm.shape.inner > 1 ? forward_groups<T, Runs<T>, false>
                                           : forward_groups<T, Columns<T>, false>;
  loop(norm, static_cast<T*>(y), static_cast<const T*>(bias), begin, end);
}

template <class T>
void backward(const Normalization& norm, void* dx, void* terms, const void* gradient, int64_t begin, int64_t end) {
  const auto loop = norm.along_inner       ? backward_groups<T, Runs<T>, true>
                    : norm.shape.inner > 1 ? backward_groups<T, Runs<T>, false>
                                           : backward_groups<T, Columns<T>, false>;
  loop(norm, static_cast<T*>(dx), static_cast<T*>(terms), static_cast<const T*>(gradient), begin, end);
}

}  // namespace

template <>
NormalizeLoops normalize_loops<this_isa>(DType compute) {
  return visit_float(compute, []<class T>(T) { return NormalizeLoops{forward<T>, backward<T>}; });
}

}  // namespace subgrad::detail::kernels::cpu
