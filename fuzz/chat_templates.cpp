#include "../examples/language/chat_format.hpp"
#include "harness.hpp"

using namespace subgrad;
using namespace examples;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Tokenizer tokenizer("tokenizer.json");
  fuzz::stored(data, size, "chat_template.jinja");
  return fuzz::may_refuse([] {
    for (const int64_t token : ChatFormat(".", tokenizer).encode({{"user", "a"}, {"assistant", ""}}, true).tokens)
      fuzz::require(token >= 0 && token < tokenizer.size(), "a token is outside the vocabulary");
  });
}
