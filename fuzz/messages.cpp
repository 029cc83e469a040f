// The engine protocol. An input is what the other program sends, or only the JSON of one message.

#include <subgrad/check/engines/engine_function.hpp>
#include <subgrad/check/engines/message.hpp>
#include <subgrad/core/base/system/descriptor.hpp>

#include "harness.hpp"

using namespace subgrad;
using namespace subgrad::detail;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const NamedTensors inputs{{"input/x", ones({2})}, {"input/n", ones({}, DType::int64)}};
  static const std::string reply =
      message_bytes(R"({"status": "ok"})", {{"output/0", ones({2})}, {"gradient/x", zeros({2})}});
  std::string bytes(fuzz::as_text(data, size));
  if (bytes.starts_with('{')) bytes = message_bytes(bytes, inputs);

  const Descriptor caller(fuzz::stored(bytes + reply + reply + reply), Opening::stream);
  fuzz::may_refuse([&] { serve_function_check(caller.number(), Descriptor::null_device().number()); });
  return fuzz::may_refuse([&] {
    while (const std::optional<Message> message = take_message(bytes)) {
      fuzz::may_refuse([&] { greeting_in(*message); });
      fuzz::may_refuse([&] { reply_in(*message); });
      for (const auto& [name, x] : message->tensors) fuzz::touch(x);
    }
  });
}
