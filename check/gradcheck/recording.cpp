#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/gradcheck/recording.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/table/table.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace subgrad::detail::checker {
namespace {

/// A tracked value may have several handles, and is known by its place on the tape. Any other is known by its handle.
using Identity = std::pair<const void*, uint32_t>;

Identity identity_of(const Tensor& x) {
  if (!x.defined()) return {};
  return x.requires_grad() ? Identity(node_of(x), body_of(x).output) : Identity(&body_of(x), 0);
}

bool any_among(const Tensors& tensors, const std::set<Identity>& set) {
  return std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& x) { return set.contains(identity_of(x)); });
}

bool is_renewed(const Tensor& result, Rerun mode) {
  return mode == Rerun::tracked ? is_tracked(result) : result.defined();
}

void add_renewed(std::set<Identity>& set, const Tensors& tensors, Rerun mode) {
  for (const Tensor& x : tensors) {
    if (is_renewed(x, mode)) set.insert(identity_of(x));
  }
}

class Recorder final : public Observer {
 public:
  void on_call(const OpCall& call) override {
    const RandomState now = random_state();
    calls.push_back({call, now != before_ ? std::optional(now) : std::nullopt});
    before_ = now;
  }

  /// Each holds the state of the stream after it, if that had changed.
  std::vector<RecordedCall> calls;

 private:
  RandomState before_ = random_state();
};

/// The function may have reseeded between two ops, so an op's start is found from its end and from how much it draws.
void rewind_stream(RecordedCall& call) {
  RandomState start = *std::exchange(call.stream, std::nullopt);
  PrivateStream trial;
  call.run(call.inputs);
  start.position -= trial.position();
  call.stream = start;
}

}  // namespace

bool reaches(const Tensors& results, const Tensors& sources) {
  const TapeOrder tape = TapeOrder::behind(results);
  return std::any_of(sources.begin(), sources.end(), [&](const Tensor& source) {
    return is_tracked(source) && tape.position_of(*node_of(source)) != TapeOrder::none;
  });
}

Tensors RecordedCall::run(const Tensors& arguments, bool widened) const {
  std::optional<PrivateStream> replayed;
  if (stream) replayed.emplace(*stream);
  if (rerun) return rerun(arguments);
  Attrs settings = attrs;
  if (widened && is_floating(attrs.optional_dtype().value_or(DType::int64))) {
    settings.set("dtype", std::string(name_of(DType::float64)));
  }
  return run_op(*find_op(name), arguments, settings);
}

bool RecordedCall::can_run() const { return rerun || find_op(name) != nullptr; }

Recording::Recording(const Function& function, Tensors arguments)
    : first_sequence_(Node::next_sequence()), arguments_(std::move(arguments)) {
  {
    Recorder recorder;
    results_ = function(arguments_);
    calls_ = std::move(recorder.calls);
  }
  for (RecordedCall& call : calls_) {
    if (call.stream && call.can_run()) rewind_stream(call);
  }
}

RecordedCalls Recording::calls(Rerun mode) const {
  std::set<Identity> changing;
  add_renewed(changing, arguments_, Rerun::tracked);
  RecordedCalls affected;
  for (const RecordedCall& call : calls_) {
    if (!any_among(call.inputs, changing)) continue;
    affected.push_back(&call);
    add_renewed(changing, call.outputs, mode);
  }

  std::set<Identity> needed;
  add_renewed(needed, results_, mode);
  RecordedCalls leading;
  std::reverse(affected.begin(), affected.end());
  for (const RecordedCall* call : affected) {
    if (!any_among(call->outputs, needed)) continue;
    leading.push_back(call);
    add_renewed(needed, call->inputs, mode);
  }
  return {leading.rbegin(), leading.rend()};
}

bool Recording::may_be_strided(const Tensor& x) const {
  const std::set<Identity> itself{identity_of(x)};
  if (!is_tracked(x) && !any_among(arguments_, itself)) return false;
  return std::ranges::none_of(calls_, [&](const RecordedCall& call) {
    const std::string_view name = call.name;
    return (name == "contiguous" || name == "channels_last" || name == "clone") && any_among(call.outputs, itself);
  });
}

bool Recording::is_used(const Tensor& x) const {
  const std::set<Identity> itself{identity_of(x)};
  return any_among(results_, itself) || std::ranges::any_of(calls(Rerun::tracked), [&](const RecordedCall* call) {
           return any_among(call->inputs, itself);
         });
}

void Recording::require_complete(Rerun mode) const {
  for (const RecordedCall* call : calls(mode)) {
    if (!call->can_run())
      throw Stop{{GradVerdict::unconfirmed, text("the op ", call->name, " cannot be run again alone")}};
  }
  std::set<Identity> seen;
  add_renewed(seen, arguments_, Rerun::tracked);
  Tensors unseen;
  const auto note_unseen = [&](const Tensors& tensors) {
    for (const Tensor& x : tensors) {
      if (!seen.contains(identity_of(x))) unseen.push_back(x);
    }
  };
  for (const RecordedCall& call : calls_) {
    note_unseen(call.inputs);
    add_renewed(seen, call.outputs, Rerun::tracked);
  }
  note_unseen(results_);
  if (!reaches(unseen, arguments_)) return;
  const auto culprit = std::ranges::find_if(unseen, [&](const Tensor& x) { return reaches({x}, arguments_); });
  throw Stop{
      {GradVerdict::unconfirmed, text("the function ", origin_of(*culprit), ", so its ops cannot be run again")}};
}

std::string Recording::origin_of(const Tensor& unseen) const {
  const uint64_t made = node_of(unseen)->sequence;
  if (made < first_sequence_) return "uses a tensor that was computed from an input before the call";
  // If an op made it on the way to its result, that is the first op with a later result.
  const auto is_later = [&](const Tensor& y) { return is_tracked(y) && node_of(y)->sequence >= made; };
  const auto maker = std::ranges::find_if(
      calls_, [&](const RecordedCall& call) { return std::ranges::any_of(call.outputs, is_later); });
  if (maker != calls_.end() && reaches(maker->outputs, {unseen}) && !reaches(maker->inputs, {unseen}))
    return text("takes a gradient through ", maker->name, ", whose inner values are not recorded");
  return "uses a tensor that no recorded op made, such as one from another thread or from inside a gradient that it "
         "takes";
}

Tensors Recording::rerun(const Tensors& arguments, Rerun mode, const RecordedCalls& kept) const {
  std::map<Identity, Tensor> renewed;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_tracked(arguments_[i])) renewed[identity_of(arguments_[i])] = arguments[i];
  }
  const auto current = [&](Tensors tensors) {
    for (Tensor& x : tensors) {
      if (const auto found = renewed.find(identity_of(x)); found != renewed.end()) x = found->second;
      if (mode == Rerun::widened && x.defined() && is_floating(x.dtype())) x = cast(x, DType::float64);
    }
    return tensors;
  };
  for (const RecordedCall* call : calls(mode)) {
    const GradMode as_recorded(std::any_of(call->outputs.begin(), call->outputs.end(), is_tracked));
    Tensors inputs = current(call->inputs);
    if (std::ranges::find(kept, call) != kept.end()) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (is_float(inputs[i])) inputs[i] = cast(inputs[i], call->inputs[i].dtype());
      }
    }
    const Tensors outputs = call->run(inputs, mode == Rerun::widened);
    for (size_t i = 0; i < outputs.size() && i < call->outputs.size(); ++i) {
      if (is_renewed(call->outputs[i], mode)) renewed[identity_of(call->outputs[i])] = outputs[i];
    }
  }
  return current(results_);
}

}  // namespace subgrad::detail::checker
