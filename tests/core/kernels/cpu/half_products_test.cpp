// Products of 16-bit elements: on this processor's own units, and on a plain model of each that it may lack.

#include <subgrad/core/kernels/cpu/linalg/amx_gemm.hpp>

#include <cstring>

#include "ops/nn/checks.hpp"

namespace subgrad::test {
namespace {

namespace cpu = detail::kernels::cpu;

/// AMX as Intel's manual has it, with all tiles at 16 rows of 64 bytes.
class AmxModel {
 public:
  template <int Tile>
  void zero() {
    std::memset(tiles_[Tile], 0, sizeof(tiles_[Tile]));
  }
  template <int Tile>
  void load(const float* x, int64_t pitch) {
    for (int row = 0; row < 16; ++row) std::memcpy(tiles_[Tile][row], x + row * pitch, 64);
  }
  template <int Tile>
  void store(float* out, int64_t pitch) {
    for (int row = 0; row < 16; ++row) std::memcpy(out + row * pitch, tiles_[Tile][row], 64);
  }
  template <int Sums, int A, int B>
  void multiply() {
    float a[16][32];
    float b[16][32];
    widen(a, A);
    widen(b, B);
    for (int m = 0; m < 16; ++m) {
      for (int n = 0; n < 16; ++n) {
        float even = 0;
        float odd = 0;
        for (int k = 0; k < 16; ++k) {
          even += a[m][2 * k] * b[k][2 * n];
          odd += a[m][2 * k + 1] * b[k][2 * n + 1];
        }
        tiles_[Sums][m][n] += even + odd;
      }
    }
  }

 private:
  void widen(float (&out)[16][32], int tile) const {
    BFloat16 elements[16 * 32];
    std::memcpy(static_cast<void*>(elements), tiles_[tile], sizeof(elements));
    for (int i = 0; i < 16 * 32; ++i) out[i / 32][i % 32] = elements[i];
  }

