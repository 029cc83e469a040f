#include "ranks.hpp"
#include "support/scratch_folder.hpp"

using namespace subgrad;
using namespace subgrad::test;
using mpi::DataParallel;
using mpi::Group;

namespace {

Sequential network(uint64_t seed) {
  manual_seed(seed);
  return cast(Sequential{Linear(3, 8), subgrad::tanh, LayerNorm(8), Linear(8, 4)}, DType::float64);
}

/// 6 does not divide 25, so an epoch ends in a batch of one example: some ranks have none.
DataLoader examples(const Shard& shard) {
  Draw draw(5);
  return DataLoader({draw.tensor({25, 3}, DType::float64, Fill::noise), draw.integers({25}, 0, 3)},
                    {.batch_size = 6 / shard.count, .shuffle = true, .shard = shard});
}

Tensor loss_of(const Sequential& model, const Batch& batch) { return cross_entropy(model(batch[0]), batch[1]); }

/// A training run on all of a group, or without one on this process alone.
struct Run {
  Run(const Group* group, uint64_t seed, int64_t bucket_bytes = 100)
      : model(network(seed)),
        loader(examples(group != nullptr ? group->shard() : Shard())),
        optimizer(model.parameters(), {.learning_rate = 0.02}) {
    if (group != nullptr) parallel.emplace(*group, model, mpi::DataParallelOptions{.bucket_bytes = bucket_bytes});
  }

  /// Returns the loss of the last batch.
  double step(int batches = 1) {
    optimizer.clear_grad();
    double value = 0;
    while (batches-- > 0) {
      const Batch batch = loader.next();
      const Tensor loss = loss_of(model, batch);
      if (!parallel) {
        loss.backward();
        value = loss.item<double>();
      } else if (batches > 0) {
        parallel->accumulate(loss, batch);
      } else {
        value = parallel->backward(loss, batch);
      }
    }
    clip_grad_norm(model.parameters(), 1);
    optimizer.step();
    return value;
  }

  Checkpoint checkpoint(const std::string& path) {
    return Checkpoint(path).add("model", model).add("optimizer", optimizer).add("loader", loader);
  }

  Sequential model;
  DataLoader loader;
  AdamW optimizer;
  std::optional<DataParallel> parallel;
};

void check_weights(const Group& group, const Module& model, const Module& expected) {
  for (const auto& [name, weight] : model.state()) {
    CAPTURE(name);
    CHECK(reduce_max(abs(weight - expected.state()[name])).item<double>() < 1e-9);
    CHECK(is_same_on_all_ranks(group, weight));
  }
}

struct Weights : Module {
  Weights(std::initializer_list<DType> dtypes, int64_t size = 5) {
    for (const DType dtype : dtypes) list.push_back(variable(ones({size}, dtype)));
  }
  void name_parts(Parts& parts) override {
    for (size_t i = 0; i < list.size(); ++i) parts.parameter(std::to_string(i), list[i]);
  }

  std::vector<Tensor> list;
};

constexpr DType f64 = DType::float64;

}  // namespace

TEST_CASE("ranks on shards match one process on whole batches, and hold the same bits") {
  const int64_t bucket_bytes = GENERATE(1, 300, 1 << 20);
  const int batches = GENERATE(1, 3);
  on_all_ranks([&](const Group& group) {
    Run alone(nullptr, 0);
    Run together(&group, group.rank(), bucket_bytes);
    for (int step = 0; step < 20; ++step) CHECK(std::abs(together.step(batches) - alone.step(batches)) < 1e-9);
    check_weights(group, together.model, alone.model);
  });
}

TEST_CASE("a checkpoint of one process resumes on any number of ranks, and the other way round") {
  on_all_ranks([](const Group& group) {
    const ScratchFolder folder;
    const std::string own = folder.path("run");
    const std::string path = path_of_root(group, own);

    Run alone(nullptr, 0);
    Run together(&group, 1);
    CHECK_FALSE(together.parallel->resume(together.checkpoint(path)));
    for (int step = 0; step < 7; ++step) alone.step();
    if (group.is_root()) alone.checkpoint(path).save();
    group.barrier();
    if (group.size() > 1) {
      CHECK(throws<MpiError>([&] { together.parallel->resume(together.checkpoint(own)); }, {"found no file"}));
    }
    CHECK(together.parallel->resume(together.checkpoint(path)));
    for (int step = 0; step < 7; ++step) together.step(), alone.step();
    together.parallel->save(together.checkpoint(path));

    Run again(nullptr, 2);
    again.checkpoint(path).load();
    for (int step = 0; step < 6; ++step) again.step(), alone.step();
    check_weights(group, again.model, alone.model);
  });
}

