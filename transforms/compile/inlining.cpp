#include <subgrad/transforms/compile/inlining.hpp>

#include <algorithm>
#include <numeric>

namespace subgrad::detail::plans {
namespace {

using namespace kernels;
using Id = Expressions::Id;

/// These bound the work on each step, which keeps planning linear.
constexpr int64_t most_nodes = 40;
constexpr int64_t most_spread_nodes = 160;
/// About what it costs to store a value that misses the cache, and to load it again.
constexpr int64_t most_recomputed_cost = 32;
/// How often each element of a spread value may be computed.
constexpr int64_t most_spread_reads = 16;

bool is_fusable(const Step& step) {
  const auto* const reduce = step.as<Reduce>();
  return step.as<Map>() || step.as<Copy>() || step.as<Fill>() ||
         (reduce != nullptr && reduce->fold != Fold::product && !step.outputs[1].present());
}

class Inliner {
 public:
  Inliner(const Program& program, Expressions& expressions)
      : program_(program), expressions_(expressions), roots_(program.steps.size()), uses_(program.buffers.size()) {
    readings_.resize(roots_.size());
    for (int32_t i = 0; i < std::ssize(roots_); ++i) note_uses(i);
    for (int32_t i = 0; i < std::ssize(roots_); ++i) {
      if (roots_[i].kind != Root::Kind::call) add(i);
      program.steps[i].each_operand([&](const Operand& x, bool is_output) {
        if (is_output) uses_[x.buffer].last_writer = i;
      });
    }
  }

  std::vector<Root> roots() && { return std::move(roots_); }

 private:
  struct Reader {
    int32_t step;
    uint32_t input;
  };
  struct Users {
    SmallVector<Reader, 2> readers;
    SmallVector<int32_t, 2> writers;
    /// So far.
    int32_t last_writer = -1;
  };
  /// How a fusable step reads its inputs.
  struct Reading {
    SmallVector<int32_t, max_map_inputs> accesses;
    /// Those of the inputs that are inlined, and else -1.
    std::array<Id, max_map_inputs> values{-1, -1, -1, -1};
    /// For a device: the arguments of its kernel so far, and the dtype of its maps.
    int64_t arguments = 0;
    std::optional<DType> compute;
  };

  Device device_of(const Step& step) const { return program_.buffer_of(step.outputs[0]).device; }

  void note_uses(int32_t index) {
    const Step& step = program_.steps[index];
    if (step.has_state()) steps_with_state_.push_back(index);
    step.each_operand([&](const Operand& x, bool is_output) {
      if (is_output) return uses_[x.buffer].writers.push_back(index);
      uses_[x.buffer].readers.push_back({index, static_cast<uint32_t>(&x - step.inputs.data())});
    });
    if (!is_fusable(step)) return;

    // The elements are taken as they lie in the largest array. A device needs the results of a fold in order.
    const auto* const reduce = step.as<Reduce>();
    const Layout& leader = (reduce != nullptr ? step.inputs : step.outputs)[0].layout;
    Ints order = Ints::filled(leader.rank(), 0);
    std::iota(order.begin(), order.end(), 0);
    const auto slowness = [&](int64_t axis) { return static_cast<uint64_t>(std::abs(leader.strides()[axis])) - 1; };
    if (!leader.is_contiguous() && (reduce == nullptr || device_of(step).is_cpu()))
      std::ranges::stable_sort(order, std::greater(), slowness);

    Root& root = roots_[index];
    Reading& reading = readings_[index];
    const auto number_of = [&](const Operand& x) {
      const Access access(x, leader.shape(), order);
      static_cast<void>(root.cuts.add(access));  // all come from one shape
      return expressions_.number_of(access);
    };
    root.kind = reduce != nullptr ? Root::Kind::folded : Root::Kind::stored;
    root.target =
        number_of(reduce != nullptr ? step.outputs[0].viewed(Layout(reduced_shape(leader.shape(), reduce->axes, true)))
                                    : step.outputs[0]);
    for (const Operand& input : step.inputs) reading.accesses.push_back(number_of(input));
    reading.arguments = std::ssize(step.inputs);
    if (const auto* const map = step.as<Map>()) reading.compute = compute_dtype(map->compute);
    if (reduce != nullptr) reading.compute = compute_dtype(reduce->compute);
  }

