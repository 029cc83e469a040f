#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/data/collate.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

using Examples = std::vector<std::vector<Tensor>>;

Tensor padded_field(const Examples& examples, size_t field, Scalar value, bool at_start) {
  const Tensor& first = examples[0][field];
  if (!value.fits(first.dtype()))
    fail<ValueError>("the padding ", value, " of field ", field, " does not fit ", first.dtype());
  Shape longest = first.shape();
  for (const std::vector<Tensor>& example : examples) {
    const Tensor& x = example[field];
    if (x.rank() != first.rank())
      fail<ShapeError>("field ", field, " has the shapes ", first.shape(), " and ", x.shape(), ", whose ranks differ");
    if (x.dtype() != first.dtype()) fail<DTypeError>("field ", field, " is both ", first.dtype(), " and ", x.dtype());
    for (size_t axis = 0; axis < longest.size(); ++axis) longest[axis] = std::max(longest[axis], x.shape()[axis]);
  }
  Shape shape{std::ssize(examples)};
  shape.append(longest);
  Tensor batch = filled(shape, value, first.dtype(), first.device());
  const Layout one(longest);
  for (int64_t row = 0; row < std::ssize(examples); ++row) {
    const Tensor& x = examples[row][field];
    int64_t offset = row * one.numel();
    for (size_t axis = 0; axis < longest.size() && at_start; ++axis)
      offset += (longest[axis] - x.shape()[axis]) * one.strides()[axis];
    if (x.numel() > 0) copy_into(view_of(batch, Layout(x.shape(), one.strides()), offset), x);
  }
  return batch;
}

}  // namespace

Collate pad_collate(const PadCollateOptions& options) {
  return [options](const Examples& examples) {
    const ErrorName name("pad_collate");
    if (examples.empty()) fail<ValueError>("there are no examples");
    const size_t count = examples[0].size();
    for (const std::vector<Tensor>& example : examples) {
      if (example.size() != count) fail<ShapeError>("one example has ", count, " fields, and another ", example.size());
    }
    if (options.values.size() > count)
      fail<ValueError>("there are ", options.values.size(), " values for ", count, " fields");
    std::vector<Tensor> fields(count);
    for (size_t i = 0; i < count; ++i)
      fields[i] =
          padded_field(examples, i, i < options.values.size() ? options.values[i] : Scalar(0), options.at_start);
    return fields;
  };
}

}  // namespace subgrad
