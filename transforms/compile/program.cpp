#include <subgrad/transforms/compile/program.hpp>

#include <algorithm>

namespace subgrad::detail::plans {

int64_t Operand::bytes() const { return present() ? layout.stored_numel() * item_size(dtype) : 0; }

kernels::Interval Operand::span() const {
  const auto [begin, end] = layout.span();
  return {offset + begin * item_size(dtype), offset + end * item_size(dtype)};
}

Operand Operand::transposed() const {
  Shape sizes = shape();
  Strides strides = layout.strides();
  std::swap(sizes[sizes.size() - 2], sizes.back());
  std::swap(strides[strides.size() - 2], strides.back());
  return viewed({sizes, strides});
}

bool Step::reads_outputs() const {
  const auto* const norm = as<kernels::Normalize>();
  return host || as<kernels::Scatter>() || as<kernels::Update>() || as<kernels::UserKernel>() ||
         (norm != nullptr && norm->source == kernels::Statistics::given);
}

bool Program::fills_buffer(const Operand& operand) const {
  return operand.offset == 0 && operand.layout.is_dense() &&
         operand.numel() * item_size(operand.dtype) == buffer_of(operand).bytes;
}

void drop_unused(Program& program) {
  std::vector<bool> is_needed(program.buffers.size());
  for (size_t i = 0; i < is_needed.size(); ++i) is_needed[i] = program.buffers[i].role != Role::temporary;
  std::vector<bool> is_kept(program.steps.size());
  for (size_t i = program.steps.size(); i-- > 0;) {
    const Step& step = program.steps[i];
    is_kept[i] = step.host || step.outputs.empty() || std::ranges::any_of(step.outputs, [&](const Operand& x) {
                   return x.present() && is_needed[x.buffer];
                 });
    if (!is_kept[i]) continue;
    step.each_operand([&](const Operand& x, bool is_output) {
      if (!is_output || step.reads_outputs()) is_needed[x.buffer] = true;
    });
  }
  std::erase_if(program.steps, [&](const Step& step) { return !is_kept[&step - program.steps.data()]; });
}

std::vector<Uses> uses_of(const Program& program) {
  std::vector<Uses> uses(program.buffers.size());
  for (const Step& step : program.steps)
    step.each_operand(
        [&](const Operand& x, bool is_output) { ++(is_output ? uses[x.buffer].writers : uses[x.buffer].readers); });
  return uses;
}

bool stays(const Program& program, const std::vector<Uses>& uses, const Operand& x) {
  return !x.present() || uses[x.buffer].writers <= (program.buffer_of(x).role == Role::temporary ? 1 : 0);
}

}  // namespace subgrad::detail::plans
