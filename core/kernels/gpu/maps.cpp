// The calls in which a work-item makes its own elements, and needs no other.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/packs.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <bit>
#include <cmath>

namespace subgrad::detail::kernels::gpu {
namespace {

/// Elements for each work-item of a map, so that several of its loads are in flight at once.
constexpr int64_t map_items = 8;

/// A program whose shapes keep changing starts afresh after so many.
constexpr size_t most_known_maps = 4096;

/// The same bytes as integers, so that all dtypes of one size share a kernel that only moves them.
Array as_bits(Array array) {
  const int64_t size = item_size(array.dtype);
  array.dtype = size == 1 ? DType::uint8 : size == 2 ? DType::int16 : size == 4 ? DType::int32 : DType::int64;
  return array;
}

GpuBackend::KnownMap plan_map(GpuBackend& gpu, std::string_view statements, DType compute,
                              std::span<const MapInput> outputs, std::span<const MapInput> inputs,
                              std::string_view is_rare) {
  const Array& out = outputs[0].array;
  SmallVector<Array, 6> arrays;
  for (const MapInput& output : outputs) arrays.push_back(output.array);
  for (const MapInput& input : inputs) arrays.push_back(input.array);
  Ints order = axes_except(out.layout->rank());
  sort_by_strides(order, *out.layout);
  Walk walk(out.shape(), order, arrays);
  const int64_t count = walk.count();
  const bool is_large = count >= fewest_packed_elements;
  if (is_large && is_rare.empty()) walk.tile_transposed();
  const int64_t pack = is_large && walk.axes().back().strides[0] == 1 ? pack_size(arrays) : 1;
  // Many arrays keep enough loads in flight by themselves, and each round takes registers.
  const int64_t rounds = is_large && arrays.size() <= 1 + max_map_inputs ? std::max<int64_t>(map_items / pack, 1) : 1;
  const int64_t span = group_size * rounds * pack;

  Program program(gpu, compute);
  const Packs packs(program, pack, walk);
  SmallVector<size_t, 6> places;
  const auto offset = [&](size_t k) {
    std::string where = arrays[k].buffer != nullptr ? walk.offset(program, k, "first + e") : "";
    places.push_back(program.next_argument());
    return where;
  };
  std::string written;
  for (size_t k = 0; k < outputs.size(); ++k)
    written += packs.output({outputs[k].name, outputs[k].dtype, outputs[k].array, k}, offset(k));
  program.define("OUTPUT(F)", written);
  std::string lists[2];
  for (size_t k = outputs.size(); k < arrays.size(); ++k) {
    const MapInput& input = inputs[k - outputs.size()];
    if (input.is_rare) program.leave_uncounted(input.array);
    lists[input.is_rare ? 1 : 0] += packs.input({input.name, input.dtype, input.array, k}, offset(k));
  }
  program.define("INPUTS(F)", lists[0]);
  program.define("RARE_INPUTS(F)", lists[1]);
  if (!is_rare.empty()) program.define("IS_RARE", is_rare);
  program.define("STATEMENTS", statements);
  program.define("ROUNDS", std::to_string(rounds));
  program.set("COUNT", count);
  if (is_large) program.set("PACKED_GROUPS", count / span);
  return {program.prepare({"functions", "packs", "map"}, count / span + ceil_div(count % span, group_size)), places};
}

/// Adds all that the plan of a map knows of an array, which the kernel holds as `dtype`.
void describe(std::string& key, const Array& array, DType dtype) {
  const auto add = [&](std::span<const int64_t> words) {
    key.append(reinterpret_cast<const char*>(words.data()), words.size_bytes());
  };
  key += static_cast<char>(dtype);
  key += static_cast<char>(array.buffer != nullptr ? array.layout->rank() + 1 : 0);
  if (array.buffer == nullptr) return;
  key += static_cast<char>(array.dtype);
  key += static_cast<char>(array.buffer->handle % 16);
  key += static_cast<char>(array.offset() % 16);
  key += static_cast<char>(std::bit_width<uint64_t>(array.buffer->bytes));
  add(array.shape());
  add(array.layout->strides());
}

}  // namespace

NamedInputs named(std::span<const Array> arrays, DType dtype) {
  NamedInputs inputs;
  for (const Array& array : arrays) inputs.push_back({input_names[inputs.size()], dtype, array});
  return inputs;
}

void map_statements(GpuBackend& gpu, std::string_view statements, DType compute, std::span<const MapInput> outputs,
                    std::span<const MapInput> inputs, std::string_view is_rare) {
  std::string key;
  key.reserve(256);
  key.append(statements).append({'\0', static_cast<char>(compute)});
  for (const std::span<const MapInput> arrays : {outputs, inputs}) {
    for (const MapInput& each : arrays) describe(key, each.array, each.dtype);
  }
  auto known = gpu.known_maps.find(key);
  if (known == gpu.known_maps.end()) {
    if (gpu.known_maps.size() == most_known_maps) gpu.known_maps.clear();
    known = gpu.known_maps.emplace(key, plan_map(gpu, statements, compute, outputs, inputs, is_rare)).first;
  }
  auto& [launch, places] = known->second;
  const size_t* place = places.begin();
  for (const std::span<const MapInput> arrays : {outputs, inputs}) {
    for (const MapInput& each : arrays) Program::rebind(launch, *place++, each.array, each.dtype);
  }
  gpu.launch(launch);
}

void map(GpuBackend& gpu, std::string_view expression, DType compute, const Array& out,
         std::span<const MapInput> inputs, std::string_view is_rare) {
  const MapInput output{"value", compute, out};
  map_statements(gpu, cat("const T value = (", expression, ");"), compute, {&output, 1}, inputs, is_rare);
}

void map(GpuBackend& gpu, std::string_view expression, DType compute, const Array& out, std::span<const Array> inputs) {
  map(gpu, expression, compute, out, named(inputs, compute), {});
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
