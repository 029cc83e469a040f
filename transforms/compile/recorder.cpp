#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/transforms/compile.hpp>
#include <subgrad/transforms/compile/executable.hpp>
#include <subgrad/transforms/compile/recorder.hpp>

#include <algorithm>
#include <map>

namespace subgrad::detail::plans {
namespace {

/// Gives a step its own copy of what its kernel points at.
void own_details(Step& step) {
  if (auto* const check = std::get_if<kernels::CheckRange>(&step.kernel)) {
    const auto details = std::make_shared<Ints>(check->details);
    check->details = *details;
    step.details = details;
  } else if (auto* const user = std::get_if<kernels::UserKernel>(&step.kernel)) {
    const auto texts = std::make_shared<std::pair<std::vector<std::string>, std::vector<std::string_view>>>();
    auto& [owned, views] = *texts;
    owned = {std::string(user->helpers), std::string(user->body)};
    owned.insert(owned.end(), user->names.begin(), user->names.end());
    views.assign(owned.begin(), owned.end());
    *user = {views[0], views[1], std::span(views).subspan(2), user->items, user->compute};
    step.details = texts;
  }
}

/// All of a buffer, as elements of `dtype`.
Operand whole(const Program& program, int32_t buffer, DType dtype) {
  return {buffer, 0, dtype, Layout(Shape{program.buffers[buffer].bytes / item_size(dtype)})};
}

}  // namespace

Recorder::Recorder(std::span<const Tensor> inputs) : inputs_(inputs), leaves_(inputs.size()) {
  active_.emplace(innermost, this);
  program.steps.push_back({.is_boundary = true});
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& x = stand_ins_.emplace_back();
    Operand& operand = findings.inputs.emplace_back();
    if (!inputs[i].defined()) continue;
    std::tie(x, operand) = add_input(layout_of(inputs[i]), inputs[i].dtype(), inputs[i].device());
    if (!inputs[i].requires_grad()) continue;
    x = variable(x);
    if (!is_variable(inputs[i])) {
      // `backward` then comes to a variable that stands for the tape outside.
      outer_tapes_.push_back(node_of(x));
      const GradMode recorded(true);
      x = moved_to(x.device(), x);
    }
    leaves_[i] = body_of(x).history;
  }
  boundary_ = Node::next_sequence();
}

Recorder::~Recorder() { restore_gradients(); }

OuterNode Recorder::outer_node(Node& node) const {
  const auto leaf = std::ranges::find(leaves_, &node, &Ref<History>::get);
  return leaf != leaves_.end() ? OuterNode{static_cast<int32_t>(leaf - leaves_.begin())}
                               : OuterNode{-1, Ref<History>::share(&node)};
}

const char* Recorder::kept(const char* name) {
  if (name == nullptr) return nullptr;
  const auto known = program.names.find(std::string_view(name));
  return (known != program.names.end() ? known : program.names.emplace(name).first)->c_str();
}

void Recorder::on_new_storage(Storage& storage, int64_t bytes) {
  if (storage.is_borrowed()) {
    findings.needs_eager = "it wraps memory, which may be another in each call; wrap that outside, and pass it in";
  } else {
    memories_.emplace(&storage, Memory{WatchedStorage(&storage), true, bytes});
  }
}

Recorder::Memory& Recorder::memory_of(Storage* storage) {
  if (storage == nullptr)
    fail<CompileError>("a compiled function cannot launch a kernel on memory that is no tensor's");
  const auto [entry, is_external] = memories_.try_emplace(storage);
  if (is_external) {
    // It may come from tensors of the capture, which hold no values.
    if (storage->is_from(era_) && findings.needs_eager == nullptr)
      findings.needs_eager = "it takes a tensor that another thread makes meanwhile";
    entry->second.storage = WatchedStorage(storage);
    entry->second.buffer = program.add_buffer({Role::external, storage->device(), 0, entry->second.storage});
  }
  return entry->second;
}

std::pair<Tensor, Operand> Recorder::add_input(const Layout& layout, DType dtype, Device device) {
  const kernels::Interval span = Operand{0, 0, dtype, layout}.span();
  const Tensor room = uninitialized({span.size() / item_size(dtype)}, dtype, device);
  const int32_t buffer = memory_of(body_of(room).storage.get()).buffer =
      program.add_buffer({Role::input, device, span.size()});
  return {view_of(room, layout, -span.begin / item_size(dtype)), {buffer, -span.begin, dtype, layout}};
}

