#include <subgrad/autograd/attrs.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/fail.hpp>

#include <algorithm>

namespace subgrad {
namespace {

template <class T>
const T& get(const Attrs& attrs, std::string_view name, const char* kind) {
  const AttrValue* value = attrs.find(name);
  if (value == nullptr) detail::fail<ValueError>("the attribute \"", name, "\" is missing");
  if (!std::holds_alternative<T>(*value)) {
    detail::fail<ValueError>("the attribute \"", name, "\" must be ", kind, ", not ", to_string(*value));
  }
  return std::get<T>(*value);
}

}  // namespace

// Out of line, since every row of the op table would otherwise carry a copy of them.
Attrs::Attrs() = default;
Attrs::Attrs(const Attrs& other) = default;
Attrs::Attrs(Attrs&& other) noexcept = default;
Attrs& Attrs::operator=(const Attrs& other) = default;
Attrs& Attrs::operator=(Attrs&& other) noexcept = default;
Attrs::~Attrs() = default;

Attrs::Attrs(std::initializer_list<AttrRef> attrs) {
  for (const AttrRef& attr : attrs) {
    if (std::optional<AttrValue> value = attr.value()) set(attr.name(), std::move(*value));
  }
}

void Attrs::set(std::string_view name, AttrValue value) {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry != entries_.end()) {
    entry->value = std::move(value);
  } else {
    entries_.push_back({std::string(name), std::move(value)});
  }
}

const AttrValue* Attrs::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  return entry != entries_.end() ? &entry->value : nullptr;
}

bool Attrs::flag(std::string_view name) const { return get<bool>(*this, name, "true or false"); }

int64_t Attrs::integer(std::string_view name) const { return get<int64_t>(*this, name, "an integer"); }

Scalar Attrs::number(std::string_view name) const {
  if (const auto* whole = std::get_if<int64_t>(find(name))) return *whole;
  return get<double>(*this, name, "a number");
}

Ints Attrs::integers(std::string_view name) const {
  if (const auto* one = std::get_if<int64_t>(find(name))) return {*one};
  return get<Ints>(*this, name, "a list of integers");
}

const std::string& Attrs::word(std::string_view name) const { return get<std::string>(*this, name, "a string"); }

std::optional<int64_t> Attrs::optional_integer(std::string_view name) const {
  return has(name) ? std::optional(integer(name)) : std::nullopt;
}

std::optional<DType> Attrs::optional_dtype(std::string_view name) const {
  if (!has(name)) return std::nullopt;
  const std::optional<DType> dtype = dtype_named(word(name));
  if (!dtype) detail::fail<DTypeError>("there is no dtype \"", word(name), "\"");
  return dtype;
}

Axes Attrs::axes(std::string_view name) const { return has(name) ? Axes(integers(name)) : Axes(all_axes); }

std::string to_string(const AttrValue& value) {
  if (const auto* real = std::get_if<double>(&value)) return detail::digits_of(*real, std::chars_format::general);
  return std::visit([](const auto& held) { return detail::text(held); }, value);
}

}  // namespace subgrad
