#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/split_mix.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/train/data/example_source.hpp>
#include <subgrad/train/settings.hpp>

#include <atomic>
#include <future>

namespace subgrad::detail {
namespace {

/// Stacks examples as they come, so that a data set may hand out the same buffer each time.
class Stacker {
 public:
  explicit Stacker(std::vector<int64_t> indices) : indices_(std::move(indices)) {}

  const std::vector<int64_t>& indices() const { return indices_; }
  const std::vector<Tensor>& fields() const { return fields_; }

  void add(const std::vector<Tensor>& example) {
    const int64_t index = indices_[row_];
    if (row_ > 0 && example.size() != fields_.size()) {
      fail<ShapeError>("DataLoader: example ", index, " has ", example.size(), " fields, but example ", indices_[0],
                       " has ", fields_.size());
    }
    for (size_t i = 0; i < example.size(); ++i) {
      const Tensor& field = example[i];
      if (!field.defined()) fail<ValueError>("DataLoader: field ", i, " of example ", index, " is undefined");
      if (row_ == 0) add_field(field);
      if (field.shape() != shapes_[i]) differs<ShapeError>(i, "has shape ", field.shape(), shapes_[i]);
      if (field.dtype() != fields_[i].dtype()) differs<DTypeError>(i, "is ", field.dtype(), fields_[i].dtype());
      copy_into(view_of(fields_[i], Layout(shapes_[i]), row_ * field.numel()), field);
    }
    ++row_;
  }

 private:
  void add_field(const Tensor& first) {
    Shape shape{std::ssize(indices_)};
    for (const int64_t size : first.shape()) shape.push_back(size);
    fields_.push_back(uninitialized(shape, first.dtype(), first.device()));
    shapes_.push_back(first.shape());
  }

  template <class E, class Trait>
  [[noreturn]] void differs(size_t field, const char* verb, const Trait& found, const Trait& first) const {
    fail<E>("DataLoader: field ", field, " of example ", indices_[row_], " ", verb, found, ", but that of example ",
            indices_[0], " ", verb, first,
            std::is_same_v<E, ShapeError> ? "; to pad them, set collate to pad_collate()" : "");
  }

  std::vector<int64_t> indices_;
  std::vector<Tensor> fields_;
  std::vector<Shape> shapes_;
  int64_t row_ = 0;
};

using Fields = std::vector<Tensor>;

/// Copies of the examples `get(0)` to `get(count - 1)`. Of several exceptions, that of the first example is thrown.
std::vector<Fields> examples_from(FunctionRef<Fields(int64_t)> get, int64_t count, int64_t threads) {
  std::vector<Fields> examples(count);
  std::vector<std::exception_ptr> errors(count);
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    const ScopedValue<bool> alone(works_alone, works_alone || threads > 1);
    const NoGrad no_grad;
    for (int64_t i = 0; (i = next++) < count;) {
      try {
        for (const Tensor& field : get(i))
          examples[i].push_back(field.defined() ? copy_of(field, field.dtype()) : field);
      } catch (...) {
        errors[i] = std::current_exception();
        next = count;
      }
    }
  };
  std::vector<std::future<void>> others;
  for (int64_t thread = 1; thread < std::min(threads, count); ++thread)
    others.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& other : others) other.get();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return examples;
}

}  // namespace

uint64_t derived_seed(uint64_t seed, int64_t branch) {
  // The odd constant keeps seed 0 and branch 0 from giving seed 0, the stream that the model's weights came from.
  return scrambled(scrambled(seed + split_mix_step) + static_cast<uint64_t>(branch));
}

ExampleSource rows_of(const std::vector<Tensor>& tensors, const Collate& collate) {
  if (tensors.empty()) fail<ValueError>("DataLoader: the list of tensors is empty");
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) fail<ValueError>("DataLoader: tensor ", i, " is undefined");
    if (tensors[i].rank() == 0) fail<ShapeError>("DataLoader: tensor ", i, " is a scalar, so it has no rows");
    if (tensors[i].size(0) != tensors[0].size(0)) {
      fail<ShapeError>("DataLoader: tensor ", i, " has ", tensors[i].size(0), " rows, but tensor 0 has ",
                       tensors[0].size(0));
    }
  }
  const auto rows_at = [tensors](const Tensor& indices) {
    Fields fields;
    fields.reserve(tensors.size());
    for (const Tensor& rows : tensors) fields.push_back(take(rows, to(indices, rows.device()), 0));
    return fields;
  };
  if (collate)
    return calls_of(
        tensors[0].size(0), [=](int64_t i) { return rows_at(host_scalar(i, DType::int64)); }, collate);
  return {tensors[0].size(0), [=](const BatchRequest& request) { return rows_at(request.indices); }};
}

ExampleSource calls_of(int64_t size, std::function<std::vector<Tensor>(int64_t)> get, const Collate& collate) {
  const SettingsOf check("DataLoader");
  check.at_least("size", size, 0);
  if (!get) check.refuse("the function is empty");
  auto gather = [get = std::move(get), collate](const BatchRequest& request) {
    Stacker stacker(request.indices.to_vector<int64_t>());
    const std::vector<int64_t> keys = request.keys.to_vector<int64_t>();
    const auto example = [&](int64_t i) {
      PrivateStream stream({derived_seed(request.seed, keys[i])});
      return get(stacker.indices()[i]);
    };
    if (!collate && request.threads == 1) {
      for (int64_t i = 0; i < std::ssize(keys); ++i) stacker.add(example(i));
      return stacker.fields();
    }
    const std::vector<Fields> examples = examples_from(example, std::ssize(keys), request.threads);
    if (!collate) {
      for (const Fields& fields : examples) stacker.add(fields);
      return stacker.fields();
    }
    PrivateStream stream({derived_seed(request.seed, -1 - keys[0])});
    return collate(examples);
  };
  return {size, std::move(gather)};
}

}  // namespace subgrad::detail
