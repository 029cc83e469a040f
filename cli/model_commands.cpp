#include <subgrad/autograd/engine/label_text.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/io/npy.hpp>
#include <subgrad/io/paths.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "model_commands.hpp"
#include "onnx_support.hpp"

namespace subgrad::cli {
namespace {

using detail::fail;

/// The one place that knows the formats of models.
Graph load_model(const std::string& path, const GraphLimits& limits) {
  return detail::lower_case(path).ends_with(".onnx") ? load_onnx(path, limits) : read_graph(path, limits);
}

NamedTensors read_feeds(const std::vector<std::string>& inputs, const Graph& graph, Device device) {
  NamedTensors feeds;
  for (const std::string& input : inputs) {
    const size_t split = input.find('=');
    if (split == std::string::npos) fail<ValueError>("--input takes NAME=FILE.npy, not '", input, "'");
    const std::string name = input.substr(0, split);
    if (feeds.contains(name)) fail<ValueError>("--input ", name, " is given twice");
    const Tensor feed = read_npy(input.substr(split + 1));
    const auto is_bfloat16 = [&](const Graph::Input& port) {
      return port.name == name && port.dtype == DType::bfloat16;
    };
    // NumPy has no bfloat16, so float32 stands for it, here and in the outputs.
    const bool narrows = feed.dtype() == DType::float32 && (std::ranges::any_of(graph.inputs(), is_bfloat16) ||
                                                            std::ranges::any_of(graph.optional_inputs(), is_bfloat16));
    feeds.add(name, to(narrows ? cast(feed, DType::bfloat16) : feed, device));
  }
  return feeds;
}

/// A plain file name that no other output has: any other character is spelled `%XX`, and a long name is cut and
/// numbered.
std::string file_name_for(const std::string& output, size_t number) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  constexpr std::string_view digits = "0123456789ABCDEF";
  constexpr size_t longest = 200;
  std::string name;
  for (const char c : output) {
    const auto byte = static_cast<unsigned char>(c);
    const bool kept = plain.find(c) != std::string_view::npos && (c != '.' || !name.empty());
    name += kept ? std::string(1, c) : std::string{'%', digits[byte >> 4U], digits[byte & 15U]};
  }
  return (name.size() > longest ? name.substr(0, longest) + "~" + std::to_string(number) : name) + ".npy";
}

/// A view takes no memory in the run, but is written out in full.
void require_within(const NamedTensors& results, const RunLimits& limits) {
  detail::Tally written{{limits.run_bytes, "bytes", "RunLimits::run_bytes", "--max-run-bytes"}};
  for (const auto& [name, x] : results) {
    if (!written.admits(x.numel() * item_size(x.dtype()))) fail<ValueError>("the outputs are above ", written.limit);
  }
}

}  // namespace

ExitCode run_command(const RunArguments& arguments) {
  const Device device = detail::current_device;
  const DefaultDevice host{Device()};
  Graph graph = load_model(arguments.model, arguments.limits);
  if (!device.is_cpu()) graph = to(graph, device);
  const NamedTensors feeds = read_feeds(arguments.inputs, graph, device);
  const NoGrad untracked;
  const NamedTensors results = graph.run(feeds, arguments.fetches, arguments.run_limits);
  require_within(results, arguments.run_limits);

  const std::filesystem::path folder = detail::to_path(arguments.output_folder);
  std::error_code error;
  std::filesystem::create_directories(
      detail::to_path(detail::link_target((folder.has_filename() ? folder : folder.parent_path()).string())), error);
  if (error) fail<IoError>("the folder '", arguments.output_folder, "' cannot be made: ", error.message());
  size_t number = 0;
  for (const auto& [name, x] : results) {
    const std::string path = (folder / detail::to_path(file_name_for(name, number++))).string();
    write_npy(path, x.dtype() == DType::bfloat16 ? cast(x, DType::float32) : x);
    std::cout << detail::printable(name) << ": " << x.dtype() << x.shape() << " -> " << path << '\n';
  }
  return success;
}

ExitCode show_command(const ShowArguments& arguments) {
  const Graph graph = load_model(arguments.model, arguments.limits);
  if (arguments.dot) {
    std::cout << to_dot(graph);
  } else {
    std::cout << graph;
  }
  return success;
}

}  // namespace subgrad::cli
