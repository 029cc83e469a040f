#pragma once

// A capture runs no kernel and touches no memory: it only writes down the calls. So a value that the plan will never
// store takes no memory in the first call either.

#include <subgrad/autograd/engine/variable.hpp>
#include <subgrad/transforms/compile/program.hpp>

#include <unordered_map>

namespace subgrad::detail::plans {

/// A node from outside the function: that of an input, or one that the function captures.
struct OuterNode {
  int32_t input = -1;
  Ref<History> captured = {};

  Node* in(std::span<const Tensor> inputs) const {
    return input >= 0 ? node_of(inputs[input]) : static_cast<Node*>(captured.get());
  }
};

/// A variable whose gradient the function uses or sets.
struct GradientUse {
  /// What it must have before a run.
  enum class Before : uint8_t { anything, nothing, whole, rows };

  OuterNode variable;
  Before before = Before::anything;
  /// Where the plan takes a whole one.
  Operand operand = {};
  /// Whether no step of a run can see the one that it had.
  bool is_dropped = false;

  static Before kind_of(const Variable::Gradient& gradient) {
    return !gradient.rows.empty() ? Before::rows : gradient.whole.defined() ? Before::whole : Before::nothing;
  }
};

/// What a capture finds besides the program.
struct Findings {
  std::vector<Operand> inputs;
  std::vector<GradientUse> gradients;
  /// For each of those, the variable of this run.
  std::shared_ptr<std::vector<Variable*>> variables = std::make_shared<std::vector<Variable*>>();
  /// The outer nodes that the function differentiates for.
  std::vector<OuterNode> differentiated;
  /// The plan holds while these storages have these versions, and while these objects live.
  std::vector<std::pair<WatchedStorage, uint32_t>> fixed;
  std::vector<std::weak_ptr<const void>> owners;
  /// As in `Capture`.
  std::vector<std::function<bool()>> guards;
  int64_t random_blocks = 0;
  /// Set if no plan can stand for the function.
  const char* needs_eager = nullptr;
  bool has_sweep = false;
  bool writes_to_temporary = false;
};

class Recorder final : public Capture {
 public:
  /// The function is to get `stand_ins()` in place of `inputs`.
  explicit Recorder(std::span<const Tensor> inputs);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  const std::vector<Tensor>& stand_ins() const { return stand_ins_; }
  /// Nodes from this sequence on are the function's own.
  uint64_t boundary() const { return boundary_; }
  OuterNode outer_node(Node& node) const;

  /// A tensor of that kind which each run is given, and where the plan takes it.
  std::pair<Tensor, Operand> add_input(const Layout& layout, DType dtype, Device device);
  /// Keeps it beyond the run. An undefined one is left out.
  Operand add_result(const Tensor& x);
  /// Hands the variables their gradients, and starts the section for backward.
  void end_forward();
  void drop_backward();

  /// Ends the capture; the caller must hold none of its tensors. Returns whether the function has kept one, which the
  /// program then computes where it lies.
  bool finish();

  Program program;
  Findings findings;

  void record(const kernels::Call& call) override;
  void on_new_storage(Storage& storage, int64_t bytes) override;
  void on_host_access(const Tensor& x, const char* reader) override;
  void on_write(const Tensor& x) override;
  void on_gradient(History& variable, bool is_used) override;
  void on_asked_for(History& node) override;
  void add_host_step(HostStep step, const HostStep::Tensors& written, const HostStep::Tensors& read) override;

 private:
  /// A storage that the capture has met.
  struct Memory {
    WatchedStorage storage;
    bool is_new = false;
    int64_t bytes = 0;
    /// -1 while no call has used it since the host last did.
    int32_t buffer = -1;
    /// Whether the host has put values there.
    bool has_values = false;
  };
  /// Beside each `GradientUse`.
  struct GradientState {
    Ref<History> variable;
    Variable::Gradient original = {};
    /// Where the tensors lie that a run has given it so far. Nothing if that is not known.
    std::optional<std::vector<const Storage*>> published = {};
    Tensor stand_in = {};
    /// Set once a step with state may have merged its rows.
    bool is_stale = false;
  };

  const char* kept(const char* name);
  Memory& memory_of(Storage* storage);
  Operand read(const kernels::Array& array);
  Operand write(const kernels::Array& array, bool keeps_values);
  void add(Step step);
  void compute(const Tensor& x, const char* reader);

  // gradients.cpp
  void publish_gradients(bool is_last);
  void restore_gradients();

  std::span<const Tensor> inputs_;
  std::vector<Tensor> stand_ins_;
  /// For each tracked input, the node of its stand-in.
  std::vector<Ref<History>> leaves_;
  std::vector<const History*> outer_tapes_;
  uint64_t boundary_ = 0;
  uint32_t era_ = Storage::start_era();
  std::unordered_map<const Storage*, Memory> memories_;
  /// By buffer, the steps that write to it.
  std::vector<SmallVector<int32_t, 2>> writers_;
  std::unordered_map<const History*, size_t> gradient_places_;
  std::vector<GradientState> gradient_states_;
  size_t backward_start_ = 0;
  bool has_state_ = false;
  std::optional<ScopedValue<CallSink*>> active_;
};

}  // namespace subgrad::detail::plans
