#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/modules/key_value_cache.hpp>

namespace subgrad {

using namespace detail;

namespace {

Shape with_length(Shape shape, int64_t length) {
  shape[shape.size() - 2] = length;
  return shape;
}

void check_fits(const Tensor& held, const Tensor& more, int64_t size, const char* what) {
  if (more.dtype() == held.dtype() && more.device() == held.device() &&
      with_length(more.shape(), 0) == with_length(held.shape(), 0))
    return;
  fail<ValueError>("KeyValueCache: the ", what, " are ", more.dtype(), more.shape(), " on ", more.device(),
                   ", but it holds ", held.dtype(), with_length(held.shape(), size), " on ", held.device(),
                   "; only the length may differ");
}

/// Puts `more` after the first `size` positions of `held`, which may have room after that.
void append_to(Tensor& held, int64_t size, const Tensor& more) {
  // A write in place would be hidden from the tape and from a trace, and a plan would repeat it in one place.
  if (TraceWatch::active != nullptr || is_capturing() || (grad_enabled() && (is_tracked(more) || is_tracked(held)))) {
    held = size == 0 ? clone(more) : concat({slice(held, -2, 0, size), more}, -2);
    return;
  }
  const auto part = [](const Tensor& x, int64_t first, int64_t length) {
    return view_of(x, layout_of(x).narrowed(x.shape().size() - 2, length), first * x.strides()[x.rank() - 2]);
  };
  const int64_t total = size + more.size(-2);
  // Whoever else holds the room, as a copy of the cache or an earlier result does, must not see it change.
  if (size == 0 || total > held.size(-2) || !is_exclusive(held)) {
    const Tensor larger =
        filled(with_length(more.shape(), total + std::max<int64_t>(size, 16)), 0, more.dtype(), more.device());
    if (size > 0) copy_into(part(larger, 0, size), part(held, 0, size));
    held = larger;
  }
  copy_into(part(held, size, more.size(-2)), more);
}

}  // namespace

KeysAndValues KeyValueCache::append(const Tensor& keys, const Tensor& values) {
  if (keys.rank() < 2 || values.rank() < 2 || keys.size(-2) != values.size(-2)) {
    fail<ShapeError>("KeyValueCache: the keys and the values must be [..., length, width] of one length, not ",
                     keys.shape(), " and ", values.shape());
  }
  if (size_ > 0) {
    check_fits(held_.keys, keys, size_, "keys");
    check_fits(held_.values, values, size_, "values");
  }
  append_to(held_.keys, size_, keys);
  append_to(held_.values, size_, values);
  size_ += keys.size(-2);
  return {slice(held_.keys, -2, 0, size_), slice(held_.values, -2, 0, size_)};
}

void KeyValueCache::truncate(int64_t size) {
  if (size < 0 || size > size_)
    fail<ValueError>("KeyValueCache: it cannot be cut to ", size, " positions, as it holds ", size_);
  if (is_capturing()) Capture::active()->single_use = "it changes the length of a KeyValueCache";
  size_ = size;
}

void KeyValueCache::select(const Tensor& rows) {
  if (size_ == 0) return;
  if (rows.rank() != 1 || held_.keys.rank() < 3 || held_.values.rank() < 3)
    fail<ShapeError>("KeyValueCache: select takes a vector of rows, and needs an axis before the length");
  held_ = {take(held_.keys, rows, 0), take(held_.values, rows, 0)};
}

}  // namespace subgrad
