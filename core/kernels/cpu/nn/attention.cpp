// Each head takes its queries a block at a time, so the scores stay in cache and never exist as a whole.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_methods.hpp>
#include <subgrad/core/kernels/cpu/linalg/packing.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/cpu/nn/attention.hpp>
#include <subgrad/core/kernels/cpu/subnormals.hpp>

#include <algorithm>
#include <cstring>
#include <deque>

namespace subgrad::detail::kernels::cpu {
namespace {

constexpr int64_t block_rows = 96;

int64_t rows_of(const Array& array) { return array.layout->shape()[array.layout->rank() - 2]; }
int64_t cols_of(const Array& array) { return array.layout->shape().back(); }

/// The matrix of one head, from some row on.
Matrix matrix_of(const Array& array, int64_t head, int64_t row = 0) {
  const Layout& layout = *array.layout;
  const int64_t pitch = rows_of(array) == 1 ? cols_of(array) : layout.strides()[layout.rank() - 2];
  int64_t offset = row * pitch;
  for (size_t axis = layout.rank() - 2; axis-- > 0; head /= layout.shape()[axis]) {
    offset += head % layout.shape()[axis] * layout.strides()[axis];
  }
  return {array.data + offset * item_size(array.dtype), array.dtype, pitch};
}

/// For a matrix of an output or of a buffer.
void* writable(const Matrix& x) { return const_cast<void*>(x.data); }

Gemm product(const Matrix& out, int64_t m, int64_t n, int64_t depth, const Matrix& a, const Matrix& b = {},
             bool accumulate = false) {
  return {out.dtype, m, n, depth, writable(out), out.pitch, a, b, accumulate};
}

struct Plan : AttentionOperands {
  explicit Plan(const AttentionOperands& attention) : AttentionOperands(attention) {}

  /// The queries of a block, and how many keys any of them sees; one at least.
  Interval block(int64_t index) const { return piece(index, block_rows, queries); }
  int64_t keys_for(Interval rows) const { return std::clamp<int64_t>(rows.end + diagonal, 1, keys); }

  /// The same queries for the loops, which take the first `seen` keys.
  ScoreBlock scores(int64_t head, Interval rows, int64_t seen) const {
    const Matrix added = mask.present() ? matrix_of(mask, head, rows.begin) : Matrix{};
    return {rows.size(), seen, pitch, scale, rows.begin + 1 + diagonal, added.data, added.pitch, is_as_softmax};
  }

  DType compute = compute_dtype(q.dtype);
  int64_t queries = rows_of(q);
  int64_t keys = rows_of(k);
  int64_t heads = q.layout->numel() / (queries * cols_of(q));
  int64_t blocks = ceil_div(queries, block_rows);
  /// The dtype of the left factors. For a unit that multiplies a half type, the weights are rounded to that.
  DType left = blocks > 1 && k.dtype == q.dtype&& v.dtype == q.dtype&& has_half_unit(q.dtype) ? q.dtype : compute;
  /// It is whole vectors of either compute dtype.
  int64_t pitch = spread_pitch(keys, sizeof(float));
  int64_t block_bytes = std::min(block_rows, queries) * pitch * item_size(compute);
  int64_t row_cost = pitch * (4 + (cols_of(q) + cols_of(v)) / 8);
  /// A few queries wait for the keys and the values to be read.
  int64_t block_cost = std::clamp<int64_t>(queries, 6, block_rows) * row_cost;
  AttentionLoops loops = on_active_isa([&](auto isa) { return attention_loops<isa>(compute); });
};

/// The keys or the values of one head, as the right factor of each block's product. For several blocks, it is packed
/// once.
class Factor {
 public:
  Factor(const Plan& plan, const Array& array, bool transposed) : array_(array), transposed_(transposed) {
    if (plan.blocks == 1) return;
    packed_.emplace(loops_for(plan.compute, plan.left, array.dtype), transposed ? cols_of(array) : plan.keys, cols());
  }

