#pragma once

#include <subgrad/transforms/compile/passes.hpp>
#include <subgrad/transforms/compile/program.hpp>

namespace subgrad::detail::plans {

/// While a function is captured, its random draws get this seed, and positions from 0 on.
inline constexpr uint64_t captured_seed = 0x8f1d'c0de'5eed'a7b3;

/// A program with its memory, ready to run. One thread may use it at a time.
class Executable {
 public:
  explicit Executable(Program program);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable() = default;

  const Program& program() const { return program_; }
  std::span<const Step> steps_of(Section section) const;
  int64_t held_bytes() const { return held_bytes_; }

  /// Frees its temporaries and its packed weights, unless they are small. The next run makes them again.
  void release_memory();

  /// The inputs and results that are bound, until it ends.
  class Run {
   public:
    explicit Run(Executable& executable) : executable_(executable) {}
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run();

    /// Puts the buffer of `operand` where that operand is `x`.
    void bind(const Operand& operand, const Tensor& x) const;
    /// Allocates the results of a section, and runs it. The captured draws start at `draws`.
    void run(Section section, RandomState draws = {}) const;
    /// Untracked; undefined for an operand that is left out.
    Tensor tensor(const Operand& operand) const;

   private:
    Executable& executable_;
  };

 private:
  struct Binding {
    Storage* storage = nullptr;
    std::byte* start = nullptr;
    /// For a buffer that changes with each run: its storage, and the arrays in it with their offsets.
    Ref<Storage> held = {};
    std::vector<std::pair<size_t, int64_t>> arrays = {};
  };
  struct Range {
    size_t begin = 0;
    size_t end = 0;
    /// The results that it is the first to use, and the buffers from outside that it writes to.
    std::vector<int32_t> results = {};
    std::vector<int32_t> written = {};
  };
  struct Launch {
    kernels::Call call;
    const char* op;
    bool is_plain;
  };

  void allocate_memory();
  void add_step(size_t index, Range& range, std::vector<bool>& is_seen);
  void bind(int32_t buffer, Ref<Storage> storage, std::byte* start);
  Tensor tensor(const Operand& operand) const;
  void refresh_weights();
  void run_steps(const Range& range, RandomState draws) const;
  void run_step(size_t index, RandomState draws) const;

  Program program_;
  MemoryPlan memory_plan_ = plan_memory(program_);
  /// For each slot, and then the host's block. It is empty until a run needs it.
  std::vector<Ref<Storage>> memory_;
  int64_t held_bytes_ = 0;
  std::vector<Binding> bindings_;
  std::vector<int32_t> bound_;
  std::vector<kernels::Array> arrays_;
  std::vector<Launch> launches_;
  std::array<Range, 3> ranges_;
  /// What the prelude and the packed weights were made from, with the versions then.
  std::vector<std::pair<const Storage*, uint32_t>> weights_;
  std::vector<const kernels::ProductFusion*> packers_;
  int64_t packed_bytes_ = 0;
  bool has_weights_ready_ = false;
};

}  // namespace subgrad::detail::plans
