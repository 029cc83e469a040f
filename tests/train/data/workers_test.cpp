// Workers, collating and weighted sampling.

#include <latch>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// Example i has i + 1 random numbers.
Tensors ragged(int64_t index) { return {tensor(index), rand({index + 1})}; }

Tensor steps_of(DataLoader& loader, int count) {
  Tensors parts;
  for (int step = 0; step < count; ++step) parts.push_back(flatten(loader.next()[1]));
  return concat(parts);
}

TEST_CASE("the batches are the same for any workers and prefetch, and after a resume") {
  const ScratchFolder folder;
  const Tensor weights = GENERATE(Tensor(), Tensor(arange(11)));
  const auto loader_with = [&](int64_t workers, int64_t prefetch) {
    const auto noisy = [](const std::vector<Tensors>& examples) {
      Tensors fields = pad_collate()(examples);
      return Tensors{fields[0], fields[1] + rand({})};
    };
    return DataLoader(11, ragged,
                      {.batch_size = 3,
                       .shuffle = true,
                       .prefetch = prefetch,
                       .workers = workers,
                       .collate = noisy,
                       .weights = weights});
  };
  DataLoader alone = loader_with(1, 0);
  const Tensor first = steps_of(alone, 6);
  Checkpoint(folder.path("c")).add("loader", alone).save();
  const Tensor later = steps_of(alone, 5);
  for (const auto& [workers, prefetch] : {std::pair{2, 0}, {5, 1}, {7, 3}}) {
    DataLoader fresh = loader_with(workers, prefetch);
    CHECK(same(steps_of(fresh, 6), first));
    DataLoader resumed = loader_with(workers, prefetch);
    Checkpoint(folder.path("c")).add("loader", resumed).load();
    CHECK(same(steps_of(resumed, 5), later));
  }
  DataLoader other(11, ragged, {.shuffle = true, .weights = weights.defined() ? Tensor() : ones({11})});
  CHECK(throws<IoError>([&] { Checkpoint(folder.path("c")).add("loader", other).load(); }, {"weighted"}));
}

TEST_CASE("workers run at once, within a batch and across batches") {
  for (const auto& [batch_size, prefetch] : {std::pair{4, 0}, {2, 2}, {1, 4}}) {
    std::latch all_four(4);
    const auto get = [&](int64_t index) {
      all_four.arrive_and_wait();
      return Tensors{tensor(index)};
    };
    DataLoader loader(4, get, {.batch_size = batch_size, .prefetch = prefetch, .workers = 4});
    CHECK(same(loader.next()[0], arange(batch_size)));
  }
}

TEST_CASE("of the errors of several workers, that of the first example arrives, at its batch") {
  const auto get = [](int64_t index) {
    return index < 5 ? Tensors{tensor(index)} : throw IoError("example " + std::to_string(index));
  };
  DataLoader loader(20, get, {.batch_size = 4, .prefetch = GENERATE(0, 3), .workers = 12});
  CHECK(same(loader.next()[0], arange(4)));
  for (int again = 0; again < 2; ++again) CHECK(throws<IoError>([&] { loader.next(); }, {"example 5"}));
  CHECK(throws<ValueError>([&] { DataLoader(1, get, {.workers = 0}); }, {"workers"}));
}

TEST_CASE("pad_collate pads every axis of each field with its own value") {
  const std::vector<Tensors> examples{{tensor({{1, 2}}), tensor({7})}, {tensor({{3}, {4}}), zeros({0}, DType::int32)}};
  CHECK(same(pad_collate()(examples)[0], tensor({1, 2, 0, 0, 3, 0, 4, 0}, {2, 2, 2})));
  const Tensors fields = pad_collate({.values = {9, -100}, .at_start = true})(examples);
  CHECK(same(fields[0], tensor({9, 9, 1, 2, 9, 3, 9, 4}, {2, 2, 2})));
  CHECK(same(fields[1], tensor({{7}, {-100}})));
  CHECK(throws<ValueError>([&] { pad_collate({.values = {0.5}})(examples); }, {"0.5", "int32"}));
  CHECK(throws<ShapeError>([] { pad_collate()({{ones({1})}, {ones({1, 1})}}); }, {"ranks"}));
  CHECK(throws<ShapeError>([] { DataLoader(2, ragged, {.batch_size = 2}).next(); }, {"pad_collate"}));
  CHECK(same(DataLoader({arange(3)}, {.batch_size = 3, .collate = pad_collate()}).next()[0], arange(3)));
}

TEST_CASE("weights set how often an example comes, and each time it has its own draws") {
  const Tensor weights = concat({tensor({1.0, 0.0, 3.0}), zeros({3997}, DType::float64)});
  const auto get = [](int64_t index) { return Tensors{tensor(index), rand({}, DType::float64)}; };
  const Batch batch = DataLoader(4000, get, {.batch_size = 4000, .weights = weights}).next();
  CHECK(same(bincount(batch[0]) / 4000, about(tensor({0.25F, 0.F, 0.75F}), 0.02)));
  CHECK(unique(batch[1]).values.numel() == 4000);
  const Batch second = DataLoader(4000, get, {.batch_size = 2000, .shard = {1, 2}, .weights = weights}).next();
  CHECK(same(second[1], slice(batch[1], 0, 2000)));
  CHECK(throws<ValueError>([&] { DataLoader(2, get, {.weights = tensor({1, -1})}); }, {"weight 1", "-1"}));
  CHECK(throws<ValueError>([&] { DataLoader(2, get, {.weights = zeros({2})}); }, {"are 0"}));
  CHECK(throws<ShapeError>([&] { DataLoader(2, get, {.weights = ones({3})}); }, {"[2]", "[3]"}));
}

}  // namespace
}  // namespace subgrad::test
