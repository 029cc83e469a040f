#include "support/support.hpp"

namespace subgrad::test {
namespace {

struct Model : Module {
  Model()
      : table(6, 4, {.padding_index = 0}),
        layer(4, 2, {.feedforward = 8}),
        head(4, 6),
        scale(variable(full({4}, 2.0))) {
    head.weight = table.weight;
    subgrad::freeze(head.bias);
    init_orthogonal(table.weight);
    layer = clone(layer);
    const NoGrad no_grad;
    assign(head.bias, 1);
  }
  void name_parts(Parts& parts) override {
    parts.module("table", table);
    parts.module("layer", layer);
    parts.module("head", head);
    parts.parameter("scale", scale);
  }
  Tensor operator()(const Tensor& tokens) const { return head(layer(table(tokens)) * scale); }

  Embedding table;
  TransformerEncoderLayer layer;
  Linear head;
  Tensor scale;
};

TEST_CASE("skip_init draws nothing, and its model loads, stays tied and trains") {
  const RandomState before = random_state();
  Model model = skip_init([] { return Model(); }, {.dtype = DType::float64});
  CHECK(random_state() == before);
  CHECK(all(isnan(model.table.weight)).item<bool>());
  CHECK(same(model.scale, full({4}, 2, DType::float64)));
  CHECK(is_frozen(model.head.bias));

  Model drawn = cast(Model(), DType::float64);
  CHECK(model.parameters().size() == drawn.parameters().size());
  model.load(drawn.state());
  for (Model* each : {&model, &drawn}) {
    each->eval();
    sum(square((*each)(tensor({1, 5})))).backward();
  }
  CHECK(same(model.table.weight.grad(), drawn.table.weight.grad()));
}

TEST_CASE("inside skip_init a layer of any size takes no memory, and an exception ends it") {
  const auto make = []() -> Linear {
    const Linear huge = cast(Linear(1 << 24, 1 << 24), DType::bfloat16);
    throw ValueError(std::to_string(huge.parameter_count()));
  };
  CHECK(throws<ValueError>([&] { static_cast<void>(skip_init(make)); }, {"281474993487872"}));
  CHECK(all(isfinite(Linear(2, 2).weight)).item<bool>());
}

}  // namespace
}  // namespace subgrad::test
