#include <subgrad/transforms/compile/grouping.hpp>

#include <algorithm>

namespace subgrad::detail::plans {
namespace {

using Id = Expressions::Id;

/// A buffer that open groups use in more ways than this has them closed, which keeps planning linear.
constexpr size_t most_touches = 32;
constexpr int64_t most_device_nodes = 256;

constexpr const char* needed_by_call = "a step that cannot be fused needs it";
constexpr const char* needs_total = "a later step needs the result of its reduction";
constexpr const char* other_order = "a later step takes its elements in another order or shape";
constexpr const char* too_large = "one kernel cannot take more";
constexpr const char* at_end = "nothing is left that could join it";

class Grouper {
 public:
  Grouper(const Program& program, const Expressions& expressions, const std::vector<Root>& roots)
      : program_(program),
        expressions_(expressions),
        roots_(roots),
        groups_(roots.size()),
        buffers_(program.buffers.size()),
        last_reader_(expressions.size(), -1) {
    result_.forwards.resize(roots.size());
    for (int32_t i = 0; i < std::ssize(roots); ++i) {
      if (roots[i].kind == Root::Kind::call) add_call(i);
      if (roots[i].kind > Root::Kind::inlined) add_root(i);
    }
    close_all(at_end);
    for (Group& group : result_.groups) std::ranges::sort(group.steps);
  }

  Grouping result() && { return std::move(result_); }

 private:
  /// Each step starts one, which may then be merged into another.
  struct Open : Group {
    int32_t parent = -1;
    /// Its place in the result, once it is closed.
    int32_t place = -1;
    int64_t count = 0;
    Device device;
    // What a device limits.
    std::vector<Id> loads;
    int64_t constants = 0;
    int64_t nodes = 0;
    std::optional<DType> compute;
    bool has_fold = false;
  };
  struct Touch {
    int32_t step;
    int32_t access;
  };
  struct BufferState {
    /// By groups that may still be open.
    std::vector<Touch> reads;
    std::vector<Touch> writes;
    /// The place of the last closed group that wrote to it.
    int32_t ready = -1;
    bool is_used = false;
  };

  int32_t group_of(int32_t step) {
    int32_t top = step;
    while (groups_[top].parent >= 0) top = groups_[top].parent;
    while (step != top) step = std::exchange(groups_[step].parent, top);
    return top;
  }
  bool is_open(int32_t step) { return groups_[group_of(step)].place < 0; }

  void note_written(int32_t step, int32_t place) {
    for (const Operand& out : program_.steps[step].outputs) {
      if (out.present()) buffers_[out.buffer].ready = place;
    }
  }

  void close(int32_t step, const char* ending) {
    Open& group = groups_[group_of(step)];
    if (group.place >= 0) return;
    group.place = static_cast<int32_t>(result_.groups.size());
    for (const int32_t member : group.steps) note_written(member, group.place);
    result_.groups.push_back({std::move(group.steps), group.cuts, ending});
  }

  void close_each(std::vector<Touch>& touches, const char* ending) {
    for (const Touch& touch : touches) close(touch.step, ending);
    touches.clear();
  }

  void close_all(const char* ending) {
    for (const int32_t step : std::exchange(started_, {})) close(step, ending);
    earliest_joinable_ = static_cast<int32_t>(result_.groups.size());
  }

  void add_call(int32_t index) {
    const Step& step = program_.steps[index];
    if (step.is_boundary || step.has_state()) close_all(step.is_boundary ? at_end : needed_by_call);
    step.each_operand([&](const Operand& x, bool is_output) {
      close_each(buffers_[x.buffer].writes, needed_by_call);
      if (is_output) close_each(buffers_[x.buffer].reads, needed_by_call);
      buffers_[x.buffer].is_used = true;
    });
    groups_[index].steps = {index};
    close(index, nullptr);
  }

  /// Closes the groups among `touches` that overlap `access`, unless they use just those elements in that order. Such
  /// a touch is returned in `alike`, and if `replaces`, taken off the list.
  void resolve(std::vector<Touch>& touches, int32_t access, bool can_share, bool replaces,
               SmallVector<int32_t, 4>& alike) {
    if (touches.size() > most_touches) std::erase_if(touches, [&](Touch touch) { return !is_open(touch.step); });
    std::erase_if(touches, [&](Touch touch) {
      if (!is_open(touch.step)) return true;
      if (!expressions_.access(touch.access).may_overlap(expressions_.access(access))) return false;
      const bool is_total = roots_[touch.step].kind == Root::Kind::folded && roots_[touch.step].target == touch.access;
      if (touch.access == access && can_share && !is_total) {
        alike.push_back(touch.step);
        return replaces;
      }
      const Access& totals = expressions_.access(roots_[touch.step].target);
      const bool needs_it =
          roots_[touch.step].kind == Root::Kind::folded && totals.buffer == expressions_.access(access).buffer;
      close(touch.step, needs_it ? needs_total : other_order);
      return true;
    });
    if (touches.size() > most_touches) close_each(touches, other_order);
  }

