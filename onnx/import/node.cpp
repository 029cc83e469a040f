#include <subgrad/io/tensor_file.hpp>
#include <subgrad/onnx/import/node.hpp>

namespace subgrad::detail::onnx {

Value Node::operator[](size_t input) const {
  if (!optional(input)) fail<IoError>("input ", input, " is missing");
  return inputs[input];
}

const ValueList& Node::all() const {
  for (size_t i = 0; i == 0 || i < inputs.size(); ++i) (*this)[i];
  return inputs;
}

const Attribute& Node::attribute(const char* name) const {
  const auto found = def.attrs.find(name);
  if (found == def.attrs.end()) fail<IoError>("the attribute \"", name, "\" is missing");
  return found->second;
}

std::string Node::choice(const char* name, std::string_view choices) const {
  if (!has(name)) return std::string(choices.substr(0, choices.find(' ')));
  const auto& word = get<std::string>(name);
  if (!is_among(word, choices)) unsupported("with ", name, " ", in_quotes(word));
  return word;
}

int64_t Node::positive(const char* name) const {
  const int64_t value = get<int64_t>(name);
  if (value < 1 || value > INT32_MAX) fail<IoError>("the attribute \"", name, "\" cannot be ", value);
  return value;
}

Value Node::moved(const char* name, int64_t since, size_t input) const {
  if (opset >= since) return optional(input);
  return has(name) ? integers(get<Ints>(name)) : Value();
}

Value Node::required(const char* name, int64_t since, size_t input) const {
  return opset >= since ? (*this)[input] : integers(get<Ints>(name));
}

}  // namespace subgrad::detail::onnx
