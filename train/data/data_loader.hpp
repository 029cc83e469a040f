#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/io/named_tensors.hpp>
#include <subgrad/train/data/collate.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

namespace subgrad {
namespace detail {

class StateReader;

}  // namespace detail

/// One of `count` processes that share each batch.
struct Shard {
  int64_t rank = 0;
  int64_t count = 1;
};

struct LoaderOptions {
  /// The examples in a batch of one rank.
  int64_t batch_size = 1;
  /// Gives each epoch an order that depends only on `seed` and the epoch's number.
  bool shuffle = false;
  /// It also seeds the random numbers that a data set draws. `manual_seed` has no effect on a loader.
  uint64_t seed = 0;
  /// Leaves out an epoch's last batch if it is short.
  bool drop_last = false;
  /// The batches that a thread makes ahead of their use. The batches are the same at any value.
  int64_t prefetch = 0;
  /// The ranks' batches, in order of rank, make up the batch of one process with `count` times the `batch_size`.
  Shard shard = {};
  /// Where the fields of a batch go; without one they stay where the data is. With `prefetch`, the thread sends them.
  std::optional<Device> device = std::nullopt;
  /// The most threads that call a data set's `get` at once. The batches are the same at any value.
  int64_t workers = 1;
  /// Takes the place of stacking, so examples may differ in size. Its random draws follow from `seed` too.
  Collate collate = {};
  /// One weight for each example. An epoch then draws as many examples, with replacement and in proportion to these.
  Tensor weights = {};
};

struct Batch {
  /// One untracked tensor for each field of an example, with the examples along a first axis.
  std::vector<Tensor> fields;
  /// Which examples they are, as int64.
  Tensor indices;
  /// The examples of this step over all ranks.
  int64_t total_size = 0;

  /// The examples here. It can be 0 in the last batch of a shard.
  int64_t size() const { return indices.numel(); }
  /// A field. One that does not exist is a `ValueError`.
  const Tensor& operator[](int64_t field) const;
};

/// How far a loader has come. It is the same on every rank, and holds for any batch size and number of ranks.
struct LoaderPosition {
  int64_t epoch = 0;
  /// The examples of that epoch that have been handed out, over all ranks.
  int64_t examples = 0;

  friend bool operator==(const LoaderPosition&, const LoaderPosition&) = default;
};

/// Has `size()` examples. `get(i)` gives the fields of one, each with the same shape and dtype for every `i` unless the
/// loader has a `collate`.
template <class T>
concept Dataset = requires(T& data, int64_t index) {
  { data.size() } -> std::convertible_to<int64_t>;
  { data.get(index) } -> std::convertible_to<std::vector<Tensor>>;
};

/// Hands out batches. `for (const Batch& batch : loader)` runs over what is left of the epoch, and then moves to the
/// next one. If making a batch throws, the caller gets that exception at that batch, and the position stays before it.
class DataLoader {
 public:
  class Iterator;

  /// Example i is row i of each tensor.
  explicit DataLoader(const std::vector<Tensor>& tensors, const LoaderOptions& options = {});
  /// Example i is `get(i)`. With `prefetch`, it is called on another thread. Only `workers` make calls overlap.
  DataLoader(int64_t size, std::function<std::vector<Tensor>(int64_t index)> get, const LoaderOptions& options = {});
  /// The loader keeps `data`, so move a large one in.
  template <Dataset Data>
  explicit DataLoader(Data data, const LoaderOptions& options = {})
      : DataLoader(std::make_shared<Data>(std::move(data)), options) {}
  /// Shares the data set with the caller, who may change its examples, but not their number, between epochs.
  template <Dataset Data>
  explicit DataLoader(const std::shared_ptr<Data>& data, const LoaderOptions& options = {})
      : DataLoader(
            data ? static_cast<int64_t>(data->size()) : fail_null(),
            [data](int64_t index) -> std::vector<Tensor> { return data->get(index); }, options) {}
  DataLoader(DataLoader&&) noexcept;
  DataLoader& operator=(DataLoader&&) noexcept;
  ~DataLoader();

  Iterator begin();
  std::default_sentinel_t end() const { return {}; }
  /// The next batch, from the next epoch if this one is over. If epochs have no batches, it is a `ValueError`.
  Batch next();

  /// The examples in the data set.
  int64_t examples() const;
  /// The batches in a whole epoch, and those still to come in this one. Both are the same on every rank.
  int64_t steps_per_epoch() const;
  int64_t steps_left() const;
  /// Counted from 0.
  int64_t epoch() const { return position().epoch; }
  LoaderPosition position() const;
  void seek(const LoaderPosition& position);
  const LoaderOptions& options() const;

 private:
  friend class Checkpoint;
  class Body;

  [[noreturn]] static int64_t fail_null();
  Body& body() const;
  NamedTensors state() const;
  /// Reads a state, and returns what puts it in place without fail.
  std::function<void()> prepare_load(detail::StateReader& reader);

  std::unique_ptr<Body> body_;
};

class DataLoader::Iterator {
 public:
  using value_type = Batch;
  using difference_type = std::ptrdiff_t;

  const Batch& operator*() const { return batch_; }
  const Batch* operator->() const { return &batch_; }
  Iterator& operator++();
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !batch_.indices.defined(); }

 private:
  friend class DataLoader;
  explicit Iterator(Body& loader) : loader_(&loader) { ++*this; }

  Body* loader_;
  Batch batch_;
};

}  // namespace subgrad
