#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/graph/control_steps.hpp>
#include <subgrad/graph/op_parts.hpp>
#include <subgrad/graph/tracer.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

/// Ways to give the free axes sizes that the op accepts together, in the order in which they are tried.
enum class Sizing : uint8_t {
  by_place,  ///< each place from the end has a size of its own
  borrowed,  ///< likewise, unless another input has a fixed size in that place
  all_equal,
};

/// `call` with a size for every axis. The two `variant`s differ in each free size, and in each rank that is not known.
PartialCall with_sizes(const PartialCall& call, Sizing sizing, int64_t variant) {
  PartialCall sized = call;
  for (std::optional<TensorType>& input : sized.inputs) {
    if (!input) continue;
    if (!input->shape) input->shape = Shape::filled(2 + variant, any_size);
    Shape& shape = *input->shape;
    for (size_t back = 1; back <= shape.size(); ++back) {
      int64_t& size = shape[shape.size() - back];
      if (size != any_size) continue;
      size = 2 + variant + (sizing == Sizing::all_equal ? 0 : static_cast<int64_t>(back % 4));
      for (const std::optional<TensorType>& other : call.inputs) {
        if (sizing != Sizing::borrowed || !other || !other->shape || other->shape->size() < back) continue;
        if (const int64_t fixed = other->shape->end()[-static_cast<int64_t>(back)]; fixed > 1) size = fixed;
      }
    }
  }
  return sized;
}

/// Sees the ops that the next op calls.
class PartRecorder final : Observer {
 public:
  PartRecorder(const Step& step, FunctionRef<bool(const std::string&)> is_taken) : step_(step), is_taken_(is_taken) {}

  OpParts run(const PartialCall& call, std::vector<Tensor> inputs) && {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].defined()) tracer_.bind(inputs[i], "input " + std::to_string(i));
      renamed_["input " + std::to_string(i)] = step_.inputs[i];
    }
    Outputs results;
    {
      // A control step is no op itself, so its calls are the outermost ones.
      const ScopedValue<int> one_deeper(op_depth, find_control_step(step_.op) != nullptr ? 0 : -1);
      results = run_op(call.row, inputs, call.attrs);
    }
    for (const Tensor& result : results) parts_.results.push_back(final_name(tracer_.name_for(result)));
    return std::move(parts_);
  }

 private:
  void on_call(const OpCall& call) override {
    Step step = tracer_.step_for(call);
    for (std::vector<std::string>* names : {&step.inputs, &step.outputs}) {
      for (std::string& name : *names) name = name.empty() ? name : final_name(name);
    }
    parts_.steps.push_back(std::move(step));
  }

  const std::string& final_name(const std::string& own) {
    const auto [entry, is_new] = renamed_.try_emplace(own, step_.outputs[0] + "/" + own);
    while (is_new && is_taken_(entry->second)) entry->second += '\'';
    return entry->second;
  }

  const Step& step_;
  FunctionRef<bool(const std::string&)> is_taken_;
  OpParts parts_;
  std::unordered_map<std::string, std::string> renamed_;  // from the tracer's names
  Tracer tracer_{[this](const Tensor& x) {
    std::string name = tracer_.fresh_name("constant");
    parts_.constants.add(final_name(name), x);
    return name;
  }};
};

bool are_same(const OpParts& a, const OpParts& b) {
  const auto same_attr = [](const Attrs::Entry& x, const Attrs::Entry& y) {
    return x.name == y.name && to_string(x.value) == to_string(y.value);
  };
  const auto same_step = [&](const Step& x, const Step& y) {
    return x.op == y.op && x.inputs == y.inputs && std::ranges::equal(x.attrs, y.attrs, same_attr);
  };
  const auto same_tensor = [](const Tensor& x, const Tensor& y) {
    return x.dtype() == y.dtype() && x.shape() == y.shape() && DenseBytes(x).view() == DenseBytes(y).view();
  };
  return a.results == b.results && std::ranges::equal(a.steps, b.steps, same_step) &&
         std::ranges::equal(a.constants.tensors(), b.constants.tensors(), same_tensor);
}

}  // namespace

std::optional<OpParts> parts_of(const Step& step, const PartialCall& call,
                                FunctionRef<bool(const std::string&)> is_taken) {
  if (!call.pending.empty() || step.op == grad_step || step.op == if_step) return std::nullopt;
  const NoGrad untracked;
  const Autocast as_written(DType::float32);
  const TracePause unwatched;
  const ScopedValue<Observer*> unobserved(Observer::innermost, nullptr);
  const auto record = [&](Sizing sizing, int64_t variant) {
    PrivateStream stream;
    const PartialCall sized = with_sizes(call, sizing, variant);
    std::vector<Tensor> inputs = draw_inputs(sized);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].defined()) inputs[i] = cast(inputs[i], call.inputs[i]->dtype);
    }
    return PartRecorder(step, is_taken).run(sized, std::move(inputs));
  };
  for (const Sizing sizing : {Sizing::by_place, Sizing::borrowed, Sizing::all_equal}) {
    try {
      OpParts parts = record(sizing, 0);
      return !parts.steps.empty() && are_same(parts, record(sizing, 1)) ? std::optional(std::move(parts))
                                                                        : std::nullopt;
    } catch (const ShapeError&) {
      continue;
    } catch (const ValueError&) {
      break;  // a part that no step repeats
    }
  }
  return std::nullopt;
}

}  // namespace subgrad::detail
