// Sparse embeddings and averages of weights.

#include <subgrad/autograd/engine/variable.hpp>
#include <subgrad/train/optim/gradients.hpp>

#include <cstdlib>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

Device place() {
  const char* const name = std::getenv("SUBGRAD_TEST_DEVICE");
  return name != nullptr ? name : "cpu";
}

Embedding table_of(bool sparse, DType dtype = DType::float32) {
  manual_seed(1);
  return to(cast(Embedding(6, 3, {.sparse = sparse}), dtype), place());
}

Tensor on_host(const Tensor& x) { return to(detach(x), "cpu"); }

/// It uses the rows 1, 4 and 5, with repeats, in two sweeps.
void add_gradients(const Embedding& table) {
  const Tensor ids = to(tensor({{4, 1}, {-1, 4}}), place());
  sum(square(table(ids)) + table(ids[0])).backward();
  sum(table(ids[1]) * 3).backward();
}

TEST_CASE("a sparse embedding steps its used rows as a dense one does, and leaves the others", "[rows]") {
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  const int method = GENERATE(0, 1, 2);
  const auto trained = [&](bool sparse) {
    const Embedding table = table_of(sparse, dtype);
    Optimizer optimizer =
        method == 0 ? Optimizer(SGD({table.weight}, {.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 1}))
        : method == 1
            ? Optimizer(AdamW({table.weight}, {.learning_rate = 0.1, .weight_decay = 1, .master_weights = true}))
            : Optimizer(RMSprop({table.weight}, {.weight_decay = 1, .centered = true}));
    for (int step = 0; step < 3; ++step) {
      optimizer.clear_grad();
      add_gradients(table);
      optimizer.step_if(clip_grad_norm_tensor({table.weight}, 2) > (step == 1 ? 1e9 : 0));
    }
    return on_host(table.weight);
  };
  const Tensor is_used = tensor({false, true, false, false, true, true}, {6, 1});
  const Tensor expected = where(is_used, trained(false), on_host(table_of(false, dtype).weight));
  CHECK(same(trained(true), about(expected, dtype == DType::float32 ? 1e-6 : 0x1p-7)));
}

TEST_CASE("a sparse gradient holds only its rows, until another gradient joins it", "[rows]") {
  const Embedding dense = table_of(false);
  const Embedding sparse = table_of(true);
  for (const Embedding* table : {&dense, &sparse}) add_gradients(*table);
  CHECK(detail::stored_gradient(sparse.weight).shape() == Shape{3, 3});
  // Looking at the whole changes nothing, and a write to it counts.
  for (const Embedding* table : {&dense, &sparse}) {
    mul_in_place(table->weight.grad(), 2);
    sum((*table)(to(tensor({0}), place()))).backward();
  }
  CHECK(detail::stored_gradient(sparse.weight).shape() == Shape{4, 3});
  CHECK(same(on_host(sparse.weight.grad()), about(on_host(dense.weight.grad()), 1e-6)));
  for (const Embedding* table : {&dense, &sparse})
    sum(linear((*table)(to(tensor({2}), place())), table->weight)).backward();
  CHECK(detail::stored_gradient(sparse.weight).shape() == Shape{6, 3});
  CHECK(same(on_host(sparse.weight.grad()), about(on_host(dense.weight.grad()), 1e-6)));
  sparse.clear_grad();
  CHECK(grad(sum(sparse(to(tensor({2}), place()))), {sparse.weight})[0].shape() == Shape{6, 3});
  CHECK_FALSE(sparse.weight.has_grad());
}

TEST_CASE("an average of weights is their mean or decays, and resumes") {
  const ScratchFolder folder;
  const Tensor x = tensor({9.F, -std::numeric_limits<float>::infinity()});
  const NamedTensors tensors{{"x", x}, {"tied", x}, {"half", zeros({}, DType::bfloat16)}, {"count", tensor(0)}};
  WeightAverage equal(tensors);
  WeightAverage decaying(tensors, {.decay = 0.75});
  WeightAverage resumed(tensors);
  for (const int value : {4, 8, 18}) {
    Checkpoint(folder.path("c")).add("average", equal).save();
    for (const Tensor& target : {x[0], tensors["half"], tensors["count"]}) assign(target, value);
    equal.update();
    decaying.update();
  }
  Checkpoint(folder.path("c")).add("average", resumed).load();
  resumed.update();
  CHECK(same(equal.weights()["tied"], tensor({10.F, x[1].item<float>()})));
  CHECK(same(resumed.weights()["x"], equal.weights()["x"]));
  CHECK(same(decaying.weights()["half"], tensor(8.25F)));
  CHECK(same(decaying.weights()["count"], tensor(18)));
  CHECK(throws<ValueError>([&] { WeightAverage(tensors, {.decay = 1}); }, {"decay"}));
}

}  // namespace
}  // namespace subgrad::test
