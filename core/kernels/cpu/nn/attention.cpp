// Each head takes its queries a block at a time, so the scores stay in cache and never exist as a whole.

#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/linalg/matmul.hpp>
#include <subgrad/core/kernels/cpu/nn/attention.hpp>
#include <subgrad/core/kernels/cpu/subnormals.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::kernels::cpu {
namespace {

constexpr int64_t block_rows = 64;

int64_t rows_of(const Array& array) { return array.layout->shape()[array.layout->rank() - 2]; }
int64_t cols_of(const Array& array) { return array.layout->shape().back(); }

/// The matrix of one head, from some row on.
struct Rows {
  std::byte* data;
  int64_t pitch;

  Rows(std::byte* first, int64_t step) : data(first), pitch(step) {}
  Rows(const Array& array, int64_t head, int64_t row) {
    const Layout& layout = *array.layout;
    pitch = rows_of(array) == 1 ? cols_of(array) : layout.strides()[layout.rank() - 2];
    int64_t offset = row * pitch;
    for (size_t axis = layout.rank() - 2; axis-- > 0; head /= layout.shape()[axis]) {
      offset += head % layout.shape()[axis] * layout.strides()[axis];
    }
    data = array.data + offset * item_size(array.dtype);
  }

  Matrix plain() const { return {data, pitch}; }
  Matrix transposed() const { return {data, pitch, true}; }
};

struct Plan : AttentionOperands {
  explicit Plan(const AttentionOperands& attention) : AttentionOperands(attention) {}

  void multiply(Rows out, int64_t m, int64_t n, int64_t depth, Matrix a, Matrix b, bool accumulate = false) const {
    gemm({q.dtype, m, n, depth, out.data, out.pitch, a, b, accumulate});
  }

  /// Fills `weights` for the queries of one block, as far as any of them sees.
  ScoreBlock weigh(Rows weights, int64_t head, int64_t row) const {
    const int64_t rows = std::min(block_rows, queries - row);
    const Rows added = mask.present() ? Rows(mask, head, row) : Rows(nullptr, 0);
    const ScoreBlock block{.rows = rows,
                           .keys = causal ? std::min(keys, row + rows) : keys,
                           .pitch = pitch,
                           .scale = scale,
                           .seen = causal ? row + 1 : keys,
                           .mask = added.data,
                           .mask_pitch = added.pitch};
    multiply(weights, rows, block.keys, cols_of(q), Rows(q, head, row).plain(), Rows(k, head, 0).transposed());
    loops.forward(block, weights.data);
    return block;
  }

  int64_t queries = rows_of(q);
  int64_t keys = rows_of(k);
  int64_t heads = q.layout->numel() / (queries * cols_of(q));
  int64_t blocks = ceil_div(queries, block_rows);
  /// An odd number of the widest vectors, so that rows do not compete for the same cache sets.
  int64_t pitch = (ceil_div(keys, 16) | 1) * 16;
  int64_t block_bytes = std::min(block_rows, queries) * pitch * item_size(q.dtype);
  int64_t block_cost = std::min(block_rows, queries) * pitch * (4 + (cols_of(q) + cols_of(v)) / 8);
  AttentionLoops loops = on_active_isa([&](auto isa) { return attention_loops<isa>(q.dtype); });
};

void clear_rows(const Array& array, int64_t head, int64_t first) {
  for (int64_t row = first; row < rows_of(array); ++row) {
    std::memset(Rows(array, head, row).data, 0, cols_of(array) * item_size(array.dtype));
  }
}

}  // namespace

void attend(const AttentionOperands& attention, const Array& out) {
  const Plan plan(attention);
  parallel_for(plan.heads * plan.blocks, plan.block_cost, [&](int64_t begin, int64_t end) {
    const FlushSubnormals flushed;
    const Scratch buffer(plan.block_bytes);
    const Rows weights(buffer.data(), plan.pitch);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t head = task / plan.blocks;
      const int64_t row = task % plan.blocks * block_rows;
      const ScoreBlock block = plan.weigh(weights, head, row);
      plan.multiply(Rows(out, head, row), block.rows, cols_of(out), block.keys, weights.plain(),
                    Rows(plan.v, head, 0).plain());
    }
  });
}

void attend_backward(const AttentionOperands& attention, const Array& dq, const Array& dk, const Array& dv,
                     const Array& gradient) {
  const Plan plan(attention);
  // All blocks of a head add to its `dk` and `dv`, so one thread takes them. The last sees the most keys and goes
  // first.
  parallel_for(plan.heads, 2 * plan.blocks * plan.block_cost, [&](int64_t begin, int64_t end) {
    const FlushSubnormals flushed;
    const Scratch buffer(2 * plan.block_bytes);
    const Rows weights(buffer.data(), plan.pitch);
    const Rows slopes(buffer.data() + plan.block_bytes, plan.pitch);
    for (int64_t head = begin; head < end; ++head) {
      for (int64_t index = plan.blocks; index-- > 0;) {
        const int64_t row = index * block_rows;
        const bool adds = index + 1 < plan.blocks;
        const ScoreBlock block = plan.weigh(weights, head, row);
        if (!adds) {
          clear_rows(dk, head, block.keys);
          clear_rows(dv, head, block.keys);
        }
        const Matrix g = Rows(gradient, head, row).plain();
        plan.multiply(Rows(dv, head, 0), block.keys, cols_of(dv), block.rows, weights.transposed(), g, adds);
        plan.multiply(slopes, block.rows, block.keys, cols_of(dv), g, Rows(plan.v, head, 0).transposed());
        plan.loops.backward(block, slopes.data, weights.data);
        plan.multiply(Rows(dq, head, row), block.rows, cols_of(dq), block.keys, slopes.plain(),
                      Rows(plan.k, head, 0).plain());
        plan.multiply(Rows(dk, head, 0), block.keys, cols_of(dk), block.rows, slopes.transposed(),
                      Rows(plan.q, head, row).plain(), adds);
      }
    }
  });
}

}  // namespace subgrad::detail::kernels::cpu
