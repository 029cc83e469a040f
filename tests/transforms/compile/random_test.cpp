// Random chains of the ops that fuse, of views and of writes in place. Their values are small whole numbers, so the
// forward pass is exact in any order and is full of ties. SUBGRAD_PROGRAMS=5000 runs more seeds.

#include <subgrad/catch2.hpp>
#include <subgrad/check/fuzz.hpp>

#include <random>

#include "core/kernels/gpu/support.hpp"
#include "transforms/compile/support.hpp"

namespace subgrad::test {
namespace {

class Chain {
 public:
  Chain(uint64_t seed, Tensors inputs) : random_(seed), pool_(std::move(inputs)) {}

  /// A few of its values.
  Tensors run() && {
    const int64_t first = std::ssize(pool_);
    for (int64_t steps = 3 + below(22); steps > 0; --steps) pool_.push_back(next());
    Tensors results{pool_.back()};
    for (int64_t more = below(3); more > 0; --more) results.push_back(pool_[first + below(std::ssize(pool_) - first)]);
    return results;
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  Tensor pick() { return pool_[below(3) > 0 ? pool_.size() - 1 - below(3) : below(std::ssize(pool_))]; }
  static Tensor bounded(const Tensor& x) { return clamp(x, -6, 6); }

  Tensor view(const Tensor& x) {
    if (x.rank() == 0) return unsqueeze(x, 0);
    const int64_t axis = below(x.rank());
    const int64_t size = x.size(axis);
    const int64_t start = below(std::min<int64_t>(size, 3));
    switch (below(6)) {
      case 0:
        return transpose(x, axis, below(x.rank()));
      case 1:
        return flip(x, axis);
      case 2:
        return slice(x, axis, start, {}, 1 + below(2));
      case 3:
        return slice(x, axis, 0, size - start);
      case 4:
        return reshape(x, {-1, size});
      default:
        return x.rank() < 4 ? unsqueeze(x, axis) : x[below(x.size(0))];
    }
  }

  /// A tensor that broadcasts with `x`.
  Tensor partner(const Tensor& x) {
    for (int tries = 0; tries < 8; ++tries) {
      Tensor y = below(2) == 0 ? pick() : view(pick());
      bool fits = y.rank() <= 4;
      int64_t count = 1;
      for (int64_t back = 1; back <= std::max(x.rank(), y.rank()); ++back) {
        const int64_t a = back <= x.rank() ? x.size(-back) : 1;
        const int64_t b = back <= y.rank() ? y.size(-back) : 1;
        fits = fits && (a == b || a == 1 || b == 1);
        count *= std::max(a, b);
      }
      if (fits && count <= std::max<int64_t>(4 * pool_[0].numel(), 2000)) return y;
    }
    return x.rank() > 0 ? flip(x, below(x.rank())) : x;
  }

  Axes axes_of(const Tensor& x) {
    std::vector<int64_t> axes;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (below(2) == 0) axes.push_back(axis);
    }
    return axes;
  }

  /// A copy of `x` that is written to between its uses.
  Tensor rewritten(const Tensor& x) {
    const NoGrad no_grad;
    const Tensor y = clone(x);
    const Tensor before = y * 2;
    for (int64_t writes = 1 + below(3); writes > 0 && x.rank() > 0; --writes) {
      const int64_t axis = below(x.rank());
      const int64_t count = 1 + below(x.size(axis));
      const auto part = [&](const Tensor& whole) {
        const int64_t start = below(x.size(axis) - count + 1);
        return slice(whole, axis, start, start + count);
      };
      const Tensor target = part(y);
      const Tensor source = part(below(2) == 0 ? y : before);
      below(2) == 0 ? assign(target, below(2) == 0 ? source : source - 1) : add_in_place(target, source);
    }
    return bounded(y - before);
  }

  Tensor outer_products(const Tensor& x) {
    const Tensor points = reshape(x, {-1, x.size(-1)});
    return reduce_min(bounded(matmul(points, transpose(flip(points, 0)))), below(2));
  }

  Tensor next() {
    const Tensor x = pick();
    const Tensor y = partner(x);
    const int64_t axis = x.rank() > 0 ? below(x.rank()) : 0;
    const bool keeps = below(2) == 0;
    switch (below(x.rank() > 0 ? 21 : 13)) {
      case 0:
        return bounded(x + y);
      case 1:
        return bounded(x * y);
      case 2:
        return bounded(square(x - y));
      case 3:
        return maximum(x, y);
      case 4:
        return where(x < y, -x, y);
      case 5:
        return abs(x) - 1;
      case 6:
        return view(x);
      case 7:
        return contiguous(view(x));
      case 8:
        return bounded(sum(x, axes_of(x), {.keepdims = keeps}));
      case 9:
        return reduce_min(x + y, axes_of(x), {.keepdims = keeps});
      case 10:
        return reduce_max(x, axes_of(x), {.keepdims = keeps, .ties = static_cast<Ties>(below(4))});
      case 11:
        return x + cast(cast(detach(y), below(2) == 0 ? DType::int8 : DType::bfloat16), x.dtype());
      case 12:
        return bounded(x + rewritten(y));
      case 13:
        return x.numel() < 4 * pool_[0].numel() ? concat({x, -flip(x, axis)}, axis) : x;
      case 14:
        return pad(relu(x), Ints::filled(x.rank(), below(2)), Ints::filled(x.rank(), keeps ? 1 : 0));
      case 15:
        return bounded(cumsum(x, axis));
      case 16:
        return x.size(-1) <= 64 ? relu(bounded(matmul(x, eye(x.size(-1), x.dtype()) - 1) + x)) : x;
      case 17:
        return x + remainder(argmax(x, axis, {.keepdims = true}), 3);
      case 18:
        return x.numel() <= 400 ? outer_products(x) : x;
      case 19:
        return x + remainder(round(square(norm(detach(x), axis, {.keepdims = true}))), 2);
      default:
        return x.size(axis) > 2 ? bounded(slice(x, axis, 2) + slice(x, axis, 0, -2) - slice(x, axis, 1, -1)) : x;
    }
  }

