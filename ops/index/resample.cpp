#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/resample.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <algorithm>
#include <array>
#include <numeric>

namespace subgrad::detail {
namespace {

/// A float32 sum of up to this many terms stays within the bound of `sum`, even if they are added in order.
constexpr int64_t longest_narrow_sum = 32;

/// The arrays of the kernel `Resample`, on the host. The weights are float64.
struct SparseMatrix {
  Tensor starts;
  Tensor places;
  Tensor weights;
  /// The most taps in one row.
  int64_t width = 0;

  /// That of `map` for an axis of size `from`, or its transpose.
  SparseMatrix(const AxisMap& map, int64_t from, bool transposed) {
    const int64_t rows = transposed ? from : map.size;
    const auto each_entry = [&](FunctionRef<void(int64_t, int64_t, double)> visit) {
      for (int64_t position = 0; position < map.size; ++position) {
        map.taps(position, [&](int64_t place, double weight) {
          if (weight != 0) visit(transposed ? place : position, transposed ? position : place, weight);
        });
      }
    };
    starts = filled({rows + 1}, 0, DType::int64, Device());
    auto* const first = elements_of<int64_t>(starts);
    each_entry([&](int64_t row, int64_t /*col*/, double /*weight*/) {
      spend_work(8);
      width = std::max(width, ++first[row + 1]);
    });
    // Each count becomes the start of its row, one entry late. Filling the row moves it on to the start of the next.
    const int64_t count = std::accumulate(first, first + rows + 1, int64_t{0});
    std::exclusive_scan(first + 1, first + rows + 1, first + 1, int64_t{0});
    places = uninitialized({count}, DType::int64, Device());
    weights = uninitialized({count}, DType::float64, Device());
    each_entry([&, cols = elements_of<int64_t>(places), values = elements_of<double>(weights)](int64_t row, int64_t col,
                                                                                               double weight) {
      cols[first[row + 1]] = col;
      values[first[row + 1]++] = weight;
    });
  }

  int64_t rows() const { return starts.numel() - 1; }
};

/// What the kernel gives, for `x` [outer, size, inner]: every row is filled up to the widest, and gathered.
Tensor composed_product(const SparseMatrix& matrix, const Tensor& x) {
  const Tensor places = filled({matrix.rows(), matrix.width}, 0, DType::int64, Device());
  const Tensor weights = filled({matrix.rows(), matrix.width, 1}, 0, DType::float64, Device());
  const auto* const starts = elements_of<int64_t>(matrix.starts);
  const auto* const values = elements_of<double>(matrix.weights);
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    const auto* const cols = elements_of<int64_t>(matrix.places);
    std::copy(cols + starts[row], cols + starts[row + 1], elements_of<int64_t>(places) + row * matrix.width);
    std::copy(values + starts[row], values + starts[row + 1], elements_of<double>(weights) + row * matrix.width);
  }
  Tensor terms = take(x, copy_on(x.device(), places), 1);
  const bool is_full = matrix.places.numel() == places.numel();
  if (is_full && matrix.width == 1 && std::all_of(values, values + matrix.rows(), [](double w) { return w == 1; }))
    return terms;
  const Tensor factors = copy_on(x.device(), dense(weights, x.dtype()));
  if (!is_full) terms = where(factors == 0, 0, terms);
  return sum(terms * factors, 2);
}

/// For contiguous `x` of a compute dtype that is not empty.
Tensor product_along(size_t axis, const SparseMatrix& matrix, const Tensor& x) {
  Shape shape = x.shape();
  shape[axis] = matrix.rows();
  const kernels::Resample kernel{around_axis(x.shape(), axis)};
  if (!supports(kernel)) {
    const Tensor lines = reshape(x, {kernel.shape.outer, kernel.shape.size, kernel.shape.inner});
    return dense(reshape(composed_product(matrix, lines), shape), x.dtype());
  }
  const DType dtype = matrix.width > longest_narrow_sum ? DType::float64 : x.dtype();
  const Tensor y = uninitialized(shape, dtype);
  launch(kernel, {y}, {dense(x, dtype), matrix.starts, matrix.places, dense(matrix.weights, dtype)});
  return dense(y, x.dtype());
}

/// The maps with the shape that they apply to, and whether their adjoint is meant.
struct Resampling {
  std::vector<AxisMap> maps;
  Shape input;
  bool adjoint = false;

