#pragma once

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

namespace subgrad::detail::kernels::cpu {

/// Writes the running fold of `x` to `out`.
void scan(const Scan& how, const Array& out, const Array& x);

/// `planes` matrices, one after another, each scanned down its `cols` first columns.
struct ScanBlock {
  void* out;
  const void* x;
  int64_t planes;
  int64_t length;
  int64_t cols;
  int64_t pitch;
  /// Null, or for a single plane the totals of what came before it, one a column.
  const void* start;
  /// How far on, in the order of the scan, the input is fetched meanwhile.
  int64_t ahead = 0;
  /// If not null, it may be told now and then how many results are done, in the order of the scan. The block must be
  /// dense for that.
  const FunctionRef<void(int64_t)>* on_progress = nullptr;
};

struct ScanLoops {
  /// By prefixes within vectors. Returns false if rows are too wide for that, or if that grouping may have overflowed.
  bool (*by_prefixes)(const Scan& how, const ScanBlock& block);
  /// For any pitch and at most `tile_elements` columns, strictly in order.
  void (*down_columns)(const Scan& how, const ScanBlock& block);
};
template <Isa>
ScanLoops scan_loops(Fold fold, DType compute);

}  // namespace subgrad::detail::kernels::cpu
