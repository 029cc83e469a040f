#include <subgrad/core/base/threads.hpp>
#include <subgrad/transforms/compile/passes.hpp>

#include <algorithm>
#include <map>

namespace subgrad::detail::plans {
namespace {

/// From the first step that uses a buffer to the last.
struct Life {
  int32_t first = -1;
  int32_t last = -1;
};

std::vector<Life> lives_of(const Program& program) {
  std::vector<Life> lives(program.buffers.size());
  for (int32_t i = 0; i < std::ssize(program.steps); ++i) {
    program.steps[i].each_operand([&](const Operand& x, bool /*is_output*/) {
      Life& life = lives[x.buffer];
      life = {life.first < 0 ? i : life.first, i};
    });
  }
  return lives;
}

/// Other calls may come between a forward pass and its backward, so what the one leaves for the other is a result. The
/// small ones on the host share one, which spares a long chain thousands of allocations.
void set_saved_apart(Program& program) {
  constexpr int64_t largest_packed = 1 << 14;
  const auto boundary = std::find_if(program.steps.rbegin(), program.steps.rend(), std::mem_fn(&Step::is_boundary));
  if (boundary == program.steps.rbegin()) return;
  const int64_t first_of_backward = program.steps.rend() - boundary;
  const std::vector<Life> lives = lives_of(program);
  std::vector<int64_t> offsets(lives.size(), -1);
  int64_t bytes = 0;
  for (size_t i = 0; i < lives.size(); ++i) {
    Buffer& buffer = program.buffers[i];
    if (buffer.role != Role::temporary || lives[i].first >= first_of_backward || lives[i].last < first_of_backward)
      continue;
    if (buffer.device.is_cpu() && buffer.bytes <= largest_packed) {
      offsets[i] = std::exchange(bytes, bytes + round_up(buffer.bytes, 32));
    } else {
      buffer.role = Role::result;
    }
  }
  if (std::ranges::count(offsets, -1) == std::ssize(offsets)) return;
  const int32_t pack = program.add_buffer({Role::result, Device(), bytes});
  for (Step& step : program.steps) {
    for (std::vector<Operand>* operands : {&step.outputs, &step.inputs}) {
      for (Operand& x : *operands) {
        if (x.present() && offsets[x.buffer] >= 0) x = {pack, x.offset + offsets[x.buffer], x.dtype, x.layout};
      }
    }
  }
}

class Planner {
 public:
  explicit Planner(Program& program) : program_(program), lives_(lives_of(program)) {
    plan_.slot_of.assign(program.buffers.size(), -1);
    for (int32_t i = 0; i < std::ssize(program.steps); ++i) {
      const Step& step = program.steps[i];
      if (step.as<kernels::FusedProduct>()) place(step.outputs[0].buffer);
      if (step.fusion) work_in_place(step, i);
      step.each_operand([&](const Operand& x, bool /*is_output*/) { place(x.buffer); });
      step.each_operand([&](const Operand& x, bool /*is_output*/) {
        if (!ends_at(x, i)) return;
        lives_[x.buffer].last = -1;
        const int32_t slot = plan_.slot_of[x.buffer];
        free_on(plan_.slots[slot].device).emplace(plan_.slots[slot].bytes, slot);
      });
    }
  }

  MemoryPlan plan() && { return std::move(plan_); }

 private:
  using FreeSlots = std::multimap<int64_t, int32_t>;

  bool ends_at(const Operand& x, int32_t step) const {
    return program_.buffer_of(x).role == Role::temporary && lives_[x.buffer].last == step;
  }

  FreeSlots& free_on(Device device) {
    const auto found = std::ranges::find(free_, device, &std::pair<Device, FreeSlots>::first);
    return found != free_.end() ? found->second : free_.emplace_back(device, FreeSlots()).second;
  }

  /// Takes the free slot that fits best, and of those the newest, which is the likeliest to be in the cache. Failing
  /// that, the largest one grows.
  void place(int32_t index) {
    const Buffer& buffer = program_.buffers[index];
    int32_t& slot = plan_.slot_of[index];
    if (slot >= 0 || buffer.role > Role::hoisted) return;
    FreeSlots& free = free_on(buffer.device);
    auto best = free.lower_bound(buffer.bytes);
    if (best != free.end()) best = free.upper_bound(best->first);
    const int64_t room = best != free.begin() ? std::prev(best)->first : -1;
    if (buffer.role == Role::hoisted || room < 0 || room > 8 * buffer.bytes + 1024) {
      slot = static_cast<int32_t>(plan_.slots.size());
      return plan_.slots.push_back({buffer.device, buffer.bytes});
    }
    slot = free.extract(std::prev(best)).mapped();
    plan_.slots[slot].bytes = std::max(room, buffer.bytes);
  }

  /// Gives an output the slot of an input that is read for the last time, element for element.
  void work_in_place(const Step& step, int32_t index) {
    const bool is_epilogue = step.as<kernels::FusedProduct>() != nullptr;
    const std::span<const Operand> outputs = std::span(step.outputs).subspan(is_epilogue ? 1 : 0);
    const std::span<const Operand> inputs = std::span(step.inputs).subspan(is_epilogue ? 3 : 0);
    std::map<int32_t, int> uses;
    for (const std::span<const Operand> operands : {outputs, inputs}) {
      for (const Operand& x : operands) ++uses[x.buffer];
    }
    const auto is_whole = [&](const Operand& x) { return program_.fills_buffer(x) && uses[x.buffer] == 1; };
    size_t next = 0;
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Operand& out = outputs[k];
      kernels::Fusion::Output& output = step.fusion->outputs[k];
      if (output.fold || program_.buffer_of(out).role != Role::temporary || lives_[out.buffer].first != index ||
          !is_whole(out))
        continue;
      const auto is_free = [&](const Operand& x) {
        return ends_at(x, index) && is_whole(x) && x.dtype == out.dtype && x.numel() == out.numel() &&
               program_.buffer_of(x).device == program_.buffer_of(out).device &&
               (!is_epilogue || x.buffer == step.outputs[0].buffer);
      };
      while (next < inputs.size() && !is_free(inputs[next])) ++next;
      if (next == inputs.size()) return;
      plan_.slot_of[out.buffer] = plan_.slot_of[inputs[next].buffer];
      lives_[inputs[next].buffer].last = -1;
      output.overwrites = static_cast<int32_t>(next++);
    }
  }

  Program& program_;
  std::vector<Life> lives_;
  std::vector<std::pair<Device, FreeSlots>> free_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan plan_memory(Program& program) {
  set_saved_apart(program);
  return Planner(program).plan();
}

}  // namespace subgrad::detail::plans
