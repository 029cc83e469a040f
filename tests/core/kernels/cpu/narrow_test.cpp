// The loops for rows so short that a vector holds one or several, at each width and around each block's end.

#include <subgrad/core/kernels/cpu/memory/stream.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr std::array vector_dtypes{DType::float32, DType::float64, DType::int32, DType::int64};
constexpr std::array plane_rows{1, 2, 5, 8, 9, 16, 17, 33, 81, 127, 129};

TEST_CASE("narrow planes are reduced and scanned down their columns") {
  const int64_t cols = GENERATE(range(2, 17));
  Draw draw(cols);
  for (const int64_t rows : plane_rows) {
    const Fill fill = draw.one_of(std::array{Fill::noise, Fill::noise, Fill::ties, Fill::specials});
    const Tensor x = draw.tensor({draw.between(1, 3), rows, cols}, draw.one_of(vector_dtypes), fill);
    const ScanOptions options{.exclusive = draw.coin(), .reverse = draw.coin()};
    CAPTURE(x, options.exclusive, options.reverse);
    REQUIRE(computes([&] { return sum(x, 1); }, reference::sum(x, {1})));
    REQUIRE(computes([&] { return reduce_min(x, 1); }, reference::extreme(reference::Side::min, x, {1})));
    REQUIRE(
        computes([&] { return cumsum(x, 1, options); }, reference::cumsum(x, 1, options.exclusive, options.reverse)));
  }
}

TEST_CASE("many small planes are reduced, and take a broadcast, along their middle axis") {
  const int64_t cols = GENERATE(2, 3, 7, 16, 17, 31, 33);
  Draw draw(cols);
  for (const int64_t rows : {2, 3, 8, 32, 33, 34}) {
    const DType dtype = draw.one_of(std::array{DType::float32, DType::float32, DType::float64, DType::int8});
    const Fill fill = draw.coin() ? Fill::noise : Fill::specials;
    const Tensor x = draw.tensor({draw.between(16, 20) + 2000 / (rows * cols), rows, cols}, dtype, fill);
    const Tensor y = draw.strided({x.size(0), 1, cols}, dtype, fill);
    CAPTURE(x.shape(), y.strides(), dtype);
    REQUIRE(computes([&] { return sum(x, 1); }, reference::sum(x, {1})));
    REQUIRE(computes([&] { return reduce_max(x, 1); }, reference::extreme(reference::Side::max, x, {1})));
    REQUIRE(computes([&] { return minimum(x, y); }, reference::extreme_of_pair(reference::Side::min, x, y)));
    for (const DType to : {dtype, DType::float64}) {
      const Tensor expected = tensor_of(values_of(y, x.shape()), x.shape(), to);
      REQUIRE(computes([&] { return contiguous(cast(broadcast_to(y, x.shape()), to)); }, expected));
    }
  }
}

TEST_CASE("a scan down narrow columns carries each column from chunk to chunk") {
  const int64_t cols = GENERATE(2, 3, 7, 11);
  const ScanOptions options{.exclusive = cols > 3, .reverse = GENERATE(false, true)};
  const Tensor x = Draw(cols).tensor({140001 / cols, cols}, DType::float32, Fill::noise);
  CHECK(computes([&] { return cumsum(x, 0, options); }, reference::cumsum(x, 0, options.exclusive, options.reverse)));
}

TEST_CASE("many planes are scanned alike on both sides of the longest that is one block") {
  const int64_t cols = GENERATE(1, 2, 3, 5, 9);
  Draw draw(cols);
  for (const int64_t lanes : {2, 4, 8, 16}) {
    const int64_t longest = std::max<int64_t>(lanes / cols, 1) * 16;
    for (const int64_t rows : {lanes / cols + 1, longest - 1, longest, longest + 1}) {
      const Tensor x = draw.tensor({11, rows, cols}, draw.one_of(vector_dtypes), Fill::noise);
      const ScanOptions options{.exclusive = draw.coin(), .reverse = draw.coin()};
      CAPTURE(x.shape(), x.dtype(), options.exclusive, options.reverse);
      REQUIRE(
          computes([&] { return cumsum(x, 1, options); }, reference::cumsum(x, 1, options.exclusive, options.reverse)));
    }
  }
}

TEST_CASE("planes that are streamed while they are scanned each arrive whole") {
  const auto [rows, cols] = GENERATE(table<int64_t, int64_t>({{4, 5}, {33, 31}, {211, 129}, {1003, 200}}));
  const ScanOptions options{.reverse = GENERATE(false, true)};
  const int64_t planes = detail::kernels::cpu::cache_tuning().smallest_streamed_bytes / 4 / (rows * cols) + 1;
  const Tensor tops = reshape(cast(remainder(arange(planes * cols), 1009), DType::float32), {planes, 1, cols});
  const Tensor steps = unsqueeze(cast(arange(rows), DType::float32) + 1, 1);
  const Tensor x = clone(broadcast_to(tops, {planes, rows, cols}));
  const Tensor expected = tops * (options.reverse ? flip(steps, 0) : steps);
  on_each_isa([&] { CHECK(sum(cumsum(x, 1, options) != expected).item<int>() == 0); });
}

TEST_CASE("a streamed scan sends each result once, and again where an infinity makes it start over") {
  const int64_t cols = GENERATE(1, 3);
  const ScanOptions options{.reverse = GENERATE(false, true)};
  const int64_t rows = detail::kernels::cpu::cache_tuning().smallest_streamed_bytes / 4 / cols + 5;
  const Tensor x = ones({rows, cols});
  const Tensor steps = unsqueeze(cast(arange(rows), DType::float32) + 1, 1);
  const Tensor expected = clone(broadcast_to(options.reverse ? flip(steps, 0) : steps, x.shape()));
  const int64_t late = options.reverse ? 50000 : rows - 50000;
  assign(x(late, 0), tensor(static_cast<float>(inf)));
  assign(slice(slice(expected, 1, 0, 1), 0, options.reverse ? 0 : late, options.reverse ? late + 1 : rows), x(late, 0));
  on_each_isa([&] { CHECK(sum(cumsum(x, 0, options) != expected).item<int>() == 0); });
}

TEST_CASE("a small result is row-major whatever the strides of its operand's single row") {
  CHECK((flip(ones({1, 3}), 0) + 1).strides() == Strides{3, 1});
}

TEST_CASE("a value is spread over its row and no further") {
  const int64_t cols = GENERATE(range(1, 19));
  Draw draw(cols);
  for (const int64_t rows : plane_rows) {
    const Tensor values = draw.strided({rows, 1}, draw.one_of(vector_dtypes), Fill::distinct);
    const Tensor spread = broadcast_to(values, {rows, cols});
    Reals expected = values_of(spread);
    expected.resize(expected.size() + 20 * cols, 7);
    const auto write_above_sevens = [&] {
      Tensor target = full({rows + 20, cols}, 7, values.dtype());
      assign(slice(target, 0, 0, rows), spread);
      return target;
    };
    REQUIRE(computes(write_above_sevens, tensor_of(expected, {rows + 20, cols}, values.dtype())));
  }
}

}  // namespace
}  // namespace subgrad::test
