// The optimizers that update each parameter on its own, in one pass of a kernel.

#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/optim/gradients.hpp>
#include <subgrad/train/optim/method.hpp>
#include <subgrad/train/optim/optimizers.hpp>
#include <subgrad/train/settings.hpp>
#include <subgrad/train/state_reader.hpp>

#include <algorithm>
#include <array>

namespace subgrad {

using namespace detail;

namespace {

using kernels::max_statistics;
using kernels::Update;
using kernels::UpdateRule;

/// What the kernel does.
void composed_update(const Update& step, const Tensor& parameter, const Tensor& gradient,
                     const std::array<Tensor, max_statistics>& statistics) {
  const ComposedOp unobserved("update", {parameter});
  const auto average = [](const Tensor& statistic, kernels::MovingAverage weights, const Tensor& value) {
    copy_into(statistic, statistic * weights.keep + value * weights.take);
    return statistic;
  };
  const auto average_square = [&](const Tensor& statistic, const Tensor& g) {
    return average(statistic, {step.square.keep, 1}, g * step.square.take * g);
  };
  const auto& [first, second, third] = statistics;
  const Tensor x = cast(parameter, compute_dtype(parameter.dtype()));
  Tensor g = cast(gradient, x.dtype());
  if (step.penalty != 0) g = g + x * step.penalty;

  Tensor direction = g;
  if (step.rule == UpdateRule::sgd && first.defined()) {
    direction = average(first, step.velocity, g);
    if (step.nesterov) direction = g + direction * step.velocity.keep;
  } else if (step.rule == UpdateRule::adam) {
    average_square(second, g);
    if (third.defined()) copy_into(third, where(third > second, third, second));
    direction = average(first, step.mean, g) / (sqrt(third.defined() ? third : second) * step.root_scale + step.eps);
  } else if (step.rule == UpdateRule::rmsprop) {
    Tensor variance = average_square(second, g);
    if (first.defined()) variance = maximum(variance - square(average(first, step.mean, g)), 0);
    direction = g / (sqrt(variance) + step.eps);
    if (third.defined()) direction = average(third, step.velocity, direction);
  }
  copy_into(parameter, x * step.shrink - direction * step.rate);
}

/// The steps that a parameter has taken. Once its device decides which to skip, only that knows their number.
struct StepCount {
  int64_t on_host = 0;
  Tensor on_device = {};

  int64_t read() const { return on_device.defined() ? on_device.item<int64_t>() : on_host; }
  /// Whether the two are known to be equal without a wait.
  bool is(const StepCount& other) const {
    if (on_device.defined() && other.on_device.defined()) return &body_of(on_device) == &body_of(other.on_device);
    return on_device.defined() == other.on_device.defined() && on_host == other.on_host;
  }
  StepCount plus(const Tensor& condition) const {
    const Tensor sum = uninitialized({}, DType::int64, condition.device());
    launch(kernels::Map{kernels::Elementwise::add, DType::int64}, {sum},
           {on_device.defined() ? on_device : host_scalar(on_host, DType::int64), condition});
    return {.on_device = sum};
  }
};

struct Operands {
  Tensor target;
  Tensor gradient;
  std::array<Tensor, max_statistics> statistics;
};

/// One launch for all. `decision` is the condition, if the device is to decide.
void run_update(const Update& update, const std::vector<Operands>& all, const Tensor& decision,
                const StepCount& steps) {
  std::vector<kernels::Array> outputs;
  std::vector<Tensor> gradients;
  for (const auto& [target, given, statistics] : all) {
    const Tensor gradient = dense(given, target.dtype());
    if (!supports(update)) {
      composed_update(update, target, gradient, statistics);
    } else if (target.numel() > 0) {
      gradients.push_back(gradient);
      outputs.insert(outputs.end(), {target, statistics[0], statistics[1], statistics[2]});
    }
  }
  if (outputs.empty()) return;
  std::vector<kernels::Array> inputs(gradients.begin(), gradients.end());
  inputs.insert(inputs.end(), {decision, steps.on_device});
  kernels::launch({update, outputs, inputs});
}

class FusedMethod final : public Method {
 public:
  /// PyTorch's name for each statistic of the rule, or null for one that is absent.
  using Names = std::array<const char*, max_statistics>;
  /// The update before the corrections for a parameter's own step.
  using Plan = std::function<Update(const GroupSettings& group)>;

