#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/nn/cross_entropy.hpp>
#include <subgrad/core/kernels/cpu/subnormals.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Calls `body(loops, range)` on threads.
template <class Body>
void over_ranges(const LabelledRows& rows, Body body) {
  const CrossEntropyLoops loops = on_active_isa([&](auto isa) { return cross_entropy_loops<isa>(rows.logits.dtype); });
  const int64_t classes = rows.logits.layout->shape().back();
  parallel_for(rows.labels.layout->numel(), 4 * classes + 64, [&](int64_t begin, int64_t end) {
    const FlushSubnormals flushed;
    body(loops, LabelledRange{rows, classes, begin, end});
  });
}

}  // namespace

void cross_entropy(const Array& losses, const LabelledRows& rows) {
  over_ranges(rows,
              [&](const CrossEntropyLoops& loops, const LabelledRange& range) { loops.forward(losses.data, range); });
}

void cross_entropy_backward(const Array& out, const LabelledRows& rows, const Array& gradient) {
  over_ranges(rows, [&](const CrossEntropyLoops& loops, const LabelledRange& range) {
    loops.backward(out.data, range, gradient.data);
  });
}

}  // namespace subgrad::detail::kernels::cpu
