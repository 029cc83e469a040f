#include "../examples/language/tokenizer.hpp"
#include "harness.hpp"

using namespace subgrad;
using namespace examples;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::may_refuse([&] {
    const Tokenizer tokenizer(fuzz::stored(data, size));
    for (const char* text : {"", "<s>ab abab's  12\n\ncaf\xc3\xa9 \xf0\x9f\x99\x82<s><t>"}) {
      for (const int64_t token : tokenizer.encode(text))
        fuzz::require(token >= 0 && token < tokenizer.size(), "a token is outside the vocabulary");
      tokenizer.encode_plain(text);
    }
  });
}
