#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/optim/method.hpp>
#include <subgrad/train/optim/optimizer.hpp>
#include <subgrad/train/settings.hpp>
#include <subgrad/train/state_reader.hpp>

#include <unordered_map>

namespace subgrad {

using namespace detail;

constexpr const char* read_outside = "read that outside, and pass it in as a tensor";

struct Optimizer::Body {
  const char* name;
  GroupSettings defaults;
  std::unique_ptr<Method> method;
  std::vector<Member> members = {};
  std::unordered_map<const TensorBody*, size_t> places = {};
  std::vector<GroupSettings> groups = {};
  Schedule schedule = {};
  int64_t steps = 0;
  Lifetime lifetime = {};

  SettingsOf check() const { return SettingsOf(name); }

  GroupSettings& group(int64_t number) {
    if (number < 0 || number >= std::ssize(groups)) {
      check().refuse("there is no group ", number, "; use 0 to ", groups.size() - 1);
    }
    return groups[number];
  }

  std::vector<GroupSettings> scheduled_groups() const {
    const double factor = schedule(steps);
    std::vector<GroupSettings> scheduled = groups;
    for (GroupSettings& settings : scheduled) settings.learning_rate *= factor;
    return scheduled;
  }

  Work work() const {
    int64_t bytes = 0;
    for (const auto& [parameter, group] : members)
      bytes += parameter.has_grad() ? 3 * parameter.numel() * item_size(parameter.dtype()) : 0;
    return {name, nullptr, members[0].parameter.device(), bytes};
  }

  /// Returns what puts the state back as it is now.
  std::function<void()> saved() {
    NamedTensors copies;
    for (const auto& [key, x] : state()) copies.add(key, copy_of(x, x.dtype()));
    return [this, copies] { load(copies); };
  }

  NamedTensors state() const;
  void load(const NamedTensors& state);
  std::function<void()> prepare_load(StateReader& reader);

  /// A plan calls the step itself in each run, so that rates, counts and loaded states are never fixed in it.
  void leave_step_to_plan(const Tensor& condition) {
    HostStep::Tensors written;
    for (const auto& [parameter, group] : members) {
      if (!parameter.requires_grad()) continue;
      declare_write(parameter);
      written.push_back(parameter);
    }
    const auto run = [this](const HostStep::Tensors& x) { step({}, nullptr, x.back()); };
    run_host_step({name, run, &lifetime, [this] { return saved(); }}, written, {condition});
  }

  void step(const Tensor& loss, const Method::Evaluate* evaluate, const Tensor& condition = {}) {
    const NoGrad no_grad;
    if (is_capturing() && !method->searches()) return leave_step_to_plan(condition);
    const ErrorName named(is_capturing() ? name : nullptr);
    const auto update = [&] { method->step(members, scheduled_groups(), loss, evaluate, condition); };
    // A search runs the model, whose ops should be seen by themselves.
    method->searches() ? update() : run_observed(update, [&] { return work(); });
    ++steps;
  }
};

Optimizer::Optimizer(const char* name, const std::vector<Tensor>& parameters, double learning_rate, double weight_decay,
                     std::unique_ptr<Method> method)
    : body_(new Body{name, {learning_rate, weight_decay}, std::move(method)}) {
  if (parameters.empty()) body_->check().refuse("the list of parameters is empty");
  add_group(parameters);
}

Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

Optimizer::Body& Optimizer::body() const {
  if (!body_) fail<ValueError>("Optimizer: it was moved from");
  return *body_;
}

void Optimizer::step() {
  if (body().method->searches()) body_->check().refuse("it must try many points, so call step(closure)");
  body_->step({}, nullptr);
}

void Optimizer::step_if(const Tensor& condition) {
  if (body().method->searches()) body_->check().refuse("it must try many points, so call step(closure)");
  if (condition.dtype() != DType::boolean || condition.numel() != 1) {
    body_->check().refuse("the condition must be one bool, not ", condition.dtype(), condition.shape());
  }
  body_->step({}, nullptr, view_of(condition, Layout(Shape{})));
}

Tensor Optimizer::step(const std::function<Tensor()>& closure) {
  if (!closure) body().check().refuse("the closure is empty");
  const auto run_closure = [&] {
    clear_grad();
    const GradMode recording(true);
    const Tensor result = closure();
    if (!result.defined()) body_->check().refuse("the closure must return the loss, not an undefined tensor");
    return alias_of(result);
  };
  const Method::Evaluate evaluate = run_closure;
  Tensor loss = evaluate();
  body_->step(loss, &evaluate);
  return loss;
}

void Optimizer::clear_grad() const {
  for (const Member& member : body().members) {
    if (member.parameter.requires_grad()) member.parameter.clear_grad();
  }
}

int64_t Optimizer::steps() const {
  refuse_capture("an optimizer's steps", read_outside);
  return body().steps;
}

int64_t Optimizer::add_group(const std::vector<Tensor>& parameters, const GroupOptions& options) {
  Body& self = body();
  const SettingsOf check = self.check();
  if (self.method->searches() && !self.groups.empty())
    check.refuse("its parameters are one vector, so it has no groups");
  const GroupSettings settings{options.learning_rate.value_or(self.defaults.learning_rate),
                               options.weight_decay.value_or(self.defaults.weight_decay)};
  check.not_negative("learning_rate", settings.learning_rate);
  check.not_negative("weight_decay", settings.weight_decay);
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].defined()) check.refuse("parameter ", i, " is undefined");
    if (parameters[i].requires_grad() && !is_variable(parameters[i])) {
      check.refuse("parameter ", i, " is the result of an op, so it collects no gradient; make it with variable()");
    }
  }

  const size_t group = self.groups.size();
  self.groups.push_back(settings);
  self.lifetime = Lifetime();  // a plan knows which parameters the step writes to
  for (const Tensor& parameter : parameters) {
    const auto [place, is_new] = self.places.try_emplace(&body_of(parameter), self.members.size());
    if (is_new) self.members.push_back({parameter, group});
    self.members[place->second].group = group;
  }
  return static_cast<int64_t>(group);
}

