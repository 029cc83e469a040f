#include <subgrad/core/kernels/cpu/elementwise/update.hpp>
#include <subgrad/core/kernels/cpu/isa/float_parts.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
class Statistic {
 public:
  Statistic(std::byte* run, MovingAverage blend)
      : data_(reinterpret_cast<T*>(run)), keep_(splat<T>(blend.keep)), take_(splat<T>(blend.take)) {}

  bool present() const { return data_ != nullptr; }
  Batch<T> kept(Batch<T> x) const { return keep_ * x; }

  // These store the new value of the statistic, and return it.
  Batch<T> blend_in(int64_t i, Batch<T> value) const { return put(i, kept(load(data_ + i)) + take_ * value); }
  /// The weight is applied first, so that the square overflows only if the statistic does.
  Batch<T> blend_in_square(int64_t i, Batch<T> x) const { return put(i, kept(load(data_ + i)) + take_ * x * x); }
  Batch<T> raise_to(int64_t i, Batch<T> value) const {
    const Batch<T> before = load(data_ + i);
    return put(i, xsimd::select(before > value, before, value));
  }

 private:
  Batch<T> put(int64_t i, Batch<T> value) const {
    store(data_ + i, value);
    return value;
  }

  T* data_;
  Batch<T> keep_;
  Batch<T> take_;
};

/// `count` is a whole number of vectors. The branches go one way for the whole loop, and memory sets its pace.
template <class T, UpdateRule rule>
[[gnu::flatten, gnu::noinline]] void update_vectors(const Update& step, std::byte* const* runs, int64_t count) {
  using B = Batch<T>;
  T* const parameter = reinterpret_cast<T*>(runs[0]);
  const T* const gradient = reinterpret_cast<const T*>(runs[gradient_run]);
  const Statistic<T> first(runs[2], rule == UpdateRule::sgd ? step.velocity : step.mean);
  const Statistic<T> square(runs[3], step.square);
  const Statistic<T> third(runs[4], step.velocity);
  const B rate = splat<T>(step.rate), penalty = splat<T>(step.penalty), shrink = splat<T>(step.shrink);
  const B root_scale = splat<T>(step.root_scale), eps = splat<T>(step.eps), zero(T{0});
  const bool penalised = step.penalty != 0;
  const bool nesterov = step.nesterov;

  const auto direction = [&](int64_t i, B g) -> B {
    if constexpr (rule == UpdateRule::sgd) {
      if (!first.present()) return g;
      const B velocity = first.blend_in(i, g);
      return nesterov ? g + first.kept(velocity) : velocity;
    } else if constexpr (rule == UpdateRule::adam) {
      B mean_square = square.blend_in_square(i, g);
      if (third.present()) mean_square = third.raise_to(i, mean_square);
      return first.blend_in(i, g) / (xsimd::sqrt(mean_square) * root_scale + eps);
    } else {
      B spread = square.blend_in_square(i, g);
      if (first.present()) {
        const B mean = first.blend_in(i, g);
        spread -= mean * mean;
        // Under a steady gradient, rounding can take the variance below zero.
        spread = xsimd::select(spread < zero, zero, spread);
      }
      const B scaled = g / (xsimd::sqrt(spread) + eps);
      return third.present() ? third.blend_in(i, scaled) : scaled;
    }
  };
  for (int64_t i = 0; i < count; i += lanes<T>) {
    const B x = load(parameter + i);
    const B g = penalised ? load(gradient + i) + penalty * x : load(gradient + i);
    store<T>(parameter + i, x * shrink - rate * direction(i, g));
  }
}

/// The tail runs as a padded vector through the same code, so that an element's result does not depend on its place.
template <class T, UpdateRule rule>
void update_run(const Update& step, std::byte* const* runs, int64_t count) {
  const int64_t whole = count / lanes<T> * lanes<T>;
  update_vectors<T, rule>(step, runs, whole);
  if (whole == count) return;
  const size_t start = whole * sizeof(T);
  const size_t bytes = (count - whole) * sizeof(T);
  T spare[update_runs][lanes<T>] = {};
  std::byte* tails[update_runs] = {};
  for (size_t i = 0; i < update_runs; ++i) {
    if (runs[i] != nullptr) tails[i] = static_cast<std::byte*>(std::memcpy(spare[i], runs[i] + start, bytes));
  }
  update_vectors<T, rule>(step, tails, lanes<T>);
  for (size_t i = 0; i < update_runs; ++i) {
    if (i != gradient_run && runs[i] != nullptr) std::memcpy(runs[i] + start, spare[i], bytes);
  }
}

}  // namespace

template <>
UpdateLoop update_loop<this_isa>(UpdateRule rule, DType compute) {
  return visit_float(compute, [&]<class T>(T) -> UpdateLoop {
    if (rule == UpdateRule::sgd) return update_run<T, UpdateRule::sgd>;
    return rule == UpdateRule::adam ? update_run<T, UpdateRule::adam> : update_run<T, UpdateRule::rmsprop>;
  });
}

}  // namespace subgrad::detail::kernels::cpu