  FusedMethod(const char* name, const Names& names, Plan plan, bool keeps_masters)
      : name_(name), names_(names), plan_(std::move(plan)), keeps_masters_(keeps_masters) {}

  void step(std::span<const Member> members, std::span<const GroupSettings> groups, const Tensor& /*loss*/,
            const Evaluate* /*evaluate*/, const Tensor& condition) override {
    const ErrorName name(name_);
    records_.resize(members.size());
    // Whatever can fail comes first, so that no step is left half done.
    std::vector<std::vector<size_t>> batches;
    for (size_t i = 0; i < members.size(); ++i) {
      const Tensor& parameter = members[i].parameter;
      if (!parameter.has_grad()) continue;
      prepare(parameter, records_[i]);
      const auto batch = std::ranges::find_if(batches, [&](const std::vector<size_t>& others) {
        const Member& other = members[others[0]];
        return other.group == members[i].group && other.parameter.dtype() == parameter.dtype() &&
               other.parameter.device() == parameter.device() && records_[others[0]].steps.is(records_[i].steps);
      });
      (batch != batches.end() ? *batch : batches.emplace_back()).push_back(i);
    }
    for (const std::vector<size_t>& batch : batches)
      step_together(members, batch, plan_(groups[members[batch[0]].group]), condition);
  }

  void save(NamedTensors& state) const override {
    for (size_t i = 0; i < records_.size(); ++i) {
      const int64_t steps = records_[i].steps.read();
      if (steps == 0) continue;
      state.add(key(i, "step"), tensor(steps));
      for (size_t s = 0; s < max_statistics; ++s) {
        if (names_[s] != nullptr) state.add(key(i, names_[s]), records_[i].statistics[s]);
      }
      if (records_[i].master.defined()) state.add(key(i, "master"), records_[i].master);
    }
  }

  std::unique_ptr<Method> restored(StateReader& reader, std::span<const Member> members) const override {
    auto method = std::make_unique<FusedMethod>(name_, names_, plan_, keeps_masters_);
    method->records_.resize(members.size());
    for (size_t i = 0; i < members.size(); ++i) {
      if (!reader.has(key(i, "step"))) continue;
      const Tensor& parameter = members[i].parameter;
      Record& record = method->records_[i];
      const Record none;
      const Record& old = i < records_.size() ? records_[i] : none;
      record.steps = {reader.count(key(i, "step"))};
      for (size_t s = 0; s < max_statistics; ++s) {
        if (names_[s] == nullptr) continue;
        record.statistics[s] =
            reader.replacement(key(i, names_[s]), parameter.shape(), compute_dtype(parameter.dtype()),
                               parameter.device(), old.statistics[s]);
      }
      // Without one in the state, it starts from the parameter.
      if (!reader.has(key(i, "master"))) continue;
      record.master =
          reader.replacement(key(i, "master"), parameter.shape(), DType::float32, parameter.device(), old.master);
      if (!needs_master(parameter))
        reader.fault(key(i, "master"), "needs a half parameter and the option master_weights");
    }
    return method;
  }

 private:
  /// What is kept of one parameter. The statistics are made at its first step, so a frozen one takes no memory.
  struct Record {
    StepCount steps;
    std::array<Tensor, max_statistics> statistics;
    /// The float32 copy of a half parameter, and the version of that parameter when it was last rounded from it.
    Tensor master;
    std::optional<uint32_t> version;
  };

