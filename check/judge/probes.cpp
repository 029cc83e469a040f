#include <subgrad/check/engines/ask.hpp>
#include <subgrad/check/judge/probes.hpp>
#include <subgrad/check/judge/step_call.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/ops/ops.hpp>

#include <cmath>

namespace subgrad::detail {
namespace {

struct Probe {
  const char* op;
  Tensors inputs;
  Attrs attrs = {};
  /// Whether it is the gradient that is shown.
  bool is_gradient = false;
};

std::vector<Probe> probes() {
  const Tensor zero = tensor(0.F);
  const Tensor one = tensor(1.F);
  const Tensor nan = tensor(NAN);
  const Tensor ties = tensor({4.F, 1.F, 4.F});
  const Tensor none = zeros({0});
  return {{"reduce_max", {ties}, {}, true},
          {"maximum", {one, one}, {}, true},
          {"cummax", {ties}, {{"axis", 0}}, true},
          {"relu", {zero}, {}, true},
          {"abs", {zero}, {}, true},
          {"clamp", {one}, {{"max", 1}}, true},
          {"norm", {tensor({0.F, 0.F})}, {}, true},
          {"argmax", {ties}},
          {"reduce_max", {tensor({NAN, 1.F})}},
          {"reduce_max", {tensor({1.F, NAN})}},
          {"reduce_max", {tensor({1.F, NAN})}, {}, true},
          {"maximum", {nan, one}},
          {"maximum", {one, nan}},
          {"argmax", {tensor({1.F, NAN, 2.F})}},
          {"relu", {nan}},
          {"sign", {nan}},
          {"maximum", {tensor(-0.F), zero}},
          {"reduce_max", {none}},
          {"mean", {none}},
          {"logsumexp", {none}},
          {"sum", {none}},
          {"mean", {tensor({1, 2})}},
          {"floor_divide", {tensor(1), tensor(0)}}};
}

std::string brief(const Tensor& x) {
  std::string elements;
  for (const double value : x.to_vector<double>())
    append_item(elements, std::isnan(value) ? "nan" : digits_of(value, std::chars_format::general, 3));
  return x.rank() == 0 ? elements : text('[', elements, ']');
}

std::string question_of(const Probe& probe) {
  std::string arguments;
  for (const Tensor& x : probe.inputs) append_item(arguments, brief(x));
  for (const auto& [name, value] : probe.attrs) {
    if (name != "axis") append_item(arguments, text(name, " = ", to_string(value)));
  }
  return text(probe.is_gradient ? "Gradient of `" : "`", probe.op, '(', arguments, ")`",
              is_floating(probe.inputs[0].dtype()) ? "" : " of integers");
}

std::string answer_to(const Probe& probe, Engine& engine) {
  StepCall call{{probe.op, {}, {"result"}, probe.attrs}, probe.inputs};
  if (probe.is_gradient) call.upstream = {ones_like(run(call).results[0])};
  const HeldCase test = case_of(call);
  const Answer answer = ask(engine, test, evaluate(test, {}), {"result"});
  if (!answer.ok()) return answer.kind;
  if (!probe.is_gradient) return brief(answer.values.at("result"));
  std::string gradients;
  for (const auto& [name, gradient] : answer.gradients) append_item(gradients, brief(gradient));
  return gradients;
}

/// With whatever Markdown or a table would read as its own escaped.
std::string escaped(std::string_view words) {
  std::string cell;
  for (const char c : words) {
    if (std::string_view("\\|`*_<[").find(c) != std::string_view::npos) cell += '\\';
    cell += c == '\n' || c == '\r' ? ' ' : c;
  }
  return cell;
}

}  // namespace

std::string conventions_table(std::span<Engine* const> engines) {
  std::string table = "| |";
  std::string rule = "|---|";
  for (const Engine* engine : engines) {
    table += text(' ', escaped(label_of(engine->info())), " |");
    rule += "---|";
  }
  table += text('\n', rule, '\n');
  for (const Probe& probe : probes()) {
    table += text("| ", question_of(probe), " |");
    for (Engine* engine : engines) table += text(' ', answer_to(probe, *engine), " |");
    table += '\n';
  }
  return table;
}

}  // namespace subgrad::detail