  Id operand(int32_t index, size_t k) {
    const Reading& reading = readings_[index];
    if (reading.values[k] >= 0) return reading.values[k];
    const Operand& x = program_.steps[index].inputs[k];
    if (const Buffer& buffer = program_.buffer_of(x);
        buffer.role == Role::literal && buffer.device.is_cpu() && x.bytes() == item_size(x.dtype))
      return expressions_.constant(only_element({buffer.storage->data() + x.offset, x.dtype, nullptr}), x.dtype);
    return expressions_.load(expressions_.access(reading.accesses[k]), uses_[x.buffer].last_writer);
  }

  Id value_of(int32_t index) {
    const Step& step = program_.steps[index];
    const DType dtype = step.outputs[0].dtype;
    if (const auto* const fill = step.as<Fill>()) return expressions_.constant(fill->value, dtype);
    SmallVector<Id, max_map_inputs> operands;
    for (size_t k = 0; k < step.inputs.size(); ++k) operands.push_back(operand(index, k));
    if (const auto* const map = step.as<Map>()) {
      const bool is_for_cpu = device_of(step).is_cpu();
      const DType compute = is_for_cpu ? map->compute : compute_dtype(map->compute);
      return expressions_.cast(expressions_.map(map->op, compute, operands, is_for_cpu), dtype);
    }
    const auto* const reduce = step.as<Reduce>();
    return expressions_.cast(operands[0], reduce != nullptr ? compute_dtype(reduce->compute) : dtype);
  }

  void add(int32_t index) {
    Root& root = roots_[index];
    expressions_.set_origin(index);
    root.value = value_of(index);
    root.summary = expressions_.summary(root.value);
    if (root.kind == Root::Kind::stored && may_inline(index) && pays_to_inline(index) && hand_to_readers(index))
      root.kind = Root::Kind::inlined;
  }

  bool may_inline(int32_t index) const {
    const Step& step = program_.steps[index];
    const Operand& out = step.outputs[0];
    const Users& uses = uses_[out.buffer];
    if (program_.buffer_of(out).role != Role::temporary || uses.writers.size() > 1 || uses.readers.empty() ||
        !program_.fills_buffer(out))
      return false;
    const auto can_take_it = [&](Reader reader) {
      const Step& other = program_.steps[reader.step];
      return roots_[reader.step].kind != Root::Kind::call && other.inputs[reader.input].dtype == out.dtype &&
             device_of(other) == device_of(step);
    };
    // What it loads must stay as it is until the last reader has run.
    const auto has_step_between = [&](const auto& steps) {
      const auto next = std::upper_bound(steps.begin(), steps.end(), index);
      return next != steps.end() && *next <= uses.readers.back().step;
    };
    const auto changes = [&](Id load) {
      const int32_t buffer = expressions_.access_of(load).buffer;
      return has_step_between(uses_[buffer].writers) ||
             (program_.buffers[buffer].role != Role::temporary && has_step_between(steps_with_state_));
    };
    return std::ranges::all_of(uses.readers, can_take_it) && std::ranges::none_of(roots_[index].summary.loads, changes);
  }