  bool needs_master(const Tensor& parameter) const {
    return keeps_masters_ && compute_dtype(parameter.dtype()) != parameter.dtype();
  }

  /// Where something else has changed the parameter, as a load or a clamp does, its new value counts.
  static void refresh_master(const Tensor& parameter, Record& record) {
    const ComposedOp unobserved("update", {parameter});
    if (!record.master.defined()) {
      record.master = copy_of(parameter, DType::float32);
    } else if (record.version != body_of(parameter).storage->version()) {
      copy_into(record.master, where(cast(record.master, parameter.dtype()) == parameter, record.master, parameter));
    }
    declare_write(record.master);
  }

  static std::string key(size_t parameter, const char* name) { return std::to_string(parameter) + '.' + name; }

  void prepare(const Tensor& parameter, Record& record) const {
    if (needs_master(parameter)) refresh_master(parameter, record);
    declare_write(parameter);
    record.version = body_of(parameter).storage->version();
    for (size_t s = 0; s < max_statistics; ++s) {
      if (names_[s] == nullptr) continue;
      Tensor& statistic = record.statistics[s];
      // In a half type the mean square of a small gradient would be 0, and a slow mean would stall.
      if (!statistic.defined())
        statistic = filled(parameter.shape(), 0, compute_dtype(parameter.dtype()), parameter.device());
      declare_write(statistic);
    }
  }

  /// The members in `batch` have one group, dtype, device and count of steps.
  void step_together(std::span<const Member> members, std::span<const size_t> batch, Update update,
                     const Tensor& condition) {
    const Device device = members[batch[0]].parameter.device();
    const DefaultDevice chosen(device);
    const bool device_decides =
        condition.defined() && !device.is_cpu() && condition.device() == device && supports(update);
    if (condition.defined() && !device_decides && !condition.item<bool>()) return;
    const StepCount& before = records_[batch[0]].steps;
    const StepCount steps = device_decides ? before.plus(condition) : StepCount{before.read() + 1};
    if (!device_decides) update = update.at_step(steps.on_host);

    const Tensor decision = device_decides ? condition : Tensor();
    std::vector<Operands> plain;
    for (const size_t i : batch) {
      const Tensor& parameter = members[i].parameter;
      Record& record = records_[i];
      record.steps = steps;
      if (const std::optional<GradientRows> rows = gradient_rows(parameter)) {
        update_rows(update, parameter, record, *rows, decision);
      } else if (record.master.defined()) {
        // One at a time, so that only one widened gradient exists.
        run_update(update, {{record.master, parameter.grad(), record.statistics}}, decision, steps);
        copy_into(parameter, record.master);
      } else {
        plain.push_back({parameter, parameter.grad(), record.statistics});
      }
    }
    run_update(update, plain, decision, steps);
  }

  /// Updates copies of the rows, and puts them back.
  static void update_rows(const Update& update, const Tensor& parameter, const Record& record, const GradientRows& rows,
                          const Tensor& decision) {
    if (rows.values.numel() == 0) return;
    const ComposedOp unobserved("update", {parameter});
    const auto rows_of = [&](const Tensor& x) { return x.defined() ? take(x, rows.ids, 0) : x; };
    const auto& [first, second, third] = record.statistics;
    const Operands few{rows_of(record.master.defined() ? record.master : parameter),
                       rows.values,
                       {rows_of(first), rows_of(second), rows_of(third)}};
    run_update(update, {few}, decision, record.steps);
    const Tensor places = broadcast_to(along_axis(rows.ids, parameter.shape().size(), 0), rows.values.shape());
    const auto put = [&](const Tensor& x, const Tensor& values) {
      if (x.defined()) launch(kernels::Scatter{0, std::nullopt}, {x}, {dense(values, x.dtype()), places});
    };
    put(parameter, few.target);
    put(record.master, few.target);
    for (size_t s = 0; s < max_statistics; ++s) put(record.statistics[s], few.statistics[s]);
  }

