#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/scatter.hpp>
#include <subgrad/ops/index/segments.hpp>
#include <subgrad/ops/index/select.hpp>
#include <subgrad/ops/index/sort.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/statistics.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/rearrange.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

/// The indices of the elements that are not zero, as [count, rank]. The host lists them, since it must know the count.
Tensor places_of(const Tensor& x) {
  const DenseBytes bytes(dense(x, DType::boolean));
  const std::string_view flags = bytes.view();
  const int64_t count = std::ssize(flags) - std::ranges::count(flags, '\0');
  const int64_t rank = x.rank();
  const Tensor places = uninitialized({count, rank}, DType::int64, Device());
  auto* out = elements_of<int64_t>(places);
  const int64_t* const end = out + places.numel();
  const int64_t length = rank > 0 ? x.size(-1) : 1;
  Ints line = Ints::filled(rank, 0);
  for (const char* flag = flags.data(); out != end; flag += length) {
    // Every element is written, and only one that holds moves `out` on, so no branch depends on the data.
    int64_t* const first = out;
    for (int64_t last = 0; last < length && out != end; ++last) {
      out[rank - 1] = last;
      out += rank * static_cast<int64_t>(flag[last] != 0);
    }
    for (int64_t axis = 0; axis + 1 < rank; ++axis) {
      for (int64_t* place = first; place != out; place += rank) place[axis] = line[axis];
    }
    for (int64_t axis = rank - 2; axis >= 0 && ++line[axis] == x.shape()[axis]; --axis) line[axis] = 0;
  }
  return current_device.is_cpu() ? places : copy_on(current_device, places);
}

Tensor flat_places_of(const Tensor& mask) { return flatten(places_of(flatten(mask))); }

/// The stable order of the rows of a matrix, by their first column, then by their second, and so on.
Tensor order_of_rows(const Tensor& rows) {
  if (rows.size(1) == 0) return arange(rows.size(0));
  Tensor order = sort(rows(Slice{}, -1)).indices;
  for (int64_t column = rows.size(1) - 1; column-- > 0;)
    order = take(order, sort(take(rows(Slice{}, column), order, 0)).indices, 0);
  return order;
}

/// All but the values, for the rows of a matrix.
Unique unique_rows(const Tensor& rows, bool sorted) {
  const int64_t count = rows.size(0);
  const Tensor order = order_of_rows(rows);
  const Tensor ordered = take(rows, order, 0);
  const Tensor before = slice(ordered, 0, 0, -1);
  const Tensor after = slice(ordered, 0, 1);
  const Tensor differs = any(logical_and(before != after, logical_or(before == before, after == after)), 1);
  const Tensor starts_run = pad(differs, {count > 0 ? 1 : 0}, {0}, {true});
  const Tensor starts = flat_places_of(starts_run);
  Unique found{.values = {},
               .inverse = scatter(zeros_like(order), order, cumsum(starts_run, 0, {.dtype = DType::int64}) - 1, 0),
               .counts = slice(pad(starts, {0}, {1}, {count}), 0, 1) - starts,
               .first = take(order, starts, 0)};
  if (sorted) return found;
  const Sorted by_place = sort(found.first);
  return {{},
          take(sort(by_place.indices).indices, found.inverse, 0),
          take(found.counts, by_place.indices, 0),
          by_place.values};
}

MaybeShape any_length(const PartialCall& /*call*/) { return infer::any_sizes(1); }

MaybeShape compress_shape(const PartialCall& call) {
  if (call.is_pending("axis") || call.rank(1) > call.rank(0)) return infer::any_sizes(call.rank(0) - call.rank(1) + 1);
  const size_t axis = checked_axis(call.attrs.integer("axis"), call.x(), call.rank(1) == 0 ? 1 : 0);
  return with_axes_replaced(call.x(), axis, call.x(1).size(), {any_size});
}

MaybeShape unique_shape(const PartialCall& call) {
  const bool is_flat = !call.is_given("axis");
  if (call.output == 1 && is_flat) return call.x();
  if (call.output > 1 || is_flat) return infer::any_sizes(1);
  if (call.is_pending("axis")) return infer::any_sizes(call.output == 0 ? call.rank() : 1);
  const int64_t axis = call.attrs.integer("axis");
  return call.output == 0 ? infer::with(call.x(), axis, any_size) : Shape{call.size(0, axis)};
}

}  // namespace

Tensor nonzero(const Tensor& x) {
  Op op("nonzero", {x});
  return op.untracked(places_of(x));
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  ComposedOp op("masked_select", {x, mask});
  require_mask(mask);
  const Shape shape = common_shape({x, mask});
  return op.result(compress(broadcast_to(on_current_device(x), shape), broadcast_to(on_current_device(mask), shape)));
}

Tensor compress(const Tensor& x, const Tensor& mask, int64_t axis) {
  ComposedOp op("compress", {x, mask}, {{"axis", axis}});
  const size_t first = check_mask(mask, x.shape(), axis);
  const Tensor slices =
      reshape(on_current_device(x), with_axes_replaced(x.shape(), first, mask.shape().size(), {mask.numel()}));
  return op.result(take(slices, flat_places_of(on_current_device(mask)), static_cast<int64_t>(first)));
}

