#include <subgrad/core/base/split_mix.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/train/data/example_source.hpp>
#include <subgrad/train/settings.hpp>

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
            indices_[0], " ", verb, first);
  }

  std::vector<int64_t> indices_;
  std::vector<Tensor> fields_;
  std::vector<Shape> shapes_;
  int64_t row_ = 0;
};

}  // namespace

uint64_t derived_seed(uint64_t seed, int64_t branch) {
  // The odd constant keeps seed 0 and branch 0 from giving seed 0, the stream that the model's weights came from.
  return scrambled(scrambled(seed + split_mix_step) + static_cast<uint64_t>(branch));
}

ExampleSource rows_of(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail<ValueError>("DataLoader: the list of tensors is empty");
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) fail<ValueError>("DataLoader: tensor ", i, " is undefined");
    if (tensors[i].rank() == 0) fail<ShapeError>("DataLoader: tensor ", i, " is a scalar, so it has no rows");
    if (tensors[i].size(0) != tensors[0].size(0)) {
      fail<ShapeError>("DataLoader: tensor ", i, " has ", tensors[i].size(0), " rows, but tensor 0 has ",
                       tensors[0].size(0));
    }
  }
  const auto gather = [tensors](const Tensor& indices, uint64_t /*seed*/) {
    std::vector<Tensor> fields;
    fields.reserve(tensors.size());
    for (const Tensor& rows : tensors) fields.push_back(take(rows, to(indices, rows.device()), 0));
    return fields;
  };
  return {tensors[0].size(0), gather};
}

ExampleSource calls_of(int64_t size, std::function<std::vector<Tensor>(int64_t)> get) {
  const SettingsOf check("DataLoader");
  check.at_least("size", size, 0);
  if (!get) check.refuse("the function is empty");
  auto gather = [get = std::move(get)](const Tensor& indices, uint64_t seed) {
    Stacker stacker(indices.to_vector<int64_t>());
    for (const int64_t index : stacker.indices()) {
      PrivateStream stream({derived_seed(seed, index)});
      stacker.add(get(index));
    }
    return stacker.fields();
  };
  return {size, std::move(gather)};
}

}  // namespace subgrad::detail
