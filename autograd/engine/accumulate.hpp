#pragma once

#include <subgrad/autograd/engine/node.hpp>
#include <subgrad/core/tensor.hpp>

#include <vector>

namespace subgrad::detail {

/// Adds `gradient` to `total`, which may be undefined so far. They have one shape, and the dtype of `total` is kept.
/// The sum is recorded if a graph is being built, and is otherwise made in place when nothing else can see one of the
/// two.
void add_gradient(Tensor& total, Tensor gradient);

/// The same for one of many terms: from the second on, a sum of a half type is held in float32.
void accumulate(Tensor& total, Tensor gradient);

/// The same for a term that is zero outside `region` of a row-major tensor like `whole`. Nothing is recorded.
void accumulate(Tensor& total, const Spec& whole, const Region& region, const Tensor& values);

/// While a graph is being built, such terms wait here, to be added up by one recorded op.
class RegionTerms {
 public:
  void add(Region region, Tensor values);
  Tensor sum(const Spec& whole) &&;

 private:
  std::vector<Region> regions_;
  std::vector<Tensor> values_;
};

/// The recorded op behind `cast`, for taking a sum back to the dtype of its tensor.
Tensor converted(Tensor x, DType dtype);
/// Likewise for the op `contiguous`.
Tensor row_major(const Tensor& x);

/// The recorded op behind `to`, which the sweep needs too.
Tensor moved_to(Device device, const Tensor& x);
/// For an op that gives an input another shape. A host scalar among its inputs must first go to the op's device.
inline Tensor on_current_device(const Tensor& x) {
  return x.device() == current_device ? x : moved_to(current_device, x);
}

/// Adds `part` to `view` in place, unrecorded. They have one shape.
void add_onto(const Tensor& view, const Tensor& part);

}  // namespace subgrad::detail
