#include <cmath>

#include "models.hpp"

namespace bench {
namespace {

// The weights of a model take the seeds from 0 up.
constexpr uint32_t examples_seed = upstream_seed + 1;

Draw labels_of(const Sizes& shape, int64_t classes, uint32_t seed = examples_seed + 1) {
  return {shape, seed, 0, static_cast<float>(classes)};
}

Inputs published_inputs(const Workload& workload) {
  const Sizes& sizes = workload.shapes[0];
  if (workload.has_images())
    return {{}, {{sizes[0], 3, sizes[1], sizes[1]}, examples_seed, -2, 2}, labels_of({sizes[0]}, 1000)};
  const int64_t vocabulary = workload.is_llama() ? llama_vocabulary : gpt2_vocabulary;
  return {{}, labels_of(sizes, vocabulary, examples_seed), labels_of({product_of(sizes)}, vocabulary)};
}

Inputs model_inputs(Op model) {
  const ModelShapes shapes = model_shapes(model);
  Inputs inputs{{},
                model == Op::transformer ? labels_of(shapes.examples, shapes.classes, examples_seed)
                                         : Draw{shapes.examples, examples_seed},
                labels_of(shapes.labels, shapes.classes)};
  for (const Sizes& shape : shapes.parameters) inputs.operands.push_back(Draw::weights(shape, inputs.operands.size()));
  return inputs;
}

Inputs per_example_inputs(const Sizes& sizes) {
  Inputs inputs{{}, {{sizes[0], sizes[1]}, examples_seed}, labels_of({sizes[0]}, sizes.back())};
  for (size_t i = 2; i < sizes.size(); ++i) {
    for (const Sizes& shape : {Sizes{sizes[i], sizes[i - 1]}, Sizes{sizes[i]}})
      inputs.operands.push_back(Draw::weights(shape, inputs.operands.size()));
  }
  return inputs;
}

}  // namespace

Draw Draw::weights(const Sizes& shape, uint32_t seed) {
  const int64_t fan_in = shape.size() == 1 ? shape[0] : product_of(shape) / shape[0];
  const auto bound = static_cast<float>(std::sqrt(3 / static_cast<double>(fan_in)));
  return {shape, seed, -bound, bound};
}

Array Draw::array() const {
  Array array{shape, std::vector<float>(product_of(shape))};
  for (size_t i = 0; i < array.values.size(); ++i) {
    uint32_t bits = static_cast<uint32_t>(i) + seed * 0x9e3779b9U;
    for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 16U) * 0x45d9f3bU;
    array.values[i] = static_cast<float>(bits >> 8U) * 0x1p-24F * (high - low) + low;
  }
  return array;
}

// The operands of most ops are not negative, so no sum cancels, and the sides can be held to a tight tolerance.
Inputs random_inputs(const Workload& workload) {
  if (workload.is_published()) return published_inputs(workload);
  if (workload.is_model()) return model_inputs(workload.op);
  if (workload.op == Op::onnx) return {{}, {workload.shapes[0], examples_seed, -1, 1}, {}};
  if (workload.is_per_example()) return per_example_inputs(workload.shapes[0]);
  // The operand holds the logarithms of the length, the signal and the noise.
  if (workload.op == Op::gaussian_process) return {{{{3}, 0, -1, 0}}, {workload.shapes[0], examples_seed, -3, 3}, {}};
  const bool has_signs =
      workload.op == Op::conv || workload.op == Op::attention || workload.is_special() || workload.op == Op::loss;
  Inputs inputs;
  if (workload.op == Op::segment_sum || workload.op == Op::segment_max)
    inputs.labels = labels_of({workload.shapes[0][0]}, workload.length);
  if (workload.op == Op::stft) inputs.examples = {{workload.length}, examples_seed};
  for (const Sizes& shape : workload.shapes) {
    const auto seed = static_cast<uint32_t>(inputs.operands.size());
    inputs.operands.push_back({shape, seed, has_signs ? -1.F : 0.F, workload.is_floating() ? 1.F : 100.F});
  }
  // The factors of a chain are 1, since any other would end in subnormal numbers or infinities.
  if (workload.op == Op::chain) inputs.operands[1].low = 1;
  return inputs;
}

}  // namespace bench
