#include <subgrad/core/kernels/functions.hpp>
#include <subgrad/core/kernels/isa/exp.hpp>
#include <subgrad/core/kernels/isa/map_loop.hpp>

namespace subgrad::detail::kernels {

template <>
MapLoop function_loop<this_isa>(Function op, DType compute) {
  switch (op) {
    case Function::exp:
      return float_loop<1>(compute, [](auto x) { return vector_exp(x); });
    case Function::log:
      return float_loop<1>(compute, [](auto x) { return xsimd::log(x); });
  }
  return nullptr;
}

}  // namespace subgrad::detail::kernels
