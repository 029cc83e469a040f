#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/nn/im2col.hpp>
#include <subgrad/ops/shape/views.hpp>

namespace subgrad::detail {
namespace {

/// Planes with their padding, and the views of them that a window has.
class PaddedPlanes {
 public:
  PaddedPlanes(int64_t planes, const kernels::Window& window, Scalar border, DType dtype)
      : rows_(window.rows),
        cols_(window.cols),
        all_(filled({planes, rows_.size + 2 * rows_.padding, cols_.size + 2 * cols_.padding}, border, dtype)) {}

  Tensor inside() const {
    return view_of(all_, {{all_.size(0), rows_.size, cols_.size}, all_.strides()},
                   rows_.padding * pitch() + cols_.padding);
  }
  /// [planes, row taps, column taps, row positions, column positions]
  Tensor windows() const {
    return view_of(
        all_, {{all_.size(0), rows_.taps, cols_.taps, rows_.positions, cols_.positions},
               {all_.strides()[0], rows_.dilation * pitch(), cols_.dilation, rows_.stride * pitch(), cols_.stride}});
  }

 private:
  int64_t pitch() const { return all_.size(2); }

  kernels::WindowAxis rows_;
  kernels::WindowAxis cols_;
  Tensor all_;
};

}  // namespace

Tensor im2col(const Tensor& x, const kernels::Window& window, Scalar border) {
  const int64_t planes = x.numel() / window.size();
  const PaddedPlanes padded(planes, window, border, x.dtype());
  const Tensor inside = padded.inside();
  copy_into(inside, reshape(x, inside.shape()));
  return reshape(copy_of(padded.windows(), x.dtype()), {planes, window.taps(), window.positions()});
}

Tensor col2im(const Tensor& columns, const kernels::Window& window) {
  const PaddedPlanes padded(columns.numel() / (window.taps() * window.positions()), window, 0, columns.dtype());
  const Tensor targets = padded.windows();
  const Tensor sources = reshape(columns, targets.shape());
  // The elements of one tap are all different, so they can be added at once.
  for (int64_t row = 0; row < window.rows.taps; ++row) {
    for (int64_t col = 0; col < window.cols.taps; ++col)
      add_onto(targets(Slice{}, row, col), sources(Slice{}, row, col));
  }
  return copy_of(padded.inside(), columns.dtype());
}

}  // namespace subgrad::detail
