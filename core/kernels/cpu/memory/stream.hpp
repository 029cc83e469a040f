#pragma once

// An ordinary store first reads its cache line. A result that is too large to stay in the cache is written faster by
// making it piece by piece in a small buffer, and sending each piece to memory with stores that read nothing.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/cpu/memory/cache_tuning.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/window.hpp>

namespace subgrad::detail::kernels::cpu {

inline bool is_streamed(int64_t bytes) { return bytes >= cache_tuning().smallest_streamed_bytes; }
inline bool is_streamed(const Array& out) {
  return is_streamed(out.numel() * item_size(out.dtype)) && out.layout->is_dense();
}

/// Writes past the cache. Other threads may see the bytes only once it is destroyed.
class StreamWriter {
 public:
  StreamWriter();
  StreamWriter(const StreamWriter&) = delete;
  StreamWriter& operator=(const StreamWriter&) = delete;
  ~StreamWriter();

  void write(std::byte* to, const std::byte* from, int64_t bytes) const;
  /// The tiles have one dtype, and contiguous rows.
  void write(const Tile& to, const Tile& from) const;

 private:
  void (*stream_lines_)(std::byte* to, const std::byte* from, int64_t bytes);
};

/// Has `fill(place, rows)` write some `rows` of a matrix without gaps. If `streamed`, that is `step` rows at a time, to
/// a buffer.
void write_rows(std::byte* matrix, int64_t row_bytes, Interval rows, int64_t step, bool streamed,
                FunctionRef<void(std::byte*, Interval)> fill);

/// `to` and `bytes` are whole cache lines.
template <Isa>
void stream_lines(std::byte* to, const std::byte* from, int64_t bytes);

}  // namespace subgrad::detail::kernels::cpu
