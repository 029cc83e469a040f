#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/language/sampling.hpp>
#include <subgrad/train/settings.hpp>

namespace subgrad {

using namespace detail;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

void check_sampling(const char* caller, const Tensor& logits, const SamplingOptions& options) {
  const SettingsOf check(caller);
  check.not_negative("temperature", options.temperature);
  check.at_least("top_k", options.top_k.value_or(1), 1);
  check.probability("top_p", options.top_p);
  if (!is_floating(logits.dtype())) fail<DTypeError>(caller, ": the logits must be floating, not ", logits.dtype());
  if (logits.rank() == 0 || logits.size(-1) == 0)
    fail<ShapeError>(caller, ": logits of shape ", logits.shape(), " have no token");
}

}  // namespace

Tensor filter_logits(const Tensor& logits, const SamplingOptions& options) {
  check_sampling("filter_logits", logits, options);
  const DefaultDevice device(logits.device());
  const int64_t tokens = logits.size(-1);
  Tensor x = widened(logits);
  if (options.temperature == 0) return where(arange(tokens) == argmax(x, -1, {.keepdims = true}), x, -infinity);
  x = x / std::max<double>(options.temperature, std::numeric_limits<float>::min());
  const int64_t most = std::min(options.top_k.value_or(tokens), tokens);
  if (most == tokens && options.top_p == 1) return x;

  const Tensor best = topk(detach(x), most).values;
  Tensor least = slice(best, -1, -1);
  if (options.top_p < 1) {
    const Tensor total = logsumexp(where(x < least, -infinity, detach(x)), -1, {.keepdims = true});
    const Tensor before = cumsum(exp(best - total), -1, {.exclusive = true});
    least = reduce_min(where(before < options.top_p, best, slice(best, -1, 0, 1)), -1, {.keepdims = true});
  }
  return where(x < least, -infinity, x);
}

Tensor sample_tokens(const Tensor& logits, const SamplingOptions& options) {
  check_sampling("sample_tokens", logits, options);
  if (options.temperature == 0) return argmax(logits, -1);
  const ErrorName name("sample_tokens");
  // With the largest at 0, a tiny temperature overflows nothing.
  const Tensor x = widened(detach(logits));
  return squeeze(multinomial(softmax(filter_logits(x - reduce_max(x, -1, {.keepdims = true}), options)), 1), -1);
}

}  // namespace subgrad
