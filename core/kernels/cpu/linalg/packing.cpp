#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/linalg/packing.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/cpu/memory/transpose.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::kernels::cpu {
namespace {

/// What is converted on its way into a panel passes through a buffer of this many lines of words.
constexpr int64_t staged_lines = 16;
constexpr int64_t staged_length = 256;

struct Stage {
  alignas(64) std::byte words[staged_lines * staged_length * 4];
};

}  // namespace

int64_t block_depth(int64_t depth) {
  return depth <= deepest_block ? depth : round_up(even_size(depth, deepest_block), 32);
}

int64_t spread_pitch(int64_t count, int64_t item_bytes) {
  return (ceil_div(count * item_bytes, 64) | 1) * 64 / item_bytes;
}

int64_t Packer::words(int64_t depth) const {
  return per_word == 1 ? depth : round_up(ceil_div(depth, 2), loops.granule);
}

bool Packer::reads_in_place(const Matrix& a, int64_t rows, int64_t depth) const {
  if (a.dtype != loops.operands) return false;
  if (per_word == 1) return true;
  if (2 * words(depth) != depth || a.pitch % 2 != 0) return false;
  // A tile register is loaded slowly across cache lines, and its rows must not evict each other.
  const int64_t pitch_bytes = 2 * a.pitch;
  return loops.granule == 1 || (rows % loops.granule == 0 && reinterpret_cast<uintptr_t>(a.data) % 64 == 0 &&
                                pitch_bytes % 64 == 0 && pitch_bytes % 2048 != 0);
}

/// Calls `f(the words, their first row, their first column, rows, columns)` for blocks of `step` columns of a `b` that
/// is not transposed. Their rows lie `staged_length` words apart.
template <class F>
void Packer::each_block_of_words(const Matrix& b, int64_t depth, int64_t cols, int64_t step, F f) const {
  const Converter convert(loops.operands, b.dtype);
  Stage stage;
  uint16_t converted[2][staged_length];
  static constexpr uint16_t zeros[staged_length] = {};
  for (int64_t word = 0; word < words(depth); word += staged_lines) {
    const int64_t lines = std::min(staged_lines, words(depth) - word);
    for (int64_t col = 0; col < cols; col += step) {
      const int64_t count = std::min(step, cols - col);
      const auto elements = [&](int64_t row) -> const void* {
        if (row >= depth) return zeros;
        if (b.dtype == loops.operands) return b.at(row, col);
        convert(converted[row % 2], b.at(row, col), count);
        return converted[row % 2];
      };
      for (int64_t line = 0; line < lines; ++line) {
        std::byte* const out = stage.words + line * staged_length * 4;
        const int64_t row = (word + line) * per_word;
        per_word == 1 ? convert(out, b.at(row, col), count)
                      : loops.interleave(out, elements(row), elements(row + 1), count);
      }
      f(stage.words, word, col, lines, count);
    }
  }
}

void Packer::pack_rows(std::byte* out, int64_t pitch, const Matrix& a, int64_t rows, int64_t depth) const {
  if (a.transposed && a.dtype == loops.operands && per_word == 1)
    return transpose({word_bytes, out, pitch, a.data, a.pitch, depth, rows, true});
  if (a.transposed) {
    return each_block_of_words(
        a.transpose(), depth, rows, staged_length,
        [&](const std::byte* block, int64_t word, int64_t row, int64_t lines, int64_t count) {
          transpose({4, out + (row * pitch + word) * 4, pitch, block, staged_length, lines, count});
        });
  }
  const Converter convert(loops.operands, a.dtype);
  const int64_t filled = depth * item_size(loops.operands);
  const int64_t padding = words(depth) * word_bytes - filled;
  for (int64_t row = 0; row < rows; ++row, out += pitch * word_bytes) {
    convert(out, a.at(row, 0), depth);
    if (padding > 0) std::memset(out + filled, 0, padding);
  }
}

