#include <memory>
#include <sstream>

#include "support/support.hpp"
#include "train/modules/tied_model.hpp"

using namespace subgrad;
using namespace subgrad::test;

namespace {

using Names = std::vector<std::string>;

Tensor tokens() { return tensor({4, 0, 2}); }

void take_step(const Tied& model, Optimizer& optimizer) {
  optimizer.clear_grad();
  sum(square(model(tokens()))).backward();
  optimizer.step();
}

/// Names its parts as a test tells it to.
struct Custom : Module {
  explicit Custom(void (*naming)(Custom&, Parts&)) : naming(naming) {}
  void name_parts(Parts& parts) override { naming(*this, parts); }

  void (*naming)(Custom&, Parts&);
  Tensor table = ones({2});
  std::optional<Linear> present = Linear(1, 1, {.bias = false}), absent;
  std::vector<std::vector<RMSNorm>> grid{{RMSNorm(1)}, {RMSNorm(1), RMSNorm(1)}};
  std::shared_ptr<Linear> shared = std::make_shared<Linear>(1, 1);
};

}  // namespace

TEST_CASE("a tied weight is one parameter, and is in the state under each name") {
  const Tied model;
  CHECK(model.named_parameters().names() ==
        Names{"gain", "table.weight", "blocks.0.0.weight", "blocks.0.0.bias", "blocks.1.0.weight", "blocks.1.0.bias"});
  CHECK(model.named_buffers().names() == Names{"shift"});
  CHECK(model.parameter_count() == 3 + 15 + 2 * 12);
  CHECK(model.state()["head.weight"].data<float>() == model.state()["table.weight"].data<float>());
}

TEST_CASE("optional, nested, unnamed and constant parts") {
  const Custom model([](Custom& self, Parts& parts) {
    parts.constant("table", self.table);
    parts.module("", self.present);
    parts.module("absent", self.absent);
    parts.module("grid", self.grid);
  });
  CHECK(model.state().names() == Names{"weight", "grid.0.0.weight", "grid.1.0.weight", "grid.1.1.weight"});
  CHECK(cast(model, DType::float16).table.dtype() == DType::float16);
}

TEST_CASE("a module still names its own members after it has moved") {
  std::vector<Tied> models(1);
  const Tensor expected = models[0](tokens());
  for (int i = 0; i < 20; ++i) models.emplace_back();
  Tied moved = std::move(models[0]);
  models.clear();
  CHECK(same(moved(tokens()), expected));

  moved.blocks[1][0].as<Linear>().bias = variable(full({3}, 7));
  moved.blocks.push_back({Linear(3, 3)});
  CHECK(same(moved.state()["blocks.1.0.bias"], full({3}, 7)));
  CHECK(moved.state().contains("blocks.2.0.weight"));
}

TEST_CASE("a copy shares the weights but not the mode") {
  Tied model;
  Tied copy = model;
  copy.eval();
  CHECK(model.training());
  CHECK(model.blocks[0][0].module()->training());
  CHECK_FALSE(copy.blocks[0][0].module()->training());

  SGD optimizer(model.parameters(), {.learning_rate = 0.01});
  take_step(copy, optimizer);
  CHECK_FALSE(same(model.gain, ones({3})));
  CHECK(same(copy(tokens()), model(tokens())));
}

TEST_CASE("a clone shares nothing, and keeps what was tied or frozen") {
  Tied model;
  model.blocks[0].freeze();
  const Tensor before = model(tokens());
  const Tied twin = clone(model);
  CHECK(same(twin(tokens()), before));
  CHECK(is_frozen(twin.blocks[0][0].as<Linear>().weight));

  SGD optimizer(twin.parameters(), {.learning_rate = 0.01});
  take_step(twin, optimizer);
  assign(twin.shift, 1);
  CHECK(same(model(tokens()), before));
  CHECK_FALSE(model.gain.has_grad());
  CHECK_FALSE(same(twin.table.weight, model.table.weight));
  CHECK(same(twin.head.weight, twin.table.weight));
}

TEST_CASE("a cast converts the floating tensors of a clone") {
  const BatchNorm norm(2);
  const BatchNorm wide = cast(norm, DType::float64);
  CHECK(is_variable(wide.weight));
  CHECK(same(wide.running_var, ones({2}, DType::float64)));
  CHECK(wide.num_batches_tracked.dtype() == DType::int64);
  CHECK(norm.weight.dtype() == DType::float32);
  CHECK(throws<DTypeError>([&] { (void)cast(norm, DType::int32); }, {"cast", "floating", "int32"}));
}

