#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/placeholder.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/named_tensors.hpp>
#include <subgrad/io/pending_writes.hpp>
#include <subgrad/io/safetensors.hpp>

#include <set>

namespace subgrad {

using namespace detail;

namespace {

/// Tensors in memory, behind the calls of a `SafetensorsFile`.
struct InMemory {
  const NamedTensors& tensors;

  std::vector<std::string> names() const { return tensors.names(); }
  bool contains(std::string_view name) const { return tensors.contains(name); }
  const Shape& shape(std::string_view name) const { return tensors[name].shape(); }
};

TensorSource source_of(const InMemory& values, std::string_view name) { return TensorSource(values.tensors[name]); }
TensorSource source_of(const SafetensorsFile& file, std::string_view name) { return {file, name}; }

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
template <class Values>
PendingWrites match(const NamedTensors& targets, const Values& values, LoadReport& report) {
  PendingWrites writes;
  std::set<std::vector<int64_t>> written;
  for (const std::string& name : values.names()) {
    if (!targets.contains(name)) {
      report.extra.push_back(name);
    } else if (targets[name].shape() != values.shape(name)) {
      report.misshapen.push_back(name);
    } else {
      writes.add({name, targets[name], source_of(values, name)});
      written.insert(footprint(targets[name]));
    }
  }
  // A file from Python holds tied weights under one of their names only.
  for (const auto& [name, target] : targets) {
    if (!values.contains(name) && !written.contains(footprint(target))) report.missing.push_back(name);
  }
  return writes;
}

template <class Values>
[[noreturn]] void refuse(const NamedTensors& targets, const Values& values, const LoadReport& report) {
  std::string lines;
  for (const std::string& name : report.missing) lines += text("\n  missing ", in_quotes(name));
  for (const std::string& name : report.extra) lines += text("\n  extra ", in_quotes(name));
  for (const std::string& name : report.misshapen) {
    lines +=
        text("\n  misshapen ", in_quotes(name), ": expected ", targets[name].shape(), ", found ", values.shape(name));
  }
  fail<ValueError>("nothing was loaded: ", report.missing.size(), " missing, ", report.extra.size(), " extra, ",
                   report.misshapen.size(), " misshapen", lines);
}

template <class Values>
LoadReport load(const char* caller, const NamedTensors& targets, const Values& values, const LoadOptions& options) {
  const ErrorName name(caller);
  if (skips_init) fail<ValueError>("a model has no memory inside skip_init; load it afterwards");
  LoadReport report;
  PendingWrites writes = match(targets, values, report);
  if (options.strict && !report.complete()) refuse(targets, values, report);
  writes.prepare();
  writes.commit();
  report.overwritten = writes.overwritten();
  return report;
}

}  // namespace

LoadReport assign_by_name(const NamedTensors& targets, const NamedTensors& values, const LoadOptions& options) {
  return load("assign_by_name", targets, InMemory{values}, options);
}

LoadReport SafetensorsFile::load_into(const NamedTensors& targets, const LoadOptions& options) const {
  return load("load_safetensors", targets, *this, options);
}

LoadReport load_safetensors(const NamedTensors& targets, const std::string& path, const LoadOptions& options) {
  return SafetensorsFile(path).load_into(targets, options);
}

}  // namespace subgrad