  void load(int64_t head) {
    const Matrix own = matrix_of(array_, head);
    if (own.data == matrix_.data) return;  // heads may share it
    matrix_ = transposed_ ? own.transpose() : own;
    if (packed_) packed_->pack(matrix_, {0, cols()});
  }

  void multiply(Gemm p) const {
    p.b = matrix_;
    packed_ ? packed_->multiply(p) : gemm(p);
  }

 private:
  int64_t cols() const { return transposed_ ? rows_of(array_) : cols_of(array_); }

  const Array& array_;
  bool transposed_;
  Matrix matrix_{};
  std::optional<PackedMatrix> packed_;
};

/// The backward pass of one head. A block has a step for its rows and then one for the keys, and threads may cut each
/// in any way.
class HeadGradient {
 public:
  struct Arrays {
    const Array& dq;
    const Array& dk;
    const Array& dv;
    const Array& upstream;
  };

  HeadGradient(const Plan& plan, const Arrays& arrays)
      : plan_(plan),
        arrays_(arrays),
        buffer_((plan.left == plan.compute ? 2 : 3) * plan.block_bytes),
        weights_{buffer_.data(), plan.compute, plan.pitch},
        slopes_{buffer_.data() + plan.block_bytes, plan.compute, plan.pitch},
        turned_keys_(plan, plan.k, true),
        turned_values_(plan, plan.v, true),
        keys_(plan, plan.k, false) {}

  void start(int64_t head) {
    head_ = head;
    for (Factor* factor : {&turned_keys_, &turned_values_, &keys_}) factor->load(head);
    for (const Array* array : {&arrays_.dk, &arrays_.dv}) {
      for (int64_t key = plan_.keys_for({0, plan_.queries}); key < plan_.keys; ++key)
        std::memset(writable(matrix_of(*array, head, key)), 0, cols_of(*array) * item_size(array->dtype));
    }
  }

  /// Finds the weights and the slopes of some `rows` of a block, and their part of dq.
  void step_rows(Interval block, Interval rows) const {
    const int64_t seen = plan_.keys_for(block);
    const ScoreBlock scores = plan_.scores(head_, rows, seen);
    const Matrix weights = weights_.from(rows.begin - block.begin, 0);
    const Matrix slopes = slopes_.from(rows.begin - block.begin, 0);
    turned_keys_.multiply(product(weights, rows.size(), seen, cols_of(plan_.q), matrix_of(plan_.q, head_, rows.begin)));
    plan_.loops.forward(scores, writable(weights));
    turned_values_.multiply(
        product(slopes, rows.size(), seen, cols_of(plan_.v), matrix_of(arrays_.upstream, head_, rows.begin)));
    plan_.loops.backward(scores, writable(slopes), weights.data);
    keys_.multiply(product(matrix_of(arrays_.dq, head_, rows.begin), rows.size(), cols_of(plan_.q), seen, slopes));
    if (plan_.left == plan_.compute) return;
    const Converter narrow(plan_.left, plan_.compute);
    for (int64_t row = rows.begin - block.begin; row < rows.end - block.begin; ++row) {
      for (const Matrix* wide : {&weights_, &slopes_})
        narrow(writable(as_left(*wide).from(row, 0)), wide->at(row, 0), seen);
    }
  }

  /// Adds a block's part to dk and dv of some `keys`. The last block sees the most keys, and goes first.
  void step_keys(Interval block, Interval keys) const {
    const auto add = [&](const Array& total, const Matrix& left, const Array& right) {
      blocked_gemm(product(matrix_of(total, head_, keys.begin), keys.size(), cols_of(total), block.size(),
                           as_left(left).from(0, keys.begin).transpose(), matrix_of(right, head_, block.begin),
                           block.end < plan_.queries));
    };
    add(arrays_.dv, weights_, arrays_.upstream);
    add(arrays_.dk, slopes_, plan_.q);
  }

 private:
  /// The weights or the slopes; or their narrow copy, which lies after both.
  Matrix as_left(const Matrix& wide) const {
    if (plan_.left == plan_.compute) return wide;
    return {buffer_.data() + 2 * plan_.block_bytes + (wide.at(0, 0) - buffer_.data()) / 2, plan_.left, wide.pitch};
  }

