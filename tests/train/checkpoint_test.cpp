#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "support/support.hpp"
#include "train/snapshot.hpp"

using namespace subgrad;
using namespace subgrad::test;

namespace {

constexpr int64_t epochs = 3;
constexpr int64_t steps_per_epoch = 4;

struct Model {
  explicit Model(int64_t width) : w(variable(randn({width}, DType::float64))) {}
  NamedTensors state() const { return {{"w", w}, {"a", a}, {"b", b}, {"c", c}, {"tied", w}}; }

  Tensor w;
  Tensor a = variable(randn({}, DType::float64));
  Tensor b = variable(randn({}, DType::float64));
  Tensor c = variable(randn({2}, DType::float64));
};

/// A run that depends on every kind of state. data/checkpoint_v1.safetensors is its file after step 6 from seed 1.
struct Run {
  explicit Run(const std::string& path, uint64_t seed = 1, int64_t width = 3)
      : model((manual_seed(seed), width)),
        loader(11, [](int64_t index) { return Tensors{randn({3}, DType::float64) + index}; },
               {.batch_size = 3, .shuffle = true, .seed = seed, .prefetch = 2}),
        checkpoint(path) {
    adamw.set_schedule(warmup_schedule(2, cosine_schedule(20)));
    checkpoint.add("model", model).add("adamw", adamw).add("sgd", sgd).add("rmsprop", rmsprop).add("lbfgs", lbfgs);
    checkpoint.add("loader", loader).add("total", total).add("epochs_done", epochs_done);
  }

  void step(const Batch& batch) {
    const auto closure = [&, noise = rand({batch.size()}, DType::float64)] {
      const Tensor error = matmul(batch[0], model.w) * model.a + model.b + model.c[0] * noise - model.c[1];
      Tensor loss = mean(error * error) + sum(model.c * model.c);
      loss.backward();
      return loss;
    };
    for (Optimizer* optimizer : std::array<Optimizer*, 4>{&adamw, &sgd, &rmsprop, &lbfgs}) {
      total += optimizer->step(closure).item<double>();
    }
  }

  /// Calls `after_step` with the number of steps taken.
  void train(const std::function<void(int64_t)>& after_step = [](int64_t) {}) {
    while (loader.epoch() < epochs) {
      for (const Batch& batch : loader) {
        step(batch);
        after_step(adamw.steps());
      }
      sgd.set_learning_rate(sgd.learning_rate() / 2);
      ++epochs_done;
    }
  }

  std::string snapshot() const { return snapshot_of(checkpoint); }

  Model model;
  AdamW adamw{{model.w}, {.learning_rate = 0.05, .amsgrad = true}};
  SGD sgd{{model.a}, {.learning_rate = 1e-3, .momentum = 0.9}};
  RMSprop rmsprop{{model.b}, {.momentum = 0.5, .centered = true}};
  LBFGS lbfgs{{model.c}, {.max_iterations = 1, .history = 2}};
  DataLoader loader;
  double total = 0;
  int epochs_done = 0;
  Checkpoint checkpoint;
};

#ifndef _WIN32
/// Runs `body` in a child process, and returns the signal that ended it, or 0 if it ran to its end.
int signal_ending(const std::function<void()>& body) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    set_num_threads(1);  // OpenMP's threads do not survive a fork
    try {
      body();
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status)) return WTERMSIG(status);
  REQUIRE(WEXITSTATUS(status) == 0);
  return 0;
}

void kill_self(int /*signal*/ = 0) { raise(SIGKILL); }
#endif

/// Rewrites a checkpoint with `change` made to it.
void edit(const std::string& path, const std::function<void(NamedTensors&, Metadata&)>& change) {
  NamedTensors tensors = read_safetensors(path);
  Metadata metadata = SafetensorsFile(path).metadata();
  change(tensors, metadata);
  write_safetensors(path, tensors, metadata);
}

}  // namespace