  const char* name_;
  Names names_;
  Plan plan_;
  bool keeps_masters_;
  std::vector<Record> records_;
};

const char* name_if(bool present, const char* name) { return present ? name : nullptr; }

kernels::MovingAverage running_mean(double keep) { return {keep, 1 - keep}; }

std::unique_ptr<Method> sgd_method(const SGDOptions& options) {
  const SettingsOf check("SGD");
  check.not_negative("momentum", options.momentum);
  check.not_negative("dampening", options.dampening);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    check.refuse("nesterov needs a momentum above 0 and no dampening");
  }
  const auto plan = [options](const GroupSettings& group) {
    return Update{.rule = UpdateRule::sgd,
                  .rate = group.learning_rate,
                  .penalty = group.weight_decay,
                  .velocity = {options.momentum, 1 - options.dampening},
                  .nesterov = options.nesterov};
  };
  return std::make_unique<FusedMethod>("SGD", FusedMethod::Names{name_if(options.momentum != 0, "momentum_buffer")},
                                       plan, options.master_weights);
}

enum class Decay : uint8_t { in_gradient, decoupled };

template <class Options>
std::unique_ptr<Method> adam_method(const char* name, const Options& options, Decay decay) {
  const SettingsOf check(name);
  check.decay_rate("beta1", options.beta1);
  check.decay_rate("beta2", options.beta2);
  check.not_negative("eps", options.eps);
  const auto plan = [options, decay](const GroupSettings& group) {
    return Update{.rule = UpdateRule::adam,
                  .rate = group.learning_rate,
                  .penalty = decay == Decay::in_gradient ? group.weight_decay : 0,
                  .shrink = decay == Decay::decoupled ? 1 - group.learning_rate * group.weight_decay : 1,
                  .mean = running_mean(options.beta1),
                  .square = running_mean(options.beta2),
                  .eps = options.eps};
  };
  const FusedMethod::Names names{"exp_avg", "exp_avg_sq", name_if(options.amsgrad, "max_exp_avg_sq")};
  return std::make_unique<FusedMethod>(name, names, plan, options.master_weights);
}

std::unique_ptr<Method> rmsprop_method(const RMSpropOptions& options) {
  const SettingsOf check("RMSprop");
  check.decay_rate("alpha", options.alpha);
  check.not_negative("eps", options.eps);
  check.not_negative("momentum", options.momentum);
  const auto plan = [options](const GroupSettings& group) {
    return Update{.rule = UpdateRule::rmsprop,
                  .rate = group.learning_rate,
                  .penalty = group.weight_decay,
                  .mean = running_mean(options.alpha),
                  .square = running_mean(options.alpha),
                  .velocity = {options.momentum, 1},
                  .eps = options.eps};
  };
  const FusedMethod::Names names{name_if(options.centered, "grad_avg"), "square_avg",
                                 name_if(options.momentum != 0, "momentum_buffer")};
  return std::make_unique<FusedMethod>("RMSprop", names, plan, options.master_weights);
}

}  // namespace

SGD::SGD(const std::vector<Tensor>& parameters, const SGDOptions& options)
    : Optimizer("SGD", parameters, options.learning_rate, options.weight_decay, sgd_method(options)) {}

Adam::Adam(const std::vector<Tensor>& parameters, const AdamOptions& options)
    : Optimizer("Adam", parameters, options.learning_rate, options.weight_decay,
                adam_method("Adam", options, Decay::in_gradient)) {}

AdamW::AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options)
    : Optimizer("AdamW", parameters, options.learning_rate, options.weight_decay,
                adam_method("AdamW", options, Decay::decoupled)) {}

RMSprop::RMSprop(const std::vector<Tensor>& parameters, const RMSpropOptions& options)
    : Optimizer("RMSprop", parameters, options.learning_rate, options.weight_decay, rmsprop_method(options)) {}

}  // namespace subgrad
