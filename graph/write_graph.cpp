#include <subgrad/core/base/split_mix.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/graph_file.hpp>
#include <subgrad/graph/step_json.hpp>
#include <subgrad/graph/tensor_json.hpp>
#include <subgrad/io/atomic_file.hpp>
#include <subgrad/io/paths.hpp>
#include <subgrad/io/safetensors.hpp>
#include <subgrad/io/tensor_file.hpp>

#include <algorithm>
#include <filesystem>

namespace subgrad {

using namespace detail;

namespace {

namespace fs = std::filesystem;

constexpr int64_t most_inline_elements = 64;
constexpr std::string_view tensor_suffix = ".safetensors";
constexpr std::string_view hex_digits = "0123456789abcdef";
constexpr size_t hash_digits = 16;

NamedTensors large_tensors(const Graph& graph) {
  NamedTensors large;
  for (const NamedTensors* tensors : {&graph.constants(), &graph.parameters()}) {
    for (const auto& [name, x] : *tensors) {
      if (x.numel() > most_inline_elements) large.add(name, x);
    }
  }
  return large;
}

/// Two files cannot be replaced in one step. So that of the tensors is named for its content: the old graph keeps its
/// own until the new one is in place.
std::string tensor_file_name(const fs::path& graph_path, const NamedTensors& tensors) {
  uint64_t hash = 0;
  // Not by `std::hash`, which would give one graph other names with other standard libraries.
  const auto mix = [&](std::string_view bytes) {
    hash = scrambled(hash + bytes.size());
    for (size_t at = 0; at < bytes.size(); at += 8) hash = scrambled(hash ^ from_little_endian(bytes.substr(at, 8)));
  };
  for (const auto& [name, x] : tensors) {
    mix(text(name, x.dtype(), x.shape()));
    mix(DenseBytes(x).view());
  }
  std::string name = graph_path.filename().string() + ".";
  for (size_t i = 0; i < hash_digits; ++i) name += hex_digits[hash >> (4 * i) & 15U];
  return name.append(tensor_suffix);
}

/// The files that earlier writes of this graph made, other than `current`.
std::vector<fs::path> stale_tensor_files(const fs::path& graph_path, const std::string& current) {
  const std::string prefix = graph_path.filename().string() + ".";
  const size_t hash_end = prefix.size() + hash_digits;
  std::vector<fs::path> stale;
  std::error_code error;
  for (fs::directory_iterator entry(graph_path.parent_path() / ".", error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name != current && name.starts_with(prefix) && name.find_first_not_of(hex_digits, prefix.size()) == hash_end &&
        name.substr(hash_end) == tensor_suffix) {
      stale.push_back(entry->path());
    }
  }
  return stale;
}

/// The text of the file, with a line for each entry.
class GraphText {
 public:
  GraphText(const Graph& graph, const std::string& tensor_file)
      : json_(text("{\n  \"version\": ", graph_format_version)) {
    const auto tensor_json = [&](const NamedTensors::Entry& entry) {
      const auto& [name, x] = entry;
      return named(name, x.numel() > most_inline_elements
                             ? R"({"file": )" + json_string(tensor_file) + R"(, "key": )" + json_string(name) + "}"
                             : tensor_to_json(x));
    };
    add_list("inputs", graph.inputs(), input_json);
    add_list("constants", graph.constants(), tensor_json);
    add_list("parameters", graph.parameters(), tensor_json);
    // Without the key, a reader that does not know it can open the file.
    if (!graph.optional_inputs().empty()) add_list("optional_inputs", graph.optional_inputs(), optional_input_json);
    add_list("steps", graph.steps(), step_to_json);
    add_list("outputs", graph.outputs(), [](const Graph::Output& output) {
      return output.name == output.value ? json_string(output.name) : named(output.name, json_string(output.value));
    });
    json_ += "\n}\n";
  }

  const std::string& json() const { return json_; }

 private:
  static std::string named(const std::string& name, const std::string& value) {
    return R"({"name": )" + json_string(name) + R"(, "value": )" + value + "}";
  }

  static std::string shape_json(const PartialShape& shape) {
    std::string dims;
    for (const Dim& dim : shape.dims()) {
      append_item(dims, dim.name.empty() ? std::to_string(dim.size) : json_string(dim.name));
    }
    return shape.has_rank() ? R"(, "shape": [)" + dims + "]" : "";
  }

  static std::string input_json(const Graph::Input& input) {
    return text(R"({"name": )", json_string(input.name), R"(, "dtype": ")", input.dtype, '"', shape_json(input.shape),
                "}");
  }

  static std::string optional_input_json(const Graph::Input& input) {
    return text(R"({"name": )", json_string(input.name), shape_json(input.shape), "}");
  }

  template <class List, class ToJson>
  void add_list(const char* key, const List& list, const ToJson& to_json) {
    json_ += text(",\n  \"", key, "\": [");
    const char* separator = "\n    ";
    for (const auto& entry : list) json_.append(std::exchange(separator, ",\n    ")).append(to_json(entry));
    json_ += list.empty() ? "]" : "\n  ]";
  }

  std::string json_;
};

/// JSON would replace the bytes that are not UTF-8, and two names could then become one.
void require_utf8(const std::string& name, const std::string& path) {
  if (std::ranges::all_of(name, [](unsigned char byte) { return byte < 0x80; })) return;
  if (JsonDocument(json_string(name)).root().string() == name) return;
  fail<IoError>("write_graph: '", path, "' cannot be written: the name ", json_string(name), " is not UTF-8");
}

void require_utf8_names(const Graph& graph, const std::string& path) {
  for (const auto* inputs : {&graph.inputs(), &graph.optional_inputs()}) {
    for (const Graph::Input& input : *inputs) {
      require_utf8(input.name, path);
      for (const Dim& dim : input.shape.dims()) require_utf8(dim.name, path);
    }
  }
  for (const auto& [name, x] : graph.constants()) require_utf8(name, path);
  for (const auto& [name, x] : graph.parameters()) require_utf8(name, path);
  for (const Graph::Output& output : graph.outputs()) require_utf8(output.name, path);
  for (const Step& step : graph.steps()) {
    for (const std::string& name : step.outputs) require_utf8(name, path);
  }
}

}  // namespace

void write_graph(const std::string& path, const Graph& graph) {
  require_utf8_names(graph, path);
  const NamedTensors large = large_tensors(graph);
  // Through a link, the two files still lie together.
  const fs::path target = to_path(link_target(path));
  const std::string tensor_file = large.empty() ? "" : tensor_file_name(target, large);
  require_utf8(tensor_file, path);
  AtomicFile file("write_graph", path);
  file.write(GraphText(graph, tensor_file).json());
  if (!large.empty()) write_safetensors(fs::path(target).replace_filename(to_path(tensor_file)).string(), large);
  // Listed while the lock is held, so that the file of the next writer is not among them.
  const std::vector<fs::path> stale = stale_tensor_files(target, tensor_file);
  file.commit();
  std::error_code ignored;  // the graph is whole, and the next write tries again
  for (const fs::path& old : stale) fs::remove(old, ignored);
}

}  // namespace subgrad
