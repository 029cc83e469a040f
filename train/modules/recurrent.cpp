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

template <auto Activation>
void rnn_step(const Tensor& from_input, const Tensor& from_hidden, Tensors& state) {
  state[0] = Activation(from_input + from_hidden);
}

void gru_step(const Tensor& from_input, const Tensor& from_hidden, Tensors& state) {
  const int64_t width = state[0].size(-1);
  const Tensors x = split(from_input, {2 * width, width}, -1);
  const Tensors h = split(from_hidden, {2 * width, width}, -1);
  const Tensors gates = split(sigmoid(x[0] + h[0]), {width, width}, -1);
  const Tensor candidate = tanh(x[1] + gates[0] * h[1]);
  state[0] = candidate + gates[1] * (state[0] - candidate);
}

void lstm_step(const Tensor& from_input, const Tensor& from_hidden, Tensors& state) {
  const Tensors gates = split(from_input + from_hidden, Ints::filled(4, state[1].size(-1)), -1);
  state[1] = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  state[0] = sigmoid(gates[3]) * tanh(state[1]);
}

/// The hidden state at each index of axis 0 of `x`. It leaves the last values in `state`. Where `is_read` is defined
/// and false, the state stays as it is, and the result is 0.
Tensor sweep(Step step, const RecurrentWeights& weights, const Tensor& x, const Tensor& is_read, bool reverse,
             Tensors& state) {
  // In a half type, a gate that is nearly open would never let the state decay.
  const Tensor from_inputs = widened_for_autocast(linear(x, weights.weight_ih, weights.bias_ih));
  if (x.size(0) == 0) return slice(from_inputs, -1, 0, state[0].size(-1));
  Tensors steps = unbind(from_inputs);
  const Tensors reads = is_read.defined() ? unbind(is_read) : Tensors();
  for (size_t i = 0; i < steps.size(); ++i) {
    const size_t now = reverse ? steps.size() - 1 - i : i;
    const Tensors before = reads.empty() ? Tensors() : state;
    step(steps[now], widened_for_autocast(linear(state[0], weights.weight_hh, weights.bias_hh)), state);
    if (weights.weight_hr.defined()) state[0] = widened_for_autocast(linear(state[0], weights.weight_hr));
    for (size_t k = 0; k < before.size(); ++k) state[k] = where(reads[now], state[k], before[k]);
    steps[now] = state[0];
  }
  return is_read.defined() ? where(is_read, stack(steps), 0) : stack(steps);
}

/// Whether each step of `x` [length, batch, width] lies within `lengths`, in a shape that broadcasts to it.
Tensor steps_within(const char* layer, const Tensor& x, const Tensor& lengths) {
  if (x.rank() != 3) fail<ShapeError>(layer, ": lengths need an input with a batch axis, not one of shape ", x.shape());
  if (lengths.shape() != Shape{x.size(1)}) {
    fail<ShapeError>(layer, ": the lengths must have shape ", Shape{x.size(1)}, ", not ", lengths.shape());
  }
  if (!is_integer(lengths.dtype())) fail<DTypeError>(layer, ": the lengths must be integers, not ", lengths.dtype());
  const DefaultDevice device(x.device());
  return reshape(arange(x.size(0)), {x.size(0), 1, 1}) < unsqueeze(to(lengths, x.device()), 1);
}

}  // namespace

RecurrentLayer::RecurrentLayer(Cell cell, int64_t inputs, int64_t width, const RecurrentOptions& options)
    : cell_(cell), options_(options) {
  const SettingsOf check(name());
  check.at_least("inputs", inputs, 1);
  check.at_least("layers", options.layers, 1);
  check.probability("dropout", options.dropout);
  const int64_t gates = cell == Cell::rnn ? 1 : cell == Cell::gru ? 3 : 4;
  const int64_t rows = numel({gates, check.at_least("width", width, 1)});
  if (options.relu && cell != Cell::rnn) check.refuse("only RNN takes relu");
  if (options.proj_size != 0 && cell != Cell::lstm) check.refuse("only LSTM takes a proj_size");
  if (check.at_least("proj_size", options.proj_size, 0) >= width) {
    check.refuse("proj_size must be below the width ", width, ", not ", options.proj_size);
  }
  const int64_t outputs = options.proj_size > 0 ? options.proj_size : width;
  for (int64_t i = 0; i < numel({options.layers, directions()}); ++i) {
    RecurrentWeights& each = weights.emplace_back();
    each.weight_ih = scaled_parameter({rows, i < directions() ? inputs : directions() * outputs}, width);
    each.weight_hh = scaled_parameter({rows, outputs}, width);
    if (options.proj_size > 0) each.weight_hr = scaled_parameter({outputs, width}, width);
    if (!options.bias) continue;
    each.bias_ih = scaled_parameter({rows}, width);
    each.bias_hh = scaled_parameter({rows}, width);
  }
}

