#pragma once

// The calls that a capture has recorded. Each pass turns one such program into another that gives the same results.

#include <subgrad/core/capture.hpp>
#include <subgrad/core/kernels/fusion.hpp>
#include <subgrad/core/kernels/launch.hpp>

#include <set>
#include <string>

namespace subgrad::detail::plans {

enum class Role : uint8_t {
  temporary,  ///< lies in the plan's own memory, for as long as it is needed
  hoisted,    ///< likewise for good, since it is computed only when a weight has changed
  literal,    ///< values that the function wrote on the host
  external,   ///< the storage of a tensor that the function captures
  input,      ///< each run is given another
  result,     ///< each run allocates another
};

/// The memory behind a tensor and its views. A temporary that is overwritten as a whole becomes another buffer, so most
/// are written once.
struct Buffer {
  Role role;
  Device device;
  /// Not known for an external one.
  int64_t bytes = 0;
  /// For a literal or an external one.
  WatchedStorage storage = {};
  /// Whether the function has made it and kept it. Computing it is then no write in place.
  bool is_kept = false;
};

/// An `Array` by the number of its buffer.
struct Operand {
  /// -1 for one that is left out.
  int32_t buffer = -1;
  /// In bytes.
  int64_t offset = 0;
  DType dtype = {};
  Layout layout{Shape{}};

  bool present() const { return buffer >= 0; }
  const Shape& shape() const { return layout.shape(); }
  int64_t numel() const { return layout.numel(); }
  /// Those that are stored, however often they repeat.
  int64_t bytes() const;
  /// The bytes of its buffer from its lowest element to just after its highest.
  kernels::Interval span() const;
  /// The same memory under another layout, which starts `first` elements on.
  Operand viewed(Layout other, int64_t first = 0) const {
    return {buffer, offset + first * item_size(dtype), dtype, std::move(other)};
  }
  /// With its last two axes swapped.
  Operand transposed() const;
};

struct Step {
  kernels::Kernel kernel = {};
  std::vector<Operand> outputs = {};
  std::vector<Operand> inputs = {};
  /// The op that the user called, or null; and the op whose rule this is a part of, or null.
  const char* op = nullptr;
  const char* rule = nullptr;
  /// If set, this runs in place of the kernel.
  std::shared_ptr<const HostStep> host = {};
  /// Such a step is no work, but ends a `Section`.
  bool is_boundary = false;
  /// What the kernel points at.
  std::shared_ptr<kernels::Fusion> fusion = {};
  std::shared_ptr<void> details = {};
  /// For a fusion: the ops in it, and why it took no more.
  std::vector<std::pair<const char*, const char*>> members = {};
  const char* ending = nullptr;

  template <class Kernel>
  const Kernel* as() const {
    return host || is_boundary ? nullptr : std::get_if<Kernel>(&kernel);
  }
  /// Whether it may use memory that it does not list.
  bool has_state() const { return host && host->owner != nullptr; }
  /// Whether its outputs also keep some of what they held.
  bool reads_outputs() const;
  bool is_product() const { return as<kernels::Matmul>() || as<kernels::NarrowMatmul>() || as<kernels::Convolution>(); }

  /// A step of the same op.
  Step like(kernels::Kernel other, std::vector<Operand> written, std::vector<Operand> read) const {
    return {other, std::move(written), std::move(read), op, rule};
  }

  /// Calls `f` with each operand that is present.
  template <class F>
  void each_operand(F f) const {
    for (const std::vector<Operand>* operands : {&outputs, &inputs}) {
      for (const Operand& operand : *operands) {
        if (operand.present()) f(operand, operands == &outputs);
      }
    }
  }
};

/// The steps of a program lie in this order, with a boundary after each but the last.
enum class Section : uint8_t { prelude, forward, backward };

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// The texts that steps point at.
  std::set<std::string, std::less<>> names;

  int32_t add_buffer(Buffer buffer) {
    buffers.push_back(std::move(buffer));
    return static_cast<int32_t>(buffers.size()) - 1;
  }
  /// All of a new temporary.
  Operand add_temporary(Layout layout, DType dtype, Device device) {
    return {add_buffer({Role::temporary, device, layout.numel() * item_size(dtype)}), 0, dtype, std::move(layout)};
  }
  const Buffer& buffer_of(const Operand& operand) const { return buffers[operand.buffer]; }
  /// Whether it names each element of its buffer once, in the order of memory.
  bool fills_buffer(const Operand& operand) const;
};

/// Drops the steps that lead to no result, no write and no check.
void drop_unused(Program& program);

/// How many operands of steps name a buffer.
struct Uses {
  int32_t readers = 0;
  int32_t writers = 0;
};
std::vector<Uses> uses_of(const Program& program);
/// Whether `x` keeps its values from its first reader to the end, in a program without steps with state.
bool stays(const Program& program, const std::vector<Uses>& uses, const Operand& x);

/// The sizes at which the passes decide otherwise. Tests lower them, so that small programs take every path.
struct Thresholds {
  /// From here on a value is recomputed in place of stored, if that is cheap.
  int64_t recomputed_bytes = 1 << 19;
  /// From here on a value that is far larger than what it is made from is never stored.
  int64_t spread_bytes = 1 << 18;
  int64_t spread_factor = 8;
  /// Up to here a step that fuses with nothing is still prepared, and no product gets an epilogue.
  int64_t small_elements = 4096;
};
inline thread_local constinit Thresholds thresholds;

}  // namespace subgrad::detail::plans
