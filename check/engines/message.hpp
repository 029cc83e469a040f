#pragma once

// The messages of docs/engine-protocol.md.

#include <subgrad/check/engine.hpp>
#include <subgrad/graph/json.hpp>

namespace subgrad::detail {

struct Message {
  JsonDocument document;
  NamedTensors tensors;

  JsonValue json() const { return document.root(); }
};

std::string message_bytes(const std::string& json, const NamedTensors& tensors = {});

/// Takes the first message off `bytes`, or nothing if it is not whole yet. Bytes that cannot become one are an
/// `IoError`.
std::optional<Message> take_message(std::string& bytes);

struct Greeting {
  EngineInfo info;
  bool takes_onnx = false;
};

/// An engine's first message. One that reports an error, or is no greeting, is an `IoError`.
Greeting greeting_in(const Message& message);

/// With the bytes of an ONNX model, unless that is empty.
std::string request_bytes(const EngineRequest& request, std::string_view model = {});

/// Throws what the engine reported: `UnsupportedError`, or an `Error`. A message that is no reply is an `EngineFault`.
EngineReply reply_in(const Message& message);

/// The strings of a list.
std::vector<std::string> strings_in(JsonValue list);

}  // namespace subgrad::detail