  bool pays_to_inline(int32_t index) const {
    const Operand& out = program_.steps[index].outputs[0];
    const Expressions::Summary& summary = roots_[index].summary;
    if (summary.loads.empty() && summary.nodes == 1) return true;
    const Users& uses = uses_[out.buffer];
    // Readers with one view are likely to share a fusion, and so the work.
    SmallVector<int32_t, 4> views;
    int64_t reads = 0;
    for (const Reader reader : uses.readers) {
      const int32_t view = readings_[reader.step].accesses[reader.input];
      if (std::ranges::find(views, view) != views.end()) continue;
      views.push_back(view);
      reads += expressions_.access(view).count();
      if (std::ssize(views) > 2 * most_spread_reads) return false;
    }
    int64_t loaded_bytes = 0;
    int64_t largest = 0;
    for (const Id load : summary.loads) {
      const Access& access = expressions_.access_of(load);
      loaded_bytes += access.stored_bytes();
      largest = std::max(largest, access.stored_bytes() / item_size(access.dtype));
    }
    if (out.bytes() >= thresholds.spread_bytes && out.numel() >= thresholds.spread_factor * largest)
      return summary.nodes <= most_spread_nodes && reads <= most_spread_reads * out.numel();
    // A bool or a half is made from wider values.
    const int64_t bytes = out.numel() * item_size(compute_dtype(out.dtype));
    if (reads > out.numel() || summary.nodes > most_nodes) return false;
    if (uses.readers.front().step == uses.readers.back().step) return loaded_bytes <= 6 * bytes;
    return out.bytes() >= thresholds.recomputed_bytes && summary.cost <= most_recomputed_cost &&
           loaded_bytes <= 3 * bytes;
  }

  /// False, with nothing changed, if one of them cannot take it.
  bool hand_to_readers(int32_t index) {
    const Step& step = program_.steps[index];
    const Root& root = roots_[index];
    const Expressions::Summary& summary = root.summary;
    const int64_t arguments = std::ssize(summary.loads) + summary.constants;
    const auto is_on_device = [&](Id load) {
      return !program_.buffers[expressions_.access_of(load).buffer].device.is_cpu();
    };
    struct Offer {
      Reader reader;
      Id value;
      Cuts cuts;
      int64_t arguments;
    };
    std::vector<Offer> offers;
    for (const Reader reader : uses_[step.outputs[0].buffer].readers) {
      const Reading& reading = readings_[reader.step];
      const bool reads_again = !offers.empty() && offers.back().reader.step == reader.step;
      Offer offer = reads_again ? offers.back() : Offer{{}, -1, roots_[reader.step].cuts, reading.arguments};
      const Access& view = expressions_.access(reading.accesses[reader.input]);
      const bool is_whole = view.is_in_order() && view.count() == step.outputs[0].numel();
      const std::optional<Id> value = is_whole ? root.value : expressions_.through(root.value, view);
      if (!value) return false;
      for (const Id load : is_whole ? summary.loads : expressions_.summary(*value).loads) {
        if (!offer.cuts.add(expressions_.access_of(load))) return false;
      }
      if (*value != offer.value) offer.arguments += arguments - 1;
      if (!device_of(step).is_cpu() &&
          (offer.arguments > static_cast<int64_t>(most_device_inputs) ||
           (reading.compute && summary.compute && reading.compute != summary.compute) ||
           (roots_[reader.step].kind == Root::Kind::folded && std::ranges::none_of(summary.loads, is_on_device))))
        return false;
      offer.reader = reader;
      offer.value = *value;
      offers.push_back(std::move(offer));
    }
    for (Offer& offer : offers) {
      Reading& reading = readings_[offer.reader.step];
      reading.values[offer.reader.input] = offer.value;
      reading.arguments = offer.arguments;
      roots_[offer.reader.step].cuts = std::move(offer.cuts);
      roots_[offer.reader.step].is_alone = false;
    }
    return true;
  }

  const Program& program_;
  Expressions& expressions_;
  std::vector<Root> roots_;
  std::vector<Reading> readings_;
  /// By buffer.
  std::vector<Users> uses_;
  std::vector<int32_t> steps_with_state_;
};

}  // namespace

std::vector<Root> find_roots(const Program& program, Expressions& expressions) {
  return Inliner(program, expressions).roots();
}

}  // namespace subgrad::detail::plans
