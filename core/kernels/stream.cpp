#include <subgrad/core/kernels/stream.hpp>

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace subgrad::detail::kernels {

#ifdef __x86_64__

StreamWriter::~StreamWriter() { _mm_sfence(); }

void StreamWriter::write(std::byte* to, const std::byte* from, int64_t bytes) const {
  constexpr int64_t line = 64;
  // Only whole lines are streamed: a part of one would cost more than reading it.
  int64_t done = std::min(bytes, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % line));
  if (done > 0) std::memcpy(to, from, done);
  for (; done + line <= bytes; done += line) {
    for (int64_t part = 0; part < line; part += 16) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done + part)));
    }
  }
  if (done < bytes) std::memcpy(to + done, from + done, bytes - done);
}

#else

// Arm processors notice a stream of stores by themselves.
StreamWriter::~StreamWriter() = default;

void StreamWriter::write(std::byte* to, const std::byte* from, int64_t bytes) const { std::memcpy(to, from, bytes); }

#endif

void StreamWriter::write(const Tile& to, const Tile& from) const {
  const int64_t row_bytes = to.cols * item_size(to.dtype);
  if (to.is_dense() && from.is_dense()) return write(to.data, from.data, to.rows * row_bytes);
  for (int64_t row = 0; row < to.rows; ++row) write(to.at(row, 0), from.at(row, 0), row_bytes);
}

}  // namespace subgrad::detail::kernels
