// The calls in which a work-item makes its own elements, and needs no other.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <cmath>

namespace subgrad::detail::kernels::gpu {
namespace {

/// Elements for each work-item of a map, so that several of its loads are in flight at once.
constexpr int64_t map_items = 4;

/// The same bytes as integers, so that all dtypes of one size share a kernel that only moves them.
Array as_bits(Array array) {
  const int64_t size = item_size(array.dtype);
  array.dtype = size == 1 ? DType::uint8 : size == 2 ? DType::int16 : size == 4 ? DType::int32 : DType::int64;
  return array;
}

}  // namespace

void map(GpuBackend& gpu, std::string_view expression, DType compute, const Array& out, std::span<const Array> inputs) {
  SmallVector<Array, 6> arrays{out};
  arrays.append(inputs);
  Walk walk(out.shape(), axes_except(out.layout->rank()), arrays);
  Program program(gpu, compute);
  program.set("COUNT", walk.count());
  program.define("READ(i)", program.read(inputs, compute, [&](size_t k) { return walk.offset(program, k + 1, "i"); }));
  program.define("WRITE(i, value)", program.store(out, walk.offset(program, 0, "i")));
  program.define("EXPRESSION", cat("(", expression, ")"));
  program.define("ITEMS", std::to_string(map_items));
  program.launch({"functions", "map"}, ceil_div(out.numel(), group_size * map_items));
}

void plan(GpuBackend& gpu, const Copy& /*copy*/, const Call& call) {
  const Array& out = call.outputs[0];
  const Array& x = call.inputs[0];
  if (x.buffer == nullptr) return plan(gpu, Fill{only_element(x)}, call);
  if (x.dtype != out.dtype) return map(gpu, "x", compute_dtype(x.dtype), out, call.inputs);
  const Array bits = as_bits(x);
  map(gpu, "x", compute_dtype(bits.dtype), as_bits(out), {&bits, 1});
}

void plan(GpuBackend& gpu, const Fill& fill, const Call& call) {
  const ByValue value(fill.value, call.outputs[0].dtype);
  const Array bits = as_bits(value);
  map(gpu, "x", compute_dtype(bits.dtype), as_bits(call.outputs[0]), {&bits, 1});
}

void plan(GpuBackend& gpu, const Iota& iota, const Call& call) {
  const DType compute = is_floating(iota.step.dtype()) ? gpu.widest_float() : DType::int64;
  const ByValue start(iota.start, compute);
  const ByValue step(iota.step, compute);
  const Array inputs[] = {start, step};
  map(gpu, "ADD(x, MUL((T)i, y))", compute, call.outputs[0], inputs);
}

void plan(GpuBackend& gpu, const Map& kernel, const Call& call) {
  map(gpu, expression_of(kernel.op), compute_dtype(kernel.compute), call.outputs[0], call.inputs);
}

void plan(GpuBackend& gpu, const Random& random, const Call& call) {
  using enum Distribution;
  const Array& out = call.outputs[0];
  const Distribution kind = random.distribution;
  Program program(gpu, kind == normal ? gpu.widest_float() : kind == uniform ? compute_dtype(out.dtype) : DType::int64);
  program.set("COUNT", out.numel());
  program.define("PER_BLOCK", std::to_string(elements_per_block(out.dtype)));
  program.define("SEED", program.bits(random.stream.seed));
  program.define("FIRST_BLOCK", program.bits(random.stream.block));
  program.define("WRITE(i, value)", program.store(out, "i"));
  if (kind == uniform) {
    program.define("EXPRESSION", cat("fraction(bits, ", std::to_string(traits_of(out.dtype).digits), ")"));
  } else if (kind == normal) {
    program.define("EXPRESSION", "normal(words, k)");
  } else if (kind == bernoulli) {
    const auto bound = static_cast<uint64_t>(std::ceil(random.probability * 0x1p32));
    program.define("EXPRESSION", cat("(i64)bits < ", program.bits(bound)));
  } else {
    program.define("LOW", program.bits(kind == integers ? random.low : 0));
    program.define("RANGE", program.bits(kind == integers ? random.range : UINT64_MAX));
    program.define("EXPRESSION", "ADD(LOW, u64_high_product((u64)RANGE, bits))");
  }
  program.launch({"random"}, ceil_div(out.numel(), group_size * elements_per_block(out.dtype)));
  if (kind != permutation) return;

  Program shuffle(gpu, DType::int64);
  shuffle.set("COUNT", out.numel());
  shuffle.define("ORDER", shuffle.pointer(out));
  shuffle.launch({"shuffle"}, 1);
}

}  // namespace subgrad::detail::kernels::gpu
