// Two or three sums, differences and products in one loop. Each is still rounded by itself.

#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <Elementwise Op>
struct Arithmetic {
  template <class B>
  static B of(B x, B y) {
    return Op == Elementwise::add ? x + y : Op == Elementwise::sub ? x - y : x * y;
  }
};

template <class F>
MapLoop with_function(Elementwise op, F f) {
  if (op == Elementwise::add) return f(Arithmetic<Elementwise::add>());
  return op == Elementwise::sub ? f(Arithmetic<Elementwise::sub>()) : f(Arithmetic<Elementwise::mul>());
}

template <class Outer, class Left>
MapLoop with_left(const Compound& ops, DType compute) {
  if (ops.right == Compound::none)
    return float_loop<3>(compute, [](auto a, auto b, auto c) { return Outer::of(Left::of(a, b), c); });
  return with_function(ops.right, [&]<class Right>(Right) {
    return float_loop<4>(compute,
                         [](auto a, auto b, auto c, auto d) { return Outer::of(Left::of(a, b), Right::of(c, d)); });
  });
}

}  // namespace

template <>
MapLoop compound_loop<this_isa>(const Compound& ops, DType compute) {
  if (ops.left == Compound::none) {
    return with_function(ops.right, [&]<class Right>(Right) {
      return float_loop<3>(compute, [](auto a, auto b, auto c) { return a - Right::of(b, c); });
    });
  }
  return with_function(ops.outer, [&]<class Outer>(Outer) {
    return with_function(ops.left, [&]<class Left>(Left) { return with_left<Outer, Left>(ops, compute); });
  });
}

}  // namespace subgrad::detail::kernels::cpu
