#include <subgrad/check/engines/faults.hpp>
#include <subgrad/check/engines/message.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/step_json.hpp>
#include <subgrad/io/safetensors_header.hpp>

#include <algorithm>
#include <sstream>

namespace subgrad::detail {
namespace {

constexpr int64_t protocol_version = 1;
constexpr std::string_view opening = "subgrad ";
constexpr size_t longest_line = 64;
constexpr int64_t most_json_bytes = int64_t{16} << 20;
constexpr int64_t most_tensor_bytes = int64_t{3} << 30;

/// One integer stands for a list of one.
std::string value_json(const AttrSpec& spec, const Attrs& attrs) {
  if (!attrs.has(spec.name)) return "null";
  return attr_to_json(spec.kind == AttrSpec::Kind::integers ? attrs.integers(spec.name) : *attrs.find(spec.name));
}

bool is_default(const AttrSpec& spec, const Attrs& attrs, const Attrs& defaults) {
  if (spec.kind == AttrSpec::Kind::number && spec.fallback) return attrs.real(spec.name) == defaults.real(spec.name);
  return value_json(spec, attrs) == value_json(spec, defaults);
}

std::string spelled_out(Step step) {
  const OpRow& row = step_op(step.op);
  step.inputs.resize(std::max(step.inputs.size(), row.inputs.size()));
  const Attrs given = with_defaults(row, step.attrs);
  const Attrs defaults = with_defaults(row, {});
  std::string attrs;
  std::vector<std::string> changed;
  for (const AttrSpec& spec : row.attrs) {
    append_item(attrs, text(json_string(spec.name), ": ", value_json(spec, given)));
    if (!is_default(spec, given, defaults)) changed.emplace_back(spec.name);
  }
  return text(R"({"op": )", json_string(step.op), R"(, "inputs": )", json_strings(step.inputs), R"(, "outputs": )",
              json_strings(step.outputs), R"(, "attrs": {)", attrs, R"(}, "changed": )", json_strings(changed), '}');
}

}  // namespace

std::string message_bytes(const std::string& json, const NamedTensors& tensors) {
  const std::string data = tensors.empty() ? "" : safetensors_bytes(tensors);
  return text(opening, protocol_version, ' ', json.size(), ' ', data.size(), '\n', json).append(data);
}

std::optional<Message> take_message(std::string& bytes) {
  const std::string_view start = std::string_view(bytes).substr(0, longest_line);
  const size_t line_end = start.find('\n');
  const auto refuse = [&] { throw IoError(text("a message cannot start with ", in_quotes(start))); };
  if (!opening.starts_with(start.substr(0, opening.size()))) refuse();
  if (line_end == std::string_view::npos) {
    if (start.size() == longest_line) refuse();
    return std::nullopt;
  }
  std::istringstream line(bytes.substr(opening.size(), line_end - opening.size()));
  line.imbue(std::locale::classic());
  int64_t version = 0;
  int64_t json_size = 0;
  int64_t data_size = 0;
  if (line >> version && version != protocol_version) {
    throw IoError(text("the message is of version ", version, ", and this subgrad speaks version ", protocol_version));
  }
  if (!(line >> json_size >> data_size) || !(line >> std::ws).eof() || json_size < 0 || data_size < 0) refuse();
  if (json_size > most_json_bytes || data_size > most_tensor_bytes) {
    throw IoError(
        text("a message may have 16 MiB of JSON and 3 GiB of tensors, not ", json_size, " and ", data_size, " bytes"));
  }
  const std::string_view rest = std::string_view(bytes).substr(line_end + 1);
  if (std::ssize(rest) < json_size + data_size) return std::nullopt;
  Message message{JsonDocument(rest.substr(0, json_size)), {}};
  if (data_size > 0) message.tensors = parse_safetensors("the message", rest.substr(json_size, data_size));
  bytes.erase(0, line_end + 1 + json_size + data_size);
  return message;
}

Greeting greeting_in(const Message& message) {
  const JsonValue json = message.json();
  if (const auto error = json.find("error")) throw IoError(error->string());
  Greeting greeting{{json.at("name").string()}};
  if (const auto version = json.find("version")) greeting.info.version = version->string();
  if (const auto ops = json.find("ops")) greeting.info.ops = strings_in(*ops);
  if (const auto gradients = json.find("gradients")) greeting.info.gradients = gradients->flag();
  if (const auto onnx = json.find("onnx")) greeting.takes_onnx = onnx->flag();
  return greeting;
}

std::string request_bytes(const EngineRequest& request, std::string_view model) {
  NamedTensors tensors;
  tensors.add_all(request.inputs, "input/");
  tensors.add_all(request.grad_outputs, "grad_output/");
  if (!model.empty()) tensors.add("onnx", tensor_from(model.data(), model.size(), DType::uint8, {std::ssize(model)}));
  std::string steps;
  for (const Step& step : request.steps) append_item(steps, spelled_out(step));
  return message_bytes(
      text(R"({"inputs": )", json_strings(request.inputs.names()), R"(, "steps": [)", steps, R"(], "outputs": )",
           json_strings(request.outputs), R"(, "grad_outputs": )", json_strings(request.grad_outputs.names()),
           R"(, "gradients": )", json_strings(request.gradients), '}'),
      tensors);
}

EngineReply reply_in(const Message& message) {
  std::string status;
  std::string words;
  try {
    status = message.json().at("status").one_of({"ok", "unsupported", "error"}, "status");
    if (const auto given = message.json().find("message")) words = given->string();
  } catch (const IoError& error) {
    throw EngineFault("garbage", text("the engine sent garbage: ", error.what()));
  }
  if (status == "unsupported") throw UnsupportedError(words);
  if (status == "error") throw Error(words);
  return {message.tensors.under("output/"), message.tensors.under("gradient/")};
}

std::vector<std::string> strings_in(JsonValue list) {
  std::vector<std::string> strings(list.size());
  for (size_t i = 0; i < strings.size(); ++i) strings[i] = list[i].string();
  return strings;
}

}  // namespace subgrad::detail