  /// Null if they were merged, and else why not.
  const char* merge(int32_t first, int32_t second) {
    Open* into = &groups_[group_of(first)];
    Open* from = &groups_[group_of(second)];
    if (into == from) return nullptr;
    if (into->steps.size() < from->steps.size()) std::swap(into, from);
    Cuts cuts = into->cuts;
    if (into->count != from->count || into->device != from->device || !cuts.add(from->cuts)) return other_order;
    if (!into->device.is_cpu()) {
      std::vector<Id> loads = into->loads;
      for (const Id load : from->loads) {
        if (std::ranges::find(loads, load) == loads.end()) loads.push_back(load);
      }
      if (into->has_fold || from->has_fold || (into->compute && from->compute && into->compute != from->compute) ||
          loads.size() + into->constants + from->constants > kernels::most_device_inputs ||
          into->steps.size() + from->steps.size() > kernels::most_device_outputs ||
          into->nodes + from->nodes > most_device_nodes)
        return too_large;
      into->loads = std::move(loads);
      into->constants += from->constants;
      into->nodes += from->nodes;
      if (from->compute) into->compute = from->compute;
    }
    into->cuts = std::move(cuts);
    into->steps.insert(into->steps.end(), from->steps.begin(), from->steps.end());
    from->steps = {};
    from->parent = static_cast<int32_t>(into - groups_.data());
    return nullptr;
  }

  /// A reduction may still join a closed group that reads what it reads, if all that it needs was there before.
  bool join_closed(int32_t index, int32_t sibling) {
    const Root& root = roots_[index];
    const Open& closed = groups_[group_of(sibling)];
    const auto was_ready = [&](Id load) {
      BufferState& buffer = buffers_[expressions_.access_of(load).buffer];
      return buffer.ready < closed.place &&
             std::ranges::none_of(buffer.writes, [&](Touch touch) { return is_open(touch.step); });
    };
    const int32_t out = expressions_.access(root.target).buffer;
    if (closed.place < earliest_joinable_ || !closed.device.is_cpu() || !groups_[index].device.is_cpu() ||
        buffers_[out].is_used || !std::ranges::all_of(root.summary.loads, was_ready))
      return false;
    Group& group = result_.groups[closed.place];
    Cuts cuts = group.cuts;
    if (!cuts.add(root.cuts)) return false;
    group.cuts = std::move(cuts);
    group.steps.push_back(index);
    groups_[index].parent = group_of(sibling);
    note_written(index, closed.place);
    return true;
  }

  void start_group(int32_t index) {
    const Root& root = roots_[index];
    Open& group = groups_[index];
    group.steps = {index};
    group.cuts = root.cuts;
    group.count = expressions_.access(root.target).count();
    group.device = program_.buffer_of(program_.steps[index].outputs[0]).device;
    group.has_fold = root.kind == Root::Kind::folded;
    group.compute = root.summary.compute;
    group.constants = root.summary.constants;
    group.nodes = root.summary.nodes;
    if (!group.device.is_cpu()) group.loads.assign(root.summary.loads.begin(), root.summary.loads.end());
    started_.push_back(index);
  }

  void add_root(int32_t index) {
    const Root& root = roots_[index];
    start_group(index);
    BufferState& out = buffers_[expressions_.access(root.target).buffer];

    SmallVector<int32_t, 4> partners;
    auto& forwards = result_.forwards[index];
    for (const Id load : root.summary.loads) {
      const size_t known = partners.size();
      resolve(buffers_[expressions_.access_of(load).buffer].writes, expressions_[load].arguments[0], true, false,
              partners);
      if (partners.size() > known) forwards.push_back({load, partners.back()});
    }
    resolve(out.writes, root.target, root.kind == Root::Kind::stored, true, partners);
    resolve(out.reads, root.target, root.kind == Root::Kind::stored, true, partners);
    for (const int32_t partner : partners) {
      if (!is_open(partner)) continue;
      if (const char* const refusal = merge(index, partner)) close(partner, refusal);
    }
    for (size_t i = forwards.size(); i-- > 0;) {
      if (!is_open(forwards[i].second)) forwards.erase_at(i);
    }

    // Steps that read the same may share that, and whatever they both compute from it.
    for (const Id load : root.summary.loads) {
      const int32_t sibling = std::exchange(last_reader_[load], index);
      if (sibling < 0 || !is_open(index) || expressions_.access_of(load).stored_bytes() <= 8) continue;
      if (is_open(sibling)) {
        static_cast<void>(merge(index, sibling));
      } else if (root.kind == Root::Kind::folded && group_of(index) == index && groups_[index].steps.size() == 1) {
        join_closed(index, sibling);
      }
    }

    for (const Id load : root.summary.loads) {
      BufferState& buffer = buffers_[expressions_.access_of(load).buffer];
      buffer.reads.push_back({index, expressions_[load].arguments[0]});
      buffer.is_used = true;
    }
    out.writes.push_back({index, root.target});
    out.is_used = true;
  }

  const Program& program_;
  const Expressions& expressions_;
  const std::vector<Root>& roots_;
  /// By step.
  std::vector<Open> groups_;
  std::vector<BufferState> buffers_;
  /// By load, the last step that had it.
  std::vector<int32_t> last_reader_;
  /// The groups since all were last closed, and the place after that.
  std::vector<int32_t> started_;
  int32_t earliest_joinable_ = 0;
  Grouping result_;
};

}  // namespace

Grouping find_groups(const Program& program, const Expressions& expressions, const std::vector<Root>& roots) {
  return Grouper(program, expressions, roots).result();
}

}  // namespace subgrad::detail::plans