Unique unique(const Tensor& x, std::optional<int64_t> axis, const UniqueOptions& options) {
  ComposedOp op("unique", {x}, {{"axis", axis}, {"sorted", options.sorted}});
  Tensor rows = unsqueeze(axis ? detach(x) : flatten(detach(x)), -1);
  if (axis) {
    const auto along = static_cast<int64_t>(checked_axis(*axis, x.shape()));
    rows = flatten(squeeze(transpose(unsqueeze(rows, 0), 0, along + 1), along + 1), 1);
  }
  const Unique found = unique_rows(rows, options.sorted);
  Outputs results = op.results({take(x, found.first, axis), axis ? found.inverse : reshape(found.inverse, x.shape()),
                                found.counts, found.first});
  return {std::move(results[0]), std::move(results[1]), std::move(results[2]), std::move(results[3])};
}

Tensor bincount(const Tensor& x, const BincountOptions& options) {
  ComposedOp op("bincount", {x, options.weights}, {{"min_length", options.min_length}});
  if (x.rank() != 1) fail<ShapeError>("the numbers must be a vector, not of shape ", x.shape());
  if (options.weights.defined() && options.weights.shape() != x.shape())
    fail<ShapeError>("the weights have shape ", options.weights.shape(), ", but the numbers ", x.shape());
  if (options.min_length < 0) fail<ValueError>("min_length must not be negative, but is ", options.min_length);
  const Tensor numbers = as_int64(x, "numbers");
  const auto refuse = [](Scalar number, Details /*known*/) { fail<ValueError>("there is no bin for ", number); };
  check_range(numbers, {0, INT64_MAX - 1, refuse});
  const int64_t count = std::max(reduce_max(numbers).item<int64_t>() + 1, options.min_length);
  const Tensor weights = options.weights.defined() ? options.weights : broadcast_to(ones({}, DType::int64), x.shape());
  return op.result(segment_sum(weights, numbers, count));
}

std::vector<OpRow> detail::select_rows() {
  return {
      {.name = "nonzero",
       .summary = "The indices of the elements that are not zero, one in each row, as int64.",
       .inputs = {{"x", Domain::condition}},
       .sized_by_data = true,
       .run = run_unary<nonzero>,
       .samples = {{{{3, 2, 4}}}, {{Shape{7}}}, {{Shape{}}}},
       .result = {[](const PartialCall& c) -> MaybeShape {
                    return Shape{any_size, c.rank()};
                  },
                  infer::int64}},
      {.name = "masked_select",
       .summary = "The elements where the mask holds, as a vector; the two broadcast.",
       .inputs = {{"x"}, {"mask", Domain::condition}},
       .sized_by_data = true,
       .run = run_binary<masked_select>,
       .samples = {{{{3, 5}, {3, 5}}}, {{{2, 1, 3}, {4, 3}}}},
       .result = {any_length}},
      {.name = "compress",
       .summary = "The slices where the mask holds, which covers the axes from a given one on.",
       .inputs = {{"x"}, {"mask", Domain::condition}},
       .attrs = {attr("axis", 0)},
       .sized_by_data = true,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {compress(x[0], x[1], a.integer("axis"))}; },
       .samples = {{{{7, 2}, Shape{7}}}, {{{2, 3, 4, 2}, {3, 4}}, {{"axis", 1}}}},
       .result = {compress_shape}},
      {.name = "unique",
       .summary = "The distinct elements or slices; the place of each among them; their counts; their first indices.",
       .inputs = {{"x"}},
       .attrs = {optional_attr("axis", Kind::integer), attr("sorted", true)},
       .outputs = 4,
       .sized_by_data = true,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         const Unique found = unique(x[0], a.optional_integer("axis"), {a.flag("sorted")});
         return {found.values, found.inverse, found.counts, found.first};
       },
       .samples = {{{{3, 4}}}, {{Shape{9}}, {{"sorted", false}}}, {{{2, 9}}, {{"axis", 1}}}},
       .result = {unique_shape,
                  [](const PartialCall& c) { return c.output == 0 ? c.inputs[0]->dtype : DType::int64; }}},
      {.name = "bincount",
       .summary = "How often each number from 0 to the largest occurs, or the sum of its weights.",
       .inputs = {index_input("x", [](const PartialCall&, const Shape& shape) { return draw_indices(shape, 5); }),
                  {"weights", Domain::real, InputSpec::Count::optional}},
       .attrs = {attr("min_length", 0)},
       .sized_by_data = true,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {bincount(x[0], {x[1], a.integer("min_length")})};
       },
       .samples = {{{Shape{9}}}, {{Shape{6}, Shape{6}}, {{"min_length", 7}}}},
       .result = {any_length,
                  [](const PartialCall& c) {
                    return c.inputs.size() > 1 && c.inputs[1] ? infer::summed(c) : DType::int64;
                  }}},
  };
}

}  // namespace subgrad
