#include <subgrad/autograd/engine/node.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/train/modules/part_list.hpp>
#include <subgrad/train/report/profile_log.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

int64_t bytes_of(const Tensor& x) { return x.defined() ? layout_of(x).stored_numel() * item_size(x.dtype()) : 0; }

/// The name of the smallest module that holds both.
std::string_view common_module(std::string_view a, std::string_view b) {
  size_t length = std::ranges::mismatch(a, b).in1 - a.begin();
  const auto ends_name = [&](std::string_view name) { return length == name.size() || name[length] == '.'; };
  while (length > 0 && !(ends_name(a) && ends_name(b))) --length;
  return a.substr(0, length);
}

}  // namespace

Profiler::Log::Log(const Module* model) {
  if (model == nullptr) return;
  const PartList list(*model);
  for (const Part& part : list.parts()) {
    if (part.tensor == nullptr) continue;
    model_tensors_.push_back(*part.tensor);
    owners_.emplace(&body_of(*part.tensor), kept(list.parts()[part.owner].name));
  }
}

void Profiler::Log::on_start() {
  if (open_works_ > 0) return;
  sequence_ = Node::next_sequence();
  start_ = now();
}

void Profiler::Log::add(Phase phase, const char* name, const std::string* owner, Device device, int64_t bytes) {
  if (!device.is_cpu()) kernels::DeviceBackend::of(device)->drain();
  const double seconds = now() - start_;
  events_.push_back({phase, kept(name), owner, kept(current_scope != nullptr ? current_scope->text : ""), start_,
                     seconds, bytes, sequence_});
}

void Profiler::Log::on_call(const OpCall& call) {
  if (stopped || open_works_ > 0) return;
  const double end = now();
  const std::string* owner = nullptr;
  bool is_view = false;
  int64_t bytes = 0;
  Device device;
  for (const Tensor& input : call.inputs) {
    if (!input.defined()) continue;
    if (const auto found = owners_.find(&body_of(input)); found != owners_.end()) owner = found->second;
    const auto shares = [&](const Tensor& output) {
      return output.defined() && body_of(output).storage.get() == body_of(input).storage.get();
    };
    is_view = is_view || (!call.outputs.empty() && std::ranges::all_of(call.outputs, shares));
    bytes += bytes_of(input);
  }
  for (const Tensor& output : call.outputs) {
    if (!output.defined()) continue;
    bytes += bytes_of(output);
    device = output.device();
    // The address may have been that of a cast which is gone.
    owner != nullptr&& call.inputs.size() == 1 ? void(owners_[&body_of(output)] = owner)
                                               : void(owners_.erase(&body_of(output)));
  }
  start_ += now() - end;
  add(Phase::forward, call.name, owner, device, is_view ? 0 : bytes);
}

void Profiler::Log::on_work_start() {
  on_start();
  ++open_works_;
}

void Profiler::Log::on_work_end(const Work* work) {
  if (--open_works_ > 0 || stopped || work == nullptr) return;
  if (work->node != nullptr) sequence_ = work->node->sequence;
  add(work->node != nullptr ? Phase::backward : Phase::update, work->name, nullptr, work->device, work->bytes);
}

std::vector<Profiler::Log::Place> Profiler::Log::places() const {
  // The module of the next op that has one, unless a sweep or a step comes first.
  std::vector<const std::string*> following(events_.size() + 1);
  for (size_t i = events_.size(); i-- > 0;) {
    const Event& event = events_[i];
    if (event.phase == Phase::forward) following[i] = event.owner != nullptr ? event.owner : following[i + 1];
  }
  std::vector<Place> found(events_.size());
  std::vector<size_t> forward;
  const std::string* previous = nullptr;
  for (size_t i = 0; i < events_.size(); ++i) {
    const Event& event = events_[i];
    if (event.phase != Phase::forward) {
      previous = nullptr;
      const auto later =
          std::ranges::upper_bound(forward, event.sequence, {}, [&](size_t k) { return events_[k].sequence; });
      if (event.phase == Phase::backward && later != forward.begin()) found[i] = found[*(later - 1)];
      continue;
    }
    forward.push_back(i);
    if (event.owner != nullptr) previous = event.owner;
    if (previous != nullptr && following[i] != nullptr) found[i].module = common_module(*previous, *following[i]);
    found[i].scope = *event.scope;
  }
  return found;
}

}  // namespace subgrad