TEST_CASE("a parameter that some ranks did not use gets their zeros, and one that none used gets no gradient") {
  on_all_ranks([](const Group& group) {
    const Weights model{f64, f64, f64, f64};
    const std::vector<Tensor>& w = model.list;
    DataParallel parallel(group, model, {.bucket_bytes = 1});
    freeze(w[3]);
    const bool last = group.rank() == group.size() - 1;
    parallel.backward(sum(last ? w[0] + 3 * w[1] * w[3] : w[0]), 1);
    CHECK(same(w[0].grad(), full({5}, group.size(), f64)));
    CHECK(same(w[1].grad(), full({5}, 3, f64)));
    CHECK_FALSE(w[2].has_grad());
    CHECK_FALSE(w[3].has_grad());

    // Gradients add up, as in one process.
    unfreeze(w[3]);
    CHECK(parallel.backward(last ? sum(w[1] + w[3]) : Tensor(), last ? 2 : 0) == 20);
    CHECK(same(w[0].grad(), full({5}, group.size(), f64)));
    CHECK(same(w[1].grad(), full({5}, 5, f64)));
    CHECK(same(w[3].grad(), full({5}, 2, f64)));
  });
}

TEST_CASE("gradients of mixed dtypes are averaged, and halves do not overflow on the way") {
  on_all_ranks([](const Group& group) {
    const Weights model{DType::float16, f64, DType::bfloat16, DType::float32};
    Tensor loss = tensor(0.0);
    DataParallel parallel(group, model);
    for (const Tensor& w : model.list) loss += sum(cast(w, f64)) * (32768 + 1024 * group.rank());
    parallel.backward(loss);
    for (const Tensor& w : model.list) CHECK(same(w.grad(), full({5}, 32768 + 512 * (group.size() - 1), w.dtype())));
  });
}

TEST_CASE("a model may use collectives, even on a rank without examples") {
  on_all_ranks([](const Group& group) {
    const Sequential model = network(0);
    const Sequential alone = network(0);
    DataParallel parallel(group, model, {.bucket_bytes = 1});
    const Tensor whole = Draw(6).tensor({2, 3}, f64, Fill::noise);
    const Tensor hidden = model[0](mpi::shard_of(group, whole));
    const Tensor centred = hidden - mpi::mean(mpi::Sharded(group, hidden), 0);
    parallel.backward(mean(exp(model[3](centred))), static_cast<double>(hidden.size(0)) / 2);
    mean(exp(alone[3](alone[0](whole) - mean(alone[0](whole), 0)))).backward();
    for (const auto& [name, w] : model.state()) CHECK(same(w.grad(), about(alone.state()[name].grad(), 1e-12)));
  });
}

TEST_CASE("ranks draw their own random numbers, and share the buffers of rank 0") {
  on_all_ranks([](const Group& group) {
    manual_seed(9);
    const Tensor first = rand({4, 2});
    manual_seed(9);
    const BatchNorm model(2);
    DataParallel parallel(group, model);
    const Tensor x = rand({4, 2});
    CHECK(sum(all(mpi::all_gather(group, unsqueeze(x, 0)) == x, {1, 2})).item<int>() == 1);
    parallel.backward(sum(model(x)));
    CHECK(same(model.running_mean, about(mean(first, 0) / 10, 1e-6)));
    CHECK(is_same_on_all_ranks(group, model.running_var));
  });
}

TEST_CASE("DataParallel refuses bad shares, and models that differ between ranks") {
  on_all_ranks([](const Group& group) {
    const Weights model{f64, f64};
    DataParallel parallel(group, model);
    CHECK(throws<ValueError>([&] { parallel.backward(sum(model.list[0]), -1); }, {"share", "-1"}));
    CHECK(throws<ShapeError>([&] { parallel.backward(model.list[0]); }, {"one element", "[5]"}));
    CHECK(throws<ValueError>([&] { DataParallel(group, model, {.bucket_bytes = 0}); }, {"bucket_bytes"}));
    if (group.size() == 1) return;
    const bool odd = group.rank() == 1;
    CHECK(throws<MpiError>([&] { DataParallel(group, Weights({f64}, odd ? 4 : 5)); },
                           {"rank 1: DataParallel with '0' of float64[4]"}));
    if (odd) freeze(model.list[1]);
    CHECK(throws<MpiError>([&] { parallel.backward(sum(model.list[0])); }, {"with frozen 1"}));
  });
}
