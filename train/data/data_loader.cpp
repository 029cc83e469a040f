#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/train/data/data_loader.hpp>
#include <subgrad/train/data/example_source.hpp>
#include <subgrad/train/data/prefetcher.hpp>
#include <subgrad/train/settings.hpp>
#include <subgrad/train/state_reader.hpp>

#include <algorithm>
#include <limits>
#include <optional>

namespace subgrad {

using namespace detail;

namespace {

constexpr int64_t most_workers = 1024;

/// A copy on the host, so that a later write cannot change an epoch that has been saved halfway.
Tensor checked_weights(const Tensor& given, int64_t size) {
  if (given.shape() != Shape{size})
    fail<ShapeError>("DataLoader: the weights must have shape ", Shape{size}, ", not ", given.shape());
  Tensor weights = copy_of(on_host(given), DType::float64);
  const std::span<const double> all(weights.data<double>(), size);
  const auto bad = std::ranges::find_if(all, [](double weight) { return !(weight >= 0 && std::isfinite(weight)); });
  if (bad != all.end())
    fail<ValueError>("DataLoader: weight ", bad - all.begin(), " must be finite and 0 or more, not ", *bad);
  if (size > 0 && std::ranges::max(all) == 0) fail<ValueError>("DataLoader: all the weights are 0");
  return weights;
}

}  // namespace

class DataLoader::Body {
 public:
  Body(ExampleSource source, const LoaderOptions& options) : source_(std::move(source)), options_(options) {
    const SettingsOf check("DataLoader");
    const auto [rank, count] = options.shard;
    check.at_least("batch_size", options.batch_size, 1);
    check.at_least("prefetch", options.prefetch, 0);
    if (check.at_least("workers", options.workers, 1) > most_workers)
      check.refuse("workers must be at most ", most_workers, ", not ", options.workers);
    if (options.weights.defined()) options_.weights = checked_weights(options.weights, size());
    check.at_least("the shard's count", count, 1);
    if (rank < 0 || rank >= count) check.refuse("the shard's rank is ", rank, "; use 0 to ", count - 1);
    if (__builtin_mul_overflow(options.batch_size, count, &whole_batch_)) {
      check.refuse(count, " batches of ", options.batch_size, " are more examples than int64 can count");
    }
  }

  int64_t size() const { return source_.size; }
  const LoaderOptions& options() const { return options_; }
  const LoaderPosition& position() const { return position_; }
  bool is_weighted() const { return options_.weights.defined(); }

  int64_t steps_from(int64_t start) const {
    const int64_t left = size() - start;
    return left / whole_batch_ + (!options_.drop_last && left % whole_batch_ != 0 ? 1 : 0);
  }
  int64_t steps_left() const { return steps_from(position_.examples); }

  void seek(const LoaderPosition& position, uint64_t seed) {
    prefetcher_.reset();
    if (position.epoch != position_.epoch || seed != options_.seed) order_ = {};
    position_ = position;
    options_.seed = seed;
  }

  void start_next_epoch() {
    if (position_.epoch == std::numeric_limits<int64_t>::max()) fail<ValueError>("DataLoader: no epoch is left");
    seek({position_.epoch + 1, 0}, options_.seed);
  }

  /// The epoch must have a step left.
  Batch take() {
    // As it is on the other threads.
    const DefaultDevice host{Device()};
    const Autocast as_written(DType::float32);
    if ((options_.shuffle || is_weighted()) && !order_.defined()) order_ = random_order();
    Batch batch = options_.prefetch == 0 ? batch_at(position_.examples, options_.workers) : prefetched();
    position_.examples += batch.total_size;
    return batch;
  }

 private:
  uint64_t epoch_seed() const { return derived_seed(options_.seed, position_.epoch); }

  Tensor random_order() const {
    PrivateStream stream({epoch_seed()});
    return is_weighted() ? multinomial(options_.weights, size(), {.replacement = true}) : randperm(size());
  }

  Tensor indices_between(int64_t begin, int64_t end) const {
    return order_.defined() ? copy_of(slice(order_, 0, begin, end), DType::int64) : arange(begin, end);
  }

  /// An example that is drawn twice in an epoch is augmented in two ways, so its key is then its place in the epoch.
  std::vector<Tensor> fields_between(int64_t begin, int64_t end, int64_t threads) const {
    const Tensor indices = indices_between(begin, end);
    return source_.gather({indices, is_weighted() ? arange(begin, end) : indices, epoch_seed(), threads});
  }

  /// This rank's part of the batch that starts `start` examples into the epoch. A short one is shared out evenly.
  Batch batch_at(int64_t start, int64_t threads) const {
    const NoGrad no_grad;
    const int64_t total = std::min(whole_batch_, size() - start);
    const Shard& shard = options_.shard;
    const auto start_of = [&](int64_t rank) {
      return start + total / shard.count * rank + std::min(rank, total % shard.count);
    };
    Batch batch{{}, indices_between(start_of(shard.rank), start_of(shard.rank + 1)), total};
    if (batch.size() > 0) {
      batch.fields = fields_between(start_of(shard.rank), start_of(shard.rank + 1), threads);
    } else {
      // Only an example can tell the shapes and dtypes of the fields.
      batch.fields = fields_between(start, start + 1, 1);
      for (Tensor& field : batch.fields) field = field.rank() > 0 ? slice(field, 0, 0, 0) : field;
    }
    for (Tensor& field : batch.fields) field = to(field, options_.device.value_or(field.device()));
    return batch;
  }

