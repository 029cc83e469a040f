#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/conv/conv.hpp>
#include <subgrad/core/kernels/cpu/conv/depthwise.hpp>
#include <subgrad/core/kernels/cpu/conv/planar.hpp>
#include <subgrad/core/kernels/cpu/conv/strips.hpp>
#include <subgrad/core/kernels/cpu/conv/winograd.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>

#include <optional>

namespace subgrad::detail::kernels::cpu {
namespace {

enum class Method : uint8_t { planar, pointwise, depthwise, strips, winograd };

/// Which of the three a call computes.
enum class Result : uint8_t { y, x, weight };

bool is_winograd(const Convolution& conv) {
  const auto fits = [](const WindowAxis& axis) { return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1; };
  const int64_t tiles = conv.images * ceil_div(conv.window.rows.positions, 2) * ceil_div(conv.window.cols.positions, 2);
  // With few channels or few tiles, the transforms cost more than they save; and so does a tile that is half outside.
  return fits(conv.window.rows) && fits(conv.window.cols) && std::min(conv.channels, conv.filters) >= 16 &&
         tiles >= 32 && 4 * tiles < 1.5 * static_cast<double>(conv.images * conv.window.positions());
}

Method method_for(const Convolution& conv, Result result, DType dtype) {
  const Window& window = conv.window;
  // An adjoint has a phase for each position within a stride.
  const bool has_many_phases = result == Result::x && window.rows.stride * window.cols.stride > 16;
  if (has_many_phases) return Method::planar;
  if (is_depthwise(conv, dtype)) return Method::depthwise;
  if (conv.channels_last && conv.groups == 1 && window.is_identity()) return Method::pointwise;
  const bool has_unit = has_half_unit(dtype);
  // Winograd's bound on the error is weaker, so it is only for those who have asked for channels-last.
  if (conv.channels_last && !has_unit && compute_dtype(dtype) == DType::float32 && is_winograd(conv))
    return Method::winograd;
  // Row-major images are turned round first, which pays only if each element takes part in many products.
  const bool is_light = window.taps() == 1 || std::min(conv.channels, conv.filters) * window.taps() < 128;
  if (!conv.channels_last && !has_unit && is_light) return Method::planar;
  // Vectors along the channels must be well filled, and there must be enough positions to pay for packing the weights.
  const bool is_narrow = (result == Result::x ? conv.channels : conv.filters) < 16;
  const bool is_small = conv.images * window.positions() < (has_unit ? 32 : 128);
  return is_narrow || is_small ? Method::planar : Method::strips;
}

/// One of the arrays in the order and the dtype that a method takes. It is a copy only if it does not lie so.
class Operand {
 public:
  enum class Use : uint8_t { read, written };

  Operand(const Array& array, Use use, DType dtype, const Shape& shape, bool is_last = false, bool wants_last = false)
      : own_(is_last ? Layout::channels_last(shape) : Layout(shape)),
        wanted_(wants_last ? Layout::channels_last(shape) : Layout(shape)),
        home_(array.viewed(own_)) {
    const bool moves = is_last != wants_last && !(own_.is_contiguous() && wanted_.is_contiguous());
    if (moves || dtype != array.dtype) copy_.emplace(shape, dtype);
    if (copy_ && use == Use::read) copy(*this, home_);
  }

  operator Array() const { return (copy_ ? copy_->array() : home_).viewed(wanted_); }
  Pixels pixels() const {
    const Array array = *this;
    return {array.data, array.dtype, array.shape()[2], array.shape()[3], array.shape()[1]};
  }
  bool is_copy() const { return copy_.has_value(); }
  void write_back() const {
    if (copy_) copy(home_, *this);
  }

 private:
  Layout own_;
  Layout wanted_;
  Array home_;
  std::optional<Temporary> copy_;
};

/// The operands of one call, as one method takes them.
class Problem {
 public:
  Problem(const Convolution& conv, Result result, Method method, const Array& x, const Array& weight, const Array& y)
      : conv_(conv),
        result_(result),
        method_(method),
        x_(x, use(Result::x), stored(x.dtype),
           {conv.images, conv.groups * conv.channels, conv.window.rows.size, conv.window.cols.size}, conv.channels_last,
           method != Method::planar),
        y_(y, use(Result::y), stored(x.dtype),
           {conv.images, conv.groups * conv.filters, conv.window.rows.positions, conv.window.cols.positions},
           conv.channels_last, method != Method::planar),
        weight_(weight, use(Result::weight),
                method == Method::pointwise || result == Result::weight ? x.dtype : compute_dtype(x.dtype),
                {weight.numel()}) {}

