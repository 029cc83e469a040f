#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "support/support.hpp"

using namespace subgrad;
using namespace subgrad::test;

namespace {

using Indices = std::vector<int64_t>;

/// Example i is i, and two random numbers.
struct Noisy {
  int64_t count;

  int64_t size() const { return count; }
  Tensors get(int64_t index) const { return {tensor(index), randn({2})}; }
};

std::vector<Batch> epoch_of(DataLoader& loader) {
  std::vector<Batch> batches;
  for (const Batch& batch : loader) batches.push_back(batch);
  return batches;
}

Tensor joined(const std::vector<Batch>& batches, int64_t field) {
  Tensors parts;
  for (const Batch& batch : batches) parts.push_back(batch[field]);
  return concat(parts);
}

Indices order_of(DataLoader& loader) { return joined(epoch_of(loader), 0).to_vector<int64_t>(); }

static_assert(std::input_iterator<DataLoader::Iterator>);

}  // namespace

TEST_CASE("a loader gives the rows of its tensors in order, with a short last batch") {
  const Tensor x = variable(transpose(tensor({{0., 1., 2., 3., 4.}, {5., 6., 7., 8., 9.}})));
  DataLoader loader({x, tensor({true, false, true, true, false})}, {.batch_size = 2});
  CHECK(loader.steps_per_epoch() == 3);
  const std::vector<Batch> batches = epoch_of(loader);
  REQUIRE(batches.size() == 3);
  CHECK(same(batches[1][0], tensor({{2., 7.}, {3., 8.}})));
  CHECK(same(batches[2][1], tensor({false})));
  CHECK(batches[2].indices.to_vector<int64_t>() == Indices{4});
  CHECK_FALSE(batches[0][0].requires_grad());
  CHECK(loader.position() == LoaderPosition{1, 0});
}

TEST_CASE("drop_last leaves out a short batch only") {
  DataLoader uneven({arange(5)}, {.batch_size = 2, .drop_last = true});
  CHECK(order_of(uneven) == Indices{0, 1, 2, 3});
  DataLoader even({arange(4)}, {.batch_size = 2, .drop_last = true});
  CHECK(order_of(even) == Indices{0, 1, 2, 3});
}

TEST_CASE("the order is a permutation that depends on the seed and the epoch alone") {
  const auto make = [](uint64_t seed, int64_t batch_size) {
    return DataLoader({arange(50)}, {.batch_size = batch_size, .shuffle = true, .seed = seed});
  };
  manual_seed(5);
  DataLoader loader = make(0, 7);
  Indices first = order_of(loader);
  const Indices second = order_of(loader);
  CHECK(first != second);
  CHECK(random_state() == RandomState{5, 0});

  manual_seed(6);
  DataLoader later = make(0, INT64_MAX);
  later.seek({.epoch = 1});
  CHECK(order_of(later) == second);
  DataLoader other = make(1, 7);
  const Indices reseeded = order_of(other);
  CHECK(reseeded != first);
  CHECK(reseeded != second);

  std::ranges::sort(first);
  CHECK(first == arange(50).to_vector<int64_t>());
}

TEST_CASE("a data set's random numbers repeat with any prefetch, and differ by example and epoch") {
  DataLoader plain(Noisy{9}, {.batch_size = 2});
  const Tensor expected = concat({joined(epoch_of(plain), 1), joined(epoch_of(plain), 1)});
  Reals values = values_of(expected);
  std::ranges::sort(values);
  CHECK(std::ranges::adjacent_find(values) == values.end());

  for (const int64_t prefetch : {1, 3, 100}) {
    DataLoader loader(Noisy{9}, {.batch_size = 2, .prefetch = prefetch});
    std::vector<Batch> batches;
    for (int step = 0; step < 10; ++step) {
      manual_seed(step);
      batches.push_back(loader.next());
      CHECK(random_state().position == 0);
    }
    CHECK(same(joined(batches, 1), expected));
    CHECK(loader.position() == LoaderPosition{1, 9});
  }
}

TEST_CASE("the ranks' batches together are one process's, in the same number of steps") {
  const int64_t size = GENERATE(1, 6, 7, 11);
  const int64_t ranks = GENERATE(2, 3);
  const bool drop_last = GENERATE(false, true);
  const bool from_tensors = GENERATE(false, true);
  const Tensors rows{arange(size), Draw(1).tensor({size, 2}, DType::float32, Fill::noise)};
  const auto run = [&](int64_t batch_size, Shard shard) {
    const LoaderOptions options{batch_size, true, 3, drop_last, shard.rank, shard};
    DataLoader loader = from_tensors ? DataLoader(rows, options) : DataLoader(Noisy{size}, options);
    const int64_t promised = loader.steps_per_epoch();
    std::vector<Batch> batches = epoch_of(loader);
    CHECK(std::ssize(batches) == promised);
    return batches;
  };
  const std::vector<Batch> whole = run(2 * ranks, {});
  std::vector<std::vector<Batch>> by_step(whole.size());
  for (int64_t rank = 0; rank < ranks; ++rank) {
    const std::vector<Batch> shard = run(2, {rank, ranks});
    REQUIRE(shard.size() == whole.size());
    for (size_t step = 0; step < whole.size(); ++step) {
      CHECK(shard[step].total_size == whole[step].size());
      CHECK(shard[step][1].shape() == Shape{shard[step].size(), 2});
      CHECK(shard[step].size() <= 2);
      by_step[step].push_back(shard[step]);
    }
  }
  for (size_t step = 0; step < whole.size(); ++step) {
    for (const int64_t field : {0, 1}) CHECK(same(joined(by_step[step], field), whole[step][field]));
  }
}

