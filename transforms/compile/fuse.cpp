// Writes each group out as a fusion. It goes backward, so that a value which only its own group reads is not stored.

#include <subgrad/transforms/compile/grouping.hpp>
#include <subgrad/transforms/compile/passes.hpp>

#include <algorithm>
#include <unordered_map>

namespace subgrad::detail::plans {
namespace {

using kernels::Fusion;
using kernels::Instruction;
using Id = Expressions::Id;

class Fuser {
 public:
  explicit Fuser(Program& program)
      : program_(program),
        roots_(find_roots(program, expressions_)),
        grouping_(find_groups(program, expressions_, roots_)),
        is_needed_(program.buffers.size()),
        is_live_(roots_.size()),
        values_(roots_.size()),
        emitted_(expressions_.size(), {-1, 0}),
        listed_in_(roots_.size(), -1) {
    for (size_t i = 0; i < is_needed_.size(); ++i) is_needed_[i] = program.buffers[i].role != Role::temporary;
    for (const Step& step : program.steps) {
      names_.emplace_back(step.op, step.rule);
      if (step.is_product()) products_.insert(step.outputs[0].buffer);
    }
    std::vector<Step> steps;
    for (group_ = static_cast<int32_t>(grouping_.groups.size()); group_-- > 0;) {
      std::optional<Step> step = step_of(grouping_.groups[group_]);
      if (!step) continue;
      step->each_operand([&](const Operand& x, bool is_output) {
        if (!is_output || step->reads_outputs()) is_needed_[x.buffer] = true;
      });
      steps.push_back(std::move(*step));
    }
    std::ranges::reverse(steps);
    program.steps = std::move(steps);
  }

 private:
  /// The steps of a group whose outputs must reach memory. Those that they need are marked live.
  std::vector<int32_t> find_stored(const Group& group) {
    std::vector<int32_t> stored;
    std::set<int32_t> targets;
    for (size_t i = group.steps.size(); i-- > 0;) {
      const int32_t step = group.steps[i];
      if (is_needed_[expressions_.access(roots_[step].target).buffer] && targets.insert(roots_[step].target).second) {
        stored.push_back(step);
        is_live_[step] = true;
      }
      if (!is_live_[step]) continue;
      for (const auto& [load, writer] : grouping_.forwards[step]) is_live_[writer] = true;
    }
    std::ranges::reverse(stored);
    return stored;
  }

  /// The kernels of single calls are tuned for large arrays, but work out their loops anew each time.
  bool is_better_alone(int32_t index) const {
    const Step& step = program_.steps[index];
    if (!roots_[index].is_alone || !grouping_.forwards[index].empty()) return false;
    if (!program_.buffer_of(step.outputs[0]).device.is_cpu()) return true;
    const bool may_be_epilogue =
        roots_[index].kind == Root::Kind::stored &&
        std::ranges::any_of(step.inputs, [&](const Operand& x) { return products_.contains(x.buffer); });
    return expressions_.access(roots_[index].target).count() > thresholds.small_elements && !may_be_epilogue;
  }

  std::optional<Step> step_of(const Group& group) {
    if (roots_[group.steps[0]].kind == Root::Kind::call) return std::move(program_.steps[group.steps[0]]);
    const std::vector<int32_t> stored = find_stored(group);
    if (stored.empty()) return std::nullopt;
    if (stored.size() == 1 && is_better_alone(stored[0])) return std::move(program_.steps[stored[0]]);

    step_ = {.fusion = std::make_shared<Fusion>(), .ending = group.ending};
    step_.kernel = kernels::Fused{step_.fusion.get()};
    shape_ = group.cuts.shape();
    device_ = program_.buffer_of(program_.steps[stored[0]].outputs[0]).device;
    loads_.clear();
    for (const int32_t index : group.steps) {
      if (!is_live_[index]) continue;
      values_[index] = emit(roots_[index].value, index);
      list_member(index);
    }
    for (const int32_t index : stored) {
      Fusion::Output output{values_[index]};
      if (const auto* const reduce = program_.steps[index].as<kernels::Reduce>())
        output = {values_[index], reduce->fold, reduce->divisor};
      if (const auto old = loads_.find(roots_[index].target); old != loads_.end())
        output.overwrites = step_.fusion->code[old->second].arguments[0];
      step_.fusion->outputs.push_back(output);
      step_.outputs.push_back(expressions_.access(roots_[index].target).as_operand(shape_));
    }
    return std::move(step_);
  }

  void list_member(int32_t step) {
    if (std::exchange(listed_in_[step], group_) != group_) step_.members.push_back(names_[step]);
  }

  int32_t append(const Instruction& instruction) {
    step_.fusion->code.push_back(instruction);
    return static_cast<int32_t>(step_.fusion->code.size()) - 1;
  }

  int32_t emit_load(Id load, int32_t root) {
    for (const auto& [forwarded, writer] : grouping_.forwards[root]) {
      if (forwarded == load) return values_[writer];
    }
    const auto [entry, is_new] = loads_.try_emplace(expressions_[load].arguments[0]);
    if (!is_new) return entry->second;
    const Access& access = expressions_.access_of(load);
    const bool is_by_value = program_.buffers[access.buffer].device != device_;
    step_.inputs.push_back(is_by_value ? Operand{access.buffer, access.offset, access.dtype}
                                       : access.as_operand(shape_));
    const auto input = static_cast<int32_t>(step_.inputs.size()) - 1;
    return entry->second = append({.kind = Instruction::Kind::load, .dtype = access.dtype, .arguments = {input}});
  }

  int32_t emit(Id node, int32_t root) {
    if (emitted_[node].first == group_) return emitted_[node].second;
    Instruction instruction = expressions_[node];
    for (size_t k = 0; k < instruction.arity; ++k) instruction.arguments[k] = emit(instruction.arguments[k], root);
    if (instruction.arity > 0) list_member(expressions_.origin(node));
    const int32_t value = instruction.kind == Instruction::Kind::load ? emit_load(node, root) : append(instruction);
    emitted_[node] = {group_, value};
    return value;
  }

  Program& program_;
  Expressions expressions_;
  std::vector<Root> roots_;
  Grouping grouping_;
  /// By buffer: whether a later step reads it, or it outlives the run.
  std::vector<bool> is_needed_;
  /// The buffers that products write.
  std::set<int32_t> products_;
  // By step.
  std::vector<bool> is_live_;
  std::vector<int32_t> values_;
  std::vector<std::pair<const char*, const char*>> names_;
  /// By node: the last group that had it, and its instruction there.
  std::vector<std::pair<int32_t, int32_t>> emitted_;
  /// By step: the last group that has it among its members.
  std::vector<int32_t> listed_in_;

  // The group that is being written.
  int32_t group_ = 0;
  Step step_;
  Shape shape_;
  Device device_;
  /// The instruction for each access that it loads.
  std::unordered_map<int32_t, int32_t> loads_;
};

}  // namespace

void fuse(Program& program) { Fuser{program}; }

}  // namespace subgrad::detail::plans
