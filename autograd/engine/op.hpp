#pragma once

// The one recording point. Every op opens an `Op` or a `ComposedOp` with its name, inputs and attributes, and returns
// its result through it.

#include <subgrad/autograd/attrs.hpp>
#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/backward.hpp>
#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/trace_watch.hpp>

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

namespace subgrad::detail {

/// The inputs must outlive the op's scope, so they cannot be temporaries.
using InputList = std::initializer_list<std::reference_wrapper<const Tensor>>;
using AttrList = std::initializer_list<AttrRef>;

/// How many ops this thread is inside. The observers are shown the calls that are made at depth 0. From a depth
/// of -1, they and any `TraceWatch` see the parts of the next op in its place.
inline thread_local constinit int op_depth = 0;

/// `Autocast` acts only on such calls.
inline bool is_autocasting() { return autocast_target != DType::float32 && op_depth == 0; }

/// Makes the device of the inputs the current one. Unless it is inside another op, it also names the errors thrown
/// inside it, and shows the call to the observers.
class OpScope {
 public:
  OpScope(const char* name, InputList inputs, AttrList attrs = {}) : name_(name) { open(inputs, attrs); }
  OpScope(const char* name, std::span<const Tensor> inputs, AttrList attrs = {});
  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;
  ~OpScope() = default;

 protected:
  Tensor finish(Tensor result) {
    if (call_) report({&result, 1});
    return result;
  }
  std::vector<Tensor> finish(std::vector<Tensor> results) {
    if (call_) report(results);
    return results;
  }

  /// What the observers will be shown; null if there are none.
  OpCall* observed_call() const { return call_.get(); }

  const char* name_;
  SmallVector<const Tensor*, 5> inputs_;

 private:
  template <class Tensors>
  void open(const Tensors& inputs, AttrList attrs) {
    const Tensor* on_device = nullptr;
    for (const Tensor& input : inputs) {
      inputs_.push_back(&input);
      if (input.defined() && body_of(input).storage->buffer() != nullptr) on_device = &input;
    }
    if (inputs.size() > 0) current_device = Device();
    if (on_device != nullptr) move_to(on_device->device());
    if (Observer::innermost != nullptr && outer_.depth <= 0) capture(attrs);
  }
  /// Makes it the current device, and refuses an input that is elsewhere, but for a host tensor of rank 0.
  void move_to(Device device) const;
  void capture(AttrList attrs);
  void report(std::span<const Tensor> results);

  /// What `ErrorName`, `TracePause` and `DefaultDevice` would do, in fewer instructions.
  struct Ambient {
    explicit Ambient(const char* name) {
      if (prefix == nullptr) error_prefix = name;
    }
    Ambient(const Ambient&) = delete;
    ~Ambient() {
      op_depth = depth;
      error_prefix = prefix;
      TraceWatch::active = watch;
      current_device = device;
    }

    int depth = op_depth++;
    const char* prefix = error_prefix;
    TraceWatch* watch = std::exchange(TraceWatch::active, nullptr);
    Device device = current_device;
  };

  Ambient outer_{name_};
  std::unique_ptr<OpCall> call_;
};

/// An op that is made of other ops. They go on the tape, and give it its gradient.
class ComposedOp : OpScope {
 public:
  using OpScope::OpScope;

  Tensor result(Tensor y) { return finish(std::move(y)); }
  std::vector<Tensor> results(std::vector<Tensor> ys) { return finish(std::move(ys)); }
};

/// The rule of a view, together with `locate(layout, output)`, which is its `Node::view_in`. With that, the sweep takes
/// the gradient of a region of the view straight to the tensor behind it.
template <class Locate, class Rule>
struct ViewRule : Rule {
  ViewRule(Locate where, Rule rule) : Rule(std::move(rule)), locate(std::move(where)) {}
  Locate locate;
};

template <class Rule>
inline constexpr bool is_view_rule = false;
template <class Locate, class Rule>
inline constexpr bool is_view_rule<ViewRule<Locate, Rule>> = true;

/// An op with a rule of its own. Nothing that it calls while it lives is recorded.
class Op : OpScope {
 public:
  using OpScope::observed_call;
  using OpScope::OpScope;

  /// Whether an input's gradient may be asked for; and whether any may.
  bool wants(size_t input) const {
    return enabled_.previous() && inputs_[input]->defined() && inputs_[input]->requires_grad();
  }
  bool is_recorded() const {
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (wants(input)) return true;
    }
    return false;
  }

  // What the rule will read. Keep only what a wanted gradient needs; nothing is kept if the op is not recorded.
  void keep_input(size_t input = 0) { kept_inputs_ |= uint64_t{1} << input; }
  void keep_inputs() { kept_inputs_ = ~uint64_t{0}; }
  /// For a product: each of the first two inputs, if the other's gradient is wanted.
  void keep_factors() { kept_inputs_ |= (wants(1) ? 1U : 0U) | (wants(0) ? 2U : 0U); }
  /// The first result. One that is a view is copied.
  void keep_result() { keeps_result_ = true; }
  /// Any other tensor, which the rule takes as a constant. A rule captures plain data only, never a tensor.
  void keep(Tensor extra) { extras_.emplace_back(std::move(extra)); }

  /// Returns `y`, and if it is floating and an input is tracked, records `rule` for it. A rule is either
  /// `Tensor(const Backward&)`, called for each wanted input in turn, or `void(Backward&)`, which gives all at once.
  template <class Rule>
  Tensor record(Tensor y, Rule rule) {
    if (is_recorded() && is_floating(y.dtype())) link(new RuleNode<Rule>(name_, std::move(rule)), {&y, 1});
    return finish(std::move(y));
  }
  /// Likewise for several results. Those that are not floating stay untracked.
  template <class Rule>
  std::vector<Tensor> record(std::vector<Tensor> ys, Rule rule) {
    if (is_recorded()) link(new RuleNode<Rule>(name_, std::move(rule)), ys);
    return finish(std::move(ys));
  }

  /// For an op without a row: lets an observer repeat the call, as `f` of other inputs.
  template <class F>
  void repeat_by(const F& f) {
    if (OpCall* const observed = observed_call()) observed->rerun = f;
  }

  /// Returns a result that by its nature has no gradient: a bool, an index, a new tensor, a detached one.
  Tensor untracked(Tensor y) { return finish(y.requires_grad() ? alias_of(y) : std::move(y)); }

 private:
  template <class Rule>
  class RuleNode final : public Node {
   public:
    RuleNode(const char* op_name, Rule rule) : Node(op_name), rule_(std::move(rule)) {}

    void pull_back(Backward& backward) override {
      if constexpr (std::is_void_v<std::invoke_result_t<const Rule&, Backward&>>) {
        rule_(backward);
      } else {
        backward.give_each(rule_);
      }
    }

    bool is_view() const override { return is_view_rule<Rule>; }

    std::optional<Region> view_in([[maybe_unused]] const Layout& input, [[maybe_unused]] size_t output) const override {
      if constexpr (is_view_rule<Rule>) return rule_.locate(input, output);
      return std::nullopt;
    }

   private:
    Rule rule_;
  };

  /// Takes over a new node, fills it in, and attaches the results to it.
  void link(Node* node, std::span<Tensor> results);

  ScopedValue<bool> enabled_{recording_enabled, false};
  bool keeps_result_ = false;
  uint64_t kept_inputs_ = 0;  // inputs past the 64th follow the last bit
  SmallVector<Saved, 1> extras_;
};

}  // namespace subgrad::detail