std::vector<Tensor> Optimizer::parameters() const {
  std::vector<Tensor> all;
  all.reserve(body().members.size());
  for (const Member& member : body_->members) all.push_back(member.parameter);
  return all;
}

double Optimizer::learning_rate(int64_t group) const {
  refuse_capture("an optimizer's learning_rate or scheduled_rate", read_outside);
  return body().group(group).learning_rate;
}

void Optimizer::set_learning_rate(double rate, std::optional<int64_t> group) {
  body().check().not_negative("learning_rate", rate);
  const auto set = [rate, group, self = body_.get()](const HostStep::Tensors& /*none*/) {
    for (GroupSettings& settings : group ? std::span(&self->group(*group), 1) : std::span(self->groups))
      settings.learning_rate = rate;
  };
  run_host_step({"set_learning_rate", set, &body_->lifetime, [self = body_.get()] { return self->saved(); }}, {});
}

void Optimizer::set_schedule(Schedule schedule) { body().schedule = std::move(schedule); }

double Optimizer::scheduled_rate(int64_t group) const { return learning_rate(group) * body().schedule(body_->steps); }

const char* Optimizer::name() const { return body().name; }

NamedTensors Optimizer::state() const {
  refuse_capture("an optimizer's state", read_outside);
  return body().state();
}

void Optimizer::load_state(const NamedTensors& state) {
  refuse_capture("an optimizer's load_state", "load it before the call");
  body().load(state);
}

std::function<void()> Optimizer::prepare_load(StateReader& reader) { return body().prepare_load(reader); }

NamedTensors Optimizer::Body::state() const {
  const DefaultDevice host{Device()};
  std::vector<double> rates;
  std::vector<int64_t> numbers;
  for (const GroupSettings& settings : groups) rates.push_back(settings.learning_rate);
  for (const Member& member : members) numbers.push_back(static_cast<int64_t>(member.group));
  NamedTensors state{{"steps", tensor(steps)}, {"learning_rates", tensor(rates)}, {"groups", tensor(numbers)}};
  method->save(state);
  return state;
}

void Optimizer::Body::load(const NamedTensors& state) {
  StateReader::Saved saved;
  for (const auto& [key, tensor] : state) saved.emplace(key, tensor);
  Faults faults;
  PendingWrites writes;
  StateReader reader(std::move(saved), "", faults, writes);
  const std::function<void()> commit = prepare_load(reader);
  reader.finish();
  if (!faults.empty()) check().refuse("the state does not fit:", listed(faults));
  writes.prepare();
  writes.commit();
  commit();
}

std::function<void()> Optimizer::Body::prepare_load(StateReader& reader) {
  auto loaded = std::make_shared<Body>(Body{name, defaults, method->restored(reader, members)});
  loaded->steps = reader.count("steps");
  loaded->groups = groups;
  if (const Tensor rates = reader.tensor("learning_rates", {std::ssize(groups)}, DType::float64); rates.defined()) {
    for (size_t i = 0; i < groups.size(); ++i) {
      const double rate = loaded->groups[i].learning_rate = rates.data<double>()[i];
      if (!std::isfinite(rate) || rate < 0) reader.fault("learning_rates", text("holds ", rate, ", which is no rate"));
    }
  }
  if (const Tensor numbers = reader.tensor("groups", {std::ssize(members)}, DType::int64); numbers.defined()) {
    for (size_t i = 0; i < members.size(); ++i) {
      const int64_t saved = numbers.data<int64_t>()[i];
      if (saved == static_cast<int64_t>(members[i].group)) continue;
      reader.fault("groups", text("has parameter ", i, " in group ", saved, ", but here it is in ", members[i].group));
    }
  }
  return [this, loaded] {
    method = std::move(loaded->method);
    groups = std::move(loaded->groups);
    steps = loaded->steps;
  };
}

}  // namespace subgrad