  std::mt19937_64 random_;
  Tensors pool_;
};

uint64_t count_of_seeds(uint64_t usual) {
  const char* const given = std::getenv("SUBGRAD_PROGRAMS");
  return given != nullptr ? std::stoull(given) : usual;
}

Tensors draw_inputs(uint64_t seed, int64_t length, Device on) {
  const int64_t rows = 1 + static_cast<int64_t>(seed * 7 % length);
  const int64_t cols = 1 + static_cast<int64_t>(seed * 13 % length);
  const int64_t depth = 1 + static_cast<int64_t>(seed % 5);
  const DType dtype = seed % 3 == 0 ? DType::float64 : DType::float32;
  Tensors inputs;
  for (const Shape& shape : {Shape{rows, cols, depth}, Shape{rows, 1, depth}, Shape{cols, depth}, Shape{rows, cols}})
    inputs.push_back(variable(to(randint(-3, 4, shape, dtype), on)));
  return inputs;
}

/// The results, and the gradients of the sum of their sums.
Tensors with_gradients(Tensors results, const Tensors& inputs) {
  Tensor total = sum(inputs[0]) * 0;
  for (const Tensor& y : results) total = total + sum(y);
  for (const Tensor& gradient : grad(total, inputs)) results.push_back(gradient);
  for (Tensor& y : results) y = detach(y);
  return results;
}

/// With the gradients taken inside for even seeds, and from outside for odd ones.
void check_chain(uint64_t seed, int64_t length, Device on = {}) {
  CAPTURE(seed, length);
  const auto forward = [&](const Tensors& x) { return Chain(seed, x).run(); };
  const auto both = [&](const Tensors& x) { return with_gradients(forward(x), x); };
  const Compiled plan = compile([&](const Tensors& x) { return seed % 2 == 0 ? both(x) : forward(x); });
  manual_seed(seed);
  const DefaultDevice chosen(on);
  for (int call = 0; call < 2; ++call) {
    const Tensors inputs = draw_inputs(seed, length, on);
    const Tensors results = seed % 2 == 0 ? plan(inputs) : with_gradients(plan(inputs), inputs);
    const Tensors expected = both(inputs);
    // A gradient may be a sum that cancels.
    double largest = 1;
    for (const Tensor& y : expected) largest = std::max(largest, reduce_max(abs(y)).item<double>());
    if (const Verdict verdict = agree(results, expected, std::min(1e-5 * largest, 0.02)); !verdict)
      FAIL_CHECK(verdict << '\n' << plan.plan());
  }
  CHECK(plan.captures() == 1);
}

TEST_CASE("random chains give the eager results and gradients") {
  for (uint64_t seed = 0; seed < count_of_seeds(300); ++seed) check_chain(seed, 9);
}

TEST_CASE("random chains do so on the paths of large arrays") {
  const AsIfLarge lowered;
  for (uint64_t seed = 0; seed < count_of_seeds(300); ++seed) check_chain(seed, seed % 4 < 2 ? 9 : 40);
}

TEST_CASE("random chains of many tiles do so on each instruction set") {
  on_each_isa([] {
    for (uint64_t seed = 0; seed < count_of_seeds(300) / 20; ++seed) check_chain(seed + 1000, 331);
  });
}

TEST_CASE("random chains do so on a device", "[.][compile_on_device]") {
  for (uint64_t seed = 0; seed < count_of_seeds(6); ++seed) {
    std::optional<AsIfLarge> lowered;
    if (seed % 4 >= 2) lowered.emplace();
    check_chain(seed, seed % 5 == 4 ? 181 : 9, device());
  }
}

TEST_CASE("the fuzzer finds no fault in plans, on the paths of large arrays too") {
  CompiledEngine engine;
  const auto cases = static_cast<int64_t>(10 * count_of_seeds(300));
  CHECK_THAT(fuzz(engine, {.cases = cases, .seconds = 1e6}), Passes());
  const AsIfLarge lowered;
  CHECK_THAT(fuzz(engine, {.cases = cases, .seconds = 1e6, .seed = 1}), Passes());
}

}  // namespace
}  // namespace subgrad::test
