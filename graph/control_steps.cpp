#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/graph/control_steps.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

/// What holds for both branches.
MaybeShape either_shape(const PartialCall& call) {
  if (call.rank(1) != call.rank(2)) return {};
  Shape shape = call.x(1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != call.x(2)[axis]) shape[axis] = any_size;
  }
  return shape;
}

OpRow if_row() {
  return {.name = if_step.data(),
          .summary = "One of two values, by a condition of one element.",
          .inputs = {{"condition", Domain::condition}, {"then"}, {"else"}},
          .run = [](Inputs x, const Attrs&) -> Outputs { return {x[chosen_input(x[0])]}; },
          .samples = {},
          .result = {either_shape, [](const PartialCall& c) { return c.inputs[1]->dtype; }}};
}

/// Each position makes a few tensors, however small they are.
constexpr Limit length_limit{1 << 20, "positions"};

/// The step `recurrent`, whose gates are in the order that ONNX gives them.
class Recurrence {
 public:
  Recurrence(Inputs x, const Attrs& attrs)
      : attrs_(attrs),
        kind_(attrs.word("cell")),
        inputs_(x[0]),
        weight_(x[1]),
        state_(x[2]),
        bias_(x[3]),
        cell_(x[4].defined() ? x[4] : x[2]),
        lengths_(x[5]),
        peepholes_(x[6]) {
    const int64_t gates = kind_ == "rnn" ? 1 : kind_ == "gru" ? 3 : 4;
    if (inputs_.rank() != 3 || state_.rank() != 2 || inputs_.size(1) != state_.size(0) ||
        inputs_.size(2) != gates * state_.size(1) || weight_.shape() != Shape{inputs_.size(2), state_.size(1)}) {
      fail<ShapeError>("recurrent: the inputs, the weight and the state must be [length, batch, ", gates,
                       " * width], [", gates, " * width, width] and [batch, width], not ", inputs_.shape(), ", ",
                       weight_.shape(), " and ", state_.shape());
    }
    require_shape(cell_, state_.shape(), "cell");
    require_shape(lengths_, {state_.size(0)}, "lengths");
    require_shape(peepholes_, {3 * state_.size(1)}, "peepholes");
    if (inputs_.size(0) > length_limit.most)
      fail<LimitError>("recurrent: a length of ", inputs_.size(0), " is above ", length_limit);
  }

  /// Every state, the last state and the last cell.
  Outputs run() && {
    const int64_t length = inputs_.size(0);
    if (length == 0) return {slice(unsqueeze(state_, 0), 0, 0, 0), state_, cell_};
    std::vector<Tensor> positions = unbind(inputs_);
    for (int64_t i = 0; i < length; ++i) {
      const int64_t t = attrs_.flag("reverse") ? length - 1 - i : i;
      Tensor cell = cell_;
      const Tensor state = next_state(positions[t], cell);
      // A sequence that has ended keeps its state, and shows zeros.
      const Tensor live = lengths_.defined() ? unsqueeze(lengths_ > t, 1) : Tensor();
      positions[t] = live.defined() ? where(live, state, 0) : state;
      state_ = live.defined() ? where(live, state, state_) : state;
      cell_ = live.defined() && kind_ == "lstm" ? where(live, cell, cell_) : cell;
    }
    return {stack(positions), state_, cell_};
  }

 private:
  static void require_shape(const Tensor& x, const Shape& shape, const char* what) {
    if (x.defined() && x.shape() != shape)
      fail<ShapeError>("recurrent: the ", what, " must have shape ", shape, ", not ", x.shape());
  }

  Tensor gate(const Tensor& gates, int64_t index, int64_t axis = -1) const {
    return gates.defined() ? slice(gates, axis, state_.size(1) * index, state_.size(1) * (index + 1)) : gates;
  }

  Tensor activate(const char* which, const Tensor& x) const {
    const std::string& name = attrs_.word(which);
    return name == "sigmoid" ? sigmoid(x) : name == "tanh" ? tanh(x) : relu(x);
  }

