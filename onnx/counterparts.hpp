#pragma once

// The element-wise ops that are one of ONNX's under another name, for both directions.

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace subgrad::detail::onnx {

struct Counterpart {
  const char* ours;
  const char* theirs;
};

/// Functions of one tensor. A line here is all that the import and the export need.
inline constexpr Counterpart plain_functions[] = {{"abs", "Abs"},
                                                  {"neg", "Neg"},
                                                  {"sign", "Sign"},
                                                  {"sqrt", "Sqrt"},
                                                  {"reciprocal", "Reciprocal"},
                                                  {"exp", "Exp"},
                                                  {"log", "Log"},
                                                  {"sin", "Sin"},
                                                  {"cos", "Cos"},
                                                  {"asin", "Asin"},
                                                  {"acos", "Acos"},
                                                  {"atan", "Atan"},
                                                  {"tanh", "Tanh"},
                                                  {"erf", "Erf"},
                                                  {"relu", "Relu"},
                                                  {"sigmoid", "Sigmoid"},
                                                  {"softplus", "Softplus"},
                                                  {"tan", "Tan"},
                                                  {"sinh", "Sinh"},
                                                  {"cosh", "Cosh"},
                                                  {"asinh", "Asinh"},
                                                  {"acosh", "Acosh"},
                                                  {"atanh", "Atanh"},
                                                  {"softsign", "Softsign"},
                                                  {"hardswish", "HardSwish"}};

/// Those that need more than the name, such as a cast or a rule of broadcasting.
inline constexpr Counterpart other_counterparts[] = {{"floor", "Floor"},     {"ceil", "Ceil"},
                                                     {"round", "Round"},     {"isnan", "IsNaN"},
                                                     {"add", "Add"},         {"sub", "Sub"},
                                                     {"mul", "Mul"},         {"div", "Div"},
                                                     {"pow", "Pow"},         {"minimum", "Min"},
                                                     {"maximum", "Max"},     {"equal", "Equal"},
                                                     {"less", "Less"},       {"less_equal", "LessOrEqual"},
                                                     {"greater", "Greater"}, {"greater_equal", "GreaterOrEqual"},
                                                     {"logical_and", "And"}, {"logical_or", "Or"},
                                                     {"logical_not", "Not"}};

/// By either of its names, which must be in one of the lists.
inline const Counterpart& counterpart(std::string_view name) {
  using List = std::span<const Counterpart>;
  for (const List list : {List(plain_functions), List(other_counterparts)}) {
    for (const Counterpart& op : list) {
      if (name == op.ours || name == op.theirs) return op;
    }
  }
  throw std::logic_error(std::string(name) + " is in no list of counterparts");
}

}  // namespace subgrad::detail::onnx
