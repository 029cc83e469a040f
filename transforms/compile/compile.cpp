#include <subgrad/autograd/engine/node_metadata.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/transforms/compile.hpp>
#include <subgrad/transforms/compile/plan.hpp>
#include <subgrad/transforms/compile/report.hpp>

#include <algorithm>
#include <bit>
#include <list>

namespace subgrad::detail {

using namespace plans;

namespace {

/// A function whose plans expire unused this often in a row is not worth capturing.
constexpr int most_wasted_captures = 3;

/// Whether something on this thread must see the function's ops one by one.
bool is_watched() {
  return Observer::any_needs_ops() || TraceWatch::active != nullptr || random_source != nullptr || op_depth != 0;
}

/// All that a capture may depend on, but for values and gradients.
void write_key(std::vector<int64_t>& key, const Tensors& inputs) {
  key = {std::bit_cast<int64_t>(settings_stamp.load()),
         std::bit_cast<intptr_t>(current_device),
         static_cast<int64_t>(autocast_dtype()),
         static_cast<int64_t>(active_isa()),
         grad_enabled() ? 1 : 0,
         kernels::composes_everything ? 1 : 0};
  for (const Tensor& x : inputs) {
    key.push_back(x.defined() ? x.rank() : -1);
    if (!x.defined()) continue;
    const Node* const node = node_of(x);
    const int64_t history = node == nullptr ? 0 : !node->is_variable() ? 1 : node->find_metadata() != nullptr ? 2 : 3;
    key.insert(key.end(), {static_cast<int64_t>(x.dtype()), std::bit_cast<intptr_t>(x.device()), history,
                           layout_of(x).is_channels_last() ? 1 : 0});
    key.insert(key.end(), x.shape().begin(), x.shape().end());
    key.insert(key.end(), x.strides().begin(), x.strides().end());
  }
}

}  // namespace

class PlanCache {
 public:
  PlanCache(std::shared_ptr<void> f, const CompileOptions& options) : function_{std::move(f)}, options_(options) {
    if (options.max_plans < 1) fail<ValueError>("compile: max_plans must be at least 1, not ", options.max_plans);
  }

  Tensors run(CompiledFunction::Caller caller, const Tensors& inputs) {
    if (is_capturing() || !options_.enabled) return caller(function_.object.get(), inputs);
    const std::lock_guard lock(function_.turn->mutex);
    function_.caller = caller;
    if (is_watched()) return run_eagerly(inputs, "a trace, vmap, checkpoint, a custom op or a checker was calling it");
    const std::shared_ptr<Plan> plan = last_ = plan_for(inputs);
    if (!plan->executable) return function_(inputs);
    // A plan that has kept a tensor must run, to compute that.
    if (const char* const conflict = plan->conflict(inputs)) {
      if (plan->has_kept)
        fail<CompileError>("compile: the function keeps a tensor that it has computed, and ", conflict);
      return run_eagerly(inputs, conflict);
    }
    const int64_t blocks = plan->findings.random_blocks;
    const RandomState draws = blocks > 0 ? reserve_random_blocks(blocks) : RandomState();
    return options_.check && !plan->has_kept ? plan->run_and_compare(inputs, draws) : plan->run(inputs, draws);
  }

  PlanReport report() const {
    const std::lock_guard lock(function_.turn->mutex);
    if (!options_.enabled) return {{}, {}, 0, {}, "The function runs eagerly, since compiling is not enabled."};
    if (!last_) fail<ValueError>("plan: the compiled function has not been called yet");
    PlanReport report = last_->executable ? report_of(*last_->executable) : PlanReport();
    report.eager = last_->eager_work;
    report.remark =
        last_->single_use != nullptr ? text("The plan serves one call, since ", last_->single_use, '.') : last_->remark;
    return report;
  }

  int64_t captures() const { return captures_; }

  void reset() {
    const std::lock_guard lock(function_.turn->mutex);
    entries_.clear();
    last_ = nullptr;
  }

 private:
  struct Entry {
    std::vector<int64_t> key;
    std::shared_ptr<Plan> plan;
    bool was_reused = false;
    int wasted_captures = 0;
  };

  Tensors run_eagerly(const Tensors& inputs, const char* reason) {
    last_ = std::make_shared<Plan>(text("The call ran eagerly, since ", reason, '.'));
    return function_(inputs);
  }

  std::shared_ptr<Plan> plan_for(const Tensors& inputs) {
    write_key(key_, inputs);
    key_.push_back(std::bit_cast<intptr_t>(function_.caller));
    const auto found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return entry.key == key_ && entry.plan->fits_gradients(inputs); });
    const char* const expiry = found != entries_.end() ? found->plan->expiry() : nullptr;
    if (found != entries_.end() && expiry == nullptr) {
      found->was_reused = true;
      entries_.splice(entries_.begin(), entries_, found);
      return found->plan;
    }

    Entry entry{key_, nullptr};
    std::optional<std::vector<bool>> seeded;
    last_ = nullptr;
    if (found != entries_.end()) {
      entry.wasted_captures = found->was_reused ? 0 : found->wasted_captures + 1;
      if (const std::optional<Derivative>& derivative = found->plan->derivative)
        seeded = derivative->wanted.value_or(derivative->is_seeded);
      entries_.erase(found);
    }
    if (std::ssize(entries_) == options_.max_plans) entries_.pop_back();
    if (entry.wasted_captures == most_wasted_captures) {
      entry.plan = std::make_shared<Plan>(text("The function runs eagerly, since ", expiry, '.'));
    } else {
      ++captures_;
      entry.plan = std::make_shared<Plan>(function_, inputs, seeded);
    }
    return entries_.emplace_front(std::move(entry)).plan;
  }

  Function function_;
  CompileOptions options_;
  /// The one that was used last comes first.
  std::list<Entry> entries_;
  std::vector<int64_t> key_;
  std::shared_ptr<Plan> last_;
  std::atomic<int64_t> captures_ = 0;
};

CompiledFunction::CompiledFunction(std::shared_ptr<void> f, const CompileOptions& options)
    : cache_(std::make_shared<PlanCache>(std::move(f), options)) {}

std::vector<Tensor> CompiledFunction::run(Caller caller, const std::vector<Tensor>& inputs) const {
  return cache_->run(caller, inputs);
}
PlanReport CompiledFunction::plan() const { return cache_->report(); }
int64_t CompiledFunction::captures() const { return cache_->captures(); }
void CompiledFunction::reset() const { cache_->reset(); }

}  // namespace subgrad::detail