  Tensor clipped(const Tensor& x) const {
    return attrs_.has("clip") ? clamp(x, -attrs_.real("clip"), attrs_.real("clip")) : x;
  }
  Tensor f(const Tensor& x) const { return activate("f", clipped(x)); }
  Tensor g(const Tensor& x) const { return activate("g", clipped(x)); }

  Tensor next_state(const Tensor& input, Tensor& cell) const {
    const Tensor hidden = linear(state_, weight_, bias_);
    const Tensor total = input + hidden;
    if (kind_ == "rnn") return f(total);
    if (kind_ == "gru") {
      const Tensor update = f(gate(total, 0));
      const Tensor reset = f(gate(total, 1));
      const Tensor recalled = attrs_.flag("linear_before_reset")
                                  ? reset * gate(hidden, 2)
                                  : linear(reset * state_, gate(weight_, 2, 0), gate(bias_, 2));
      return (1 - update) * g(gate(input, 2) + recalled) + update * state_;
    }
    const auto opened = [&](int64_t index) {
      return f(peepholes_.defined() ? gate(total, index) + gate(peepholes_, index) * cell : gate(total, index));
    };
    const Tensor let_in = opened(0);
    cell = (attrs_.flag("input_forget") ? 1 - let_in : opened(2)) * cell + let_in * g(gate(total, 3));
    return opened(1) * activate("h", cell);
  }

  const Attrs& attrs_;
  const std::string& kind_;
  Tensor inputs_;
  Tensor weight_;
  Tensor state_;
  Tensor bias_;
  Tensor cell_;
  Tensor lengths_;
  Tensor peepholes_;
};

MaybeShape recurrent_shape(const PartialCall& call) {
  Shape shape{any_size, any_size, any_size};
  const auto learn = [&](size_t input, int64_t rank, int64_t axis, size_t place) {
    const MaybeShape& given = call.inputs[input]->shape;
    if (given && std::ssize(*given) == rank) shape[place] = (*given)[axis];
  };
  learn(0, 3, 0, 0);
  learn(0, 3, 1, 1);
  learn(1, 2, 1, 2);
  return call.output == 0 ? shape : infer::without(shape, 0);
}

OpRow recurrent_row() {
  const auto optional = [](const char* name, Domain domain = Domain::real) {
    return InputSpec{name, domain, InputSpec::Count::optional};
  };
  const auto activation = [](const char* name, const char* fallback) {
    return AttrSpec{name, Kind::choice, false, std::string(fallback), {"sigmoid", "tanh", "relu"}};
  };
  return {.name = "recurrent",
          .summary = "The states of an RNN, a GRU or an LSTM along axis 0, its last state and its last cell.",
          .inputs = {{"inputs"},
                     {"weight"},
                     {"state"},
                     optional("bias"),
                     optional("cell"),
                     optional("lengths", Domain::index),
                     optional("peepholes")},
          .attrs = {{"cell", Kind::choice, true, std::nullopt, {"rnn", "gru", "lstm"}},
                    attr("reverse", false),
                    activation("f", "sigmoid"),
                    activation("g", "tanh"),
                    activation("h", "tanh"),
                    optional_attr("clip", Kind::number),
                    attr("linear_before_reset", false),
                    attr("input_forget", false)},
          .outputs = 3,
          .run = [](Inputs x, const Attrs& attrs) { return Recurrence(x, attrs).run(); },
          .samples = {},
          .result = {recurrent_shape, [](const PartialCall& c) { return c.inputs[0]->dtype; }}};
}

}  // namespace

size_t chosen_input(const Tensor& condition) {
  if (condition.dtype() != DType::boolean) fail<DTypeError>("if: the condition must be bool, not ", condition.dtype());
  if (condition.numel() != 1)
    fail<ShapeError>("if: the condition must have one element, not shape ", condition.shape());
  const FixedReads fixed("if");
  return condition.item<bool>() ? 1 : 2;
}

const OpRow* find_control_step(std::string_view name) {
  static const OpRow rows[] = {if_row(), recurrent_row()};
  const OpRow* const row = std::ranges::find(rows, name, &OpRow::name);
  return row != std::end(rows) ? row : nullptr;
}

}  // namespace subgrad::detail
