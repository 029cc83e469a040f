#pragma once

#include <subgrad/train/modules/dropout.hpp>
#include <subgrad/train/modules/linear.hpp>

namespace subgrad {

struct LoraOptions {
  int64_t rank = 8;
  /// The update is multiplied by alpha / rank.
  double alpha = 8;
  /// Of the update's input, in training.
  double dropout = 0;
};

/// A frozen `Linear` plus a trained update of low rank, which starts at zero. The layer's tensors keep their names, so
/// that published weights load, and the update's are `lora_A.weight` and `lora_B.weight`, as in Hugging Face's PEFT.
class LoraLinear : public Module {
 public:
  /// Shares the tensors of `layer`, and freezes them. The update is on their device, and is float32 if they are of a
  /// half type. The result has the dtype that `layer` would give.
  explicit LoraLinear(Linear layer, const LoraOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  /// A new layer whose weight includes the update.
  Linear merged() const;

  Linear base;
  Linear lora_a;  // [rank, inputs]
  Linear lora_b;  // [outputs, rank]

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  double scale_;
  Dropout dropout_;
};

}  // namespace subgrad