  float tiles_[8][16][16];
};

/// Runs `body` under each ISA with the processor's own unit, if any, and then under the two models.
void on_each_unit(detail::FunctionRef<void()> body) {
  on_each_isa(body);
  const Isa widest = active_isa();
  // Under AVX-512, the loops have the real instruction.
  if (widest == Isa::avx512) detail::set_active_isa(Isa::avx2);
  const cpu::GemmLoops pairs = cpu::active_gemm_loops(cpu::Multiplier::bfloat16_pairs);
  detail::set_active_isa(widest);
  for (const cpu::GemmLoops& model : {pairs, cpu::with_amx<AmxModel>(pairs)}) {
    CAPTURE(model.granule);
    const detail::ScopedValue<std::optional<cpu::GemmLoops>> unit(cpu::modelled_bfloat16_unit, model);
    detail::set_active_isa(widest == Isa::avx512 ? Isa::avx2 : widest);
    body();
    detail::set_active_isa(widest);
  }
}

/// Small whole numbers, whose sums are exact in float32.
Tensor whole(Draw& draw, const Shape& shape, DType dtype = DType::bfloat16) {
  return cast(draw.integers(shape, -3, 3), dtype);
}

Tensor exact_product(const Tensor& x, const Tensor& y) { return matmul(cast(x, DType::int64), cast(y, DType::int64)); }

TEST_CASE("a product of bfloat16 is exact on whole numbers, on both sides of each tile, pair and block") {
  Draw draw(1);
  const Shape sizes =
      GENERATE(Shape{13, 1, 5}, Shape{16, 16, 32}, Shape{17, 33, 31}, Shape{33, 17, 33}, Shape{32, 49, 96},
               Shape{49, 5, 513}, Shape{14, 70, 1030}, Shape{100, 270, 40}, Shape{2, 40, 7});
  const Tensor x = whole(draw, {sizes[0], sizes[2]});
  const Tensor y = whole(draw, {sizes[2], sizes[1]});
  const Tensor exact = exact_product(x, y);
  for (const Placement left : {Placement::dense, Placement::permuted, Placement::offset}) {
    for (const Placement right : {Placement::dense, Placement::permuted}) {
      CAPTURE(sizes, left, right);
      on_each_unit([&] {
        REQUIRE(same(wide_matmul(placed(x, left), placed(y, right)), about(cast(exact, DType::float32), 0)));
        REQUIRE(same(matmul(placed(x, left), placed(y, right)), about(cast(exact, DType::bfloat16), 0)));
      });
    }
  }
}

TEST_CASE("a product of bfloat16 sums in float32, with the same bits at any thread count") {
  Draw draw(2);
  const Tensor x = draw.tensor({70, 601}, DType::bfloat16, Fill::noise);
  const Tensor y = draw.tensor({601, 75}, DType::bfloat16, Fill::noise);
  const Expected product = reference::matmul(cast(x, DType::float32), cast(y, DType::float32));
  on_each_unit([&] {
    const Tensor first = wide_matmul(x, y);
    REQUIRE(same(first, product));
    at_each_thread_count([&] { REQUIRE(same(wide_matmul(x, y), first)); });
  });
}

TEST_CASE("the zeros that fill a pair or a tile meet no infinity") {
  const Tensor x = full({20, 33}, inf, DType::bfloat16);
  on_each_unit([&] {
    // Past its odd length, each row of these views has another infinity.
    const Tensor left = slice(x, 1, 0, 31);
    CHECK(same(matmul(left, transpose(left)), full({20, 20}, inf, DType::bfloat16)));
    CHECK(same(matmul(transpose(slice(x, 0, 0, 19)), slice(x, 0, 0, 19)), full({33, 33}, inf, DType::bfloat16)));
  });
}

TEST_CASE("a few rows or columns times a half matrix match the reference, with either side in float32") {
  Draw draw(3);
  const DType half = GENERATE(DType::bfloat16, DType::float16);
  for (const int64_t few : {1, 2, 3, 4, 7, 12, 13}) {
    for (const int64_t depth : {31, 32, 97, 400, 4103}) {
      const int64_t many = depth > 1000 ? 14 : draw.between(1, 40);
      const Tensor x = draw.tensor({few, depth}, draw.coin() ? half : DType::float32, Fill::noise);
      const Tensor w = draw.tensor({depth, many}, half, Fill::noise);
      const Tensor wide_x = cast(x, DType::float32);
      const Tensor wide_w = cast(w, DType::float32);
      const Expected product = reference::matmul(wide_x, wide_w);
      const Expected turned = reference::matmul(transpose(wide_w), transpose(wide_x));
      for (const Tensor& right : {w, placed(w, Placement::permuted)}) {
        CAPTURE(few, depth, many, x.dtype(), right.strides());
        REQUIRE(computes([&] { return wide_matmul(x, right); }, product));
        REQUIRE(computes([&] { return wide_matmul(transpose(right), transpose(x)); }, turned));
      }
    }
  }
}

TEST_CASE("a few rows by a large half matrix add the bias once") {
  Draw draw(4);
  const Tensor x = whole(draw, {2, 1000});
  const Tensor w = whole(draw, {1000, 1001});
  const Tensor bias = whole(draw, {1001});
  const Tensor exact = cast(exact_product(x, w) + cast(bias, DType::int64), DType::bfloat16);
  for (const Tensor& weight : {transpose(w), contiguous(transpose(w))}) {
    CHECK(computes([&] { return linear(x, weight, bias); }, about(exact, 0)));
    CHECK(ignores_thread_count([&] { return linear(x * 0.3, weight, bias); }));
  }
}

TEST_CASE("wide_matmul of narrow integers is exact over their whole range") {
  Draw draw(5);
  for (const Shape& sizes : {Shape{1, 1, 1}, Shape{7, 33, 65}, Shape{50, 70, 1031}, Shape{3, 300, 64}}) {
    for (const DType left : {DType::uint8, DType::int8, DType::int16}) {
      const Tensor x = draw.strided({sizes[0], sizes[2]}, left, Fill::noise);
      const Tensor y = draw.strided({sizes[2], sizes[1]}, draw.coin() ? DType::int8 : left, Fill::noise);
      CAPTURE(sizes, x.dtype(), y.dtype(), x.strides(), y.strides());
      REQUIRE(
          computes([&] { return wide_matmul(x, y); }, reference::matmul(cast(x, DType::int32), cast(y, DType::int32))));
    }
  }
  const Tensor lowest = full({2, 2}, -32768, DType::int16);
  CHECK(computes([&] { return wide_matmul(lowest, lowest); }, full({2, 2}, INT32_MIN, DType::int32)));
}

TEST_CASE("convolutions of bfloat16 are exact on whole numbers, on each unit and in both layouts") {
  struct Layer {
    Shape x;
    Shape weight;
    ConvOptions options;
  };
  const Layer layer =
      GENERATE(Layer{{2, 16, 8, 8}, {17, 16, 3, 3}, {.padding = 1}},
               Layer{{1, 3, 23, 25}, {16, 3, 5, 5}, {.stride = 2, .padding = 2}},
               Layer{{1, 61, 12, 11}, {18, 61, 3, 3}, {.stride = 2}}, Layer{{2, 19, 5, 7}, {35, 19, 1, 1}, {}},
               Layer{{2, 21, 6, 13}, {21, 1, 3, 3}, {.padding = 1, .groups = 21}});
  Draw draw(6);
  const Tensors inputs{whole(draw, layer.x), whole(draw, layer.weight), whole(draw, {layer.weight[0]})};
  const Tensor upstream = whole(draw, conv2d(inputs[0], inputs[1], layer.options).shape());
  const auto results = [&](DType dtype, bool last) {
    Tensors in = cast_all(inputs, dtype);
    for (Tensor& x : in) x = variable(x);
    const Tensor y = conv2d(last ? channels_last(in[0]) : in[0], in[1], in[2], layer.options);
    Tensors all = grad(y, in, {.grad_output = cast(upstream, dtype)});
    all.push_back(detach(y));
    return cast_all(all, DType::bfloat16);
  };
  const Tensors exact = results(DType::float64, false);
  on_each_unit([&] {
    for (const bool last : {false, true}) {
      const Tensors found = results(DType::bfloat16, last);
      for (size_t i = 0; i < exact.size(); ++i) {
        CAPTURE(layer.x, layer.weight, last, i);
        REQUIRE(same(found[i], about(exact[i], 0)));
      }
    }
  });
}

TEST_CASE("attention in bfloat16 is within a few of its steps on each unit") {
  Draw draw(7);
  Tensors inputs = noise(draw, {{1, 101, 9}, {1, 131, 9}, {1, 131, 5}}, DType::bfloat16);
  for (Tensor& x : inputs) x = x * 0.25;
  const Tensor upstream = draw.tensor({1, 101, 5}, DType::bfloat16, Fill::ties);
  const auto results = [&](DType dtype) {
    Tensors in = cast_all(inputs, dtype);
    for (Tensor& x : in) x = variable(x);
    const Tensor y = attention(in[0], in[1], in[2], {.causal_from_end = true});
    Tensors all = grad(y, in, {.grad_output = cast(upstream, dtype)});
    all.push_back(detach(y));
    return cast_all(all, DType::bfloat16);
  };
  const Tensors exact = results(DType::float64);
  on_each_unit([&] {
    const Tensors found = results(DType::bfloat16);
    for (size_t i = 0; i < exact.size(); ++i) {
      const double size = reduce_max(abs(exact[i])).item<double>();
      REQUIRE(reduce_max(abs(cast(found[i], DType::float64) - exact[i])).item<double>() <= size * 0x1p-7);
    }
  });
}

TEST_CASE("attention rounds nothing of a float32 query that meets bfloat16 keys") {
  Draw draw(8);
  const Tensor q = draw.tensor({100, 9}, DType::float32, Fill::noise);
  const Tensor k = draw.tensor({20, 9}, DType::bfloat16, Fill::noise);
  const Tensor exact = cast(attention(cast(q, DType::float64), k, k), DType::float32);
  on_each_unit([&] { CHECK(same(attention(q, k, k), about(exact, 2e-5))); });
}

}  // namespace
}  // namespace subgrad::test
