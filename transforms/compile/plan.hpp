#pragma once

// One capture of a function, and the conditions under which it stands for a call.

#include <subgrad/transforms/compile.hpp>
#include <subgrad/transforms/compile/executable.hpp>
#include <subgrad/transforms/compile/recorder.hpp>

#include <exception>
#include <mutex>

namespace subgrad::detail::plans {

using Tensors = std::vector<Tensor>;

class Plan;

/// The user's function, which the plans share with the nodes that they leave on the tape.
struct Function {
  std::shared_ptr<void> object;
  CompiledFunction::Caller caller = nullptr;
  struct Turn {
    /// Held while any of its plans runs.
    std::recursive_mutex mutex;
    std::weak_ptr<Plan> last;
  };
  std::shared_ptr<Turn> turn = std::make_shared<Turn>();

  Tensors operator()(const Tensors& inputs) const { return caller(object.get(), inputs); }
};

/// How the tracked results of a plan are differentiated.
struct Derivative {
  /// For each result: whether it is tracked, and whether the section for backward takes a gradient for it.
  std::vector<bool> is_tracked;
  std::vector<bool> is_seeded;
  /// And whether another one may be computed from it.
  std::vector<bool> feeds_another;
  /// The captured tensors that they depend on. A node has an edge for each input, and then these.
  std::vector<Edge> captured;
  /// For each result, and for each edge.
  std::vector<Operand> seeds;
  std::vector<Operand> gradients;
  /// One in each buffer that backward takes from the forward pass.
  std::vector<Operand> saved;
  bool is_planned = false;
  /// Set when a sweep has brought gradients for other results, so that the next capture plans for those.
  std::optional<std::vector<bool>> wanted;
};

class Plan : public std::enable_shared_from_this<Plan> {
 public:
  /// Captures the function. `seeded` is the `Derivative::wanted` of an earlier plan. If the function throws, nothing
  /// has changed, unless it has kept a tensor: then all that it did until then is done.
  Plan(Function function, const Tensors& inputs, const std::optional<std::vector<bool>>& seeded);
  /// One that only says why the function runs eagerly.
  explicit Plan(std::string reason) : remark(std::move(reason)) {}

  /// Whether the variables have the kinds of gradients that it was captured with.
  bool fits_gradients(const Tensors& inputs) const;
  /// Null while it can serve further calls, and else why not.
  const char* expiry() const;
  /// Null unless these inputs are tied to each other or to captured tensors in a way that it cannot follow.
  const char* conflict(const Tensors& inputs) const;

  /// The results, with one node on the tape if any is tracked.
  Tensors run(const Tensors& inputs, RandomState draws);
  /// Runs it and then the function, from the same state, and keeps the second run.
  Tensors run_and_compare(const Tensors& inputs, RandomState draws);

  /// Null if the function runs eagerly.
  std::unique_ptr<Executable> executable;
  Findings findings;
  std::optional<Derivative> derivative;
  PlanReport::Work eager_work;
  std::string remark;
  /// Why it serves only the call that it was captured in.
  const char* single_use = nullptr;
  /// Whether the function has kept a tensor, which only a run of this plan computes.
  bool has_kept = false;

 private:
  friend class PlanNode;

  /// The memory of an input or of a captured tensor.
  struct Extent {
    const Storage* storage = nullptr;
    /// In bytes from the start of that storage.
    kernels::Interval span = {};
    bool is_written = false;
  };

  /// False if it must be tried again without changing layouts.
  bool capture(const Tensors& inputs, const std::optional<std::vector<bool>>& seeded, bool may_change_layout);
  void build(Program program);
  /// Has the plan that ran last give up its memory, so that many shapes take no more than one.
  void take_turn();
  /// Binds the inputs and the gradients that it takes.
  void bind(const Executable::Run& run, const Tensors& inputs) const;
  Tensors forward(const Executable::Run& run, const Tensors& inputs, RandomState draws) const;
  /// Changes with each write to a captured tensor that the plan itself only reads, and with any mode.
  uint64_t stamp() const;

  Function function_;
  std::vector<Operand> results_;
  std::vector<Extent> captured_;
  /// For each input.
  std::vector<bool> is_written_;
  bool writes_ = false;
};

/// Until the end of the scope, this thread's draws follow each other from `start` on, and move no stream.
class RepeatedDraws {
 public:
  explicit RepeatedDraws(RandomState start) : next_{start} {}

  uint64_t position() const { return next_.state.position; }

 private:
  struct Next {
    RandomState operator()(int64_t blocks) const {
      // A stream that the function has made for itself is left to it.
      if (private_stream != outer) return std::exchange(*private_stream, after(*private_stream, blocks));
      return std::exchange(state, after(state, blocks));
    }
    static RandomState after(RandomState start, int64_t blocks) { return {start.seed, start.position + blocks}; }

    mutable RandomState state;
    const RandomState* outer = private_stream;
  };

  Next next_;
  RandomSource source_{next_};
  ScopedValue<const RandomSource*> in_use_{random_source, &source_};
};

// derivative.cpp

/// Captures the backward pass of those `results` that are tracked. Nothing if none is.
std::optional<Derivative> capture_backward(Recorder& recorder, const Tensors& results,
                                           const std::optional<std::vector<bool>>& seeded);
/// Fills in `saved`.
void find_saved(Derivative& derivative, const Executable& executable);
/// Puts the tracked results on the tape.
void record_call(const std::shared_ptr<Plan>& plan, const Executable::Run& run, const Tensors& inputs,
                 RandomState draws, Tensors& results);

}  // namespace subgrad::detail::plans
