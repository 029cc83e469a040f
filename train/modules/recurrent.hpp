#pragma once

#include <subgrad/train/modules/module.hpp>

namespace subgrad {

struct RecurrentOptions {
  int64_t layers = 1;
  bool bias = true;
  /// Inputs and outputs are [batch, length, width] in place of [length, batch, width]. The states do not change.
  bool batch_first = false;
  /// Of the output of each layer but the last, in training.
  double dropout = 0;
  bool bidirectional = false;
  /// For `LSTM` only. If above 0, each hidden state is projected to this width, which the output then has too.
  int64_t proj_size = 0;
  /// For `RNN` only, which then applies relu in place of tanh.
  bool relu = false;
};

/// The parameters of one layer in one direction, named `weight_ih_l0`, `bias_hh_l1_reverse` and so on.
struct RecurrentWeights {
  Tensor weight_ih;  // [gates * width, inputs]
  Tensor weight_hh;  // [gates * width, width]
  Tensor bias_ih;    // [gates * width], or undefined
  Tensor bias_hh;
  Tensor weight_hr = {};  // [proj_size, width], or undefined
};

namespace detail {

class RecurrentLayer : public Module {
 public:
  /// Layer by layer, the forward direction first.
  std::vector<RecurrentWeights> weights;

 protected:
  enum class Cell : uint8_t { rnn, gru, lstm };

  RecurrentLayer(Cell cell, int64_t inputs, int64_t width, const RecurrentOptions& options);
  /// The output, followed by the last values of the `states`. `lengths` may be undefined.
  std::vector<Tensor> run(const Tensor& x, const Tensor& lengths, const std::vector<Tensor>& states) const;
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  std::vector<Tensor> run_layers(const Tensor& x, const Tensor& lengths, const std::vector<Tensor>& states) const;
  const char* name() const { return cell_ == Cell::rnn ? "RNN" : cell_ == Cell::gru ? "GRU" : "LSTM"; }
  int64_t directions() const { return options_.bidirectional ? 2 : 1; }

  Cell cell_;
  RecurrentOptions options_;
};

}  // namespace detail

// All take [length, batch, inputs] and give [length, batch, directions * width]. A state is
// [layers * directions, batch, width], and zeros if it is left out. So may the batch axis be, from all of them.
//
// `with_lengths` stands for PyTorch's packed sequences. It takes the integer `lengths` [batch], in any order, and reads
// only that many steps of each sequence. The output is 0 after them, and the last state is that of the last step read.

/// Elman's network: each hidden state is the tanh of a linear function of the input and the state before.
class RNN : public detail::RecurrentLayer {
 public:
  struct Result {
    Tensor output;
    Tensor hidden;
  };

  RNN(int64_t inputs, int64_t width, const RecurrentOptions& options = {})
      : RecurrentLayer(Cell::rnn, inputs, width, options) {}
  Result operator()(const Tensor& x, const Tensor& hidden = {}) const;
  Result with_lengths(const Tensor& x, const Tensor& lengths, const Tensor& hidden = {}) const;
};

/// Gated recurrent units, with the gates in the order reset, update, new.
class GRU : public detail::RecurrentLayer {
 public:
  struct Result {
    Tensor output;
    Tensor hidden;
  };

  GRU(int64_t inputs, int64_t width, const RecurrentOptions& options = {})
      : RecurrentLayer(Cell::gru, inputs, width, options) {}
  Result operator()(const Tensor& x, const Tensor& hidden = {}) const;
  Result with_lengths(const Tensor& x, const Tensor& lengths, const Tensor& hidden = {}) const;
};

/// Long short-term memory, with the gates in the order input, forget, cell, output.
class LSTM : public detail::RecurrentLayer {
 public:
  struct Result {
    Tensor output;
    Tensor hidden;
    Tensor cell;
  };

  LSTM(int64_t inputs, int64_t width, const RecurrentOptions& options = {})
      : RecurrentLayer(Cell::lstm, inputs, width, options) {}
  Result operator()(const Tensor& x, const Tensor& hidden = {}, const Tensor& cell = {}) const;
  Result with_lengths(const Tensor& x, const Tensor& lengths, const Tensor& hidden = {}, const Tensor& cell = {}) const;
};

}  // namespace subgrad