TEST_CASE("a position counts the batches handed out, and holds for another batch size") {
  DataLoader whole(Noisy{20}, {.batch_size = 20, .shuffle = true});
  const Batch all = whole.next();
  DataLoader first(Noisy{20}, {.batch_size = 3, .shuffle = true, .prefetch = 4});
  first.next();
  first.next();
  CHECK(first.position() == LoaderPosition{0, 6});
  DataLoader second(Noisy{20}, {.batch_size = 5, .shuffle = true, .prefetch = 2});
  second.next();
  second.seek(first.position());
  CHECK(second.steps_left() == 3);
  CHECK(same(joined(epoch_of(second), 1), slice(all[1], 0, 6)));
  CHECK(same(joined(epoch_of(first), 1), slice(all[1], 0, 6)));
}

TEST_CASE("a data set's exception arrives at its batch, which can then be tried again") {
  const int64_t prefetch = GENERATE(0, 4);
  std::atomic<bool> broken = true;
  const auto get = [&](int64_t index) -> Tensors {
    if (index == 5 && broken) throw std::out_of_range("five");
    return {tensor(index)};
  };
  DataLoader loader(8, get, {.batch_size = 2, .prefetch = prefetch});
  loader.next();
  loader.next();
  CHECK(throws<std::out_of_range>([&] { loader.next(); }, {"five"}));
  broken = false;
  CHECK(order_of(loader) == Indices{4, 5, 6, 7});
}

TEST_CASE("prefetch works ahead on another thread, but no further than it was told") {
  std::promise<std::thread::id> reached;
  std::atomic<int64_t> furthest = 0;
  const auto get = [&](int64_t index) -> Tensors {
    furthest = index;
    if (index == 3) reached.set_value(std::this_thread::get_id());
    return {tensor(index)};
  };
  {
    DataLoader loader(1000, get, {.prefetch = 3});
    loader.next();
    CHECK(reached.get_future().get() != std::this_thread::get_id());
  }
  CHECK(furthest == 3);
}

TEST_CASE("a shared data set may reuse a buffer, and change between epochs") {
  struct Scaled {
    size_t size() const { return 3; }
    Tensors get(int64_t index) {
      assign(buffer, scale * index);
      return {buffer};
    }
    int64_t scale = 1;
    Tensor buffer = zeros({}, DType::int64);
  };
  const auto data = std::make_shared<Scaled>();
  DataLoader loader(data, {.batch_size = 2, .prefetch = 5});
  CHECK(order_of(loader) == Indices{0, 1, 2});
  data->scale = 10;
  CHECK(order_of(loader) == Indices{0, 10, 20});
}

TEST_CASE("an epoch may have no batch") {
  DataLoader empty({zeros({0, 3})}, {.shuffle = true, .prefetch = 1});
  CHECK(epoch_of(empty).empty());
  CHECK(empty.epoch() == 1);
  DataLoader too_few({arange(3)}, {.batch_size = 4, .drop_last = true});
  CHECK(throws<ValueError>([&] { too_few.next(); }, {"3 examples make no batch"}));
}

TEST_CASE("a loader names the example or the setting that is wrong") {
  const auto first_batch = [](Tensors (*get)(int64_t)) { DataLoader(2, get, {.batch_size = 2}).next(); };
  CHECK(throws<ShapeError>([&] { first_batch([](int64_t i) -> Tensors { return {zeros({i + 1})}; }); },
                           {"example 1 has shape [2]", "example 0 has shape [1]"}));
  CHECK(
      throws<DTypeError>([&] { first_batch([](int64_t i) -> Tensors { return {i == 0 ? tensor(1) : tensor(1.f)}; }); },
                         {"float32", "int32"}));
  CHECK(throws<ShapeError>([&] { first_batch([](int64_t i) { return Tensors(i + 1, tensor(1)); }); }, {"2 fields"}));

  const Tensor rows = arange(4);
  CHECK(throws<ShapeError>([&] { DataLoader({rows, arange(5)}); }, {"5 rows", "has 4"}));
  CHECK(throws<ShapeError>([&] { DataLoader({tensor(1)}); }, {"scalar"}));
  CHECK(throws<ValueError>([&] { DataLoader({rows}, {.batch_size = 0}); }, {"batch_size"}));
  CHECK(throws<ValueError>([&] { DataLoader({rows}, {.shard = {2, 2}}); }, {"rank is 2", "0 to 1"}));
  CHECK(throws<ValueError>([&] { DataLoader({rows}, {.batch_size = INT64_MAX, .shard = {0, 2}}); }, {"int64"}));
  CHECK(throws<ValueError>([&] { DataLoader({rows}).seek({0, 5}); }, {"5 examples", "0 to 4"}));
  CHECK(throws<ValueError>([&] { DataLoader({rows}).next()[1]; }, {"no field 1"}));
  CHECK(throws<ValueError>([&] { DataLoader(std::shared_ptr<Noisy>()).next(); }, {"null"}));
}
