// The data of finetune, whose lists of messages are also those of chat's history.

#include "../examples/language/training_data.hpp"
#include "harness.hpp"

using namespace subgrad;
using namespace examples;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const LlamaConfig config(".");
  const std::string path = fuzz::stored(data, size, size > 0 && data[0] == '{' ? "input.jsonl" : "input.txt");
  constexpr int64_t context = 128;
  return fuzz::may_refuse([&] {
    for (const std::vector<Tensor>& example : read_examples(path, ".", config, context)) {
      fuzz::require(example[0].numel() <= context && example[0].shape() == example[1].shape(),
                    "an example has the wrong length");
    }
  });
}
