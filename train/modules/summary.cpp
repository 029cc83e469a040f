#include <subgrad/autograd/freeze.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/modules/part_list.hpp>

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <typeinfo>
#include <unordered_set>

namespace subgrad {

using namespace detail;

namespace {

/// The name of the module's class, without its namespaces and template arguments.
std::string type_of(const Module& module) {
  const char* mangled = typeid(module).name();
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                     std::free);
  std::string name;
  int nesting = 0;
  for (const char letter : std::string_view(plain ? plain.get() : mangled)) {
    if (letter == '<') ++nesting;
    if (nesting == 0) name += letter;
    if (letter == '>') --nesting;
  }
  return name.substr(name.find_last_of(':') + 1);
}

std::string with_commas(int64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

/// The elements of the parameters in a part. One that came earlier under another name counts as tied only.
struct Counts {
  int64_t total = 0;
  int64_t frozen = 0;
  int64_t tied = 0;
};

std::vector<Counts> counts_of(const std::vector<Part>& parts) {
  std::vector<Counts> counts(parts.size());
  std::unordered_set<const TensorBody*> seen;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].kind != PartKind::parameter) continue;
    const Tensor& x = *parts[i].tensor;
    const bool is_new = seen.insert(&body_of(x)).second;
    for (size_t place = i;; place = parts[place].owner) {
      (is_new ? counts[place].total : counts[place].tied) += x.numel();
      if (is_new && is_frozen(x)) counts[place].frozen += x.numel();
      if (place == 0) break;
    }
  }
  return counts;
}

std::string label_of(const Part& part, const Part& owner) {
  std::string label(2 * part.depth, ' ');
  if (part.name.size() > owner.name.size()) {
    label += part.name.substr(owner.name.empty() ? 0 : owner.name.size() + 1) + ": ";
  }
  if (part.tensor != nullptr)
    return text(label, part.kind == PartKind::parameter ? "" : "buffer ", part.tensor->shape());
  const std::string settings = PartList::settings_of(*part.module);
  return label + type_of(*part.module) + (settings.empty() ? "" : "(" + settings + ")");
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Module& module) {
  const PartList list(module);
  const std::vector<Part>& parts = list.parts();
  const std::vector<Counts> counts = counts_of(parts);

  std::vector<std::pair<std::string, Counts>> rows;
  size_t width = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Part& owner = parts[parts[i].owner];
    if (parts[i].tensor != nullptr && !PartList::settings_of(*owner.module).empty()) continue;
    rows.emplace_back(label_of(parts[i], owner), counts[i]);
    width = std::max(width, rows.back().first.size());
  }
  width += 2 + with_commas(counts[0].total).size();

  for (auto& [line, count] : rows) {
    if (count.total + count.tied > 0) {
      const std::string total = with_commas(count.total);
      line.append(width - line.size() - total.size(), ' ').append(total);
    }
    if (count.frozen > 0) line += text(", ", with_commas(count.frozen), " frozen");
    if (count.tied > 0) line += text(", and ", with_commas(count.tied), " tied");
    out << line << '\n';
  }
  return out;
}

}  // namespace subgrad
