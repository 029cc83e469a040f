#pragma once

#include <subgrad/subgrad.hpp>

namespace subgrad::test {

/// `Tied` of make_expected.py, as a user would port it.
struct Tied : Module {
  Tied() {
    for (int i = 0; i < 2; ++i) blocks.push_back({Linear(3, 3), tanh});
    head.weight = table.weight;
  }

  Tensor operator()(const Tensor& tokens) const {
    Tensor x = table(tokens) * gain + shift;
    for (const Sequential& block : blocks) x = x + block(x);
    return head(x);
  }

  void name_parts(Parts& parts) override {
    parts.parameter("gain", gain);
    parts.buffer("shift", shift);
    parts.module("table", table);
    parts.module("blocks", blocks);
    parts.module("head", head);
  }

  Tensor gain = variable(ones({3}));
  Tensor shift = zeros({3});
  Embedding table{5, 3};
  std::vector<Sequential> blocks;
  Linear head{3, 5, {.bias = false}};
};

}  // namespace subgrad::test
