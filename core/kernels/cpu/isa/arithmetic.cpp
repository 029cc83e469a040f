#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
Batch<T> only_where(xsimd::batch_bool<T> condition, Batch<T> x) {
  return xsimd::select(condition, x, Batch<T>(T{0}));
}

/// 1 or 0 from a comparison of raw vectors. xsimd 8.1 gets some comparisons of int64 wrong on SSE2.
template <class B, class Mask>
B truth(Mask condition) {
  using T = typename B::value_type;
  return from_raw<T>(condition ? raw(B(T{1})) : raw(B(T{0})));
}

/// `ahead` is where x beats y as numbers. A NaN beats every number, and ties with another NaN.
template <class T>
Batch<T> pass_winner(xsimd::batch_bool<T> ahead, Batch<T> x, Batch<T> y, Batch<T> g, Batch<T> share) {
  if (xsimd::all((x < y) | (x > y))) return only_where(ahead, g);
  const Batch<T> at_tie = only_where(share != Batch<T>(T{0}), g * share);
  const Batch<T> of_number = xsimd::select(ahead, g, only_where(x == y, at_tie));
  return xsimd::select(xsimd::isnan(x), xsimd::select(xsimd::isnan(y), at_tie, g), of_number);
}

template <class T>
int64_t pass_extreme(void* destination, const MapInput* inputs, int64_t count) {
  T* const out = static_cast<T*>(destination);
  T spare[3][lanes<T>];
  MapSource<T> x(inputs[0], spare[0]);
  MapSource<T> extreme(inputs[1], spare[1]);
  MapSource<T> g(inputs[2], spare[2]);
  const auto is_hit = [](Batch<T> value, Batch<T> best) { return (value == best) | xsimd::isnan(value); };
  const Batch<T> one(T{1});
  Batch<T> hits(T{0});  // exact, since a call covers far fewer than 2^24 elements
  int64_t i = 0;
  for (; i + lanes<T> <= count; i += lanes<T>) {
    const auto hit = is_hit(x.next(), extreme.next());
    hits += only_where(hit, one);
    store(out + i, only_where(hit, g.next()));
  }
  if (const int64_t left = count - i; left > 0) {
    const auto hit = is_hit(x.last(left), extreme.last(left)) & first_lanes<T>(left);
    hits += only_where(hit, one);
    store_partial(out + i, only_where(hit, g.last(left)), left);
  }
  return static_cast<int64_t>(first_lane(fold_lanes<Sum>(hits)));
}

/// It starts from the nearer end, so that both ends are exact.
template <class T>
Batch<T> lerp(Batch<T> start, Batch<T> end, Batch<T> weight) {
  const auto is_early = weight < Batch<T>(T{0.5});
  return xsimd::select(is_early, start, end) + xsimd::select(is_early, weight, weight - Batch<T>(T{1})) * (end - start);
}

template <class T>
Batch<T> shifted(Batch<T> x, Batch<T> count, bool left) {
  using Bits = Raw<std::make_unsigned_t<T>>;
  constexpr int last = 8 * sizeof(T) - 1;
  const auto places = __builtin_bit_cast(Bits, raw(count));
  if (left) return from_raw<T>(places > last ? Bits{} : __builtin_bit_cast(Bits, raw(x)) << (places & last));
  return from_raw<T>(raw(x) >> (places > last ? Raw<T>{} + last : raw(count)));
}

/// The loop over `f` of two batches of int32 or int64.
template <class F>
MapLoop integer_loop(DType compute, F /*f*/) {
  return compute == DType::int32 ? map_with<int32_t, F, 0, 1> : map_with<int64_t, F, 0, 1>;
}

template <class F>
MapLoop extreme_loop(DType compute) {
  using Combine = decltype([](auto x, auto y) { return F::combine(x, y); });
  if (compute == DType::int8) return map_with<int8_t, Combine, 0, 1>;
  return compute == DType::uint8 ? map_with<uint8_t, Combine, 0, 1> : number_loop<2>(compute, Combine());
}

}  // namespace

template <>
MapLoop arithmetic_loop<this_isa>(Elementwise op, DType compute) {
  switch (op) {
    case Elementwise::add:
      return number_loop<2>(compute, [](auto x, auto y) { return x + y; });
    case Elementwise::sub:
      return number_loop<2>(compute, [](auto x, auto y) { return x - y; });
    case Elementwise::mul:
      return number_loop<2>(compute, []<class T>(Batch<T> x, Batch<T> y) { return from_raw<T>(raw(x) * raw(y)); });
    case Elementwise::neg:
      return number_loop<1>(compute, []<class T>(Batch<T> x) { return from_raw<T>(-raw(x)); });
    case Elementwise::minimum:
      return extreme_loop<Min>(compute);
    case Elementwise::maximum:
      return extreme_loop<Max>(compute);
    case Elementwise::equal:
      return number_loop<2>(compute, []<class B>(B x, B y) { return truth<B>(raw(x) == raw(y)); });
    case Elementwise::not_equal:
      return number_loop<2>(compute, []<class B>(B x, B y) { return truth<B>(raw(x) != raw(y)); });
    case Elementwise::less:
      return number_loop<2>(compute, []<class B>(B x, B y) { return truth<B>(raw(x) < raw(y)); });
    case Elementwise::less_equal:
      return number_loop<2>(compute, []<class B>(B x, B y) { return truth<B>(raw(x) <= raw(y)); });
    case Elementwise::select:
      return number_loop<3>(compute, []<class T>(Batch<T> condition, Batch<T> x, Batch<T> y) {
        return from_raw<T>(raw(condition) != 0 ? raw(x) : raw(y));
      });
    case Elementwise::bitwise_and:
      return integer_loop(compute, [](auto x, auto y) { return x & y; });
    case Elementwise::bitwise_or:
      return integer_loop(compute, [](auto x, auto y) { return x | y; });
    case Elementwise::bitwise_xor:
      return integer_loop(compute, [](auto x, auto y) { return x ^ y; });
    case Elementwise::left_shift:
      return integer_loop(compute, [](auto x, auto count) { return shifted(x, count, true); });
    case Elementwise::right_shift:
      return integer_loop(compute, [](auto x, auto count) { return shifted(x, count, false); });
    case Elementwise::lerp:
      return float_loop<3>(compute, [](auto start, auto end, auto weight) { return lerp(start, end, weight); });
    case Elementwise::div:
      return float_loop<2>(compute, [](auto x, auto y) { return x / y; });
    case Elementwise::pass_positive:
      return float_loop<2>(compute, []<class B>(B x, B g) { return xsimd::select(x <= B(0.F), B(0.F), g); });
    case Elementwise::pass_lesser:
      return float_loop<4>(compute,
                           [](auto x, auto y, auto g, auto share) { return pass_winner(x < y, x, y, g, share); });
    case Elementwise::pass_greater:
      return float_loop<4>(compute,
                           [](auto x, auto y, auto g, auto share) { return pass_winner(x > y, x, y, g, share); });
    case Elementwise::is_extreme:
      return float_loop<2>(
          compute, []<class B>(B x, B extreme) { return only_where((x == extreme) | xsimd::isnan(x), B(1.F)); });
    case Elementwise::pass_extreme:
      return visit_float(compute, []<class T>(T) -> MapLoop { return pass_extreme<T>; });
    default:
      return nullptr;
  }
}

}  // namespace subgrad::detail::kernels::cpu
