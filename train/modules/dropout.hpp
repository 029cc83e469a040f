#pragma once

#include <subgrad/train/modules/module.hpp>

namespace subgrad {

/// In training, sets each element to 0 with probability `p` and divides the others by 1 - p. In eval mode, nothing.
class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5);
  Tensor operator()(const Tensor& x) const;

 protected:
  void name_parts(Parts& /*parts*/) override {}
  std::string settings() const override;

 private:
  double p_;
};

}  // namespace subgrad