  /// The thread stops at the end of the epoch, so that the data set is left alone between epochs.
  Batch prefetched() {
    if (!prefetcher_ || prefetcher_->is_inherited()) {
      // The workers share the examples of a batch, and if they are more than those, several batches.
      const int64_t teams = std::clamp<int64_t>(options_.workers / options_.batch_size, 1, options_.prefetch);
      const auto make = [this, teams, start = position_.examples](int64_t step) {
        return batch_at(start + step * whole_batch_, options_.workers / teams);
      };
      prefetcher_.reset(new Prefetcher(make, steps_left(), options_.prefetch, teams));
    }
    try {
      return prefetcher_->take();
    } catch (...) {
      prefetcher_.reset();
      throw;
    }
  }

  ExampleSource source_;
  LoaderOptions options_;
  int64_t whole_batch_ = 0;  // over all ranks
  LoaderPosition position_;
  Tensor order_;  // of this epoch, once a shuffled batch has been asked for
  // Its thread reads all of the above but `position_.examples`, so it is stopped before they change, and comes last.
  std::unique_ptr<Prefetcher, PrefetcherDeleter> prefetcher_;
};

const Tensor& Batch::operator[](int64_t field) const {
  if (field < 0 || field >= std::ssize(fields)) {
    fail<ValueError>("Batch: there is no field ", field, " among its ", fields.size());
  }
  return fields[field];
}

DataLoader::DataLoader(const std::vector<Tensor>& tensors, const LoaderOptions& options)
    : body_(std::make_unique<Body>(rows_of(tensors, options.collate), options)) {}

DataLoader::DataLoader(int64_t size, std::function<std::vector<Tensor>(int64_t)> get, const LoaderOptions& options)
    : body_(std::make_unique<Body>(calls_of(size, std::move(get), options.collate), options)) {}

DataLoader::DataLoader(DataLoader&&) noexcept = default;
DataLoader& DataLoader::operator=(DataLoader&&) noexcept = default;
DataLoader::~DataLoader() = default;

int64_t DataLoader::fail_null() { fail<ValueError>("DataLoader: the data set is null"); }

DataLoader::Body& DataLoader::body() const {
  refuse_capture("a DataLoader", "take the batch outside, and pass it in");
  if (!body_) fail<ValueError>("DataLoader: it was moved from");
  return *body_;
}

DataLoader::Iterator DataLoader::begin() { return Iterator(body()); }

// The epoch turns here and not at its last batch. So a run that was saved at that batch resumes with a loop of no
// steps, and still does whatever follows the loop.
DataLoader::Iterator& DataLoader::Iterator::operator++() {
  batch_ = {};
  if (loader_->steps_left() > 0) {
    batch_ = loader_->take();
  } else {
    loader_->start_next_epoch();
  }
  return *this;
}

Batch DataLoader::next() {
  if (steps_per_epoch() == 0) fail<ValueError>("DataLoader: its ", examples(), " examples make no batch");
  if (steps_left() == 0) body_->start_next_epoch();
  return body_->take();
}

int64_t DataLoader::examples() const { return body().size(); }
int64_t DataLoader::steps_per_epoch() const { return body().steps_from(0); }
int64_t DataLoader::steps_left() const { return body().steps_left(); }
LoaderPosition DataLoader::position() const { return body().position(); }
const LoaderOptions& DataLoader::options() const { return body().options(); }

void DataLoader::seek(const LoaderPosition& position) {
  const SettingsOf check("DataLoader");
  check.at_least("epoch", position.epoch, 0);
  if (position.examples < 0 || position.examples > examples()) {
    check.refuse("a position of ", position.examples, " examples is out of range; use 0 to ", examples());
  }
  body_->seek(position, options().seed);
}

NamedTensors DataLoader::state() const {
  NamedTensors state{{"epoch", tensor(position().epoch)},
                     {"examples", tensor(position().examples)},
                     {"size", tensor(examples())},
                     {"shuffle", tensor(options().shuffle)},
                     {"seed", tensor(static_cast<int64_t>(options().seed))}};
  if (body_->is_weighted()) state.add("weighted", tensor(true));
  return state;
}

std::function<void()> DataLoader::prepare_load(StateReader& reader) {
  const LoaderPosition saved{reader.count("epoch"), reader.count("examples")};
  const auto seed = static_cast<uint64_t>(reader.integer("seed").value_or(0));
  if (const int64_t size = reader.integer("size").value_or(examples()); size != examples()) {
    reader.fault("size", text("was saved as ", size, " examples, but there are ", examples(), " here"));
  } else if (saved.examples > size) {
    reader.fault("examples", text("is ", saved.examples, ", which is past the end of ", size, " examples"));
  }
  const Tensor shuffle = reader.tensor("shuffle", {}, DType::boolean);
  if (shuffle.defined() && shuffle.item<bool>() != options().shuffle) {
    reader.fault("shuffle", text("was saved as ", shuffle.item<bool>(), ", but is ", options().shuffle, " here"));
  }
  const bool was_weighted = reader.has("weighted") && reader.tensor("weighted", {}, DType::boolean).defined();
  if (was_weighted != body_->is_weighted())
    reader.fault("weighted", text("was saved as ", was_weighted, ", but is ", !was_weighted, " here"));
  return [&self = *body_, saved, seed] { self.seek(saved, seed); };
}

}  // namespace subgrad
