#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/transforms/compile/passes.hpp>
#include <subgrad/transforms/compile/plan.hpp>
#include <subgrad/transforms/compile/report.hpp>

#include <algorithm>

namespace subgrad::detail::plans {
namespace {

constexpr const char* keeps_tensor = "it keeps a tensor that it has computed in a variable of the program";

Variable& variable_of(const GradientUse& use, const Tensors& inputs) {
  return static_cast<Variable&>(*use.variable.in(inputs));
}

bool overlap(const Storage& a, kernels::Interval in_a, const Storage& b, kernels::Interval in_b) {
  if (&a != &b && !a.is_borrowed() && !b.is_borrowed()) return false;
  if (a.device() != b.device() || (a.buffer() != nullptr && a.buffer()->handle != b.buffer()->handle)) return false;
  const int64_t gap = reinterpret_cast<intptr_t>(b.data()) - reinterpret_cast<intptr_t>(a.data());
  return in_a.begin < in_b.end + gap && in_b.begin + gap < in_a.end;
}

}  // namespace

Plan::Plan(Function function, const Tensors& inputs, const std::optional<std::vector<bool>>& seeded)
    : function_(std::move(function)) {
  if (!capture(inputs, seeded, true)) capture(inputs, seeded, false);
}

bool Plan::capture(const Tensors& inputs, const std::optional<std::vector<bool>>& seeded, bool may_change_layout) {
  const uint64_t settings = settings_stamp;
  Recorder recorder(inputs);
  recorder.may_change_layout = may_change_layout;
  std::exception_ptr error;
  {
    const ScopedValue<Observer*> unobserved(Observer::innermost, nullptr);
    const RepeatedDraws draws({captured_seed, 0});
    Tensors results;
    results_.clear();
    try {
      results = function_(recorder.stand_ins());
      for (Tensor& y : results) {
        if (recorder.has_changed_layout && y.defined() && !y.is_contiguous()) y = row_major(y);
        results_.push_back(recorder.add_result(y));
      }
    } catch (...) {
      error = std::current_exception();
      results.clear();
    }
    recorder.end_forward();
    derivative = capture_backward(recorder, results, seeded);
    recorder.findings.random_blocks = static_cast<int64_t>(draws.position());
  }
  has_kept = recorder.finish();
  findings = std::move(recorder.findings);
  if (std::ranges::any_of(findings.owners, &std::weak_ptr<const void>::expired))
    findings.needs_eager = "it makes an optimizer of its own, or changes the groups of one";
  if (findings.needs_eager != nullptr) {
    if (has_kept)
      fail<CompileError>("compile: the function cannot be planned, since ", findings.needs_eager,
                         "; nor run again, since ", keeps_tensor);
    remark = text("The function runs eagerly, since ", findings.needs_eager, '.');
    derivative.reset();
    return true;
  }
  // A view of a row-major tensor may be a copy of a channels-last one, and a write would tell them apart.
  if (recorder.has_changed_layout && findings.writes_to_temporary && !has_kept && !error && !recorder.single_use)
    return false;
  if (error && !has_kept) std::rethrow_exception(error);

  single_use = recorder.single_use;
  const auto is_result = [](const Edge& edge) { return !edge.node()->is_variable(); };
  if (derivative && std::ranges::any_of(derivative->captured, is_result))
    single_use = "it captures a tracked tensor that is no variable; pass that as an input";
  if (settings != settings_stamp) single_use = "it changes a mode, a hook or what is frozen";
  if (has_kept) single_use = keeps_tensor;
  build(std::move(recorder.program));
  if (!error) return true;
  results_.clear();
  forward(Executable::Run(*executable), inputs, reserve_random_blocks(findings.random_blocks));
  std::rethrow_exception(error);
}

void Plan::build(Program program) {
  eager_work = work_of(program.steps);
  drop_unused(program);
  const bool keeps_weights = !findings.has_sweep && !derivative && findings.owners.empty() && single_use == nullptr;
  if (keeps_weights) {
    fuse_attention(program);
    prepare_weights(program);
  }
  join_patches(program);
  lower(program);
  fuse(program);
  fuse_products(program, keeps_weights);

  std::vector<Extent> extents(program.buffers.size());
  const auto note = [&](const Operand& x, bool is_output) {
    Extent& extent = extents[x.buffer];
    const kernels::Interval span = x.span();
    extent.is_written = extent.is_written || is_output;
    extent.span = extent.span.size() == 0
                      ? span
                      : kernels::Interval{std::min(extent.span.begin, span.begin), std::max(extent.span.end, span.end)};
  };
  for (const Step& step : program.steps) step.each_operand(note);
  for (size_t i = 0; i < extents.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    if (buffer.role == Role::external)
      captured_.push_back({buffer.storage.get(), extents[i].span, extents[i].is_written});
    writes_ = writes_ || (extents[i].is_written && (buffer.role == Role::external || buffer.role == Role::input));
  }
  for (const Operand& x : findings.inputs) is_written_.push_back(x.present() && extents[x.buffer].is_written);
  executable = std::make_unique<Executable>(std::move(program));
  if (derivative) find_saved(*derivative, *executable);
}

bool Plan::fits_gradients(const Tensors& inputs) const {
  return std::ranges::all_of(findings.gradients, [&](const GradientUse& use) {
    return use.before == GradientUse::Before::anything ||
           use.before == GradientUse::kind_of(variable_of(use, inputs).collected());
  });
}

const char* Plan::expiry() const {
  if (!executable) return nullptr;
  if (single_use != nullptr) return single_use;
  if (derivative && derivative->wanted) return "backward comes from other results in each call";
  if (std::ranges::any_of(captured_, [](const Extent& extent) { return extent.storage->owners() == 0; }))
    return "it captures a tensor that is replaced by another for each call; pass that as an input, or assign to it";
  if (std::ranges::any_of(findings.guards, [](const auto& holds) { return !holds(); }))
    return "one of its modules gets other parts for each call; assign to the tensors that it has";
  if (std::ranges::any_of(findings.owners, &std::weak_ptr<const void>::expired))
    return "its optimizer is replaced for each call";
  const auto has_changed = [](const auto& fixed) { return fixed.first->version() != fixed.second; };
  return std::ranges::any_of(findings.fixed, has_changed) ? "a tensor that gives it a shape changes for each call"
                                                          : nullptr;
}

const char* Plan::conflict(const Tensors& inputs) const {
  if (!writes_ && findings.differentiated.empty()) return nullptr;
  constexpr const char* shares_memory =
      "it writes to or differentiates for a tensor that it also has under another name";
  SmallVector<Extent, 8> given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    const TensorBody& body = body_of(inputs[i]);
    const kernels::Interval span = findings.inputs[i].span();
    const int64_t start = body.data - body.storage->data() - findings.inputs[i].offset;
    const bool is_swept = !findings.differentiated.empty() && inputs[i].requires_grad();
    given.push_back({body.storage.get(), {start + span.begin, start + span.end}, is_written_[i] || is_swept});
  }
  const auto clashes = [](const Extent& a, std::span<const Extent> others) {
    return std::ranges::any_of(others, [&](const Extent& b) {
      return &a != &b && (a.is_written || b.is_written) && overlap(*a.storage, a.span, *b.storage, b.span);
    });
  };
  for (const Extent& extent : given) {
    if (clashes(extent, given) || clashes(extent, captured_)) return shares_memory;
  }
  for (const Extent& extent : captured_) {
    if (extent.storage->is_borrowed() && clashes(extent, captured_)) return shares_memory;
  }
  // The function sees each input as a leaf, so its own sweeps would miss what lies behind one.
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_tracked(inputs[i]) || node_of(inputs[i])->is_variable()) continue;
    uint64_t oldest = UINT64_MAX;
    for (const OuterNode& node : findings.differentiated) oldest = std::min(oldest, node.in(inputs)->sequence);
    const TapeOrder behind = TapeOrder::behind({&inputs[i], 1}, oldest);
    for (const OuterNode& node : findings.differentiated) {
      if (node.input != static_cast<int32_t>(i) && behind.position_of(*node.in(inputs)) != TapeOrder::none)
        return "it differentiates for a tensor that one of its inputs was computed from";
    }
  }
  return nullptr;
}

