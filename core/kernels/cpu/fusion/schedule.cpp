// Turns the instructions of a fusion into passes, and gives each value a place for as long as it is needed.

#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/fusion/loops.hpp>
#include <subgrad/core/kernels/cpu/fusion/routine.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {
namespace {

using Kind = Instruction::Kind;

/// Each keeps a buffer to itself.
constexpr int most_hoisted = 32;
/// Arrays of this size are unlikely to be in the core's own caches.
constexpr int64_t smallest_prefetched_bytes = 1 << 20;

class Scheduler {
 public:
  Scheduler(const Fusion& fusion, const Tiling& tiling, Schedule& schedule)
      : fusion_(fusion), tiling_(tiling), schedule_(schedule), values_(fusion.code.size()) {
    find_uses();
    auto next = outputs_.begin();
    for (int32_t i = 0; i < std::ssize(values_); ++i) {
      const auto end = std::find_if(next, outputs_.end(), [&](const Output& output) { return output.time != i; });
      const int32_t target = direct_target(i, {next, end});
      compute(i, target);
      for (; next != end; ++next) {
        if (next->index != target) write(next->index);
        release(fusion_.outputs[next->index].value);
      }
    }
    add_prefetches();
  }

 private:
  struct Value {
    int32_t place = -1;
    int32_t uses = 0;
    int32_t last_use = 0;
    bool is_repeated = false;
    /// The same for each row.
    bool is_invariant = false;
    bool is_stored = false;
    bool is_overwritten = false;
  };
  struct Output {
    int32_t index;
    /// It is written after this instruction.
    int32_t time;
  };

  const Tiling::Operand& operand_of(const Instruction& load) const {
    return tiling_.operands[fusion_.outputs.size() + load.arguments[0]];
  }

  void find_uses() {
    std::vector<int32_t> loads(tiling_.operands.size(), -1);
    first_buffer_ = static_cast<int32_t>(tiling_.operands.size());
    for (int32_t i = 0; i < std::ssize(values_); ++i) {
      const Operation& step = code_[i];
      if (step.is_absorbed) continue;
      values_[i].last_use = i;
      if (step.kind == Kind::load) loads[step.arguments[0]] = i;
      if (step.kind == Kind::constant) ++first_buffer_;
      for (const int32_t operand : step.operands()) {
        ++values_[operand].uses;
        values_[operand].last_use = i;
      }
    }
    for (const Fusion::Output& output : fusion_.outputs) {
      folds_before_.push_back(folds_before_.back() + (output.fold ? 1 : 0));
      ++values_[output.value].uses;
      values_[output.value].is_stored = true;
      int32_t time = output.value;
      if (output.overwrites >= 0) {
        Value& old = values_[loads[output.overwrites]];
        old.is_overwritten = true;
        time = std::max(time, old.last_use);
      }
      outputs_.push_back({static_cast<int32_t>(outputs_.size()), time});
    }
    std::ranges::stable_sort(outputs_, {}, &Output::time);
  }

  bool is_streamed(int32_t output) const {
    const Tiling::Operand& array = tiling_.operands[output];
    return fusion_.outputs[output].overwrites < 0 && cpu::is_streamed(tiling_.count * item_size(array.dtype)) &&
           tiling_.is_dense(array) && tiling_.tile_size() >= 256;
  }

  /// The output to which an instruction can write its value at once, or -1.
  int32_t direct_target(int32_t value, std::span<const Output> outputs) const {
    for (const Output& due : outputs) {
      const Fusion::Output& output = fusion_.outputs[due.index];
      // A conversion cannot work in place.
      const bool is_safe = output.overwrites < 0 || code_[value].kind == Kind::map;
      if (output.value == value && !output.fold && is_safe && code_[value].arity > 0 && !pads_ &&
          tiling_.is_dense(tiling_.operands[due.index]) && !is_streamed(due.index))
        return due.index;
    }
    return -1;
  }

  int32_t new_buffer(DType dtype, bool is_own) {
    std::vector<int32_t>& free = free_[item_size(dtype)];
    if (!free.empty() && !is_own) {
      const int32_t place = free.back();
      free.pop_back();
      return place;
    }
    schedule_.buffers.push_back(item_size(dtype));
    return first_buffer_ + static_cast<int32_t>(schedule_.buffers.size()) - 1;
  }

  void release(int32_t index) {
    Value& value = values_[index];
    if (--value.uses == 0 && value.place >= first_buffer_ && !value.is_invariant)
      free_[item_size(code_[index].dtype)].push_back(value.place);
  }

  void add_pass(Value& value, Pass pass, int32_t target = -1) {
    value.is_invariant = value.is_invariant && target < 0 && tiling_.tile_rows < tiling_.rows() &&
                         std::ssize(schedule_.prologue) < most_hoisted;
    value.place = pass.out = target >= 0 ? target : new_buffer(pass.dtype, value.is_invariant);
    (value.is_invariant ? schedule_.prologue : schedule_.body).push_back(pass);
  }