void Packer::pack_panels(std::byte* out, int64_t width, int64_t panel_step, const Matrix& b, int64_t depth,
                         int64_t cols) const {
  const auto place = [&](int64_t word, int64_t col) {
    return out + (col / width * panel_step + word * width + col % width) * word_bytes;
  };
  if (!b.transposed) {
    if (b.dtype == loops.operands && per_word == 1)
      return loops.pack(out, width, panel_step, b.data, b.pitch, depth, cols);
    return each_block_of_words(b, depth, cols, staged_length / width * width,
                               [&](const std::byte* block, int64_t word, int64_t col, int64_t lines, int64_t count) {
                                 loops.pack(place(word, col), width, panel_step, block, staged_length, lines, count);
                               });
  }
  if (b.dtype == loops.operands && words(depth) * per_word == depth && b.pitch % per_word == 0) {
    for (int64_t col = 0; col < cols; col += width, out += panel_step * word_bytes) {
      transpose(
          {word_bytes, out, width, b.at(0, col), b.pitch / per_word, std::min(width, cols - col), words(depth), true});
    }
    return;
  }
  Stage stage;
  const int64_t step = std::min(staged_lines, loops.panel_cols);
  for (int64_t col = 0; col < cols; col += step) {
    const int64_t count = std::min(step, cols - col);
    for (int64_t row = 0; row < depth; row += staged_length * per_word) {
      const int64_t length = std::min(staged_length * per_word, depth - row);
      pack_rows(stage.words, staged_length, b.from(row, col).transpose(), count, length);
      transpose({4, place(row / per_word, col), width, stage.words, staged_length, count, words(length), true});
    }
  }
}

PackedMatrix::PackedMatrix(const GemmLoops& loops, int64_t depth, int64_t cols)
    : packer_(loops),
      depth_(depth),
      width_(std::min(loops.panel_cols, round_up(cols, loops.lanes))),
      panel_step_(packer_.words(depth) * width_),
      panels_(ceil_div(cols, width_) * panel_step_ * packer_.word_bytes) {}

std::byte* PackedMatrix::at(int64_t word, int64_t col) const {
  return panels_.data() + (col / width_ * panel_step_ + word * width_ + col % width_) * packer_.word_bytes;
}

void PackedMatrix::pack(const Matrix& b, Interval cols) const {
  packer_.pack_panels(at(0, cols.begin), width_, panel_step_, b, depth_, cols.size());
}

void PackedMatrix::multiply(const Gemm& p, int64_t row, int64_t col) const {
  const GemmLoops& loops = packer_.loops;
  const int64_t size = packer_.word_bytes;
  const int64_t step = block_depth(p.k);
  const bool in_place = packer_.reads_in_place(p.a, p.m, p.k);
  const int64_t pitch = in_place ? p.a.pitch / packer_.per_word : spread_pitch(packer_.words(step), size);
  std::optional<Scratch> rows;
  if (!in_place) rows.emplace(round_up(p.m, loops.granule) * pitch * size);
  const int64_t block_cols = std::max<int64_t>(loops.block_bytes / (packer_.words(step) * size) / width_, 1) * width_;
  for (int64_t inner = 0; inner < p.k; inner += step) {
    const int64_t depth = std::min(step, p.k - inner);
    if (rows) packer_.pack_rows(rows->data(), pitch, p.a.from(0, inner), p.m, depth);
    const bool adds = p.accumulate || inner > 0;
    for (int64_t first = 0; first < p.n; first += block_cols) {
      const Gemm part = p.part(0, first, p.m, std::min(block_cols, p.n - first));
      loops.multiply({.out = part.out,
                      .out_pitch = p.out_pitch,
                      .a = rows ? rows->data() : p.a.at(0, inner),
                      .a_row_step = pitch,
                      .a_depth_step = 1,
                      .b = at((row + inner) / packer_.per_word, col + first),
                      .b_pitch = width_,
                      .b_panel_step = panel_step_,
                      .rows = p.m,
                      .cols = part.n,
                      .depth = packer_.words(depth),
                      .addend = adds ? part.out : part.bias,
                      .addend_pitch = adds ? p.out_pitch : 0});
    }
  }
}

}  // namespace subgrad::detail::kernels::cpu
