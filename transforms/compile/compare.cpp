// The mode in which a call runs both ways.

#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/transforms/compile/plan.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::plans {
namespace {

Tensor copy_if_any(const Tensor& x) { return x.defined() ? copy_of(x, x.dtype()) : x; }

Variable::Gradient copy_of_gradient(const Variable& variable) {
  Variable::Gradient gradient = variable.collected();
  gradient.whole = copy_if_any(gradient.whole);
  for (GradientRows& rows : gradient.rows) rows.values = copy_if_any(rows.values);
  return gradient;
}

double largest_of(const Tensors& tensors) {
  double largest = 0;
  for (const Tensor& x : tensors) {
    if (!x.defined()) continue;
    for (const double value : x.to_vector<double>())
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  return largest;
}

/// Floats may differ by the square root of their precision, as a share of `scale`.
void require_same(const std::string& what, const Tensor& planned, const Tensor& eager, double scale) {
  const auto refuse = [&](const auto&... parts) {
    fail<CompileError>(
        "compile: ", what, " is ", parts...,
        " eagerly; a C++ value that the function captures may have changed since the capture, so pass it as "
        "a tensor, or call reset");
  };
  const auto kind = [](const Tensor& x) { return x.defined() ? text(x.dtype(), x.shape()) : "undefined"; };
  if (kind(planned) != kind(eager)) refuse(kind(planned), " in the plan, but ", kind(eager));
  if (!eager.defined()) return;
  const double precision = std::max(epsilon_of(floating_dtype(eager.dtype())),
                                    autocast_dtype() != DType::float32 ? epsilon_of(autocast_dtype()) : 0);
  const double allowed = is_floating(eager.dtype()) ? std::sqrt(precision) * scale : 0;
  const std::vector<double> found = planned.to_vector<double>();
  const std::vector<double> expected = eager.to_vector<double>();
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == expected[i] || std::abs(found[i] - expected[i]) <= allowed ||
        (std::isnan(found[i]) && std::isnan(expected[i])))
      continue;
    refuse(found[i], " at ", index_at(static_cast<int64_t>(i), eager.shape()), " in the plan, but ", expected[i]);
  }
}

}  // namespace

Tensors Plan::run_and_compare(const Tensors& inputs, RandomState draws) {
  take_turn();
  // An optimizer may turn a difference in the last bit into a whole step, so what it writes is only put back.
  Tensors written;
  Tensors compared;
  std::vector<std::function<void()>> restorers;
  {
    const Executable::Run run(*executable);
    bind(run, inputs);
    for (const Step& step : executable->steps_of(Section::forward)) {
      if (step.host && step.host->save) restorers.push_back(step.host->save());
      step.each_operand([&](const Operand& x, bool is_output) {
        const Role role = executable->program().buffer_of(x).role;
        if (!is_output || (role != Role::external && role != Role::input)) return;
        written.push_back(view_of(run.tensor(x), x.layout.without_repeats()));
        if (!step.host) compared.push_back(written.back());
      });
    }
  }
  for (const Tensor& x : written) restorers.emplace_back([x, before = copy_if_any(x)] { copy_into(x, before); });
  std::vector<Variable*> variables;
  for (size_t i = 0; i < findings.gradients.size(); ++i) {
    Variable* const variable = (*findings.variables)[i];
    restorers.emplace_back([variable, before = copy_of_gradient(*variable)] { variable->set_collected(before); });
    if (findings.gradients[i].variable.input >= 0 || variable->references() > 2) variables.push_back(variable);
  }
  const auto gradients = [&] {
    Tensors all;
    for (const Variable* variable : variables) {
      const Variable::Gradient gradient = variable->collected();
      all.push_back(gradient.rows.empty() ? gradient.whole : gradient.rows[0].values);
    }
    return all;
  };
  const auto copies = [](Tensors tensors) {
    std::ranges::transform(tensors, tensors.begin(), copy_if_any);
    return tensors;
  };

  const Tensors planned = copies(forward(Executable::Run(*executable), inputs, draws));
  const Tensors planned_gradients = copies(gradients());
  const Tensors planned_writes = copies(compared);
  for (const std::function<void()>& restore : restorers) restore();
  const RepeatedDraws same_draws(draws);
  Tensors results = function_(inputs);

  if (planned.size() != results.size())
    fail<CompileError>("compile: the plan has ", planned.size(), " results, but the function now gives ",
                       results.size());
  for (size_t i = 0; i < results.size(); ++i)
    require_same(text("result ", i), planned[i], results[i], largest_of({results[i]}));
  // A gradient that cancels is all rounding, so each is held to the largest of all.
  const Tensors eager_gradients = gradients();
  const double scale = largest_of(eager_gradients);
  for (size_t i = 0; i < variables.size(); ++i) {
    require_same(text("the gradient of a variable of shape ", variables[i]->outputs[0].shape), planned_gradients[i],
                 eager_gradients[i], scale);
  }
  for (size_t i = 0; i < compared.size(); ++i)
    require_same("a tensor that is written in place", planned_writes[i], compared[i], largest_of({compared[i]}));
  return results;
}

}  // namespace subgrad::detail::plans
