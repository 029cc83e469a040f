#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/nn/softmax.hpp>
#include <subgrad/core/kernels/cpu/subnormals.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Calls `body(loops, offset in bytes, rows, cols)` on threads.
template <class Body>
void over_rows(const Array& out, Body body) {
  if (out.layout->numel() == 0) return;
  const SoftmaxLoops loops = on_active_isa([&](auto isa) { return softmax_loops<isa>(out.dtype); });
  const int64_t cols = out.layout->shape().back();
  parallel_for(out.layout->numel() / cols, 4 * cols + 64, [&](int64_t begin, int64_t end) {
    const FlushSubnormals flushed;
    body(loops, begin * cols * item_size(out.dtype), end - begin, cols);
  });
}

}  // namespace

void softmax(Softmax kind, const Array& out, const Array& x) {
  over_rows(out, [&](const SoftmaxLoops& loops, int64_t at, int64_t rows, int64_t cols) {
    loops.forward(kind, out.data + at, x.data + at, rows, cols);
  });
}

void softmax_backward(Softmax kind, const Array& out, const Array& y, const Array& gradient) {
  over_rows(out, [&](const SoftmaxLoops& loops, int64_t at, int64_t rows, int64_t cols) {
    loops.backward(kind, out.data + at, y.data + at, gradient.data + at, rows, cols);
  });
}

}  // namespace subgrad::detail::kernels::cpu
