#pragma once

#include <subgrad/core/kernels/cpu/isa/float_parts.hpp>
#include <subgrad/core/kernels/cpu/nn/normalize.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// Takes the elements of a group to a mean of 0 and a variance of 1. It works on halves, whose difference cannot
/// overflow.
template <class T>
struct Standardizer {
  Batch<T> less_coarse;
  Batch<T> fine;
  Batch<T> double_scale;

  /// `group.get(values)` picks the group's own from a value for each.
  template <class Group>
  Standardizer(const Normalization& norm, const Group& group) {
    const auto* const statistics = static_cast<const T*>(norm.statistics);
    less_coarse = group.get(statistics) * splat<T>(-0.5);
    fine = group.get(statistics + norm.shape.size) * splat<T>(0.5);
    double_scale = group.get(statistics + 3 * norm.shape.size);
  }

  Batch<T> scale() const { return double_scale * splat<T>(0.5); }
  Batch<T> operator()(Batch<T> x) const { return (mul_add(x, splat<T>(0.5), less_coarse) - fine) * double_scale; }
};

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