Operand Recorder::read(const kernels::Array& array) {
  if (!array.present()) return {};
  Memory& memory = memory_of(array.storage);
  Storage& storage = *array.storage;
  if (memory.buffer < 0) {
    // A copy, since the storage may yet be written to.
    const CapturePause at_once;
    storage.commit();
    const Tensor bytes =
        TensorAccess::make(Ref<Storage>::share(&storage), storage.data(), DType::uint8, Layout(Shape{memory.bytes}));
    const Tensor copy = uninitialized(bytes.shape(), DType::uint8, storage.device());
    copy_into(copy, bytes);
    memory.buffer = program.add_buffer(
        {Role::literal, storage.device(), memory.bytes, WatchedStorage(body_of(copy).storage.get())});
  }
  return {memory.buffer, array.data - storage.data(), array.dtype, *array.layout};
}

Operand Recorder::write(const kernels::Array& array, bool keeps_values) {
  if (!array.present()) return {};
  Memory& memory = memory_of(array.storage);
  const bool replaces_all =
      !keeps_values && array.layout->is_dense() && array.numel() * item_size(array.dtype) == memory.bytes;
  if (memory.buffer < 0 && memory.has_values && !replaces_all) read(array);
  const int32_t old = memory.buffer;
  const Role role = old >= 0 ? program.buffers[old].role : Role::temporary;
  if (old < 0 || role == Role::literal || (role == Role::temporary && replaces_all))
    memory.buffer = program.add_buffer({Role::temporary, array.storage->device(), memory.bytes});
  if (role == Role::literal && !replaces_all)
    add({kernels::Copy{}, {whole(program, memory.buffer, array.dtype)}, {whole(program, old, array.dtype)}});
  return read(array);
}

void Recorder::add(Step step) {
  const auto is_empty = [](const Operand& x) { return !x.present() || x.numel() == 0; };
  if (!step.host && !step.as<kernels::UserKernel>() &&
      std::ranges::all_of(step.outputs.empty() ? step.inputs : step.outputs, is_empty))
    return;
  step.op = kept(error_prefix);
  step.rule = kept(rule);
  findings.has_sweep = findings.has_sweep || rule != nullptr;
  writers_.resize(program.buffers.size());
  for (const Operand& out : step.outputs) {
    if (out.present()) writers_[out.buffer].push_back(static_cast<int32_t>(program.steps.size()));
  }
  program.steps.push_back(std::move(step));
}

void Recorder::record(const kernels::Call& call) {
  Step step{call.kernel};
  own_details(step);
  step.inputs.reserve(call.inputs.size());
  for (const kernels::Array& input : call.inputs) step.inputs.push_back(read(input));
  for (const kernels::Array& output : call.outputs) step.outputs.push_back(write(output, step.reads_outputs()));
  add(std::move(step));
}

void Recorder::add_host_step(HostStep host, const HostStep::Tensors& written, const HostStep::Tensors& read_only) {
  if (host.owner != nullptr) {
    publish_gradients(false);
    findings.owners.push_back(host.owner->watch());
    has_state_ = true;
  }
  host.name = kept(host.name);
  Step step{.host = std::make_shared<const HostStep>(std::move(host))};
  for (const Tensor& x : read_only) step.inputs.push_back(read(x));
  for (const Tensor& x : written) step.outputs.push_back(write(x, true));
  add(std::move(step));
}

Operand Recorder::add_result(const Tensor& x) {
  // What the host wrote is copied, since the caller may write to the result.
  const bool is_from_host = x.defined() && memory_of(body_of(x).storage.get()).buffer < 0;
  if (is_from_host) read(x);
  Operand operand = write(x, true);
  if (operand.present() && program.buffer_of(operand).role == Role::temporary)
    program.buffers[operand.buffer].role = Role::result;
  return operand;
}

void Recorder::on_write(const Tensor& x) {
  Memory& memory = memory_of(body_of(x).storage.get());
  memory.has_values = true;
  if (memory.is_new && memory.buffer >= 0 && program.buffers[memory.buffer].role == Role::temporary)
    findings.writes_to_temporary = true;
}

void Recorder::on_host_access(const Tensor& x, const char* reader) {
  Storage* const storage = body_of(x).storage.get();
  if (storage->is_borrowed() && findings.needs_eager != nullptr) return;
  Memory& memory = memory_of(storage);
  if (memory.buffer >= 0 && program.buffers[memory.buffer].role != Role::literal && x.numel() > 0) compute(x, reader);
  if (!memory.is_new) return;
  const Role role = memory.buffer >= 0 ? program.buffers[memory.buffer].role : Role::literal;
  if (role == Role::literal || (role == Role::temporary && x.numel() > 0)) memory.buffer = -1;
  memory.has_values = true;
  storage->commit();
}

