// An input is read as the config of a Llama, of its adapter and of a ResNet, beside the weights of the tiny Llama.

#include <subgrad/core/base/budget.hpp>

#include "../examples/language/adapter.hpp"
#include "../examples/resnet_model.hpp"
#include "harness.hpp"

using namespace subgrad;
using namespace examples;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::stored(data, size, "config.json");
  fuzz::stored(data, size, "generation_config.json");
  fuzz::stored(data, size, "adapter/adapter_config.json");
  detail::Budget budget({{}, {fuzz::most_bytes}, {int64_t{1} << 26}});
  fuzz::may_refuse([] { ResNetConfig(".").json(); });
  fuzz::may_refuse([] {
    // The outline of a model of many layers takes long.
    if (LlamaConfig(".").layers <= 4)
      load_llama(".", DType::float32, Device()).states(tensor({{int64_t{1}, int64_t{2}}}));
  });
  if (fuzz::as_text(data, size).find("lora_alpha") == std::string_view::npos) return 0;
  return fuzz::may_refuse([] {
    Llama model = load_llama("model", DType::float32, Device());
    load_adapter(model, "adapter");
  });
}