#ifndef _WIN32
TEST_CASE("a run that is killed at any step and resumed ends with the same bits") {
  const ScratchFolder folder;
  Run unbroken(folder.path("unbroken"));
  unbroken.train();
  const std::string expected = unbroken.snapshot();

  for (int64_t saved_at = 1; saved_at < epochs * steps_per_epoch; ++saved_at) {
    CAPTURE(saved_at);
    const std::string path = folder.path(std::to_string(saved_at));
    const auto until_killed = [&] {
      Run run(path);
      run.train([&](int64_t step) {
        if (step == saved_at) run.checkpoint.save();
        if (step > saved_at) kill_self();
      });
    };
    REQUIRE(signal_ending(until_killed) == SIGKILL);
    Run resumed(path, 99);
    REQUIRE(resumed.checkpoint.resume());
    CHECK(resumed.adamw.steps() == saved_at);
    resumed.train();
    CHECK((resumed.snapshot() == expected));
  }
}
#endif

TEST_CASE("a run that saves after each step ends as one that never saves, and so does one that goes back a step") {
  const ScratchFolder folder;
  Run quiet(folder.path("quiet"));
  quiet.train();
  const std::string expected = quiet.snapshot();

  Run saving(folder.path("saving"));
  saving.train([&](int64_t) { saving.checkpoint.save(); });
  CHECK((saving.snapshot() == expected));

  Run going_back(folder.path("going_back"));
  going_back.train([&](int64_t) {
    going_back.checkpoint.save();
    going_back.step(Batch{{ones({1, 3}, DType::float64)}, arange(1), 1});
    going_back.checkpoint.load();
  });
  CHECK((going_back.snapshot() == expected));
}

#ifndef _WIN32
TEST_CASE("a kill or a full disk during a save leaves the last checkpoint whole") {
  const ScratchFolder folder;
  Run run(folder.path("run"));
  run.checkpoint.save();
  const std::string before = content_of(folder.path("run"));
  run.train();
  const size_t size = run.snapshot().size();

  for (const size_t room : {size_t{0}, size / 2, size - 1}) {
    const auto on_a_full_disk = [&] {
      const FileSizeLimit limit(room);
      run.checkpoint.save();
    };
    CHECK(throws<IoError>(on_a_full_disk, {folder.path("run")}));
    CHECK((content_of(folder.path("run")) == before));

    const auto killed_while_writing = [&] {
      const FileSizeLimit limit(room);
      std::signal(SIGXFSZ, kill_self);
      run.checkpoint.save();
    };
    CHECK(signal_ending(killed_while_writing) == SIGKILL);
    CHECK((content_of(folder.path("run")) == before));
  }
  run.checkpoint.save();
  CHECK(content_of(folder.path("run")).size() == size);
}
#endif

TEST_CASE("a file of format version 1 still resumes its run") {
  Run resumed(SUBGRAD_TESTS_DIR "/train/files/checkpoint_v1.safetensors", 99);
  resumed.checkpoint.load();
  CHECK(resumed.loader.position() == LoaderPosition{1, 6});
  CHECK(resumed.sgd.learning_rate() == 5e-4);
  resumed.train();
  const RandomState stream = random_state();

  // The file may come from another ISA, which rounds differently.
  Run unbroken("");
  unbroken.train();
  CHECK(random_state() == stream);
  CHECK(resumed.total == Approx(unbroken.total).epsilon(1e-9));
  for (const auto& [name, x] : unbroken.model.state()) CHECK(same(resumed.model.state()[name], about(x, 1e-9)));
}