  /// False if the method has declined.
  bool solve(const Array* bias, const ProductExtras& extras) const {
    // A result that is converted or turned round is finished only after that.
    const bool is_late = method_ == Method::planar || y_.is_copy();
    const ProductExtras early{is_late ? nullptr : extras.finish, extras.kept};
    if (method_ == Method::planar) {
      on_planes(bias);
    } else if (method_ == Method::pointwise) {
      as_product(bias, early);
    } else if (!(result_ == Result::weight ? correlate_pixels() : filter_pixels(bias, early))) {
      return false;
    }
    (result_ == Result::x ? x_ : result_ == Result::y ? y_ : weight_).write_back();
    if (is_late) extras.all_done(conv_.images * conv_.window.positions(), conv_.groups * conv_.filters);
    return true;
  }

 private:
  Operand::Use use(Result operand) const { return operand == result_ ? Operand::Use::written : Operand::Use::read; }

  /// Half images are widened first, where each of their elements is used many times.
  DType stored(DType dtype) const {
    const bool keeps = method_ == Method::pointwise || (method_ == Method::strips && has_half_unit(dtype)) ||
                       (method_ == Method::depthwise && dtype == DType::bfloat16 && conv_.channels == 1);
    return keeps ? dtype : compute_dtype(dtype);
  }

  void on_planes(const Array* bias) const {
    if (result_ == Result::y) return convolve_planes(conv_, y_, x_, weight_, bias);
    result_ == Result::x ? convolve_planes_transposed(conv_, x_, y_, weight_)
                         : correlate_planes(conv_, weight_, x_, y_);
  }

  void as_product(const Array* bias, const ProductExtras& extras) const {
    const int64_t pixels = conv_.images * conv_.window.size();
    const Layout x({pixels, conv_.channels});
    const Layout y({pixels, conv_.filters});
    const Layout weight({conv_.filters, conv_.channels});
    const auto transposed = [](const Layout& matrix) {
      return Layout({matrix.shape()[1], matrix.shape()[0]}, {1, matrix.shape()[1]});
    };
    const auto as = [](const Array& array, const Layout& layout) { return array.viewed(layout); };
    if (result_ == Result::y) return matmul(as(y_, y), as(x_, x), as(weight_, transposed(weight)), bias, extras);
    if (result_ == Result::x) return matmul(as(x_, x), as(y_, y), as(weight_, weight));
    matmul(as(weight_, weight), as(y_, transposed(y)), as(x_, x));
  }

  bool filter_pixels(const Array* bias, const ProductExtras& extras) const {
    const bool adjoint = result_ == Result::x;
    // The phases multiply the weights by padding, where the adjoint has no term at all.
    if (adjoint && method_ != Method::winograd && !is_finite(weight_)) return false;
    const Filtering filtering{conv_,
                              adjoint,
                              (adjoint ? y_ : x_).pixels(),
                              (adjoint ? x_ : y_).pixels(),
                              weight_,
                              bias != nullptr ? bias->data : nullptr,
                              extras};
    int64_t covered = 0;
    for (const Phase& phase : filtering.phases) covered += phase.positions();
    if (adjoint && covered < conv_.window.size()) fill(x_, 0);
    if (method_ == Method::winograd) return filter_by_winograd(filtering);
    (method_ == Method::depthwise ? filter_depthwise : filter_by_strips)(filtering);
    return true;
  }

  bool correlate_pixels() const {
    if (method_ == Method::winograd) return correlate_by_winograd(conv_, weight_, x_.pixels(), y_.pixels());
    (method_ == Method::depthwise ? correlate_depthwise : correlate_by_strips)(conv_, weight_, x_.pixels(),
                                                                               y_.pixels());
    return true;
  }

  const Convolution& conv_;
  Result result_;
  Method method_;
  Operand x_;
  Operand y_;
  Operand weight_;
};

void solve(const Convolution& conv, Result result, const Array& x, const Array& weight, const Array& y,
           const Array* bias = nullptr, const ProductExtras& extras = {}) {
  Method method = method_for(conv, result, x.dtype);
  while (!Problem(conv, result, method, x, weight, y).solve(bias, extras))
    method = method == Method::winograd ? Method::strips : Method::planar;
}

}  // namespace

void convolve(const Convolution& conv, const Array& y, const Array& x, const Array& weight, const Array* bias,
              const ProductExtras& extras) {
  solve(conv, Result::y, x, weight, y, bias, extras);
}

void convolve_transposed(const Convolution& conv, const Array& x, const Array& y, const Array& weight) {
  solve(conv, Result::x, x, weight, y);
}

void correlate(const Convolution& conv, const Array& weight, const Array& x, const Array& y) {
  solve(conv, Result::weight, x, weight, y);
}

}  // namespace subgrad::detail::kernels::cpu