  int64_t new_size(const AxisMap& map) const { return adjoint ? input[map.axis] : map.size; }
};

/// Both axes of `x` [batch, rows, cols, channels] in one call, or nothing if the kernel does not suit it.
std::optional<Tensor> resampled_images(const Resampling& how, const Tensor& x) {
  const kernels::Resample kernel{around_axis(x.shape(), 1), x.size(2)};
  const bool has_both = how.maps.size() == 2 && how.maps[0].axis == 2 && how.maps[1].axis == 3;
  if (!has_both || x.size(3) < 32 || !supports(kernel)) return std::nullopt;
  const SparseMatrix down(how.maps[0], how.input[2], how.adjoint);
  const SparseMatrix across(how.maps[1], how.input[3], how.adjoint);
  if (std::max(down.width, across.width) > longest_narrow_sum) return std::nullopt;
  Tensor y = uninitialized({x.size(0), down.rows(), across.rows(), x.size(3)}, x.dtype());
  launch(kernel, {y},
         {x, down.starts, down.places, dense(down.weights, x.dtype()), across.starts, across.places,
          dense(across.weights, x.dtype())});
  return y;
}

Tensor run(const Resampling& how, const Tensor& x) {
  Shape shape = x.shape();
  for (const AxisMap& map : how.maps) shape[map.axis] = how.new_size(map);
  if (numel(shape) == 0 || x.numel() == 0) return filled(shape, 0, x.dtype());
  const bool last = is_channels_last(x);
  // The last axis is the slowest to resample, so its turn comes when the tensor is smallest.
  const auto turn = [&](const AxisMap& map) {
    return map.axis + 1 == shape.size() ? 1 : shape[map.axis] < x.shape()[map.axis] ? 0 : 2;
  };
  Tensor y = dense(last ? permute(x, {0, 2, 3, 1}) : x, compute_dtype(x.dtype()));
  if (const std::optional<Tensor> images = last ? resampled_images(how, y) : std::nullopt)
    return view_of(dense(*images, x.dtype()), Layout::channels_last(shape));
  for (int stage = 0; stage < 3; ++stage) {
    for (const AxisMap& map : how.maps) {
      if (turn(map) != stage) continue;
      const size_t axis = last ? std::array<size_t, 4>{0, 3, 1, 2}[map.axis] : map.axis;
      y = product_along(axis, SparseMatrix(map, how.input[map.axis], how.adjoint), y);
    }
  }
  if (how.maps.empty()) y = copy_of(y, x.dtype());
  return last ? view_of(dense(y, x.dtype()), Layout::channels_last(shape)) : dense(y, x.dtype());
}

Tensor recorded(const char* name, const Resampling& how, const Tensor& x) {
  Op op(name, {x});
  return op.record(run(how, x), [name, how](const Backward& b) {
    return recorded(name, {how.maps, how.input, !how.adjoint}, b.grad());
  });
}

}  // namespace

AxisMap area_map(const Shape& shape, size_t axis, int64_t size) {
  return {axis, size, [from = shape[axis], size](int64_t position, AddTap add) {
            const int64_t first = position * from / size;
            const int64_t end = ((position + 1) * from - 1) / size + 1;
            for (int64_t place = first; place < end; ++place) add(place, 1 / static_cast<double>(end - first));
          }};
}

Tensor resample(const char* name, const Tensor& x, const std::vector<AxisMap>& maps) {
  return recorded(name, {maps, x.shape()}, x);
}

Tensor pick(const char* name, const Tensor& x, const std::vector<AxisPicks>& picks) {
  std::vector<AxisMap> maps;
  maps.reserve(picks.size());
  for (const AxisPicks& each : picks) {
    maps.push_back({each.axis, each.size,
                    [place_of = each.place_of](int64_t position, AddTap add) { add(place_of(position), 1); }});
  }
  if (is_floating(x.dtype())) return resample(name, x, maps);
  Tensor y = maps.empty() ? clone(x) : x;
  for (const AxisMap& map : maps)
    y = take(y, copy_on(x.device(), SparseMatrix(map, 0, false).places), static_cast<int64_t>(map.axis));
  return y;
}

}  // namespace subgrad::detail
