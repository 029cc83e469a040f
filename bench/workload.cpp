#include <charconv>
#include <map>
#include <numeric>
#include <regex>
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
  const std::map<std::string, Op> ops{{"max", Op::max},
                                      {"min", Op::min},
                                      {"sum", Op::sum},
                                      {"mean", Op::mean},
                                      {"cumsum", Op::cumsum},
                                      {"reverse_cumsum", Op::reverse_cumsum},
                                      {"minimum", Op::minimum},
                                      {"maximum", Op::maximum},
                                      {"matmul", Op::matmul},
                                      {"conv", Op::conv},
                                      {"attention", Op::attention},
                                      {"gelu", Op::gelu},
                                      {"segment_sum", Op::segment_sum},
                                      {"segment_max", Op::segment_max},
                                      {"stft", Op::stft},
                                      {"nearest", Op::nearest},
                                      {"bilinear", Op::bilinear},
                                      {"conv_transpose", Op::conv_transpose},
                                      {"einsum", Op::einsum},
                                      {"gaussian_process", Op::gaussian_process},
                                      {"per_example", Op::per_example},
                                      {"per_example_loop", Op::per_example_loop},
                                      {"chain", Op::chain},
                                      {"loss", Op::loss},
                                      {"ode", Op::ode},
                                      {"stencil", Op::stencil},
                                      {"chamfer", Op::chamfer},
                                      {"onnx", Op::onnx},
                                      {"mlp", Op::mlp},
                                      {"cnn", Op::cnn},
                                      {"transformer", Op::transformer},
                                      {"resnet18", Op::resnet18},
                                      {"mobilenet_v2", Op::mobilenet_v2},
                                      {"gpt2", Op::gpt2},
                                      {"lora", Op::lora},
                                      {"prompt", Op::prompt},
                                      {"decode", Op::decode}};
  if (ops.contains(name)) return ops.at(name);
  std::string message = "'" + name + "' is none of the ops:";
  for (const auto& op : ops) message.append(" ").append(op.first);
  throw std::invalid_argument(message);
}

}  // namespace

double Workload::result_bytes() const {
  Sizes shape = shapes[0];
  const auto rank = static_cast<int64_t>(shape.size());
  for (const int64_t axis : op <= Op::mean ? axes : Sizes()) shape[(axis + rank) % rank] = 1;
  return static_cast<double>(product_of(shape) * item_bytes());
}

Workload parse_workload(const std::string& spec) {
  const std::vector<std::string> fields = split(spec, ':');
  Workload workload{spec, parse_op(fields[0])};
  const bool has_one_shape = workload.is_published() || workload.op == Op::attention || workload.op == Op::gelu ||
                             workload.op == Op::gaussian_process || workload.is_per_example() ||
                             workload.op == Op::loss || workload.op == Op::chamfer;
  const size_t required = has_one_shape ? 2 : workload.is_model() ? 1 : 3;
  if (fields.size() != required && (required == 1 || fields.size() != required + 1)) {
    throw std::invalid_argument("'" + spec + "' has none of these forms:\n" + workload_forms);
  }
  if (required == 1) return workload;
  if (fields.size() > required) workload.dtype = fields.back();

  const auto add_operand = [&](const std::string& field) {
    const bool transposed = workload.op == Op::matmul && field.ends_with('t');
    workload.transposed.push_back(transposed);
    workload.shapes.push_back(parse_integers(field.substr(0, field.size() - (transposed ? 1 : 0)), 'x'));
  };
  for (const std::string& shape : split(fields[1], ',')) add_operand(shape);
  if (workload.shapes.size() > 1 && workload.op != Op::einsum)
    throw std::invalid_argument("'" + spec + "': only einsum takes a list of shapes");
  if (has_one_shape) {
    if ((workload.is_published() || workload.op == Op::gaussian_process) && workload.shapes[0].size() != 2)
      throw std::invalid_argument("'" + spec + "': a model takes two sizes");
    if (workload.is_per_example() && workload.shapes[0].size() < 3)
      throw std::invalid_argument("'" + spec + "': an MLP takes a batch and two widths or more");
    workload.shapes = std::vector(workload.op == Op::attention ? 3 : workload.is_light() ? 2 : 1, workload.shapes[0]);
  } else if (workload.op == Op::onnx) {
    if (!std::regex_match(fields[2], std::regex(R"([\w./-]+)")))
      throw std::invalid_argument("'" + spec + "': the path of a model may have letters, digits and _ . / -");
    workload.model = fields[2];
  } else if (workload.op == Op::einsum) {
    if (!std::regex_match(fields[2], std::regex("[a-z,]+=[a-z]*")))
      throw std::invalid_argument("'" + spec + "': an equation has the form ij,jk=ik");
    workload.equation = std::regex_replace(fields[2], std::regex("="), "->");
  } else if (workload.op == Op::conv || workload.op == Op::conv_transpose) {
    const std::vector<std::string> parts = split(fields[2], 's');
    add_operand(parts[0]);
    if (parts.size() > 1) workload.stride = parse_integers(parts[1], ',').front();
  } else if (workload.op == Op::chain || workload.is_special() || workload.is_light()) {
    if (workload.op == Op::chain || workload.op == Op::ode) workload.shapes = std::vector(3, workload.shapes[0]);
    workload.length = parse_integers(fields[2], ',').front();
  } else if (workload.op >= Op::minimum) {
    add_operand(fields[2]);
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

}  // namespace bench