TEST_CASE("a checkpoint that does not fit changes nothing, and says why") {
  const ScratchFolder folder;
  const std::string path = folder.path("run");
  Run saved(path);
  saved.train();
  saved.checkpoint.save();
  const auto refuses = [&](int64_t width, Phrases phrases) {
    Run run(path, 2, width);
    const std::string before = run.snapshot();
    CHECK(throws<IoError>([&] { run.checkpoint.resume(); }, phrases));
    CHECK((run.snapshot() == before));
  };

  SECTION("other shapes") {
    refuses(4, {path, "'model.w' was saved with shape [3], but has shape [4]", "'adamw.0.exp_avg'"});
  }
  SECTION("another optimizer, and other parts") {
    edit(path, [](NamedTensors&, Metadata& metadata) {
      metadata["subgrad.part.adamw"] = "Adam";
      metadata["subgrad.part.teacher"] = "tensors";
      metadata.erase("subgrad.part.total");
    });
    refuses(3, {"'adamw' was saved as Adam, but is AdamW", "'teacher' was saved, but not added", "'total' is missing"});
  }
  SECTION("other data") {
    edit(path, [](NamedTensors& tensors, Metadata&) {
      tensors.set("loader.size", tensor(int64_t{12}));
      tensors.set("loader.shuffle", tensor(false));
    });
    refuses(3, {"12 examples, but there are 11", "'loader.shuffle' was saved as false"});
  }
  SECTION("missing, extra and impossible values") {
    edit(path, [](NamedTensors& tensors, Metadata&) {
      tensors.erase("model.a");
      tensors.add("model.z", tensor(1.0));
      tensors.set("loader.examples", tensor(int64_t{12}));
      tensors.set("epochs_done.value", tensor(0.5));
    });
    refuses(3, {"'model.a' is missing", "'model.z' was saved", "past the end", "'epochs_done.value' was saved as"});
  }
  SECTION("a newer version") {
    edit(path, [](NamedTensors&, Metadata& metadata) { metadata["subgrad.checkpoint"] = "2"; });
    refuses(3, {path, "version 2", "newer subgrad"});
  }
  SECTION("no number of ranks") {
    edit(path, [](NamedTensors&, Metadata& metadata) { metadata["subgrad.ranks"] = "0"; });
    refuses(3, {path, "'0' for a number of ranks"});
  }
  SECTION("plain weights") {
    write_safetensors(path, saved.model.state());
    refuses(3, {"not a checkpoint"});
  }
  SECTION("a cut-off file") {
    std::filesystem::resize_file(subgrad::detail::to_path(path),
                                 std::filesystem::file_size(subgrad::detail::to_path(path)) - 1);
    refuses(3, {path});
  }
}

TEST_CASE("without a file there is nothing to resume, and nothing to load") {
  const ScratchFolder folder;
  const Checkpoint checkpoint(folder.path("none"));
  CHECK_FALSE(checkpoint.resume());
  CHECK(throws<IoError>([&] { checkpoint.load(); }, {folder.path("none")}));
}

TEST_CASE("one part loads alone, into another dtype, and makes a pending backward an error") {
  const ScratchFolder folder;
  const Run run(folder.path("run"));
  run.checkpoint.save();
  NamedTensors weights;
  for (const auto& [name, x] : run.model.state()) weights.add(name, variable(zeros(x.shape())));
  const Tensor pending = sum(weights["w"] * weights["w"]);
  manual_seed(42);
  Checkpoint(folder.path("run")).add("model", weights).load_only("model");
  CHECK(same(weights["w"], reference::cast(run.model.w, DType::float32)));
  CHECK(random_state() == RandomState{42, 0});
  CHECK_THROWS_AS(pending.backward(), AutogradError);
}

TEST_CASE("a checkpoint from one of two ranks resumes on each of three") {
  const ScratchFolder folder;
  const auto loader_for = [](int64_t batch_size, Shard shard) {
    return DataLoader({arange(20)}, {.batch_size = batch_size, .shuffle = true, .seed = UINT64_MAX, .shard = shard});
  };
  DataLoader writer = loader_for(3, {1, 2});
  writer.next();
  Checkpoint(folder.path("run")).add("loader", writer).save();
  const Tensor order = loader_for(20, {}).next()[0];
  for (int64_t rank = 0; rank < 3; ++rank) {
    DataLoader reader = loader_for(2, {rank, 3});
    Checkpoint(folder.path("run")).add("loader", reader).load();
    CHECK(same(reader.next()[0], slice(order, 0, 6 + 2 * rank, 8 + 2 * rank)));
  }
}

TEST_CASE("the names of parts cannot run into each other") {
  double number = 0;
  Checkpoint checkpoint("");
  checkpoint.add("best", number);
  for (const char* name : {"best", "generator", "a.b", ""}) CHECK_THROWS_AS(checkpoint.add(name, number), ValueError);
  CHECK(throws<ValueError>([&] { checkpoint.load_only("worst"); }, {"'worst'"}));
}
