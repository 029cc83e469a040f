// Attention of half types, on tensor cores. source/attention.cl describes the kernel.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace subgrad::detail::kernels::gpu {
namespace {

/// The kernel moves this many elements at once.
constexpr int64_t chunk = 8;
constexpr int64_t widest = 128;
/// The rows of a work-group.
constexpr int64_t owned = group_size / 2;
/// The keys and values of the heads that run at one time, which should stay in the cache.
constexpr int64_t band_bytes = 8 << 20;

int64_t sequence_length(const Array& x) { return x.shape()[x.shape().size() - 2]; }
int64_t pitch_of(const Array& x) { return x.layout->strides()[x.shape().size() - 2]; }

/// The address of the matrix of the kernel's `head`.
std::string start_of(Program& program, const Array& x) {
  const std::string first = program.pointer(x);
  return cat("(", first, " + ", Walk(x.shape(), axes_except(x.shape().size() - 2), {&x, 1}).offset(program, 0, "head"),
             ")");
}

/// An input whose rows start at whole chunks. It is a copy if those of the original do not.
class Aligned : public Array {
 public:
  Aligned(GpuBackend& gpu, const Array& x) : Array(x) {
    bool fits = Program(gpu, DType::float32).is_aligned(x, chunk);
    for (size_t axis = 0; axis + 1 < x.shape().size(); ++axis)
      fits = fits && (x.shape()[axis] == 1 || x.layout->strides()[axis] % chunk == 0);
    if (fits) return;
    Array::operator=(copy_.emplace(x.shape(), x.dtype, &gpu));
    copy(gpu, *copy_, x);
  }

 private:
  std::optional<Temporary> copy_;
};

/// What the launches of one call share.
struct Passes {
  /// A matrix for each head, under its name in the kernel. It may be absent.
  struct Named {
    const char* name;
    Array matrices;
  };

  /// The first of `arrays` has the rows that the groups own. `resident` groups share a multiprocessor.
  void launch(Program& program, std::initializer_list<Named> arrays, int resident) const {
    spend_work(heads * queries, keys * width / 8);
    for (const auto& [name, x] : arrays) {
      if (!x.present()) continue;
      program.define(cat(name, "_AT"), cat("(GLOBAL Chunk*)", start_of(program, x)));
      program.set(cat(name, "_PITCH"), pitch_of(x) / chunk);
      program.define(cat(name, "_CHUNKS"), std::to_string(x.shape().back() / chunk));
    }

    // A positive scale keeps the order of the scores, so without a mask it can wait for the exponent.
    const Array& mask = inputs[3];
    const double rate = attention.scale * std::numbers::log2e;
    const bool scales_late = !mask.present() && rate > 0 && std::isnormal(static_cast<float>(rate));
    program.set_value("RATE", scales_late ? rate : std::numbers::log2e);
    program.set_value("SCALE", attention.scale);
    if (mask.present()) {
      const std::string start = start_of(program, mask);
      program.define("MASK(query, key)", cat(start, "[query * ", program.integer(pitch_of(mask)), " + key]"));
    } else if (!scales_late) {
      program.define("MASK(query, key)", "0");
    }

    if (q.dtype == DType::bfloat16) program.define("BRAIN");
    program.define("WIDTH", std::to_string(width));
    program.define("RESIDENT", std::to_string(resident));
    program.set("QUERIES", queries);
    program.set("KEYS", keys);
    program.set("DIAGONAL", std::clamp(attention.diagonal, -queries, keys));
    program.set("HEADS", heads);
    program.set("BAND", std::clamp<int64_t>(band_bytes / (4 * keys * width), 1, heads));
    program.launch({"tensor_cores", "attention"}, heads * ceil_div(sequence_length(arrays.begin()->matrices), owned));
  }

  GpuBackend& gpu;
  const Attention& attention;
  std::span<const Array> inputs;
  Aligned q{gpu, inputs[0]};
  Aligned k{gpu, inputs[1]};
  Aligned v{gpu, inputs[2]};
  int64_t queries = sequence_length(q);
  int64_t keys = sequence_length(k);
  int64_t heads = q.numel() / (queries * q.shape().back());
  /// Rows are padded to this.
  int64_t width = ceil_div(std::max(q.shape().back(), v.shape().back()), 4 * chunk) * 4 * chunk;
};

}  // namespace

bool takes(const GpuBackend& gpu, const Attention& /*attention*/, const Call& call) {
  if (gpu.properties().capability < 80 || call.inputs.empty()) return false;
  const DType dtype = call.inputs[0].dtype;
  return is_half(dtype) && std::ranges::all_of(call.inputs.first(3), [&](const Array& x) {
           return x.dtype == dtype && x.shape().back() % chunk == 0 && x.shape().back() <= widest;
         });
}

void plan(GpuBackend& gpu, const Attention& attention, const Call& call) {
  const Passes passes{gpu, attention, call.inputs};
  Program program(gpu, DType::float32);
  program.define("FORWARD");
  program.define("STATISTICS", start_of(program, call.outputs[1]));
  passes.launch(program,
                {{"OWN_LEFT", passes.q}, {"LEFT", passes.k}, {"RIGHT", passes.v}, {"WEIGHTED", call.outputs[0]}},
                passes.width <= 64 ? 2 : 1);
}

void plan(GpuBackend& gpu, const AttentionGradient& attention, const Call& call) {
  const Passes passes{gpu, attention, call.inputs};
  const Aligned g(gpu, call.inputs[4]);
  const Temporary notes({passes.heads, passes.queries, 4}, DType::float32, &gpu);
  const auto with_notes = [&] {
    Program program(gpu, DType::float32);
    program.define("NOTES", cat("((GLOBAL Chunk*)", program.pointer(notes), ")"));
    return program;
  };

  Program by_queries = with_notes();
  by_queries.define("STATISTICS", start_of(by_queries, call.inputs[6]));
  passes.launch(by_queries,
                {{"OWN_LEFT", passes.q},
                 {"OWN_RIGHT", g},
                 {"LEFT", passes.k},
                 {"RIGHT", passes.v},
                 {"RESULT", call.inputs[5]},
                 {"D_LEFT", call.outputs[0]}},
                1);

  const auto by_keys = [&](const Array& dk, const Array& dv) {
    Program program = with_notes();
    program.define("BY_KEYS");
    passes.launch(program,
                  {{"OWN_LEFT", passes.k},
                   {"OWN_RIGHT", passes.v},
                   {"LEFT", passes.q},
                   {"RIGHT", g},
                   {"D_LEFT", dk},
                   {"WEIGHTED", dv}},
                  1);
  };
  // The registers do not hold wide rows of both gradients.
  if (passes.width <= 64) return by_keys(call.outputs[1], call.outputs[2]);
  by_keys(call.outputs[1], {});
  by_keys({}, call.outputs[2]);
}

}  // namespace subgrad::detail::kernels::gpu
