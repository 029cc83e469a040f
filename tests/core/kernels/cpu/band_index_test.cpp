// A long min or max records where its hits lie, and its gradient looks nowhere else.

#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/kernels/cpu/memory/cache_tuning.hpp>
#include <subgrad/core/kernels/cpu/reduce/band_index.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <cstring>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

using reference::Side;

struct Site {
  Shape shape;
  Ints axes;
};

bool takes_band_index(const Tensor& x, const Ints& axes) {
  return detail::kernels::cpu::band_index_size(detail::array_of(x), detail::checked_axes(axes, x.shape())) > 0;
}

/// Noise, with `value` at the first element, the last, and around a few others: in one vector, one band and one lane.
Tensor with_planted(const Shape& shape, DType dtype, Real value, Draw& draw) {
  Reals values = values_of(draw.tensor(shape, dtype, Fill::noise));
  values.front() = values.back() = value;
  for (const int64_t gap : {int64_t{1}, int64_t{16}, int64_t{256}, shape.back(), 9 * shape.back()}) {
    const int64_t place = draw.between(0, std::ssize(values) - 1);
    values[place] = values[(place + gap) % std::ssize(values)] = value;
  }
  return tensor_of(values, shape, dtype);
}

void check_against_reference(const Tensor& x, const Ints& axes, Side side, Ties ties, Draw& draw) {
  const auto reduce = [&](const Tensor& leaf) {
    return (side == Side::min ? reduce_min : reduce_max)(leaf, axes, {.ties = ties});
  };
  const Tensor upstream = draw.strided(reduce(x).shape(), x.dtype(), draw.coin() ? Fill::noise : Fill::specials);
  CAPTURE(x.shape(), x.dtype(), axes, side, name_of(ties));
  REQUIRE(takes_band_index(x, axes));
  CHECK(computes([&] { return reduce(variable(x)); }, reference::extreme(side, x, axes)));
  CHECK(computes([&] { return gradient_of(reduce, x, upstream); },
                 reference::extreme_gradient(side, x, axes, ties, upstream)));
}

TEST_CASE("indexed extremes and their gradients match the reference") {
  const Site site = GENERATE(Site{{65536}, {0}}, Site{{70001}, {0}}, Site{{64, 1024}, {1}}, Site{{61, 1153}, {1}},
                             Site{{30011, 3}, {0}}, Site{{3, 1, 1031, 31}, {1, 2}}, Site{{5, 513, 33}, {1}},
                             Site{{3, 7, 2, 41, 43}, {0, 3, 4}}, Site{{2, 3, 2, 1100, 5}, {1, 3}});
  const detail::ScopedValue streams(detail::kernels::cpu::cache_tuning().one_stream, GENERATE(false, true));
  Draw draw(numel(site.shape));
  for (const Real planted : {Real{9}, Real{nan}}) {
    const Side side = draw.coin() ? Side::min : Side::max;
    const DType dtype = draw.coin() ? DType::float32 : DType::float64;
    const Tensor x = with_planted(site.shape, dtype, side == Side::min ? -planted : planted, draw);
    check_against_reference(x, site.axes, side, planted == 9 || draw.coin() ? Ties::split : Ties::all, draw);
  }
}

TEST_CASE("a band index of rows wider than a strip reaches every column") {
  Draw draw(30);
  check_against_reference(with_planted({515, 2051}, DType::float32, 9, draw), {0}, Side::max, Ties::split, draw);
}

TEST_CASE("ties that outnumber the bands get the same gradient") {
  Draw draw(31);
  const Site site = GENERATE(Site{{70001}, {0}}, Site{{600, 111}, {0}}, Site{{61, 1153}, {1}});
  check_against_reference(draw.tensor(site.shape, DType::float32, Fill::ties), site.axes, Side::max, Ties::split, draw);
  check_against_reference(full(site.shape, inf, DType::float32), site.axes, Side::min, Ties::split, draw);
}

TEST_CASE("the bits of a NaN extreme do not depend on where its row lies") {
  const detail::ScopedValue streams(detail::kernels::cpu::cache_tuning().one_stream, GENERATE(false, true));
  const Tensor x = Draw(32).tensor({8, 3000}, DType::float32, Fill::noise);
  assign(x(ellipsis, 500), tensor(static_cast<float>(nan)));
  const Tensor moved = slice(zeros({8, 3003}), 1, 3, 3003);
  assign(moved, x);
  const auto bits = [](const Tensor& rows) {
    std::array<uint32_t, 8> words{};
    std::memcpy(words.data(), reduce_min(rows, 1).data<float>(), sizeof(words));
    return words;
  };
  on_each_isa([&] { CHECK(bits(x) == bits(moved)); });
}

TEST_CASE("a tie in one slab of a huge input is split there") {
  constexpr int64_t rows = 1'700'001;
  const Tensor x = broadcast_to(tensor({1.F, 4.F, 2.F, 3.F}), {rows, 4}) + 0;
  const Tensor expected = cast(x == 4, DType::float32);
  for (const int64_t row : {rows / 2, rows - 1}) {
    assign(x(row, 3), tensor(4.F));
    assign(expected[row], tensor({0.F, 0.5F, 0.F, 0.5F}));
  }
  const Tensor dx = gradient_of([](const Tensor& leaf) { return reduce_max(leaf, 1); }, x, ones({rows}));
  CHECK(sum(dx != expected).item<int>() == 0);
}

}  // namespace
}  // namespace subgrad::test
