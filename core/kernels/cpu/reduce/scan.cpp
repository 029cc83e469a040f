#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>
#include <subgrad/core/kernels/cpu/reduce/scan.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The unit in which threads share the columns of a plane.
constexpr int64_t strip = 128;

ScanLoops active_scan_loops(Fold fold, DType compute) {
  return on_active_isa([&](auto isa) { return scan_loops<isa>(fold, compute); });
}

class ScanPlan {
 public:
  ScanPlan(const Scan& how, const Array& out, const Array& x, size_t axis)
      : how_(how),
        out_(out),
        x_(x),
        dims_(around_axis(x.layout->shape(), axis)),
        loops_(active_scan_loops(how.fold, x.dtype)) {}

  void run() const {
    if (dims_.inner >= 2 * strip) return run_strips();
    if (plane() < 4 * parallel_grain || dims_.outer >= 4) return run_planes();
    for (int64_t outer = 0; outer < dims_.outer; ++outer) run_chunks(outer * plane());
  }

 private:
  int64_t plane() const { return dims_.size * dims_.inner; }

  void run_block(int64_t offset, int64_t planes, int64_t length, int64_t cols, const void* start = nullptr,
                 int64_t ahead = 1024) const {
    const int64_t size = item_size(x_.dtype);
    const ScanBlock block{
        out_.data + offset * size, x_.data + offset * size, planes, length, cols, dims_.inner, start, ahead};
    const int64_t count = planes * length * cols;
    if (is_streamed(out_) && cols == dims_.inner && count <= 4 * parallel_grain)
      return run_streamed(block, count * size);
    if (!loops_.by_prefixes(how_, block)) loops_.down_columns(how_, block);
  }

  /// Results go to a buffer, and on to memory as they are made, so that those writes overlap the reads and the sums.
  void run_streamed(ScanBlock block, int64_t bytes) const {
    auto* const out = static_cast<std::byte*>(block.out);
    const Scratch staged(bytes);
    const StreamWriter writer;
    int64_t sent = 0;
    const auto send_up_to = [&](int64_t end) {
      const int64_t first = how_.reverse ? bytes - end : sent;
      writer.write(out + first, staged.data() + first, end - sent);
      sent = end;
    };
    const auto send_whole_lines = [&](int64_t done) {
      const int64_t end = done * item_size(x_.dtype);
      const auto edge = reinterpret_cast<uintptr_t>(out + (how_.reverse ? bytes - end : end));
      send_up_to(end - static_cast<int64_t>((how_.reverse ? -edge : edge) % 64));
    };
    const FunctionRef<void(int64_t)> on_progress(send_whole_lines);
    block.out = staged.data();
    block.on_progress = &on_progress;
    if (!loops_.by_prefixes(how_, block)) {
      sent = 0;
      loops_.down_columns(how_, block);
    }
    send_up_to(bytes);
  }

  /// Many narrow planes, or rows: fixed groups of them go to the threads.
  void run_planes() const {
    const int64_t group = ceil_div(parallel_grain / 4, plane());
    parallel_for(ceil_div(dims_.outer, group), group * plane(), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * group; first < end * group; first += group) {
        run_block(first * plane(), std::min(group, dims_.outer - first), dims_.size, dims_.inner);
      }
    });
  }

  /// Wide planes: the threads take strips of columns, each of which is scanned in order whatever its neighbours.
  void run_strips() const {
    const int64_t strips = ceil_div(dims_.inner, strip);
    parallel_for(dims_.outer * strips, dims_.size * strip, [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t col = begin % strips * strip;
        const int64_t cols = std::min({(end - begin) * strip, dims_.inner - col, tile_elements});
        run_block(begin / strips * plane() + col, 1, dims_.size, cols);
        begin += ceil_div(cols, strip);
      }
    });
  }

  /// One long axis and little else. A first pass totals chunks of it, so that a second can scan them all at once. They
  /// go in rounds, small enough that the second pass finds its chunks in the cache, and it fetches the next round's.
  void run_chunks(int64_t first) const {
    const int64_t length = parallel_grain / dims_.inner;
    const int64_t chunks = ceil_div(dims_.size, length);
    const int64_t round = 2 * num_threads();
    const DType total = total_dtype(how_.fold, x_.dtype);
    const int64_t total_bytes = dims_.inner * item_size(total);
    const Scratch totals(chunks * total_bytes);
    const Scratch ends(chunks * total_bytes);
    const auto before = [&](int64_t chunk) { return chunk == 0 ? nullptr : ends.data() + (chunk - 1) * total_bytes; };
    const auto offset_of = [&](int64_t chunk) {
      return first +
             (how_.reverse ? std::max<int64_t>(dims_.size - (chunk + 1) * length, 0) : chunk * length) * dims_.inner;
    };
    const Layout whole_chunk({length, dims_.inner});
    const Layout one_total({dims_.inner});
    AxisSet down;
    down.add(0);

    for (int64_t done = 0; done < chunks; done += round) {
      const int64_t count = std::min(round, chunks - done);
      // Nothing follows the last chunk, which may be short, so it needs no total.
      const int64_t totalled = std::min(count, chunks - 1 - done);
      parallel_for(totalled, parallel_grain, [&](int64_t begin, int64_t end) {
        for (int64_t chunk = done + begin; chunk < done + end; ++chunk) {
          reduce({how_.fold, x_.dtype}, {totals.data() + chunk * total_bytes, total, &one_total},
                 {x_.data + offset_of(chunk) * item_size(x_.dtype), x_.dtype, &whole_chunk}, down);
        }
      });
      active_scan_loops(how_.fold, total)
          .down_columns({how_.fold}, {ends.data() + done * total_bytes, totals.data() + done * total_bytes, 1, totalled,
                                      dims_.inner, dims_.inner, before(done)});
      parallel_for(count, parallel_grain, [&](int64_t begin, int64_t end) {
        for (int64_t chunk = done + begin; chunk < done + end; ++chunk) {
          run_block(offset_of(chunk), 1, std::min(length, dims_.size - chunk * length), dims_.inner, before(chunk),
                    round * length * dims_.inner);
        }
      });
    }
  }

  Scan how_;
  Array out_;
  Array x_;
  AroundAxis dims_;
  ScanLoops loops_;
};

}  // namespace

void scan(const Scan& how, const Array& out, const Array& x) {
  if (x.layout->numel() > 0) ScanPlan(how, out, x, how.axis).run();
}

}  // namespace subgrad::detail::kernels::cpu
