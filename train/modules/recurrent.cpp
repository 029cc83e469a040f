#include <subgrad/core/base/fail.hpp>
#include <subgrad/graph/sizes.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/modules/recurrent.hpp>
#include <subgrad/train/modules/setup.hpp>
#include <subgrad/train/settings.hpp>

namespace subgrad {

using namespace detail;

namespace {

using Tensors = std::vector<Tensor>;

/// Moves `state` on by one step, from what the input and the hidden state add to each gate.
using Step = void (*)(const Tensor& from_input, const Tensor& from_hidden, Tensors& state);

void gru_step(const Tensor& from_input, const Tensor& from_hidden, Tensors& state) {
  const int64_t width = state[0].size(-1);
  const Tensors x = split(from_input, {2 * width, width}, -1);
  const Tensors h = split(from_hidden, {2 * width, width}, -1);
  const Tensors gates = split(sigmoid(x[0] + h[0]), {width, width}, -1);
  const Tensor candidate = tanh(x[1] + gates[0] * h[1]);
  state[0] = candidate + gates[1] * (state[0] - candidate);
}

void lstm_step(const Tensor& from_input, const Tensor& from_hidden, Tensors& state) {
  const Tensors gates = split(from_input + from_hidden, Ints::filled(4, state[0].size(-1)), -1);
  state[1] = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  state[0] = sigmoid(gates[3]) * tanh(state[1]);
}

/// The hidden state at each index of axis 0 of `x`. It leaves the last values in `state`.
Tensor sweep(Step step, const RecurrentWeights& weights, const Tensor& x, bool reverse, Tensors& state) {
  // In a half type, a gate that is nearly open would never let the state decay.
  const Tensor from_inputs = widened_for_autocast(linear(x, weights.weight_ih, weights.bias_ih));
  if (x.size(0) == 0) return slice(from_inputs, -1, 0, state[0].size(-1));
  Tensors steps = unbind(from_inputs);
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& now = steps[reverse ? steps.size() - 1 - i : i];
    step(now, widened_for_autocast(linear(state[0], weights.weight_hh, weights.bias_hh)), state);
    now = state[0];
  }
  return stack(steps);
}

}  // namespace

RecurrentLayer::RecurrentLayer(Cell cell, int64_t inputs, int64_t width, const RecurrentOptions& options)
    : cell_(cell), options_(options) {
  const SettingsOf check(name());
  check.at_least("inputs", inputs, 1);
  check.at_least("layers", options.layers, 1);
  check.probability("dropout", options.dropout);
  const int64_t rows = numel({cell == Cell::gru ? 3 : 4, check.at_least("width", width, 1)});
  for (int64_t i = 0; i < numel({options.layers, directions()}); ++i) {
    RecurrentWeights& each = weights.emplace_back();
    each.weight_ih = scaled_parameter({rows, i < directions() ? inputs : directions() * width}, width);
    each.weight_hh = scaled_parameter({rows, width}, width);
    if (!options.bias) continue;
    each.bias_ih = scaled_parameter({rows}, width);
    each.bias_hh = scaled_parameter({rows}, width);
  }
}

Tensors RecurrentLayer::run(const Tensor& x, const Tensors& states) const {
  const int64_t inputs = weights[0].weight_ih.size(1);
  if ((x.rank() != 2 && x.rank() != 3) || x.size(-1) != inputs) {
    fail<ShapeError>(name(), ": the input must have 2 or 3 axes, the last of size ", inputs, ", not shape ", x.shape());
  }
  const bool swapped = options_.batch_first && x.rank() == 3;
  Tensor y = swapped ? transpose(x, 0, 1) : x;

  Shape state_shape = y.shape();
  state_shape[0] = static_cast<int64_t>(weights.size());
  state_shape[state_shape.size() - 1] = weights[0].weight_hh.size(1);
  Sizes state_sizes(state_shape.begin(), state_shape.end());
  if (y.rank() == 3) state_sizes[1] = {y, 1};
  std::vector<Tensors> rows;  // of each state
  for (const Tensor& state : states) {
    if (state.defined() && state.shape() != state_shape) {
      fail<ShapeError>(name(), ": a state must have shape ", state_shape, ", not ", state.shape());
    }
    rows.push_back(unbind(state.defined() ? state : zeros_of(state_sizes, weights[0].weight_hh.dtype(), y.device())));
  }

  for (int64_t layer = 0; layer < options_.layers; ++layer) {
    if (layer > 0 && training() && options_.dropout > 0) y = dropout(y, options_.dropout);
    Tensors outputs;
    for (int64_t direction = 0; direction < directions(); ++direction) {
      const auto place = static_cast<size_t>(layer * directions() + direction);
      Tensors state;
      for (const Tensors& each : rows) state.push_back(each[place]);
      outputs.push_back(sweep(cell_ == Cell::gru ? gru_step : lstm_step, weights[place], y, direction == 1, state));
      for (size_t i = 0; i < rows.size(); ++i) rows[i][place] = state[i];
    }
    y = outputs.size() == 1 ? outputs[0] : concat(outputs, -1);
  }

  Tensors results{swapped ? transpose(y, 0, 1) : y};
  for (const Tensors& each : rows) results.push_back(stack(each));
  return results;
}

void RecurrentLayer::name_parts(Parts& parts) {
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::string suffix = text("_l", i / directions(), i % directions() == 1 ? "_reverse" : "");
    parts.parameter("weight_ih" + suffix, weights[i].weight_ih);
    parts.parameter("weight_hh" + suffix, weights[i].weight_hh);
    parts.parameter("bias_ih" + suffix, weights[i].bias_ih);
    parts.parameter("bias_hh" + suffix, weights[i].bias_hh);
  }
}

std::string RecurrentLayer::settings() const {
  return text(weights[0].weight_ih.size(1), ", ", weights[0].weight_hh.size(1),
              options_.layers > 1 ? text(", ", options_.layers, " layers") : "", options_.bias ? "" : ", no bias",
              options_.batch_first ? ", batch first" : "",
              options_.dropout > 0 ? text(", dropout ", options_.dropout) : "",
              options_.bidirectional ? ", bidirectional" : "");
}

GRU::Result GRU::operator()(const Tensor& x, const Tensor& hidden) const {
  const Tensors results = run(x, {hidden});
  return {results[0], results[1]};
}

LSTM::Result LSTM::operator()(const Tensor& x, const Tensor& hidden, const Tensor& cell) const {
  const Tensors results = run(x, {hidden, cell});
  return {results[0], results[1], results[2]};
}

}  // namespace subgrad
