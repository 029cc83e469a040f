#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace subgrad::detail::kernels::cpu {

StreamWriter::StreamWriter() : stream_lines_(on_active_isa([](auto isa) { return stream_lines<isa>; })) {}

#ifdef __x86_64__
StreamWriter::~StreamWriter() { _mm_sfence(); }
#else
StreamWriter::~StreamWriter() = default;
#endif

void StreamWriter::write(std::byte* to, const std::byte* from, int64_t bytes) const {
  constexpr int64_t line = 64;
  // Only whole lines are streamed: a part of one would cost more than reading it.
  const int64_t head = std::min(bytes, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % line));
  const int64_t tail = (bytes - head) % line;
  if (head > 0) std::memcpy(to, from, head);
  stream_lines_(to + head, from + head, bytes - head - tail);
  if (tail > 0) std::memcpy(to + bytes - tail, from + bytes - tail, tail);
}

void StreamWriter::write(const Tile& to, const Tile& from) const {
  const int64_t row_bytes = to.cols * item_size(to.dtype);
  if (to.is_dense() && from.is_dense()) return write(to.data, from.data, to.rows * row_bytes);
  for (int64_t row = 0; row < to.rows; ++row) write(to.at(row, 0), from.at(row, 0), row_bytes);
}

void write_rows(std::byte* matrix, int64_t row_bytes, Interval rows, int64_t step, bool streamed,
                FunctionRef<void(std::byte*, Interval)> fill) {
  if (!streamed) return fill(matrix + rows.begin * row_bytes, rows);
  const Scratch buffer(step * row_bytes);
  const StreamWriter writer;
  for (int64_t first = rows.begin; first < rows.end; first += step) {
    const Interval some{first, std::min(first + step, rows.end)};
    fill(buffer.data(), some);
    writer.write(matrix + first * row_bytes, buffer.data(), some.size() * row_bytes);
  }
}

}  // namespace subgrad::detail::kernels::cpu