uint64_t Plan::stamp() const {
  uint64_t sum = settings_stamp;
  for (const Extent& extent : captured_) sum += extent.is_written ? 0 : extent.storage->version();
  return sum;
}

void Plan::bind(const Executable::Run& run, const Tensors& inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined()) run.bind(findings.inputs[i], inputs[i]);
  }
  findings.variables->clear();
  for (const GradientUse& use : findings.gradients) {
    findings.variables->push_back(&variable_of(use, inputs));
    if (use.operand.present()) run.bind(use.operand, findings.variables->back()->collected().whole);
  }
}

Tensors Plan::forward(const Executable::Run& run, const Tensors& inputs, RandomState draws) const {
  bind(run, inputs);
  // So the new gradients can take the memory of the old.
  for (const GradientUse& use : findings.gradients) {
    if (use.is_dropped) variable_of(use, inputs).set_collected({});
  }
  run.run(Section::forward, draws);
  Tensors results;
  results.reserve(results_.size());
  for (const Operand& result : results_) results.push_back(run.tensor(result));
  return results;
}

void Plan::take_turn() {
  const std::shared_ptr<Plan> last = function_.turn->last.lock();
  if (last.get() == this) return;
  if (last) last->executable->release_memory();
  function_.turn->last = weak_from_this();
}

Tensors Plan::run(const Tensors& inputs, RandomState draws) {
  take_turn();
  const Executable::Run run(*executable);
  Tensors results = forward(run, inputs, draws);
  if (derivative) record_call(shared_from_this(), run, inputs, draws, results);
  return results;
}

}  // namespace subgrad::detail::plans
