// Bare loops, compiled for this processor: what a workload would cost if it were only its memory traffic, or only its
// multiply-adds.

#include <omp.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "side.hpp"

namespace bench {
namespace {

#if defined(__AVX512F__)
constexpr int64_t vector_bytes = 64;
#elif defined(__AVX__)
constexpr int64_t vector_bytes = 32;
#else
constexpr int64_t vector_bytes = 16;
#endif
using Vector [[gnu::vector_size(vector_bytes)]] = float;

thread_local volatile float sink = 0;

/// Mapped memory on huge pages, in one equal part for each thread.
class Buffer {
 public:
  explicit Buffer(int64_t bytes) : vectors_((bytes / vector_bytes / threads + 8) / 8 * 8) {
    constexpr int64_t page = 2 << 20;
    const int64_t size = (part_bytes() * threads + page) / page * page;
    data_.reset(std::aligned_alloc(page, size));
    if (!data_) throw std::bad_alloc();
    madvise(data_.get(), size, MADV_HUGEPAGE);
    std::memset(data_.get(), 1, size);
  }

  Vector* part() const { return static_cast<Vector*>(data_.get()) + omp_get_thread_num() * vectors_; }
  int64_t part_vectors() const { return vectors_; }
  int64_t part_bytes() const { return vectors_ * vector_bytes; }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };
  int64_t vectors_;
  std::unique_ptr<void, Free> data_;
};

/// Some processors read memory faster as one stream, and others as eight. `machine_limits` finds out.
bool one_stream = false;

void read(const Buffer& x) {
  const Vector* const part = x.part();
  const int64_t length = x.part_vectors() / 8;
  const int64_t apart = one_stream ? 1 : length;
  const int64_t step = one_stream ? 8 : 1;
  Vector sums[8] = {};
  for (int64_t i = 0; i < length; ++i) {
    for (int stream = 0; stream < 8; ++stream) sums[stream] += part[stream * apart + i * step];
  }
  for (int stream = 1; stream < 8; ++stream) sums[0] += sums[stream];
  sink = sums[0][0];
}

void multiply_add(int64_t vectors) {
  constexpr int chains = 12;
  const Vector factor = Vector{} + (sink * 0 + 0.5F);
  Vector sums[chains];
  for (int chain = 0; chain < chains; ++chain) sums[chain] = factor + static_cast<float>(chain);
  for (int64_t i = 0; i < vectors; i += chains) {
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (int chain = 1; chain < chains; ++chain) sums[0] += sums[chain];
  sink = sums[0][0];
}

class PlainSide final : public LocalSide {
 public:
  explicit PlainSide(const Workload& workload)
      : op_(workload.op),
        x_((op_ == Op::decode ? llama_weights : product_of(workload.shapes[0])) * workload.item_bytes()),
        y_(x_.part_bytes() * threads),
        z_(x_.part_bytes() * threads) {
    if (op_ != Op::matmul) return;
    const Sizes& right = workload.shapes[1];
    const int64_t cols = right[right.size() - (workload.transposed[1] ? 2 : 1)];
    multiply_adds_ =
        product_of(workload.shapes[0]) * cols * std::max<int64_t>(workload.item_bytes(), 4) / vector_bytes / threads;
  }

  std::vector<Array> results() override { return {}; }

 private:
  void run(Pass pass) override {
#pragma omp parallel num_threads(threads)
    {
      if (op_ == Op::matmul) {
        multiply_add(multiply_adds_);
      } else if (op_ <= Op::mean || op_ == Op::decode) {
        read(x_);
      } else {
        std::memcpy(y_.part(), x_.part(), x_.part_bytes());
      }
      if (pass == Pass::both && (op_ == Op::sum || op_ == Op::mean)) {
        std::memset(z_.part(), 1, x_.part_bytes());
      } else if (pass == Pass::both) {
        std::memcpy(z_.part(), x_.part(), x_.part_bytes());
      }
    }
  }

  Op op_;
  Buffer x_;
  Buffer y_;
  Buffer z_;
  int64_t multiply_adds_ = 0;  // of whole vectors, for each thread
};

double best_seconds(const char* spec) {
  PlainSide side(parse_workload(spec));
  double best = side.seconds(Pass::forward, 1);
  for (int i = 0; i < 20; ++i) best = std::min(best, side.seconds(Pass::forward, 1));
  return best;
}

}  // namespace

std::unique_ptr<Side> plain_side(const Workload& workload) { return std::make_unique<PlainSide>(workload); }

std::string machine_limits() {
  constexpr double bytes = 4.0 * (1 << 26);
  const double as_eight = best_seconds("sum:67108864:all");
  one_stream = true;
  one_stream = best_seconds("sum:67108864:all") < as_eight;
  char line[128];
  std::snprintf(line, sizeof(line), "reads %.1f GB/s, copies %.1f GB/s, multiplies and adds %.0f GFLOP/s in float32",
                bytes / best_seconds("sum:67108864:all") / 1e9, bytes / best_seconds("cumsum:67108864:0") / 1e9,
                2.0 * (1 << 30) / best_seconds("matmul:1024x1024:1024x1024") / 1e9);
  return line;
}

}  // namespace bench
