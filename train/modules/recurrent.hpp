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
};

/// The parameters of one layer in one direction, named `weight_ih_l0`, `bias_hh_l1_reverse` and so on.
struct RecurrentWeights {
  Tensor weight_ih;  // [gates * width, inputs]
  Tensor weight_hh;  // [gates * width, width]
  Tensor bias_ih;    // [gates * width], or undefined
  Tensor bias_hh;
};

namespace detail {

class RecurrentLayer : public Module {
 public:
  /// Layer by layer, the forward direction first.
  std::vector<RecurrentWeights> weights;

 protected:
  enum class Cell : uint8_t { gru, lstm };

  RecurrentLayer(Cell cell, int64_t inputs, int64_t width, const RecurrentOptions& options);
  /// The output, followed by the last values of the `states`.
  std::vector<Tensor> run(const Tensor& x, const std::vector<Tensor>& states) const;
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  const char* name() const { return cell_ == Cell::gru ? "GRU" : "LSTM"; }
  int64_t directions() const { return options_.bidirectional ? 2 : 1; }

  Cell cell_;
  RecurrentOptions options_;
};

}  // namespace detail

// Both take [length, batch, inputs] and give [length, batch, directions * width]. A state is
// [layers * directions, batch, width], and zeros if it is left out. So may the batch axis be, from all of them.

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
};

}  // namespace subgrad
