// Random chains of right ops, at inputs rich in ties, must all pass.

#include "check/gradcheck/support.hpp"

namespace subgrad::test {
namespace {

using T = const Tensor&;

struct Choices {
  int64_t axis;
  bool flag;
  Ties ties;
  double weight;
};
using C = const Choices&;

struct Link {
  const char* name;
  Tensor (*apply)(T x, T y, C c);
};

// Each gives a tensor of rank 2 that broadcasts with the others.
const Link links[] = {
    {"add", [](T x, T y, C) { return x + y; }},
    {"sub", [](T x, T y, C) { return x - y; }},
    {"mul", [](T x, T y, C) { return x * y; }},
    {"div", [](T x, T y, C) { return x / (1 + y * y); }},
    {"scale", [](T x, T, C c) { return x * c.weight; }},
    {"shift", [](T x, T, C c) { return x + c.weight; }},
    {"minimum", [](T x, T y, C c) { return minimum(x, y, {.ties = c.ties}); }},
    {"maximum", [](T x, T y, C c) { return maximum(x, y, {.ties = c.ties}); }},
    {"relu", [](T x, T, C) { return relu(x); }},
    {"leaky_relu", [](T x, T, C) { return leaky_relu(x); }},
    {"abs", [](T x, T, C) { return abs(x); }},
    {"clamp", [](T x, T, C) { return clamp(x, {.min = -1, .max = 1}); }},
    {"sin", [](T x, T, C) { return sin(x); }},
    {"tanh", [](T x, T, C) { return tanh(x / 4); }},
    {"softmax", [](T x, T, C c) { return softmax(sin(x), c.axis); }},
    {"flip", [](T x, T, C c) { return flip(x, c.axis); }},
    {"sort", [](T x, T, C c) { return sort(x, c.axis, {.descending = c.flag}).values; }},
    {"reduce_min", [](T x, T, C c) { return reduce_min(x, c.axis, {.keepdims = true, .ties = c.ties}); }},
    {"reduce_max", [](T x, T, C c) { return reduce_max(x, all_axes, {.keepdims = true, .ties = c.ties}); }},
    {"mean", [](T x, T, C c) { return mean(x, c.axis, {.keepdims = true}); }},
    {"prod", [](T x, T, C c) { return prod(x, c.axis, {.keepdims = true}); }},
    {"norm", [](T x, T, C c) { return norm(x, c.axis, {.keepdims = true}); }},
    {"cumsum", [](T x, T, C c) { return cumsum(x, c.axis, {.exclusive = c.flag}); }},
    {"cummin", [](T x, T, C c) { return cummin(x, c.axis, {.reverse = c.flag, .ties = c.ties}); }},
    {"cummax", [](T x, T, C c) { return cummax(x, c.axis, {.reverse = c.flag, .ties = c.ties}); }},
};

/// Each link takes the result before it and any earlier value.
struct Chain {
  struct Use {
    const Link* link;
    int64_t other;
    Choices choices;
  };

  explicit Chain(uint64_t seed) {
    Draw draw(seed);
    const Shape shape{draw.between(1, 3), draw.between(2, 4)};
    inputs = {draw.tensor(shape, DType::float64, Fill::ties), draw.tensor(shape, DType::float32, Fill::ties)};
    for (int64_t depth = draw.between(2, 6); std::ssize(uses) < depth;) {
      const Use& use = uses.emplace_back(Use{&links[draw.between(0, std::ssize(links) - 1)],
                                             draw.between(0, std::ssize(uses) + 1),
                                             {draw.between(0, 1), draw.coin(), tie_rules[draw.between(0, 2)],
                                              draw.one_of(std::array{-2.0, -1.0, 0.5, 1.0})}});
      description += std::string(use.link->name) + " ";
    }
  }

  Tensor operator()(Tensors values) const {
    for (const Use& use : uses) values.push_back(use.link->apply(values.back(), values[use.other], use.choices));
    return values.back();
  }

  Tensors inputs;
  std::vector<Use> uses;
  std::string description;
};

void require_no_false_alarm(uint64_t first_seed, uint64_t count) {
  std::map<GradVerdict, uint64_t> verdicts;
  for (uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
    const Chain chain(seed);
    const GradcheckReport report = gradcheck(chain, chain.inputs, {.seed = seed});
    CAPTURE(seed, chain.description);
    if (report.verdict != GradVerdict::too_noisy) CHECK_THAT(report, Passes());
    ++verdicts[report.verdict];
  }
  // A gradient can be a steady rounding error, which nothing tells from a slope that noise hides.
  CHECK(verdicts[GradVerdict::too_noisy] <= count / 2000);
  // The chains must reach every stage, or they show nothing about it.
  CHECK(verdicts[GradVerdict::subgradient] > count / 4);
  CHECK(verdicts[GradVerdict::right_op_by_op] > count / 200);
}

TEST_CASE("1,000 random compositions give no false alarm") { require_no_false_alarm(0, 1000); }

TEST_CASE("a probe on several kinks at once is no wrong gradient, and a steep stretch no jump") {
  for (const uint64_t seed : {6844, 2415}) {
    const Chain chain(seed);
    CHECK_THAT(gradcheck(chain, chain.inputs, {.seed = seed}), Passes());
  }
}

TEST_CASE("10,000 more compositions give no false alarm", "[.long]") { require_no_false_alarm(20000, 10000); }

}  // namespace
}  // namespace subgrad::test