void Recorder::compute(const Tensor& x, const char* reader) {
  const auto refuse = [&] {
    const ErrorName name(FixedReads::op != nullptr ? FixedReads::op : "compile");
    fail<CompileError>(
        "a tensor of shape ", x.shape(), " is read by ", reader,
        ", but a compiled function cannot read on the host what may differ from call to call, nor give a "
        "result whose size depends on that; use ops such as where, or return the tensor");
  };
  // The steps behind it, which must start from constants, make a program of their own.
  const Memory& memory = memory_of(body_of(x).storage.get());
  writers_.resize(program.buffers.size());
  Program part;
  std::map<int32_t, int32_t> numbers;
  std::set<int32_t> steps;
  std::vector<std::pair<int32_t, int32_t>> pending{{memory.buffer, INT32_MAX}};
  while (!pending.empty()) {
    const auto [index, before] = pending.back();
    pending.pop_back();
    Buffer buffer = program.buffers[index];
    if (buffer.role == Role::input) refuse();
    if (buffer.role == Role::external) {
      if (FixedReads::op == nullptr || !writers_[index].empty() || buffer.storage->is_borrowed()) refuse();
      findings.fixed.emplace_back(buffer.storage, buffer.storage->version());
    }
    if (buffer.role == Role::result) buffer.role = Role::temporary;
    if (!numbers.contains(index)) numbers[index] = part.add_buffer(std::move(buffer));
    for (const int32_t writer : writers_[index]) {
      if (writer >= before || !steps.insert(writer).second) continue;
      const Step& step = program.steps[writer];
      const auto* const random = step.as<kernels::Random>();
      if (step.has_state() || (random != nullptr && random->stream.seed == captured_seed)) refuse();
      step.each_operand(
          [&](const Operand& operand, bool /*is_output*/) { pending.emplace_back(operand.buffer, writer); });
    }
  }
  if (!memory.is_new) return;

  const CapturePause at_once;
  memory.storage->commit();
  part.buffers[0] = {Role::literal, x.device(), memory.bytes, memory.storage};
  part.steps.push_back({.is_boundary = true});
  for (const int32_t index : steps) {
    Step& step = part.steps.emplace_back(program.steps[index]);
    for (std::vector<Operand>* operands : {&step.outputs, &step.inputs}) {
      for (Operand& operand : *operands) operand.buffer = operand.present() ? numbers.at(operand.buffer) : -1;
    }
  }
  Executable executable(std::move(part));
  Executable::Run(executable).run(Section::forward);
}

void Recorder::end_forward() {
  publish_gradients(true);
  backward_start_ = program.steps.size();
  program.steps.push_back({.is_boundary = true});
}

void Recorder::drop_backward() {
  program.steps.resize(backward_start_ + 1);
  rule = nullptr;
}

bool Recorder::finish() {
  active_.reset();
  restore_gradients();
  stand_ins_.clear();
  // What has changed already is the function's own, such as a module that it makes for each call.
  std::erase_if(guards, [](const auto& holds) { return !holds(); });
  findings.guards = std::move(guards);
  const auto is_held = [](const Ref<History>& leaf) { return leaf && !leaf->unique(); };
  const bool has_kept_tape = std::ranges::any_of(std::exchange(leaves_, {}), is_held);
  bool has_kept = false;
  std::vector<Step> copies;
  for (auto& [address, memory] : memories_) {
    if (!memory.is_new || memory.storage->owners() == 0) continue;
    has_kept = true;
    memory.storage->commit();
    if (memory.buffer < 0 || program.buffers[memory.buffer].role == Role::literal) continue;
    const Buffer home{Role::external, memory.storage->device(), memory.bytes, memory.storage, true};
    if (program.buffers[memory.buffer].role != Role::input) {
      program.buffers[memory.buffer] = home;
    } else if (memory.bytes > 0) {
      const Operand source = whole(program, memory.buffer, DType::uint8);
      copies.push_back({kernels::Copy{}, {whole(program, program.add_buffer(home), DType::uint8)}, {source}});
    }
  }
  program.steps.insert(program.steps.begin() + static_cast<int64_t>(backward_start_), copies.begin(), copies.end());
  memories_.clear();
  if (has_kept_tape) {
    fail<CompileError>(
        "compile: the function keeps a tracked tensor in a variable of the program, and no gradient could flow from "
        "that to its inputs; return the tensor, or detach it");
  }
  return has_kept;
}

}  // namespace subgrad::detail::plans
