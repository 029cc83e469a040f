#pragma once

// Turns a lambda over batches into a `MapLoop`.

#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// An input of a loop. A repeated one points at a vector of its value and steps by 0, so that one loop
/// serves every mix of runs and single values.
template <class T>
class MapSource {
 public:
  MapSource(const MapInput& input, T* spare)
      : data_(static_cast<const T*>(input.data)), step_(input.repeated ? 0 : lanes<T>) {
    if (input.repeated) store(spare, Batch<T>(*std::exchange(data_, spare)));
  }

  Batch<T> next() { return load(std::exchange(data_, data_ + step_)); }
  Batch<T> last(int64_t count) const { return step_ == 0 ? load(data_) : load_partial(data_, count); }

 private:
  const T* data_;
  int64_t step_;
};

/// The tail runs as a padded vector through the same code, so that an element's result does not depend on its place.
template <class T, class F, size_t... I>
[[gnu::flatten]] int64_t map_with(void* destination, const MapInput* inputs, int64_t count) {
  T* const out = static_cast<T*>(destination);
  T spare[sizeof...(I)][lanes<T>];
  MapSource<T> sources[] = {{inputs[I], spare[I]}...};
  int64_t i = 0;
  // A smooth function is a long chain of dependent steps, so two of them are left for the compiler to interleave.
  for (; i + 2 * lanes<T> <= count; i += 2 * lanes<T>) {
    const Batch<T> first = F{}(sources[I].next()...);
    const Batch<T> second = F{}(sources[I].next()...);
    store<T>(out + i, first);
    store<T>(out + i + lanes<T>, second);
  }
  if (i + lanes<T> <= count) store<T>(out + std::exchange(i, i + lanes<T>), F{}(sources[I].next()...));
  if (i < count) store_partial<T>(out + i, F{}(sources[I].last(count - i)...), count - i);
  return 0;
}

template <class T, class F, size_t... I>
MapLoop map_loop_of(std::index_sequence<I...> /*inputs*/) {
  return map_with<T, F, I...>;
}

/// The loop over `f`, a lambda without captures that takes `Inputs` batches, for float32 or float64.
template <size_t Inputs, class F>
MapLoop float_loop(DType compute, F /*f*/) {
  return visit_float(compute, []<class T>(T) { return map_loop_of<T, F>(std::make_index_sequence<Inputs>()); });
}

/// Likewise for all four compute dtypes.
template <size_t Inputs, class F>
MapLoop number_loop(DType compute, F /*f*/) {
  return visit_compute(compute, []<class T>(T) { return map_loop_of<T, F>(std::make_index_sequence<Inputs>()); });
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
