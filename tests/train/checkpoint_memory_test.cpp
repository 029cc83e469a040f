#include <subgrad/core/base/budget.hpp>
#include <subgrad/io/pending_writes.hpp>

#include "support/support.hpp"
#include "train/snapshot.hpp"

using namespace subgrad;
using namespace subgrad::test;

namespace {

constexpr int64_t length = 2'000'000;
constexpr int64_t weight_bytes = 4 * length;
constexpr int64_t buffer_bytes = int64_t{4} << 20;

/// Calls `body` with room for new tensors of `bytes` in all.
void with_memory(int64_t bytes, const std::function<void()>& body) {
  const detail::Budget budget({.bytes = {bytes, "bytes", "the test"}});
  body();
}

Optimizer optimizer_named(const std::string& name, const Tensors& parameters) {
  if (name == "SGD") return SGD(parameters, {.learning_rate = 0.1, .momentum = 0.9});
  if (name == "Adam") return Adam(parameters);
  if (name == "RMSprop") return RMSprop(parameters, {.momentum = 0.5, .centered = true});
  return LBFGS(parameters, {.max_iterations = 1, .history = 1});
}

/// One weight that is trained, and one that is not.
struct LargeRun {
  LargeRun(const std::string& name, const std::string& path, double start)
      : model{{"w", variable(full({length}, start, DType::float32))}, {"base", full({length}, start, DType::float32)}},
        optimizer(optimizer_named(name, {model["w"]})),
        checkpoint(path) {
    checkpoint.add("model", model).add("optimizer", optimizer);
  }

  void step() {
    optimizer.step([&] {
      Tensor loss = sum(square(square(model["w"])));
      loss.backward();
      return loss;
    });
  }

  std::string snapshot() const { return snapshot_of(checkpoint); }

  NamedTensors model;
  Optimizer optimizer;
  Checkpoint checkpoint;
};

}  // namespace

TEST_CASE("a load needs memory only for the statistics that the optimizer does not have yet") {
  const auto [name, statistics] =
      GENERATE(table<std::string, int64_t>({{"SGD", 1}, {"Adam", 2}, {"RMSprop", 3}, {"LBFGS", 2}}));
  CAPTURE(name);
  const ScratchFolder folder;
  LargeRun saved(name, folder.path("run"), 1);
  saved.step();
  saved.checkpoint.save();
  const std::string expected = content_of(folder.path("run"));

  LargeRun run(name, folder.path("run"), 2);
  const std::string before = run.snapshot();
  for (const int64_t too_little : {int64_t{0}, statistics * weight_bytes - 1, statistics * weight_bytes + 10'000}) {
    CHECK_THROWS_AS(with_memory(too_little, [&] { run.checkpoint.load(); }), Error);
    CHECK((run.snapshot() == before));
  }
  with_memory(statistics * weight_bytes + buffer_bytes, [&] { run.checkpoint.load(); });
  CHECK((run.snapshot() == expected));

  run.step();
  with_memory(buffer_bytes, [&] { run.checkpoint.load(); });
  CHECK((run.snapshot() == expected));
  run.step();
  with_memory(buffer_bytes, [&] { run.optimizer.load_state(saved.optimizer.state()); });
  for (const auto& [key, value] : saved.optimizer.state()) CHECK(same(run.optimizer.state()[key], value));
}

TEST_CASE("a load leaves alone the statistics that the program holds") {
  const ScratchFolder folder;
  LargeRun run("SGD", folder.path("run"), 1);
  run.step();
  run.checkpoint.save();
  run.step();
  const Tensor held = run.optimizer.state()["0.momentum_buffer"];
  const Tensor values = held + 0;
  run.checkpoint.load();
  CHECK(same(held, values));
  CHECK(same(run.optimizer.state()["0.momentum_buffer"], full({length}, 4, DType::float32)));
}

TEST_CASE("weights load from a file without a second copy of them") {
  const ScratchFolder folder;
  write_safetensors(folder.path("weights"), {{"w", ones({length})}});
  const NamedTensors model{{"w", zeros({length}, DType::float64)}};
  with_memory(buffer_bytes, [&] { load_safetensors(model, folder.path("weights")); });
  CHECK(same(model["w"], ones({length}, DType::float64)));
}

TEST_CASE("a file that shrinks after its header was read changes no target, or the error says that it did") {
  const ScratchFolder folder;
  const std::string path = folder.path("weights");
  write_safetensors(path, {{"a", ones({length})}, {"b", ones({length})}});
  const SafetensorsFile file(path);
  const Tensor first = zeros({length});
  detail::PendingWrites writes;
  writes.add({"a", first, {file, "a"}});
  writes.add({"b", zeros({length}), {file, "b"}});
  const auto shrink = [&] {
    std::filesystem::resize_file(subgrad::detail::to_path(path),
                                 std::filesystem::file_size(subgrad::detail::to_path(path)) - 1);
  };

  SECTION("before it is read") {
    shrink();
    CHECK(throws<IoError>([&] { writes.prepare(); }, {"cut off"}));
    CHECK(same(first, zeros({length})));
  }
  SECTION("between its two readings") {
    writes.prepare();
    shrink();
    CHECK(throws<IoError>([&] { writes.commit(); }, {"cut off", "a part of it has been loaded"}));
  }
}