TEST_CASE("a clone that would harm or cut the original is refused") {
  const Custom model([](Custom& self, Parts& parts) { parts.module("shared", *self.shared); });
  CHECK(throws<ValueError>([&] { (void)clone(model); }, {"clone", "'shared.weight'", "by value"}));

  struct Derived : Tied {};
  const Derived derived;
  CHECK(throws<ValueError>([&] { (void)clone<Tied>(derived); }, {"clone", "base class"}));
}

TEST_CASE("freezing reaches tied layers and existing optimizers, and so does unfreezing") {
  Tied model;
  const bool optimizer_first = GENERATE(true, false);
  if (!optimizer_first) model.table.freeze();
  AdamW optimizer(model.parameters());
  if (optimizer_first) take_step(model, optimizer);
  model.table.freeze();

  const Tensor table = clone(model.table.weight), gain = clone(model.gain);
  CHECK_FALSE(model.head.weight.requires_grad());
  take_step(model, optimizer);
  CHECK(same(model.table.weight, table));
  CHECK_FALSE(same(model.gain, gain));

  model.unfreeze();
  take_step(model, optimizer);
  CHECK_FALSE(same(model.table.weight, table));
}

TEST_CASE("a frozen model records nothing, but passes on the gradient of its input") {
  Linear layer(2, 1, {.bias = false});
  layer.freeze();
  CHECK_FALSE(layer(ones({2})).requires_grad());
  const Tensor x = variable(ones({1, 2}));
  layer(x).backward();
  CHECK(same(x.grad(), layer.weight));
  CHECK_FALSE(is_frozen(transpose(layer.weight)));
  CHECK(throws<AutogradError>([] { unfreeze(ones({1})); }, {"unfreeze", "not tracked"}));
  CHECK(throws<AutogradError>([&] { freeze(x * 2); }, {"freeze", "result of an op"}));
}

TEST_CASE("clear_grad clears every parameter") {
  const Tied model;
  freeze(model.gain);
  sum(model(tokens())).backward();
  REQUIRE(model.table.weight.has_grad());
  model.clear_grad();
  for (const Tensor& parameter : model.parameters()) CHECK_FALSE(parameter.has_grad());
}

TEST_CASE("loading lists every fault and changes nothing, unless it is lenient") {
  Tied model;
  const Tensor before = model(tokens());
  NamedTensors values = Tied().state();
  values.erase("gain");
  values.erase("head.weight");
  values.add("stray", ones({1}));
  values.set("shift", ones({4}));
  CHECK(throws<ValueError>([&] { model.load(values); }, {"1 missing", "gain", "stray", "shift"}));
  CHECK(same(model(tokens()), before));

  CHECK(model.load(values, {.strict = false}).missing == Names{"gain"});
  CHECK(same(model.head.weight, values["table.weight"]));
}

TEST_CASE("faults in name_parts are named") {
  const Custom untracked([](Custom& self, Parts& parts) { parts.parameter("table", self.table); });
  CHECK(throws<AutogradError>([&] { untracked.parameters(); }, {"'table'", "sg::variable"}));
  const Custom twice([](Custom& self, Parts& parts) {
    parts.module("a", self.present);
    parts.module("a", *self.shared);
  });
  CHECK(throws<ValueError>([&] { twice.state(); }, {"a.weight"}));
  const Custom endless([](Custom& self, Parts& parts) { parts.module("self", self); });
  CHECK(throws<ValueError>([&] { endless.state(); }, {"'self'", "name itself"}));
}

TEST_CASE("the summary shows the tree, and counts a tied weight once") {
  Tied model;
  model.blocks[1] = {Conv2d(4, 100, {3, 5}, {.padding = 1, .groups = 2}), relu, Dropout(0.25)};
  model.blocks[0].freeze();
  std::ostringstream out;
  out << model;
  CHECK(out.str() ==
        "Tied                                                3,130, 12 frozen, and 15 tied\n"
        "  gain: [3]                                             3\n"
        "  shift: buffer [3]\n"
        "  table: Embedding(5, 3)                               15\n"
        "  blocks.0: Sequential                                 12, 12 frozen\n"
        "    0: Linear(3, 3)                                    12, 12 frozen\n"
        "  blocks.1: Sequential                              3,100\n"
        "    0: Conv2d(4, 100, [3, 5], padding 1, groups 2)  3,100\n"
        "    2: Dropout(0.25)\n"
        "  head: Linear(3, 5, no bias)                           0, and 15 tied\n");
}
