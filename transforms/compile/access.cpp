#include <subgrad/transforms/compile/access.hpp>

#include <algorithm>
#include <numeric>

namespace subgrad::detail::plans {

Access::Access(const Operand& operand, const Shape& shape, const Ints& order)
    : buffer(operand.buffer), dtype(operand.dtype), offset(operand.offset) {
  const int64_t lead = std::ssize(shape) - std::ssize(operand.shape());
  for (size_t place = order.size(); place-- > 0;) {
    const int64_t own = order[place] - lead;
    add_axis({shape[order[place]], own >= 0 && operand.shape()[own] != 1 ? operand.layout.strides()[own] : 0});
  }
}

void Access::add_axis(Axis axis) {
  if (axis.size == 1) return;
  if (!axes.empty() && axes.back().size * axes.back().stride == axis.stride) {
    axes.back().size *= axis.size;
  } else {
    axes.push_back(axis);
  }
}

int64_t Access::count() const {
  int64_t product = 1;
  for (const Axis& axis : axes) product *= axis.size;
  return product;
}

int64_t Access::stored_bytes() const {
  int64_t bytes = item_size(dtype);
  for (const Axis& axis : axes) bytes *= axis.stride != 0 ? axis.size : 1;
  return bytes;
}

bool Access::may_overlap(const Access& other) const {
  int64_t step = 0;
  const auto span_of = [&](const Access& access) {
    const int64_t size = item_size(access.dtype);
    kernels::Interval range{access.offset, access.offset + size};
    for (const Axis& axis : access.axes) {
      (axis.stride < 0 ? range.begin : range.end) += (axis.size - 1) * axis.stride * size;
      step = std::gcd(step, axis.stride * size);
    }
    return range;
  };
  const kernels::Interval a = span_of(*this);
  const kernels::Interval b = span_of(other);
  if (a.end <= b.begin || b.end <= a.begin) return false;
  // Two columns of one matrix lie between each other's elements.
  return dtype != other.dtype || step == 0 || (offset - other.offset) % step == 0;
}

std::optional<Access> Access::through(const Access& view) const {
  Access result;
  result.buffer = buffer;
  result.dtype = dtype;
  result.offset = offset;
  // Read a flat index as a mixed-radix number, with a digit for each axis. Strides can express the view only if no
  // digit overflows into the next.
  SmallVector<kernels::Interval, 3> digits;
  int64_t first = view.offset / item_size(view.dtype);
  for (const Axis& axis : axes) {
    const int64_t digit = std::exchange(first, first / axis.size) % axis.size;
    digits.push_back({digit, digit});
    result.offset += digit * axis.stride * item_size(dtype);
  }
  for (auto [left, stride] : view.axes) {
    if (stride == 0) result.add_axis({std::exchange(left, 1), 0});
    while (left > 1) {
      size_t axis = 0;
      int64_t unit = 1;
      while (axis < axes.size() && unit * axes[axis].size <= std::abs(stride)) unit *= axes[axis++].size;
      if (axis == axes.size() || stride % unit != 0) return std::nullopt;
      const int64_t step = stride / unit;
      const bool fits = (left - 1) * std::abs(step) < axes[axis].size;
      const int64_t size = fits ? left : axes[axis].size / std::abs(step);
      if (!fits && (axes[axis].size % step != 0 || left % size != 0)) return std::nullopt;
      (step < 0 ? digits[axis].begin : digits[axis].end) += (size - 1) * step;
      if (digits[axis].begin < 0 || digits[axis].end >= axes[axis].size) return std::nullopt;
      result.add_axis({size, step * axes[axis].stride});
      left /= size;
      stride *= size;
    }
  }
  return result;
}

Operand Access::as_operand(const Shape& shape) const {
  Strides strides = Strides::filled(shape.size(), 0);
  size_t place = shape.size();
  for (const Axis& axis : axes) {
    for (int64_t done = 1; done < axis.size; done *= shape[place]) strides[--place] = axis.stride * done;
  }
  return {buffer, offset, dtype, Layout(shape, strides)};
}

bool Cuts::add(int64_t cut) {
  const int64_t* const next = std::lower_bound(cuts_.begin(), cuts_.end(), cut);
  if (next != cuts_.end() && *next == cut) return true;
  if ((next != cuts_.end() && *next % cut != 0) || (next != cuts_.begin() && cut % next[-1] != 0)) return false;
  cuts_.insert_at(next - cuts_.begin(), cut);
  return std::ssize(cuts_) <= max_rank;
}

bool Cuts::add(const Access& access) {
  int64_t cut = 1;
  return std::ranges::all_of(access.axes, [&](const Access::Axis& axis) { return add(cut *= axis.size); });
}

bool Cuts::add(const Cuts& other) {
  return std::ranges::all_of(other.cuts_, [&](int64_t cut) { return add(cut); });
}

Shape Cuts::shape() const {
  Shape sizes;
  for (size_t i = cuts_.size(); i-- > 0;) sizes.push_back(cuts_[i] / (i > 0 ? cuts_[i - 1] : 1));
  return sizes.empty() ? Shape{1} : sizes;
}

}  // namespace subgrad::detail::plans
