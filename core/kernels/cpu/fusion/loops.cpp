#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/fusion/loops.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {
namespace {

using Kind = Instruction::Kind;

/// `pow` for one exponent that is known only in the run, as that of a graph is.
template <class T>
int64_t raise_to_scalar(void* out, const MapInput* inputs, int64_t count) {
  const std::optional<Elementwise> shortcut = shortcut_for_power(*static_cast<const T*>(inputs[1].data));
  return map_kernel(shortcut.value_or(Elementwise::pow), dtype_of<T>).loop(out, inputs, count);
}

/// What a value stays the same along.
struct Sameness {
  bool along_rows = true;
  bool along_cols = true;
  bool everywhere = true;

  bool operator==(const Sameness&) const = default;
};

bool is_arithmetic(const Operation& step) {
  return step.kind == Kind::map && step.arity == 2 && step.op <= Elementwise::mul && is_floating(step.dtype);
}

/// Has `step` take in those of its operands that `can_absorb`.
void absorb(Operation& step, std::vector<Operation>& all, const auto& can_absorb) {
  int32_t left = step.arguments[0];
  int32_t right = step.arguments[1];
  if (!can_absorb(left) && step.op != Elementwise::sub) std::swap(left, right);
  if (!can_absorb(left) && !can_absorb(right)) return;
  const Compound ops{step.op, can_absorb(left) ? all[left].op : Compound::none,
                     can_absorb(right) ? all[right].op : Compound::none};
  step.arity = 0;
  for (const auto& [operand, op] : {std::pair{left, ops.left}, std::pair{right, ops.right}}) {
    all[operand].is_absorbed = op != Compound::none;
    for (const int32_t argument : op != Compound::none ? all[operand].operands() : std::span(&operand, 1))
      step.arguments[step.arity++] = argument;
  }
  step.loop = on_active_isa([&](auto isa) { return compound_loop<isa>(ops, step.dtype); });
}

}  // namespace

std::vector<Operation> choose_loops(const Fusion& fusion, const Tiling& tiling) {
  std::vector<int32_t> readers(fusion.code.size());
  for (const Instruction& step : fusion.code) {
    for (size_t k = 0; k < step.arity; ++k)
      readers[step.arguments[k]] += k == 1 && step.arguments[0] == step.arguments[1] ? 0 : 1;
  }
  for (const Fusion::Output& output : fusion.outputs) ++readers[output.value];

  std::vector<Operation> all;
  std::vector<Sameness> sames;
  all.reserve(fusion.code.size());
  for (const Instruction& instruction : fusion.code) {
    Operation& step = all.emplace_back(Operation{instruction});
    Sameness& same = sames.emplace_back();
    if (step.kind == Kind::load) {
      const Tiling::Operand& array = tiling.operands[fusion.outputs.size() + step.arguments[0]];
      same = {array.row_stride() == 0, array.col_stride() == 0,
              std::ranges::count(array.strides, 0) == std::ssize(array.strides)};
    }
    for (const int32_t operand : step.operands()) {
      same = {same.along_rows && sames[operand].along_rows, same.along_cols && sames[operand].along_cols,
              same.everywhere && sames[operand].everywhere};
    }
    if (step.kind != Kind::map) continue;
    step.loop = map_kernel(step.op, step.dtype).loop;
    if (step.op == Elementwise::pow && sames[step.arguments[1]].everywhere)
      step.loop = step.dtype == DType::float32 ? raise_to_scalar<float> : raise_to_scalar<double>;
    if (step.op == Elementwise::square && is_floating(step.dtype)) {
      step.op = Elementwise::mul;
      step.arguments[step.arity++] = step.arguments[0];
    }
    // What is the same for many elements is better computed once by itself.
    const auto can_absorb = [&](int32_t x) { return is_arithmetic(all[x]) && readers[x] == 1 && sames[x] == same; };
    if (is_arithmetic(step)) absorb(step, all, can_absorb);
  }
  return all;
}

}  // namespace subgrad::detail::kernels::cpu
