#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/io/named_tensors.hpp>
#include <subgrad/io/tensor_file.hpp>

#include <algorithm>
#include <set>

namespace subgrad {

using namespace detail;

namespace {

struct Write {
  std::string_view name;
  Tensor target;
  Tensor value;
};

/// The same for two handles of the same elements, even if one of them is transposed.
std::vector<int64_t> footprint(const Tensor& x) {
  std::set<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < x.shape().size(); ++axis) {
    if (x.shape()[axis] != 1) axes.emplace(x.strides()[axis], x.shape()[axis]);
  }
  std::vector<int64_t> key{reinterpret_cast<intptr_t>(body_of(x).storage->buffer()),
                           reinterpret_cast<intptr_t>(body_of(x).data)};
  for (const auto& [stride, size] : axes) key.insert(key.end(), {stride, size});
  return key;
}

/// Pairs the targets with their values, and reports what is left over.
std::vector<Write> match(const NamedTensors& targets, const NamedTensors& values, LoadReport& report) {
  std::vector<Write> writes;
  std::set<std::vector<int64_t>> written;
  for (const auto& [name, value] : values) {
    if (!targets.contains(name)) {
      report.extra.push_back(name);
    } else if (targets[name].shape() != value.shape()) {
      report.misshapen.push_back(name);
    } else {
      writes.push_back({name, targets[name], value});
      written.insert(footprint(targets[name]));
    }
  }
  // A file from Python holds tied weights under one of their names only.
  for (const auto& [name, target] : targets) {
    if (!values.contains(name) && !written.contains(footprint(target))) report.missing.push_back(name);
  }
  return writes;
}

[[noreturn]] void refuse(const NamedTensors& targets, const NamedTensors& values, const LoadReport& report) {
  std::string lines;
  for (const std::string& name : report.missing) lines += text("\n  missing ", in_quotes(name));
  for (const std::string& name : report.extra) lines += text("\n  extra ", in_quotes(name));
  for (const std::string& name : report.misshapen) {
    lines +=
        text("\n  misshapen ", in_quotes(name), ": expected ", targets[name].shape(), ", found ", values[name].shape());
  }
  fail<ValueError>("nothing was loaded: ", report.missing.size(), " missing, ", report.extra.size(), " extra, ",
                   report.misshapen.size(), " misshapen", lines);
}

/// Copies the values that a write could change before they are read, as when two targets swap.
void separate(std::vector<Write>& writes) {
  const auto storage = [](const Tensor& x) { return &*body_of(x).storage; };
  std::set<const Storage*> targets;
  for (const Write& write : writes) targets.insert(storage(write.target));
  const bool any_borrowed = std::ranges::any_of(targets, &Storage::is_borrowed);
  for (Write& write : writes) {
    const Storage* source = storage(write.value);
    if (any_borrowed || source->is_borrowed() || targets.contains(source)) {
      write.value = copy_of(write.value, write.value.dtype());
    }
  }
}

/// Checks that the target can be written, and counts the write.
void begin_write(const Write& write) {
  const NoGrad unrecorded;
  try {
    declare_write(write.target);
  } catch (const ValueError& error) {
    throw ValueError(text(error.what(), " (", in_quotes(write.name), ")"));
  }
}

}  // namespace

LoadReport assign_by_name(const NamedTensors& targets, const NamedTensors& values, const LoadOptions& options) {
  const ErrorName name("assign_by_name");
  const TracePause unwatched;  // a trace finds these writes by the versions
  LoadReport report;
  std::vector<Write> writes = match(targets, values, report);
  if (options.strict && !report.complete()) refuse(targets, values, report);
  // All that can fail comes before the first element changes.
  separate(writes);
  for (const Write& write : writes) begin_write(write);
  for (const Write& write : writes) copy_into(write.target, write.value);
  return report;
}

}  // namespace subgrad
