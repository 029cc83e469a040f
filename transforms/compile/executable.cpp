#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/transforms/compile/executable.hpp>
#include <subgrad/transforms/compile/passes.hpp>
#include <subgrad/transforms/compile/report.hpp>

#include <algorithm>

namespace subgrad::detail::plans {
namespace {

Ref<Storage> new_storage(Device device, int64_t bytes) {
  return device.is_cpu() ? Storage::allocate(bytes) : Storage::allocate_on(device, bytes, DType::uint8);
}

}  // namespace

Executable::Executable(Program program) : program_(std::move(program)), bindings_(program_.buffers.size()) {
  for (const MemoryPlan::Slot& slot : memory_plan_.slots) held_bytes_ += slot.bytes;
  for (size_t i = 0; i < bindings_.size(); ++i) {
    if (Storage* const storage = program_.buffers[i].storage.get()) bindings_[i] = {storage, storage->data()};
  }
  size_t arrays = 0;
  for (const Step& step : program_.steps) arrays += step.outputs.size() + step.inputs.size();
  arrays_.reserve(arrays);
  launches_.reserve(program_.steps.size());
  std::vector<bool> is_seen(bindings_.size());
  Range* range = ranges_.data();
  for (size_t i = 0; i < program_.steps.size(); ++i) {
    add_step(i, *range, is_seen);
    program_.steps[i].is_boundary ? void(*++range = {i + 1, i + 1}) : void(range->end = i + 1);
  }
  // An empty result has no step.
  for (int32_t buffer = 0; buffer < std::ssize(bindings_); ++buffer) {
    if (program_.buffers[buffer].role != Role::result || is_seen[buffer]) continue;
    for (const Section section : {Section::forward, Section::backward})
      ranges_[static_cast<int>(section)].results.push_back(buffer);
  }
  for (Range& each : ranges_) {
    std::ranges::sort(each.written);
    each.written.erase(std::unique(each.written.begin(), each.written.end()), each.written.end());
  }
}

void Executable::allocate_memory() {
  // The host's slots share one block. A few lines between large ones keep them out of each other's cache sets.
  std::vector<int64_t> offsets;
  int64_t host_bytes = 0;
  for (const auto& [device, bytes] : memory_plan_.slots) {
    offsets.push_back(device.is_cpu() ? host_bytes : 0);
    if (device.is_cpu()) host_bytes += round_up(bytes, 64) + (bytes >= 4096 ? 192 : 0);
  }
  const Ref<Storage> block = Storage::allocate(host_bytes);
  std::vector<Ref<Storage>> memory;
  for (const auto& [device, bytes] : memory_plan_.slots)
    memory.push_back(device.is_cpu() ? block : new_storage(device, bytes));
  memory.push_back(block);
  memory_ = std::move(memory);

  kernels::Array* array = arrays_.data();
  for (const Step& step : program_.steps) {
    for (const std::vector<Operand>* operands : {&step.outputs, &step.inputs}) {
      for (const Operand& x : *operands) {
        kernels::Array& own = *array++;
        const int32_t slot = x.present() ? memory_plan_.slot_of[x.buffer] : -1;
        if (slot < 0) continue;
        Binding& binding = bindings_[x.buffer] = {memory_[slot].get(), memory_[slot]->data() + offsets[slot]};
        own = {binding.start + x.offset, x.dtype, &x.layout, binding.storage->buffer()};
      }
    }
  }
}

void Executable::release_memory() {
  constexpr int64_t smallest_released = 1 << 20;
  if (held_bytes_ + packed_bytes_ < smallest_released) return;
  memory_.clear();
  for (const kernels::ProductFusion* product : packers_) product->packed = nullptr;
  has_weights_ready_ = false;
}

void Executable::add_step(size_t index, Range& range, std::vector<bool>& is_seen) {
  const Step& step = program_.steps[index];
  const auto* const product = step.as<kernels::FusedProduct>();
  const bool packs = product != nullptr && product->fusion->keeps_weights;
  if (packs) packers_.push_back(product->fusion);
  if (packs) packed_bytes_ += step.inputs[1].bytes();
  const size_t first = arrays_.size();
  for (const std::vector<Operand>* operands : {&step.outputs, &step.inputs}) {
    for (const Operand& x : *operands) {
      kernels::Array& array = arrays_.emplace_back(nullptr, DType{}, nullptr);
      if (!x.present()) continue;
      Binding& binding = bindings_[x.buffer];
      const Role role = program_.buffer_of(x).role;
      array = {nullptr, x.dtype, &x.layout};
      if (binding.storage != nullptr) {
        array = {binding.start + x.offset, x.dtype, &x.layout, binding.storage->buffer()};
      } else if (role == Role::input || role == Role::result) {
        binding.arrays.emplace_back(arrays_.size() - 1, x.offset);
      }
      if (role == Role::result && !is_seen[x.buffer]) range.results.push_back(x.buffer);
      is_seen[x.buffer] = true;
      // A step with state counts its own writes.
      const bool is_outer = (role == Role::external && !program_.buffer_of(x).is_kept) || role == Role::input;
      if (operands == &step.outputs && is_outer && !step.has_state()) range.written.push_back(x.buffer);
      if (role == Role::external && (&range == ranges_.data() || (packs && &x == &step.inputs[1])))
        weights_.emplace_back(binding.storage, 0);
    }
  }
  const std::span<const kernels::Array> own = std::span(arrays_).subspan(first);
  launches_.push_back({{step.kernel, own.first(step.outputs.size()), own.subspan(step.outputs.size())},
                       step.op,
                       !step.host && !step.as<kernels::Random>()});
}

std::span<const Step> Executable::steps_of(Section section) const {
  const Range& range = ranges_[static_cast<int>(section)];
  return std::span(program_.steps).subspan(range.begin, range.end - range.begin);
}

void Executable::bind(int32_t buffer, Ref<Storage> storage, std::byte* start) {
  Binding& binding = bindings_[buffer];
  for (const auto& [array, offset] : binding.arrays) {
    arrays_[array].data = start + offset;
    arrays_[array].buffer = storage->buffer();
  }
  binding.storage = storage.get();
  binding.start = start;
  binding.held = std::move(storage);
  bound_.push_back(buffer);
}

Tensor Executable::tensor(const Operand& operand) const {
  if (!operand.present()) return {};
  const Binding& binding = bindings_[operand.buffer];
  return TensorAccess::make(Ref<Storage>::share(binding.storage), binding.start + operand.offset, operand.dtype,
                            operand.layout);
}

void Executable::refresh_weights() {
  for (auto& [storage, version] : weights_) {
    if (std::exchange(version, storage->version()) != storage->version()) has_weights_ready_ = false;
  }
  if (has_weights_ready_) return;
  for (const kernels::ProductFusion* product : packers_) product->packed = nullptr;
  run_steps(ranges_[static_cast<int>(Section::prelude)], {});
  has_weights_ready_ = true;
}

void Executable::run_step(size_t index, RandomState draws) const {
  const Step& step = program_.steps[index];
  kernels::Call call = launches_[index].call;
  if (step.host) {
    HostStep::Tensors tensors;
    tensors.reserve(step.outputs.size() + step.inputs.size());
    for (const std::vector<Operand>* operands : {&step.outputs, &step.inputs}) {
      for (const Operand& x : *operands) tensors.push_back(tensor(x));
    }
    return step.host->run(tensors);
  }
  if (auto* const random = std::get_if<kernels::Random>(&call.kernel); random && random->stream.seed == captured_seed)
    random->stream = {draws.seed, draws.position + random->stream.block};
  kernels::launch(call);
}

void Executable::run_steps(const Range& range, RandomState draws) const {
  const NoGrad unrecorded;
  const Autocast as_captured(DType::float32);
  const DefaultDevice host{Device()};
  const ScopedValue<const char*> named(error_prefix, nullptr);
  const bool is_observed = Observer::innermost != nullptr;
  for (size_t i = range.begin; i < range.end; ++i) {
    const Launch& launch = launches_[i];
    error_prefix = launch.op;
    if (is_observed) {
      const Step& step = program_.steps[i];
      const std::string name = label_of(step);
      const bool has_output = !step.outputs.empty() && step.outputs[0].present();
      const Device device = has_output ? program_.buffer_of(step.outputs[0]).device : Device();
      run_observed([&] { run_step(i, draws); }, [&] { return Work{name.c_str(), nullptr, device, bytes_of(step)}; });
    } else {
      launch.is_plain ? kernels::launch(launch.call) : run_step(i, draws);
    }
  }
}

Executable::Run::~Run() {
  for (const int32_t buffer : executable_.bound_) executable_.bindings_[buffer].held = {};
  executable_.bound_.clear();
}

void Executable::Run::bind(const Operand& operand, const Tensor& x) const {
  executable_.bind(operand.buffer, body_of(x).storage, body_of(x).data - operand.offset);
}

void Executable::Run::run(Section section, RandomState draws) const {
  const Range& range = executable_.ranges_[static_cast<int>(section)];
  for (const int32_t index : range.results) {
    const Buffer& buffer = executable_.program_.buffers[index];
    const Ref<Storage> storage = new_storage(buffer.device, buffer.bytes);
    executable_.bind(index, storage, storage->data());
  }
  if (executable_.memory_.empty()) executable_.allocate_memory();
  executable_.refresh_weights();
  for (const int32_t buffer : range.written) executable_.bindings_[buffer].storage->mark_written();
  executable_.run_steps(range, draws);
}

Tensor Executable::Run::tensor(const Operand& operand) const { return executable_.tensor(operand); }

}  // namespace subgrad::detail::plans
