#include <subgrad/graph/graph_file.hpp>
#include <subgrad/graph/step_json.hpp>
#include <subgrad/graph/tensor_files.hpp>
#include <subgrad/graph/tensor_json.hpp>

#include <algorithm>
#include <new>

namespace subgrad {

using namespace detail;

namespace {

/// The entries of a list that may be left out.
std::vector<JsonValue> entries_of(JsonValue json, std::string_view key) {
  std::vector<JsonValue> entries;
  if (const std::optional<JsonValue> list = json.find(key)) {
    for (size_t i = 0; i < list->size(); ++i) entries.push_back((*list)[i]);
  }
  return entries;
}

PartialShape read_shape(std::optional<JsonValue> json) {
  if (!json) return unknown_rank;
  if (json->size() > max_rank) json->fail("rank ", json->size(), " is above the limit of ", max_rank);
  std::vector<Dim> dims;
  for (size_t axis = 0; axis < json->size(); ++axis) {
    const JsonValue dim = (*json)[axis];
    dims.push_back(dim.is_string() ? Dim(dim.string()) : Dim(dim.integer()));
    if (dims.back().size < any_size) dim.fail("expected a size, a name, or -1 for any size; found ", dim.describe());
  }
  return dims;
}

/// Reads one file into a graph.
class GraphReader {
 public:
  GraphReader(const std::string& path, const GraphLimits& limits)
      : files_(path, limits.file_bytes),
        step_limit_{limits.steps, "steps", "GraphLimits::steps", "--max-steps"},
        tensors_{{limits.tensor_bytes, "bytes", "GraphLimits::tensor_bytes", "--max-tensor-bytes"}},
        fills_{{limits.fill_bytes, "bytes", "GraphLimits::fill_bytes", "--max-fill-bytes"}} {}

  Graph read(JsonValue file) && {
    // A newer file may have keys that this reader does not know, and its version is then the cause to name.
    if (const JsonValue version = file.at("version"); version.integer() != graph_format_version) {
      version.fail("version ", version.integer(), " is not supported; this subgrad reads graphs of version ",
                   graph_format_version);
    }
    file.allow_keys({"version", "note", "inputs", "constants", "parameters", "optional_inputs", "steps", "outputs"});
    if (const std::optional<JsonValue> note = file.find("note")) note->string();
    for (const JsonValue input : entries_of(file, "inputs")) read_input(input);
    const std::vector<JsonValue> steps = entries_of(file, "steps");
    if (std::ssize(steps) > step_limit_.most) file.at("steps").fail(steps.size(), " steps are above ", step_limit_);
    read_tensors(file);
    for (const JsonValue input : entries_of(file, "optional_inputs")) read_optional_input(input);
    read_steps(steps);
    for (const JsonValue output : entries_of(file, "outputs")) read_output(output);
    return std::move(graph_);
  }

 private:
  const std::string& define(JsonValue name) {
    scope_.define(name.string(), name);
    return name.string();
  }

  void read_input(JsonValue json) {
    json.allow_keys({"name", "dtype", "shape"});
    const std::optional<JsonValue> dtype = json.find("dtype");
    graph_.add_input(define(json.at("name")), read_shape(json.find("shape")),
                     dtype ? read_dtype(*dtype) : DType::float32);
  }

  void read_optional_input(JsonValue json) {
    json.allow_keys({"name", "shape"});
    const std::string& name = json.at("name").string();
    const PartialShape shape = read_shape(json.find("shape"));
    try {
      graph_.add_optional_input(name, shape);
    } catch (const Error& error) {
      json.fail(error.what());
    }
  }

  std::vector<std::pair<std::string, TensorLiteral>> check_tensors(JsonValue file, std::string_view key) {
    std::vector<std::pair<std::string, TensorLiteral>> literals;
    for (const JsonValue json : entries_of(file, key)) {
      json.allow_keys({"name", "value"});
      const TensorLiteral literal(json.at("value"), DType::float32, &files_);
      const DType dtype = literal.dtype().value();
      if (key == "parameters" && !is_floating(dtype)) json.fail("a parameter must be floating, not ", dtype);
      const int64_t bytes = numel(literal.shape()) * item_size(dtype);
      if (literal.is_fill() && !fills_.admits(bytes)) json.fail("the filled tensors are above ", fills_.limit);
      if (!tensors_.admits(bytes)) json.fail("the constants and parameters are above ", tensors_.limit);
      literals.emplace_back(define(json.at("name")), literal);
    }
    return literals;
  }

  void read_tensors(JsonValue file) {
    const auto constants = check_tensors(file, "constants");
    const auto parameters = check_tensors(file, "parameters");
    for (const auto& [name, literal] : constants) graph_.add_constant(name, literal.build());
    for (const auto& [name, literal] : parameters) graph_.add_parameter(name, literal.build());
  }

  /// If the first of `steps` reads what it or a later one computes, says so, which is clearer than "unknown name".
  void refuse_cycle(std::span<const JsonValue> steps) const {
    std::vector<JsonValue> reads = entries_of(steps.front(), "inputs");
    if (const std::optional<JsonValue> attrs = steps.front().find("attrs")) {
      for (const auto& [name, value] : attrs->members()) {
        if (value.is_object() && value.find("from")) reads.push_back(value.at("from"));
      }
    }
    const auto early = std::ranges::find_if(
        reads, [&](JsonValue name) { return !name.string().empty() && !graph_.contains(name.string()); });
    if (early == reads.end()) return;
    for (const JsonValue step : steps) {
      for (const JsonValue output : entries_of(step, "outputs")) {
        if (output.string() != early->string()) continue;
        early->fail(early->describe(), " is not computed until ", step.path(),
                    ": the graph has a cycle, or its steps are out of order");
      }
    }
  }

  void read_steps(std::span<const JsonValue> steps) {
    for (size_t i = 0; i < steps.size(); ++i) {
      try {
        graph_.add_step(read_step(steps[i], scope_));
      } catch (const IoError&) {
        refuse_cycle(steps.subspan(i));
        throw;
      }
    }
  }

  void read_output(JsonValue json) {
    if (!json.is_string()) json.allow_keys({"name", "value"});
    const JsonValue name = json.is_string() ? json : json.at("name");
    const JsonValue value = json.is_string() ? json : json.at("value");
    scope_.require(value.string(), value);
    try {
      graph_.add_output(name.string(), value.string());
    } catch (const ValueError& error) {
      name.fail(error.what());
    }
  }

  TensorFiles files_;
  Limit step_limit_;
  Tally tensors_;
  Tally fills_;
  Scope scope_;
  Graph graph_;
};

}  // namespace

Graph read_graph(const std::string& path, const GraphLimits& limits) {
  const TensorFile file("read_graph", path);
  const Limit file_limit{limits.file_bytes, "bytes", "GraphLimits::file_bytes", "--max-file-bytes"};
  if (file.size() > file_limit.most) file.refuse("has ", file.size(), " bytes, above ", file_limit);
  try {
    const JsonDocument document(file.bytes(0, file.size()), file_limit);
    return GraphReader(path, limits).read(document.root());
  } catch (const Error& error) {
    file.refuse("cannot be read: ", error.what());
  } catch (const std::bad_alloc&) {
    file.refuse("cannot be read: out of memory for its ", file.size(), " bytes");
  }
}

}  // namespace subgrad
