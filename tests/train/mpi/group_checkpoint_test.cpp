#include "ranks.hpp"
#include "train/snapshot.hpp"

using namespace subgrad;
using namespace subgrad::test;
using mpi::Group;

namespace {

/// A run in which the ranks draw different amounts of random numbers, and keep statistics of their own.
struct Run {
  Run(const Group& group, const std::string& path, bool share_buffers = false)
      : model((manual_seed(3), Sequential{Linear(3, 8), BatchNorm(8), Dropout(0.5), Linear(8, 1)})),
        // The last batch of an epoch has three examples on rank 0, and two on the others.
        loader({randn({6 * group.size() + 1, 3}), randn({6 * group.size() + 1, 1})},
               {.batch_size = 4, .shuffle = true, .shard = group.shard()}),
        parallel(group, model, {.share_buffers = share_buffers}),
        optimizer(model.parameters()),
        checkpoint(path) {
    checkpoint.add("model", model).add("optimizer", optimizer).add("loader", loader).add("own_loss", own_loss);
  }

  void train_until(int64_t steps) {
    while (optimizer.steps() < steps) {
      const Batch batch = loader.next();
      optimizer.clear_grad();
      const Tensor loss = mse_loss(model(batch[0]), batch[1]);
      own_loss += loss.item<double>();
      parallel.backward(loss, batch);
      optimizer.step();
    }
  }

  std::string snapshot() const { return snapshot_of(checkpoint); }

  Sequential model;
  DataLoader loader;
  mpi::DataParallel parallel;
  Adam optimizer;
  double own_loss = 0;
  Checkpoint checkpoint;
};

/// Runs `body` with the path of a file that all ranks share.
void with_shared_file(const std::function<void(const Group&, const std::string&)>& body) {
  on_all_ranks([&](const Group& group) {
    const ScratchFolder folder;
    body(group, path_of_root(group, folder.path("run")));
    group.barrier();
  });
}

}  // namespace

TEST_CASE("on every rank, a job that saves and one that resumes end with the bits of one that does neither") {
  const bool share_buffers = GENERATE(false, true);
  with_shared_file([&](const Group& group, const std::string& path) {
    Run quiet(group, path, share_buffers);
    quiet.train_until(7);
    const std::string expected = quiet.snapshot();

    for (const int64_t saved_at : {0, 2, 5}) {
      CAPTURE(saved_at);
      Run saving(group, path, share_buffers);
      saving.train_until(saved_at);
      saving.parallel.save(saving.checkpoint);
      saving.train_until(7);
      CHECK((saving.snapshot() == expected));

      Run resumed(group, path, share_buffers);
      manual_seed(99);
      CHECK(resumed.parallel.resume(resumed.checkpoint));
      resumed.train_until(7);
      CHECK((resumed.snapshot() == expected));
    }
  });
}

TEST_CASE("a rank keeps a seed of its own, whether or not there is a file to resume") {
  with_shared_file([](const Group& group, const std::string& path) {
    const Run run(group, path);
    const RandomState own{100U + group.rank(), 7U * group.rank()};
    set_random_state(own);
    CHECK_FALSE(run.parallel.resume(run.checkpoint));
    run.parallel.save(run.checkpoint);
    CHECK(random_state() == own);
    manual_seed(1);
    run.parallel.resume(run.checkpoint);
    CHECK(random_state() == own);
  });
}

TEST_CASE("ranks that resume the file of one process draw different random numbers") {
  with_shared_file([](const Group& group, const std::string& path) {
    const Run run(group, path);
    set_random_state({5, 40});
    if (group.is_root()) run.checkpoint.save();
    run.parallel.resume(run.checkpoint);
    CHECK(random_state() == RandomState{5, (static_cast<uint64_t>(group.rank()) << 48) + 40});
  });
}

TEST_CASE("a save names what has drifted apart, and leaves the earlier file") {
  with_shared_file([](const Group& group, const std::string& path) {
    if (group.size() == 1) return;
    Run run(group, path);
    run.train_until(2);
    run.parallel.save(run.checkpoint);
    const std::string earlier = content_of(path);
    const bool odd = group.rank() == 1;
    const auto is_refused = [&](const Checkpoint& checkpoint, const char* names) {
      CHECK(throws<MpiError>([&] { run.parallel.save(checkpoint); }, {"drifted apart", names}));
      CHECK((content_of(path) == earlier));
    };

    const Tensor other_weight = variable(full({2}, odd ? 1.0 : 2.0));
    freeze(other_weight);
    is_refused(Checkpoint(path).add("critic", NamedTensors{{"w", other_weight}}), "rank 1: critic.w");
    is_refused(Checkpoint(path).add("seen", NamedTensors{{"x", zeros({odd ? 1 : 2})}}), "rank 1: seen.x");
    if (odd) run.optimizer.set_learning_rate(0.5);
    is_refused(run.checkpoint, "rank 1: optimizer.learning_rates");
    const Tensor bias = detach(run.model.state()["3.bias"]);
    if (odd) assign(bias, tensor({std::nextafter(bias.item<float>(), INFINITY)}));
    is_refused(run.checkpoint, "rank 1: model.3.bias, optimizer.learning_rates");
    is_refused(Checkpoint(path), "rank 1: the model's 3.bias");
  });
}

TEST_CASE("a save or a resume that fails on one rank fails on all, and changes none") {
  with_shared_file([](const Group& group, const std::string& path) {
    if (group.size() == 1) return;
    Run run(group, path);
    run.parallel.save(run.checkpoint);
    run.train_until(2);
    const std::string before = run.snapshot();
    const ScratchFolder folder;

    // Rank 0 has a good file, and the others a damaged one, another one or none.
    if (!group.is_root()) run.checkpoint.set_path(folder.path("own"));
    CHECK(throws<MpiError>([&] { run.parallel.resume(run.checkpoint); }, {"found no file"}));
    if (!group.is_root()) run.checkpoint.save();
    CHECK(throws<MpiError>([&] { run.parallel.resume(run.checkpoint); }, {"digest"}));
    folder.write("own", content_of(path).substr(0, 100));
    CHECK(throws<Error>([&] { run.parallel.resume(run.checkpoint); }, {"cut off"}));
    CHECK((run.snapshot() == before));

    run.checkpoint.set_path(folder.path("no/such/folder"));
    CHECK(throws<Error>([&] { run.parallel.save(run.checkpoint); }, {"no/such"}));
  });
}
