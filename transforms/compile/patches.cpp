// A padding, or the gradient of some slices, fills a buffer and then writes to boxes in it, a pass for each. The edges
// of those boxes cut the buffer into cells, and within a cell all elements have one formula. So one pass will do.

#include <subgrad/transforms/compile/passes.hpp>

#include <algorithm>
#include <map>

namespace subgrad::detail::plans {
namespace {

using namespace kernels;
using Box = std::vector<Interval>;

constexpr size_t most_patches = 16;
constexpr size_t most_cells = 128;

/// Where `part` lies in the row-major `whole`, if it is a box of the same rank.
std::optional<Box> box_of(const Operand& part, const Operand& whole) {
  if (part.dtype != whole.dtype || part.shape().size() != whole.shape().size()) return std::nullopt;
  const Ints corner = index_at(part.offset / item_size(part.dtype), whole.shape());
  Box box;
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    const int64_t size = part.shape()[axis];
    if ((size > 1 && part.layout.strides()[axis] != whole.layout.strides()[axis]) ||
        corner[axis] + size > whole.shape()[axis])
      return std::nullopt;
    box.push_back({corner[axis], corner[axis] + size});
  }
  return box;
}

/// The elements of `x`, which broadcasts to `box`, that belong to `cell`.
Operand part_of(const Operand& x, const Box& box, const Box& cell) {
  if (x.shape().empty()) return x;
  Shape whole;
  Shape sizes;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    whole.push_back(box[axis].size());
    sizes.push_back(cell[axis].size());
  }
  const Strides strides = x.layout.broadcast(whole).strides();
  int64_t first = 0;
  for (size_t axis = 0; axis < box.size(); ++axis) first += (cell[axis].begin - box[axis].begin) * strides[axis];
  return x.viewed({sizes, strides}, first);
}

/// The steps that write one buffer, from its fill on.
struct Patchwork {
  Operand whole;
  /// By step.
  std::map<size_t, Box> boxes;
  bool is_open = true;
  std::vector<Box> cells = {};
  /// For each cell, the temporary with its value so far.
  std::vector<Operand> values = {};

  /// False unless the step writes a box, and reads the buffer only there.
  bool add(size_t index, const Step& step) {
    if ((!step.as<Copy>() && !step.as<Map>()) || step.outputs[0].buffer != whole.buffer) return false;
    const Operand& out = step.outputs[0];
    const auto reads_elsewhere = [&](const Operand& x) {
      return x.buffer == whole.buffer && (x.offset != out.offset || x.dtype != out.dtype || x.shape() != out.shape() ||
                                          x.layout.strides() != out.layout.strides());
    };
    const std::optional<Box> box = box_of(out, whole);
    if (!box || boxes.size() > most_patches || std::ranges::any_of(step.inputs, reads_elsewhere)) return false;
    boxes[index] = *box;
    return true;
  }

  /// Leaves no cells unless one of them is most of the buffer.
  void cut() {
    cells = {{}};
    int64_t largest = 1;
    for (size_t axis = 0; axis < whole.shape().size() && cells.size() <= most_cells; ++axis) {
      std::set<int64_t> edges;
      for (const auto& [step, box] : boxes) edges.insert({box[axis].begin, box[axis].end});
      int64_t longest = 0;
      for (const Box& start : std::exchange(cells, {})) {
        for (auto edge = edges.begin(); std::next(edge) != edges.end(); ++edge) {
          cells.emplace_back(start).push_back({*edge, *std::next(edge)});
          longest = std::max(longest, *std::next(edge) - *edge);
        }
      }
      largest *= longest;
    }
    if (boxes.size() < 2 || cells.size() > most_cells || 4 * largest < 3 * whole.numel()) cells.clear();
    values.resize(cells.size());
  }

  void rewrite(Program& program, size_t index, const Step& step) {
    const Box& box = boxes.at(index);
    for (size_t i = 0; i < cells.size(); ++i) {
      const auto holds = [](Interval outer, Interval inner) {
        return outer.begin <= inner.begin && inner.end <= outer.end;
      };
      if (!std::ranges::equal(box, cells[i], holds)) continue;
      std::vector<Operand> inputs;
      for (const Operand& x : step.inputs)
        inputs.push_back(x.buffer == whole.buffer ? values[i] : part_of(x, box, cells[i]));
      values[i] = program.add_temporary(Layout(home_of(i).shape()), whole.dtype, Device());
      program.steps.push_back(step.like(step.kernel, {values[i]}, std::move(inputs)));
    }
    for (size_t i = 0; i < cells.size() && index == boxes.rbegin()->first; ++i)
      program.steps.push_back(step.like(Copy{}, {home_of(i)}, {values[i]}));
  }

  Operand home_of(size_t cell) const { return part_of(whole, boxes.begin()->second, cells[cell]); }
};

}  // namespace

void join_patches(Program& program) {
  std::map<int32_t, Patchwork> works;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    step.each_operand([&](const Operand& x, bool /*is_output*/) {
      const auto work = works.find(x.buffer);
      if (work != works.end() && work->second.is_open && !work->second.boxes.contains(i))
        work->second.is_open = work->second.add(i, step);
    });
    if (!step.as<Fill>()) continue;
    const Operand& out = step.outputs[0];
    if (out.bytes() >= thresholds.spread_bytes && !out.shape().empty() && out.layout.is_contiguous() &&
        program.fills_buffer(out) && program.buffer_of(out).role == Role::temporary &&
        program.buffer_of(out).device.is_cpu())
      works.try_emplace(out.buffer, Patchwork{out, {{i, box_of(out, out).value_or(Box())}}});
  }
  for (auto& [buffer, work] : works) work.cut();
  std::erase_if(works, [](const auto& entry) { return entry.second.cells.empty(); });
  if (works.empty()) return;
  std::vector<Step> steps = std::exchange(program.steps, {});
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto work = steps[i].outputs.empty() ? works.end() : works.find(steps[i].outputs[0].buffer);
    if (work != works.end() && work->second.boxes.contains(i)) {
      work->second.rewrite(program, i, steps[i]);
    } else {
      program.steps.push_back(std::move(steps[i]));
    }
  }
  drop_unused(program);
}

}  // namespace subgrad::detail::plans