Tensors RecurrentLayer::run(const Tensor& input, const Tensor& lengths, const Tensors& states) const {
  Tensors results;
  Tensor output = hooked(input, [&](const Tensor& x) { return (results = run_layers(x, lengths, states))[0]; });
  results[0] = std::move(output);
  return results;
}

Tensors RecurrentLayer::run_layers(const Tensor& x, const Tensor& lengths, const Tensors& states) const {
  const int64_t inputs = weights[0].weight_ih.size(1);
  if ((x.rank() != 2 && x.rank() != 3) || x.size(-1) != inputs) {
    fail<ShapeError>(name(), ": the input must have 2 or 3 axes, the last of size ", inputs, ", not shape ", x.shape());
  }
  const bool swapped = options_.batch_first && x.rank() == 3;
  Tensor y = swapped ? transpose(x, 0, 1) : x;
  const Tensor is_read = lengths.defined() ? steps_within(name(), y, lengths) : Tensor();
  // A NaN in the padding would reach the gradients of the weights.
  if (is_read.defined()) y = where(is_read, y, 0);

  Shape state_shape = y.shape();
  state_shape[0] = static_cast<int64_t>(weights.size());
  std::vector<Tensors> rows;  // of each state
  for (const Tensor& state : states) {
    // The second is the cell of an LSTM, which is not projected.
    state_shape.back() = rows.empty() ? weights[0].weight_hh.size(1) : weights[0].weight_hh.size(0) / 4;
    Sizes state_sizes(state_shape.begin(), state_shape.end());
    if (y.rank() == 3) state_sizes[1] = {y, 1};
    if (state.defined() && state.shape() != state_shape) {
      fail<ShapeError>(name(), ": a state must have shape ", state_shape, ", not ", state.shape());
    }
    rows.push_back(unbind(state.defined() ? state : zeros_of(state_sizes, weights[0].weight_hh.dtype(), y.device())));
  }

  const Step plain_step = options_.relu ? rnn_step<relu> : rnn_step<tanh>;
  const Step step = cell_ == Cell::rnn ? plain_step : cell_ == Cell::gru ? gru_step : lstm_step;
  for (int64_t layer = 0; layer < options_.layers; ++layer) {
    if (layer > 0 && training() && options_.dropout > 0) y = dropout(y, options_.dropout);
    Tensors outputs;
    for (int64_t direction = 0; direction < directions(); ++direction) {
      const auto place = static_cast<size_t>(layer * directions() + direction);
      Tensors state;
      for (const Tensors& each : rows) state.push_back(each[place]);
      outputs.push_back(sweep(step, weights[place], y, is_read, direction == 1, state));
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
    parts.parameter("weight_hr" + suffix, weights[i].weight_hr);
  }
}

std::string RecurrentLayer::settings() const {
  const bool projects = options_.proj_size > 0;
  return text(weights[0].weight_ih.size(1), ", ", (projects ? weights[0].weight_hr : weights[0].weight_hh).size(1),
              projects ? text(", projected to ", options_.proj_size) : "", options_.relu ? ", relu" : "",
              options_.layers > 1 ? text(", ", options_.layers, " layers") : "", options_.bias ? "" : ", no bias",
              options_.batch_first ? ", batch first" : "",
              options_.dropout > 0 ? text(", dropout ", options_.dropout) : "",
              options_.bidirectional ? ", bidirectional" : "");
}

RNN::Result RNN::operator()(const Tensor& x, const Tensor& hidden) const { return with_lengths(x, {}, hidden); }

RNN::Result RNN::with_lengths(const Tensor& x, const Tensor& lengths, const Tensor& hidden) const {
  const Tensors results = run(x, lengths, {hidden});
  return {results[0], results[1]};
}

GRU::Result GRU::operator()(const Tensor& x, const Tensor& hidden) const { return with_lengths(x, {}, hidden); }

GRU::Result GRU::with_lengths(const Tensor& x, const Tensor& lengths, const Tensor& hidden) const {
  const Tensors results = run(x, lengths, {hidden});
  return {results[0], results[1]};
}

LSTM::Result LSTM::operator()(const Tensor& x, const Tensor& hidden, const Tensor& cell) const {
  return with_lengths(x, {}, hidden, cell);
}

LSTM::Result LSTM::with_lengths(const Tensor& x, const Tensor& lengths, const Tensor& hidden,
                                const Tensor& cell) const {
  const Tensors results = run(x, lengths, {hidden, cell});
  return {results[0], results[1], results[2]};
}

}  // namespace subgrad
