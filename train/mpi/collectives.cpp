#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/train/mpi/collective_op.hpp>
#include <subgrad/train/mpi/collectives.hpp>

#include <algorithm>
#include <numeric>

namespace subgrad {

using namespace detail;

std::string detail::described(const Tensor& x, bool tracked, std::optional<size_t> free_axis) {
  std::string words = text(tracked ? "tracked " : "", x.dtype(), '[');
  for (size_t axis = 0; axis < x.shape().size(); ++axis) {
    words += text(axis > 0 ? ", " : "", axis == free_axis ? "*" : text(x.shape()[axis]));
  }
  return words + ']';
}

namespace mpi {
namespace {

Tensor widened(const Tensor& x) { return dense(x, compute_dtype(x.dtype())); }
Tensor as_sum_of(const Tensor& x, const Tensor& total) { return cast(total, sum_dtype(x, std::nullopt)); }

Tensor all_sum(const Group& group, const Tensor& x) {
  Op op("mpi::all_reduce", {x});
  Transport& transport = *Transport::of(group);
  transport.agree("all_reduce (sum) of ", described(x, op.wants(0)));
  return record_collective(op, group, as_sum_of(x, transport.combine(widened(x), Combine::sum)),
                           [=](const Backward& b) { return all_sum(group, b.grad()); });
}

Tensor all_mean(const Group& group, const Tensor& x) {
  ComposedOp op("mpi::all_reduce", {x});
  Transport::of(group)->agree("all_reduce (mean) of ", described(x, false));
  const DType terms = is_floating(x.dtype()) ? compute_dtype(x.dtype()) : DType::float64;
  return op.result(cast(all_sum(group, cast(x, terms)) / group.size(), floating_dtype(x.dtype())));
}

Tensor all_extreme(const Group& group, const Tensor& x, Combine how, Ties ties) {
  ComposedOp op("mpi::all_reduce", {x});
  const Tensor row = unsqueeze(x, 0);
  ShardPlace place{row.shape(), 0, group.rank()};
  place.whole[0] = group.size();
  return op.result(
      extreme_of_shards("mpi::all_reduce", group, row, place, checked_axes(0, row.shape()), how, {.ties = ties}));
}

std::vector<int64_t> even_sizes(int64_t length, int ranks) {
  std::vector<int64_t> sizes(ranks, length / ranks);
  std::fill_n(sizes.begin(), length % ranks, length / ranks + 1);
  return sizes;
}

void check_sizes(const Ints& sizes, int64_t length, int ranks) {
  int64_t left = length;
  for (const int64_t size : sizes) left = size < 0 || left < 0 ? -1 : left - size;
  if (std::ssize(sizes) != ranks || left != 0) {
    fail<ShapeError>("the sizes ", sizes, " must give each of ", ranks, " ranks a piece, and add up to ", length);
  }
}

/// With an axis moved to the front, each rank's piece along it is one run of elements.
class Rows {
 public:
  Rows(const Tensor& x, size_t axis) : axis_(static_cast<int64_t>(axis)), moved_(transpose(x, 0, axis_)) {}

  Tensor elements(DType dtype) const { return dense(moved_, dtype); }
  std::vector<int64_t> counts(std::vector<int64_t> rows) const {
    for (int64_t& count : rows) count = numel(shape_with(count));
    return rows;
  }
  Tensor restored(const Tensor& flat, int64_t rows) const {
    return transpose(reshape(flat, shape_with(rows)), 0, axis_);
  }

 private:
  Shape shape_with(int64_t rows) const {
    Shape shape = moved_.shape();
    shape[0] = rows;
    return shape;
  }

  int64_t axis_;
  Tensor moved_;
};

}  // namespace

Tensor all_reduce(const Group& group, const Tensor& x, Reduce how, const AllReduceOptions& options) {
  if (how == Reduce::sum) return all_sum(group, x);
  if (how == Reduce::mean) return all_mean(group, x);
  return all_extreme(group, x, how == Reduce::min ? Combine::min : Combine::max, options.ties);
}

Tensor broadcast(const Group& group, const Tensor& x, int root) {
  Op op("mpi::broadcast", {x});
  if (root < 0 || root >= group.size()) fail<ValueError>("there is no rank ", root, "; use 0 to ", group.size() - 1);
  Transport& transport = *Transport::of(group);
  transport.agree("broadcast from rank ", root, " of ", described(x, op.wants(0)));
  // Selected on every rank, so that the tapes of a second derivative match too.
  return record_collective(op, group, transport.broadcast(dense(x, x.dtype()), root), [=](const Backward& b) {
    return where(host_scalar(group.rank() == root, DType::boolean), all_sum(group, b.grad()), 0);
  });
}

Tensor all_gather(const Group& group, const Tensor& x, int64_t axis) {
  Op op("mpi::all_gather", {x});
  const size_t along = checked_axis(axis, x.shape());
  Transport& transport = *Transport::of(group);
  transport.agree("all_gather of ", described(x, op.wants(0), along));
  const std::vector<int64_t> sizes = transport.gather_number(x.shape()[along]);
  const Rows rows(x, along);
  const Tensor joined = transport.gather(rows.elements(x.dtype()), rows.counts(sizes));
  return record_collective(op, group, rows.restored(joined, std::reduce(sizes.begin(), sizes.end())),
                           [=](const Backward& b) { return reduce_scatter(group, b.grad(), axis, {Ints(sizes)}); });
}

Tensor reduce_scatter(const Group& group, const Tensor& x, int64_t axis, const ReduceScatterOptions& options) {
  Op op("mpi::reduce_scatter", {x});
  const size_t along = checked_axis(axis, x.shape());
  const Ints sizes = options.sizes.value_or(even_sizes(x.shape()[along], group.size()));
  check_sizes(sizes, x.shape()[along], group.size());
  Transport& transport = *Transport::of(group);
  transport.agree("reduce_scatter of ", described(x, op.wants(0)), " into ", sizes, " along axis ", along);
  const Rows rows(x, along);
  const Tensor piece = transport.scatter_sum(rows.elements(compute_dtype(x.dtype())), rows.counts(sizes.to_vector()));
  return record_collective(op, group, as_sum_of(x, rows.restored(piece, sizes[group.rank()])),
                           [=](const Backward& b) { return all_gather(group, b.grad(), axis); });
}

Tensor cumsum_over_ranks(const Group& group, const Tensor& x, const RankScanOptions& options) {
  Op op("mpi::cumsum_over_ranks", {x});
  Transport& transport = *Transport::of(group);
  transport.agree(options.exclusive ? "exclusive " : "", options.reverse ? "reverse " : "", "cumsum_over_ranks of ",
                  described(x, op.wants(0)));
  const Tensor terms = widened(x);
  const Tensor before = transport.sum_before(terms, options.reverse);
  return record_collective(op, group, as_sum_of(x, options.exclusive ? before : before + terms),
                           [=](const Backward& b) {
                             return cumsum_over_ranks(group, b.grad(), {options.exclusive, !options.reverse});
                           });
}

Tensor shard_of(const Group& group, const Tensor& whole, int64_t axis) {
  const std::vector<int64_t> sizes = even_sizes(whole.size(axis), group.size());
  const int64_t start = std::reduce(sizes.begin(), sizes.begin() + group.rank());
  return slice(whole, axis, start, start + sizes[group.rank()]);
}

}  // namespace mpi
}  // namespace subgrad
