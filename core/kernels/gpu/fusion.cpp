// A fusion is one kernel: its instructions are printed as the statements of a map or of a reduction.

#include <subgrad/core/kernels/fusion.hpp>
#include <subgrad/core/kernels/gpu/packs.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

namespace subgrad::detail::kernels::gpu {
namespace {

using Kind = Instruction::Kind;

struct Source {
  /// That of the maps, which the helpers in source/ know as T.
  DType compute = DType::float32;
  std::string statements;
  /// Of each instruction, and then of each output.
  std::vector<std::string> names;

  explicit Source(const Fusion& fusion) {
    for (const Instruction& step : fusion.code) {
      names.push_back(cat("v", std::to_string(names.size())));
      if (step.kind == Kind::map) compute = step.dtype;
      if (step.kind == Kind::cast) {
        const int32_t from = step.arguments[0];
        declare(step.dtype, converted(names[from], fusion.code[from].dtype, step.dtype));
      } else if (step.kind == Kind::map) {
        statements += cat("T ", names.back(), "; { const T");
        for (size_t k = 0; k < step.arity; ++k)
          statements += cat(k > 0 ? ", " : " ", input_names[k], " = ", names[step.arguments[k]]);
        statements += cat("; ", names.back(), " = (", expression_of(step.op), "); } ");
      }
    }
    for (const Fusion::Output& output : fusion.outputs) {
      names.push_back(output.fold ? "term" : cat("v", std::to_string(names.size())));
      declare(fusion.code[output.value].dtype, names[output.value]);
      if (output.fold) compute = fusion.code[output.value].dtype;
    }
  }

  void declare(DType dtype, const std::string& value) {
    statements += cat("const ", type_of(dtype), " ", names.back(), " = ", value, "; ");
  }
};

}  // namespace

void plan(GpuBackend& gpu, const Fused& fused, const Call& call) {
  const Fusion& fusion = *fused.fusion;
  if (!fusion.prepared) fusion.prepared = std::make_shared<Source>(fusion);
  const auto& source = *static_cast<const Source*>(fusion.prepared.get());

  // Constants are arguments too, so that other numbers need no other kernel.
  static const Layout* const scalar = new Layout(Shape{});
  NamedInputs inputs;
  for (size_t i = 0; i < fusion.code.size(); ++i) {
    const Instruction& step = fusion.code[i];
    auto* const bits = reinterpret_cast<std::byte*>(const_cast<uint64_t*>(&step.bits));
    if (step.kind == Kind::load) inputs.push_back({source.names[i], step.dtype, call.inputs[step.arguments[0]]});
    if (step.kind == Kind::constant) inputs.push_back({source.names[i], step.dtype, {bits, step.dtype, scalar}});
  }
  std::vector<MapInput> outputs;
  for (const Array& out : call.outputs)
    outputs.push_back({source.names[fusion.code.size() + outputs.size()], out.dtype, out});
  const Fusion::Output& first = fusion.outputs[0];
  if (!first.fold) return map_statements(gpu, source.statements, source.compute, outputs, inputs);

  const Array& out = call.outputs[0];
  AxisSet axes;
  for (size_t axis = 0; axis < out.shape().size(); ++axis) {
    if (out.layout->strides()[axis] == 0) axes.add(axis);
  }
  fold_statements(gpu, {*first.fold, source.compute, axes, first.divisor}, source.statements, out, std::move(inputs));
}

}  // namespace subgrad::detail::kernels::gpu
