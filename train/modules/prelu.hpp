#pragma once

#include <subgrad/train/modules/module.hpp>

namespace subgrad {

struct PReLUOptions {
  /// The first value of each slope.
  double slope = 0.25;
};

/// `prelu`, with one slope, or with one for each of the `channels` along axis 1.
class PReLU : public Module {
 public:
  explicit PReLU(int64_t channels = 1, const PReLUOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor weight;  // [channels]

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;
};

}  // namespace subgrad
