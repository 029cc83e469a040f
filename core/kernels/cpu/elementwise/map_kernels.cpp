#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/elementwise/activations.hpp>
#include <subgrad/core/kernels/cpu/elementwise/algebra.hpp>
#include <subgrad/core/kernels/cpu/elementwise/arithmetic.hpp>
#include <subgrad/core/kernels/cpu/elementwise/functions.hpp>
#include <subgrad/core/kernels/cpu/elementwise/statistics.hpp>

namespace subgrad::detail::kernels {

MapKernel map_kernel(Arithmetic op, DType compute) {
  return {on_active_isa([&](auto isa) { return arithmetic_loop<isa>(op, compute); }), compute};
}

MapKernel map_kernel(Algebra op, DType compute) {
  return {on_active_isa([&](auto isa) { return algebra_loop<isa>(op, compute); }), compute};
}

MapKernel map_kernel(Activation op, DType compute) {
  return {on_active_isa([&](auto isa) { return activation_loop<isa>(op, compute); }), compute, 4};
}

MapKernel map_kernel(Function op, DType compute) {
  return {on_active_isa([&](auto isa) { return function_loop<isa>(op, compute); }), compute, 4};
}

MapKernel map_kernel(Statistic op, DType compute) {
  return {on_active_isa([&](auto isa) { return statistic_loop<isa>(op, compute); }), compute,
          op >= Statistic::shifted_exp ? 3 : 1};
}

}  // namespace subgrad::detail::kernels
