#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/dispatch.hpp>
#include <subgrad/core/kernels/reduce.hpp>
#include <subgrad/core/kernels/scan.hpp>
#include <subgrad/core/kernels/tile.hpp>

#include <algorithm>

namespace subgrad::detail::kernels {
namespace {

/// The unit in which threads share the columns of a plane.
constexpr int64_t strip = 128;

class ScanPlan {
 public:
  ScanPlan(const Scan& how, const Array& out, const Array& x, size_t axis)
      : how_(how),
        out_(out),
        x_(x),
        dims_(around_axis(x.layout->shape(), axis)),
        loops_(on_active_isa([&](auto isa) { return scan_loops<isa>(how.fold, x.dtype); })) {}

  void run() const {
    if (dims_.inner >= 2 * strip) return run_strips();
    if (dims_.outer < 4 && plane() >= 4 * parallel_grain) return run_chunks();
    run_planes();
  }

 private:
  int64_t plane() const { return dims_.size * dims_.inner; }

  void run_block(int64_t offset, int64_t planes, int64_t length, int64_t cols, const void* start = nullptr) const {
    const int64_t bytes = offset * item_size(x_.dtype);
    const ScanBlock block{out_.data + bytes, x_.data + bytes, planes, length, cols, dims_.inner, start};
    if (dims_.inner > 1 || !loops_.along_rows(how_, block)) loops_.down_columns(how_, block);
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

  /// One long axis and little else: a first pass totals chunks of it, so that a second can scan them all at once.
  void run_chunks() const {
    const int64_t length = parallel_grain / dims_.inner;
    const int64_t chunks = ceil_div(dims_.size, length);
    const DType total = total_dtype(how_.fold, x_.dtype);
    const auto offset_of = [&](int64_t chunk) {
      return (how_.reverse ? std::max<int64_t>(dims_.size - (chunk + 1) * length, 0) : chunk * length) * dims_.inner;
    };

    const Layout whole_chunks({dims_.outer, chunks - 1, length, dims_.inner},
                              {plane(), offset_of(1) - offset_of(0), dims_.inner, 1});
    const Layout per_chunk({dims_.outer, chunks - 1, dims_.inner});
    const Scratch totals(per_chunk.numel() * item_size(total));
    const Scratch starts(per_chunk.numel() * item_size(total));
    AxisSet within_chunk;
    within_chunk.add(2);
    reduce({how_.fold, x_.dtype}, {totals.data(), total, &per_chunk},
           {x_.data + offset_of(0) * item_size(x_.dtype), x_.dtype, &whole_chunks}, within_chunk);
    scan({how_.fold}, {starts.data(), total, &per_chunk}, {totals.data(), total, &per_chunk}, 1);

    parallel_for(dims_.outer * chunks, parallel_grain, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t outer = index / chunks;
        const int64_t chunk = index % chunks;
        const int64_t before = (index - outer - 1) * dims_.inner;
        run_block(outer * plane() + offset_of(chunk), 1, std::min(length, dims_.size - chunk * length), dims_.inner,
                  chunk == 0 ? nullptr : starts.data() + before * item_size(total));
      }
    });
  }

  Scan how_;
  Array out_;
  Array x_;
  AroundAxis dims_;
  ScanLoops loops_;
};

}  // namespace

void scan(const Scan& how, const Array& out, const Array& x, size_t axis) {
  if (x.layout->numel() > 0) ScanPlan(how, out, x, axis).run();
}

}  // namespace subgrad::detail::kernels
