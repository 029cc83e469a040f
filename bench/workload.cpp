#include <charconv>
#include <map>
#include <numeric>
#include <sstream>
#include <stdexcept>

#include "workload.hpp"

namespace bench {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::istringstream stream(text + separator);
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

Sizes parse_integers(const std::string& text, char separator) {
  Sizes values;
  for (const std::string& part : split(text, separator)) {
    const char* end = part.data() + part.size();
    const std::from_chars_result result = std::from_chars(part.data(), end, values.emplace_back());
    if (result.ec != std::errc() || result.ptr != end) {
      throw std::invalid_argument("'" + text + "' is not a list of integers joined by '" + separator + "'");
    }
  }
  return values;
}

Op parse_op(const std::string& name) {
  const std::map<std::string, Op> ops{{"max", Op::max},         {"min", Op::min},
                                      {"sum", Op::sum},         {"mean", Op::mean},
                                      {"cumsum", Op::cumsum},   {"reverse_cumsum", Op::reverse_cumsum},
                                      {"minimum", Op::minimum}, {"maximum", Op::maximum}};
  if (ops.contains(name)) return ops.at(name);
  std::string message = "'" + name + "' is none of the ops:";
  for (const auto& op : ops) message.append(" ").append(op.first);
  throw std::invalid_argument(message);
}

}  // namespace

Workload parse_workload(const std::string& spec) {
  const std::vector<std::string> fields = split(spec, ':');
  if (fields.size() != 3) throw std::invalid_argument("'" + spec + "' is not OP:SHAPE:AXES, as max:256x1024:1 is");

  Workload workload{spec, parse_op(fields[0]), {parse_integers(fields[1], 'x')}, {}};
  if (workload.op == Op::minimum || workload.op == Op::maximum) {
    workload.shapes.push_back(parse_integers(fields[2], 'x'));
  } else if (fields[2] == "all") {
    workload.axes.resize(workload.shapes[0].size());
    std::iota(workload.axes.begin(), workload.axes.end(), 0);
  } else {
    workload.axes = parse_integers(fields[2], ',');
  }
  if ((workload.op == Op::cumsum || workload.op == Op::reverse_cumsum) && workload.axes.size() != 1) {
    throw std::invalid_argument("'" + spec + "': a scan takes one axis");
  }
  return workload;
}

std::vector<Workload> standard_workloads() {
  constexpr const char* specs[] = {
      "max:16777216:all",          "max:256x1024:1",         "max:256x1024:0",
      "max:4096x4096:1",           "max:4096x4096:0",        "max:1048576x4:1",
      "max:1048576x4:0",           "max:32x64x32x32:0,2,3",  "max:32x1024x128:1",
      "mean:16777216:all",         "mean:256x1024:1",        "mean:4096x4096:0",
      "mean:32x64x32x32:0,2,3",    "mean:1048576x4:1",       "cumsum:16777216:0",
      "cumsum:256x1024:1",         "cumsum:4096x4096:0",     "cumsum:4096x192:1",
      "reverse_cumsum:4096x192:1", "minimum:1024x1024:1024",
  };
  std::vector<Workload> workloads;
  for (const char* spec : specs) workloads.push_back(parse_workload(spec));
  return workloads;
}

}  // namespace bench