  void load(const Instruction& step, Value& value) {
    const Tiling::Operand& array = operand_of(step);
    const auto place = static_cast<int32_t>(&array - tiling_.operands.data());
    // Such a value may be stored after its array has changed.
    const bool is_kept = value.is_overwritten && value.is_stored;
    value.is_invariant = array.row_stride() == 0;
    value.is_repeated = tiling_.is_repeated(array) && !is_kept;
    if (value.is_repeated || (tiling_.is_dense(array) && !pads_ && !is_kept)) {
      value.place = place;
    } else {
      add_pass(value, {.kind = tiling_.is_dense(array) ? Pass::Kind::copy : Pass::Kind::gather,
                       .dtype = step.dtype,
                       .in = {place}});
    }
  }

  void compute(int32_t index, int32_t target) {
    const Operation& step = code_[index];
    Value& value = values_[index];
    if (step.is_absorbed) return;
    if (step.kind == Kind::load) return load(step, value);
    value.is_repeated = value.is_invariant = true;
    if (step.kind == Kind::constant) {
      value.place = static_cast<int32_t>(tiling_.operands.size() + schedule_.constants.size());
      return schedule_.constants.push_back(step.bits);
    }
    Pass pass{.kind = step.kind == Kind::map ? Pass::Kind::map : Pass::Kind::convert, .dtype = step.dtype};
    for (size_t k = 0; k < step.arity; ++k) {
      const Value& operand = values_[step.arguments[k]];
      pass.in[k] = operand.place;
      pass.repeated[k] = operand.is_repeated;
      value.is_repeated = value.is_repeated && operand.is_repeated;
      value.is_invariant = value.is_invariant && operand.is_invariant;
    }
    if (step.kind == Kind::map) {
      pass.loop = step.loop;
      value.is_repeated = value.is_repeated && target < 0;
    } else {
      const DType from = code_[step.arguments[0]].dtype;
      pass.convert = on_active_isa([&](auto isa) { return convert_loop<isa>(step.dtype, from); });
    }
    pass.extent = value.is_repeated ? Pass::Extent::single : pads_ ? Pass::Extent::padded : Pass::Extent::exact;
    // A map may write over a run that it reads, but not over the one element that stands for a run.
    const auto release_operands = [&](bool early) {
      for (const int32_t operand : step.operands()) {
        if ((step.kind == Kind::map && !values_[operand].is_repeated) == early) release(operand);
      }
    };
    release_operands(true);
    add_pass(value, pass, value.is_repeated ? -1 : target);
    release_operands(false);
    if (value.is_repeated && target >= 0) write(target);
  }

  void write(int32_t index) {
    const Fusion::Output& output = fusion_.outputs[index];
    const Value& value = values_[output.value];
    Pass pass{.kind = Pass::Kind::scatter,
              .dtype = code_[output.value].dtype,
              .repeated = {value.is_repeated && tiling_.count > 1},
              .out = index,
              .in = {value.place}};
    if (output.fold) {
      pass.kind = Pass::Kind::fold;
      pass.in[1] = folds_before_[index];
    } else if (tiling_.is_dense(tiling_.operands[index]) && !pass.repeated[0]) {
      pass.kind = is_streamed(index) ? Pass::Kind::stream : Pass::Kind::copy;
    }
    schedule_.body.push_back(pass);
  }

  /// Only the first pass that reads a tile would wait for memory, and the others leave it idle. So the next tile of
  /// each large input is fetched a little at a time, between the passes.
  void add_prefetches() {
    std::vector<int32_t> large;
    for (size_t i = fusion_.outputs.size(); i < tiling_.operands.size(); ++i) {
      const Tiling::Operand& array = tiling_.operands[i];
      const int64_t bytes = Layout(tiling_.shape, array.strides).stored_numel() * item_size(array.dtype);
      if (tiling_.is_dense(array) && bytes >= smallest_prefetched_bytes) large.push_back(static_cast<int32_t>(i));
    }
    const int32_t pieces = std::min<int32_t>(std::ssize(schedule_.body) / std::max<int64_t>(large.size(), 1), 8);
    if (large.empty() || pieces < 2) return;
    const std::vector<Pass> passes = std::exchange(schedule_.body, {});
    const size_t count = large.size() * pieces;
    for (size_t i = 0, done = 0; i < passes.size(); ++i) {
      for (; done * passes.size() < (i + 1) * count; ++done) {
        const int32_t array = large[done % large.size()];
        schedule_.body.push_back({.kind = Pass::Kind::prefetch,
                                  .dtype = tiling_.operands[array].dtype,
                                  .in = {array, static_cast<int32_t>(done / large.size()), pieces}});
      }
      schedule_.body.push_back(passes[i]);
    }
  }

  const Fusion& fusion_;
  const Tiling& tiling_;
  Schedule& schedule_;
  std::vector<Operation> code_ = choose_loops(fusion_, tiling_);
  /// A short run that ends within a vector is slow to store and to load again, so it goes through buffers with room.
  bool pads_ = tiling_.is_one_tile() && tiling_.count % 8 != 0 && tiling_.count < 128;
  std::vector<Value> values_;
  std::vector<Output> outputs_;
  /// For each output.
  std::vector<int32_t> folds_before_{0};
  int32_t first_buffer_ = 0;
  /// By the size of an element.
  std::array<std::vector<int32_t>, 9> free_;
};

}  // namespace

Schedule::Schedule(const Fusion& fusion, const Tiling& tiling) { Scheduler(fusion, tiling, *this); }

}  // namespace subgrad::detail::kernels::cpu
