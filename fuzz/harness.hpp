#pragma once

// What the fuzzers share. A reader may throw `sg::Error`; anything else that comes out ends the program, as a finding.

#include <subgrad/check/replay.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/graph.hpp>
#include <subgrad/ops/shape/creation.hpp>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <string_view>

namespace fuzz {

using namespace subgrad;

inline constexpr int64_t most_bytes = 1 << 22;
inline constexpr CaseLimits case_limits{.elements = 1 << 14, .case_bytes = most_bytes, .work = 1 << 23};

/// Running a case turns whatever it throws into a message, so there a foreign exception shows only by these words.
inline constexpr std::string_view foreign = "internal error";
/// Messages quote the input, and libFuzzer learns the words that we look for.
inline bool input_says_foreign = false;

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// Writes the input into the working folder, where fuzz/run.sh has put the files that it may refer to.
inline std::string stored(std::string_view bytes, const char* name = "input") {
  input_says_foreign = bytes.find(foreign) != std::string_view::npos;
  std::remove(name);  // to write over a file makes some file systems wait for the disk
  std::ofstream(name, std::ios::binary) << bytes;
  return name;
}
inline std::string stored(const uint8_t* data, size_t size, const char* name = "input") {
  return stored(as_text(data, size), name);
}

/// Ends the program, as a finding, unless `holds`.
inline void require(bool holds, std::string_view otherwise) {
  if (holds) return;
  std::cerr << otherwise << '\n';
  std::abort();
}

inline void require_ours(std::string_view message) {
  require(input_says_foreign || message.find(foreign) == std::string_view::npos, message);
}

/// Runs `read`, and returns what libFuzzer expects.
template <class F>
int may_refuse(F read) {
  try {
    read();
  } catch (const Error& error) {
    require_ours(error.what());
  }
  return 0;
}

/// Reads every element, so that the sanitizers see a tensor that its storage does not cover.
inline void touch(const Tensor& x) { detail::copy_of(x, DType::float64); }

/// Lists the graph, draws it, and runs it on ones, with 2 for each free size.
inline void use(const Graph& graph) {
  std::ostringstream() << graph << to_dot(graph);
  NamedTensors feeds;
  for (const Graph::Input& input : graph.inputs()) {
    Shape shape;
    for (const Dim& dim : input.shape.dims()) shape.push_back(dim.is_free() ? 2 : dim.size);
    if (numel(shape) > case_limits.elements) return;
    feeds.add(input.name, ones(shape, input.dtype));
  }
  for (const auto& [name, x] : graph.run(feeds, {}, {case_limits.elements, most_bytes, case_limits.work})) touch(x);
}

}  // namespace fuzz
