#include <subgrad/core/base/split_mix.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/transforms/compile/expressions.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::plans {

using kernels::Elementwise;
using kernels::Instruction;
using Kind = Instruction::Kind;
using Id = Expressions::Id;

int32_t Numbering::find(uint64_t hash, FunctionRef<bool(int32_t)> is_it) {
  const auto slot_for = [&](uint32_t short_hash, FunctionRef<bool(int32_t)> matches) -> Slot& {
    for (size_t place = short_hash;; ++place) {
      Slot& slot = slots_[place & (slots_.size() - 1)];
      if (slot.number < 0 || (slot.hash == short_hash && matches(slot.number))) return slot;
    }
  };
  if (2 * static_cast<size_t>(count_) >= slots_.size()) {
    for (const Slot& old : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
      if (old.number >= 0) slot_for(old.hash, [](int32_t /*other*/) { return false; }) = old;
    }
  }
  const auto short_hash = static_cast<uint32_t>(scrambled(hash));
  Slot& slot = slot_for(short_hash, is_it);
  if (slot.number < 0) slot = {short_hash, count_++};
  return slot.number;
}

int32_t Expressions::number_of(const Access& access) {
  uint64_t hash = access.buffer * split_mix_step + access.offset;
  for (const auto& [size, stride] : access.axes) hash = (hash * split_mix_step + size) * split_mix_step + stride;
  const int32_t number = access_numbers_.find(hash, [&](int32_t other) { return accesses_[other] == access; });
  if (number == std::ssize(accesses_)) accesses_.push_back(access);
  return number;
}

Id Expressions::add(const Instruction& node) {
  uint64_t hash = node.bits ^ (static_cast<uint64_t>(node.op) << 8U | static_cast<uint64_t>(node.dtype));
  for (const int32_t argument : node.arguments) hash = hash * split_mix_step + argument;
  const Id id = node_numbers_.find(hash, [&](Id other) { return nodes_[other].instruction == node; });
  if (id == std::ssize(nodes_)) nodes_.push_back({node, origin_});
  return id;
}

Id Expressions::load(const Access& access, int32_t writer) {
  return add({.kind = Kind::load, .dtype = access.dtype, .arguments = {number_of(access), writer}});
}

Id Expressions::constant(Scalar value, DType dtype) {
  Instruction node{Kind::constant, dtype};
  visit_dtype(dtype, [&]<class T>(T) {
    const T element = value.as<T>();
    std::memcpy(&node.bits, &element, sizeof(T));
  });
  return add(node);
}

std::optional<Scalar> Expressions::value_of(Id x) const {
  const Instruction& node = (*this)[x];
  if (node.kind != Kind::constant) return std::nullopt;
  alignas(8) std::byte element[sizeof(node.bits)];
  std::memcpy(element, &node.bits, sizeof(element));
  return kernels::only_element({element, node.dtype, nullptr});
}

Id Expressions::cast(Id x, DType dtype) {
  const Instruction node = (*this)[x];
  if (node.dtype == dtype) return x;
  if (const std::optional<Scalar> value = value_of(x)) return constant(*value, dtype);
  if (node.kind == Kind::cast && node.dtype == DType::boolean) {
    // A comparison gives 0 or 1 already.
    const Instruction& source = (*this)[node.arguments[0]];
    if (source.kind == Kind::map && source.op >= Elementwise::equal && source.op <= Elementwise::less_equal)
      return cast(node.arguments[0], dtype);
  }
  return add({.kind = Kind::cast, .dtype = dtype, .arity = 1, .arguments = {x}});
}

Id Expressions::apply(Elementwise op, std::initializer_list<Id> operands) {
  Instruction node{Kind::map, (*this)[*operands.begin()].dtype, op, static_cast<uint8_t>(operands.size())};
  std::ranges::copy(operands, node.arguments.begin());
  return add(node);
}

Id Expressions::power(Id x, double exponent) {
  if (exponent == 1) return x;
  if (const std::optional<Elementwise> op = kernels::cpu::shortcut_for_power(exponent)) return apply(*op, {x});
  return apply(Elementwise::pow, {x, constant(exponent, (*this)[x].dtype)});
}

Id Expressions::map(Elementwise op, DType compute, std::span<const Id> operands, bool is_for_cpu) {
  Instruction node{Kind::map, compute, op, static_cast<uint8_t>(operands.size())};
  for (size_t k = 0; k < operands.size(); ++k) node.arguments[k] = cast(operands[k], compute);
  if (!is_for_cpu || (op != Elementwise::pow && op != Elementwise::pow_gradient)) return add(node);

  const auto [x, y, g, unused] = node.arguments;
  const std::optional<Scalar> exponent = value_of(operands[1]);
  if (op == Elementwise::pow) return exponent ? power(x, exponent->as<double>()) : add(node);
  if (exponent && exponent->as<double>() == 2) return apply(Elementwise::triple_product, {x, g, y});
  const Id lower = exponent ? power(x, exponent->as<double>() - 1)
                            : apply(Elementwise::pow, {x, apply(Elementwise::sub, {y, constant(1, compute)})});
  return apply(op, {x, y, g, lower});
}

Id Expressions::viewed(Id x, const Access& view) {
  if (nodes_[x].visit == visit_) return nodes_[x].image;
  Instruction node = (*this)[x];
  bool is_possible = true;
  if (node.kind == Kind::load) {
    const std::optional<Access> seen = access_of(x).through(view);
    is_possible = seen.has_value();
    if (seen) node.arguments[0] = number_of(*seen);
  }
  for (size_t k = 0; k < node.arity && is_possible; ++k) {
    node.arguments[k] = viewed(node.arguments[k], view);
    is_possible = node.arguments[k] >= 0;
  }
  const ScopedValue<int32_t> same_origin(origin_, nodes_[x].origin);
  const Id image = is_possible ? add(node) : -1;
  nodes_[x].visit = visit_;
  return nodes_[x].image = image;
}

std::optional<Id> Expressions::through(Id x, const Access& view) {
  ++visit_;
  const Id image = viewed(x, view);
  return image >= 0 ? std::optional(image) : std::nullopt;
}

void Expressions::summarize(Id x, Summary& summary) {
  if (std::exchange(nodes_[x].visit, visit_) == visit_) return;
  const Instruction& node = (*this)[x];
  for (const Id operand : node.operands()) summarize(operand, summary);
  ++summary.nodes;
  if (node.kind == Kind::load) summary.loads.push_back(x);
  if (node.kind == Kind::constant) ++summary.constants;
  if (node.kind == Kind::cast) ++summary.cost;
  if (node.kind != Kind::map) return;
  summary.compute = node.dtype;
  summary.cost += 2 * kernels::cpu::map_kernel(node.op, node.dtype).cost - 1;
}

Expressions::Summary Expressions::summary(Id x) {
  ++visit_;
  Summary found;
  summarize(x, found);
  return found;
}

}  // namespace subgrad::detail::plans
