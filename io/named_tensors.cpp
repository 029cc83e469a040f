#include <subgrad/core/base/words.hpp>
#include <subgrad/io/named_tensors.hpp>
#include <subgrad/io/tensor_file.hpp>

namespace subgrad {

using namespace detail;

namespace {

void require_free(const NamedTensors& tensors, std::string_view name) {
  if (tensors.contains(name)) fail<ValueError>("there is already a tensor named ", in_quotes(name));
}

}  // namespace

NamedTensors::NamedTensors(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) add(name, tensor);
}

void NamedTensors::add(std::string name, Tensor tensor) {
  require_free(*this, name);
  set(std::move(name), std::move(tensor));
}

void NamedTensors::add_all(const NamedTensors& others, std::string_view prefix) {
  std::vector<Entry> added = others.entries_;  // a copy, since `others` may be this
  for (auto& [name, tensor] : added) require_free(*this, name.insert(0, prefix));
  for (auto& [name, tensor] : added) set(std::move(name), std::move(tensor));
}

void NamedTensors::set(std::string name, Tensor tensor) {
  if (!tensor.defined()) fail<ValueError>("the tensor named ", in_quotes(name), " is undefined");
  const auto [place, added] = places_.try_emplace(name, entries_.size());
  if (added) {
    entries_.emplace_back(std::move(name), std::move(tensor));
  } else {
    entries_[place->second].second = std::move(tensor);
  }
}

bool NamedTensors::erase(std::string_view name) {
  const auto found = places_.find(name);
  if (found == places_.end()) return false;
  const size_t erased = found->second;
  places_.erase(found);
  entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(erased));
  for (auto& [other, place] : places_) place -= place > erased ? 1 : 0;
  return true;
}

const Tensor& NamedTensors::at(std::string_view name) const {
  const auto found = places_.find(name);
  if (found != places_.end()) return entries_[found->second].second;
  if (empty()) fail<ValueError>("there is no tensor named ", in_quotes(name), ", nor any other");
  std::vector<std::string_view> known;
  for (const Entry& entry : entries_) known.emplace_back(entry.first);
  fail<ValueError>("there is no tensor named ", in_quotes(name), "; the nearest is ",
                   in_quotes(nearest_word(name, known)));
}

NamedTensors NamedTensors::under(std::string_view prefix) const {
  // By way of the sorted names, so that taking each of many small groups does not scan them all each time.
  std::map<size_t, std::string> found;
  for (auto next = places_.lower_bound(prefix); next != places_.end() && next->first.starts_with(prefix); ++next) {
    found[next->second] = next->first.substr(prefix.size());
  }
  NamedTensors result;
  for (auto& [place, name] : found) result.set(std::move(name), entries_[place].second);
  return result;
}

std::vector<std::string> NamedTensors::names() const {
  std::vector<std::string> result;
  for (const Entry& entry : entries_) result.push_back(entry.first);
  return result;
}

std::vector<Tensor> NamedTensors::tensors() const {
  std::vector<Tensor> result;
  for (const Entry& entry : entries_) result.push_back(entry.second);
  return result;
}

}  // namespace subgrad