  const Plan& plan_;
  Arrays arrays_;
  Scratch buffer_;
  Matrix weights_;
  Matrix slopes_;
  Factor turned_keys_;
  Factor turned_values_;
  Factor keys_;
  int64_t head_ = 0;
};

/// For more threads than heads: the heads go through their blocks in step, and threads share each step.
void backward_in_step(const Plan& plan, const HeadGradient::Arrays& arrays) {
  constexpr int64_t rows_at_once = 6;
  constexpr int64_t keys_at_once = 48;
  std::deque<HeadGradient> heads;
  for (int64_t head = 0; head < plan.heads; ++head) heads.emplace_back(plan, arrays);
  parallel_for(plan.heads, plan.row_cost, [&](int64_t begin, int64_t end) {
    for (int64_t head = begin; head < end; ++head) heads[head].start(head);
  });
  // Each thread makes one call for the pieces that it has of a head.
  const auto share = [&](Interval all, int64_t size, int64_t cost, auto step) {
    const int64_t pieces = ceil_div(all.size(), size);
    parallel_for(plan.heads * pieces, cost / pieces, [&](int64_t begin, int64_t end) {
      const FlushSubnormals flushed;
      for (int64_t task = begin, count = 0; task < end; task += count) {
        count = std::min(pieces - task % pieces, end - task);
        const int64_t first = all.begin + task % pieces * size;
        step(heads[task / pieces], Interval{first, std::min(first + count * size, all.end)});
      }
    });
  };
  for (int64_t index = plan.blocks; index-- > 0;) {
    const Interval block = plan.block(index);
    share(block, rows_at_once, plan.block_cost,
          [&](const HeadGradient& head, Interval rows) { head.step_rows(block, rows); });
    share({0, plan.keys_for(block)}, keys_at_once, plan.block_cost,
          [&](const HeadGradient& head, Interval keys) { head.step_keys(block, keys); });
  }
}

}  // namespace

void attend(const AttentionOperands& attention, const Array& out) {
  const Plan plan(attention);
  parallel_for(plan.heads * plan.blocks, plan.block_cost, [&](int64_t begin, int64_t end) {
    const FlushSubnormals flushed;
    const Scratch buffer(plan.block_bytes);
    const Matrix weights{buffer.data(), plan.compute, plan.pitch};
    Factor keys(plan, plan.k, true);
    Factor values(plan, plan.v, false);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t head = task / plan.blocks;
      // Early blocks may see few keys, so they take turns with the late ones.
      const int64_t turn = task % plan.blocks;
      const Interval rows = plan.block(turn % 2 == 0 ? turn / 2 : plan.blocks - 1 - turn / 2);
      const int64_t seen = plan.keys_for(rows);
      keys.load(head);
      values.load(head);
      keys.multiply(product(weights, rows.size(), seen, cols_of(plan.q), matrix_of(plan.q, head, rows.begin)));
      plan.loops.forward(plan.scores(head, rows, seen), buffer.data());
      values.multiply(product(matrix_of(out, head, rows.begin), rows.size(), cols_of(out), seen, weights));
    }
  });
}

void attend_backward(const AttentionOperands& attention, const Array& dq, const Array& dk, const Array& dv,
                     const Array& gradient) {
  const Plan plan(attention);
  const HeadGradient::Arrays arrays{dq, dk, dv, gradient};
  if (plan.heads < num_threads() && plan.blocks > 1) return backward_in_step(plan, arrays);
  parallel_for(plan.heads, 2 * plan.blocks * plan.block_cost, [&](int64_t begin, int64_t end) {
    const FlushSubnormals flushed;
    HeadGradient own(plan, arrays);
    for (int64_t head = begin; head < end; ++head) {
      own.start(head);
      for (int64_t index = plan.blocks; index-- > 0;) {
        const Interval block = plan.block(index);
        own.step_rows(block, block);
        own.step_keys(block, {0, plan.keys_for(block)});
      }
    }
  });
}

}  // namespace subgrad::detail::kernels::cpu
