#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/mpi/transport.hpp>
#include <subgrad/train/settings.hpp>

#include <algorithm>
#include <climits>

namespace subgrad::detail {
namespace {

Tensor letters_of(const std::string& words) {
  return tensor_from(words.data(), words.size(), DType::uint8, {std::ssize(words)});
}

}  // namespace

std::string first_few(const std::vector<std::string>& items) {
  constexpr size_t most_named = 8;
  std::string list;
  for (size_t i = 0; i < std::min(items.size(), most_named); ++i) list += text(i > 0 ? ", " : "", items[i]);
  return items.size() > most_named ? text(list, " and ", items.size() - most_named, " more") : list;
}

std::string named_ranks(const std::vector<int>& ranks) {
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const int rank : ranks) numbers.push_back(std::to_string(rank));
  return (ranks.size() > 1 ? "ranks " : "rank ") + first_few(numbers);
}

std::string Transport::lines_by_rank(const std::string& words) {
  const std::vector<std::string> all = gather_text(words);
  std::string lines;
  for (auto each = all.begin(); each != all.end(); ++each) {
    if (each->empty() || std::find(all.begin(), each, *each) != each) continue;
    std::vector<int> ranks;
    for (int rank = 0; rank < size_; ++rank) {
      if (all[rank] == *each) ranks.push_back(rank);
    }
    lines += text("\n  ", named_ranks(ranks), ": ", *each);
  }
  return lines;
}

void Transport::agree_on(const std::string& call) {
  if (std::this_thread::get_id() != thread_) throw MpiError(call + ": use a group on the thread that called mpi::run");
  if (closed_because_ != nullptr) throw MpiError(text(call, ": ", closed_because_));
  ++agreements_;
  if (size_ == 1 || all_have(std::hash<std::string>()(call), call)) return;
  throw MpiError("the ranks disagree on their next collective call:" + lines_by_rank(call));
}

std::vector<int64_t> Transport::gather_number(int64_t value) {
  return gather(tensor(value), std::vector<int64_t>(size_, 1)).to_vector<int64_t>();
}

std::string Transport::broadcast_text(const std::string& words, int root) {
  const auto length = broadcast(tensor(static_cast<int64_t>(words.size())), root).item<int64_t>();
  const Tensor letters = broadcast(rank_ == root ? letters_of(words) : uninitialized({length}, DType::uint8), root);
  return std::string(DenseBytes(letters).view());
}

std::vector<std::string> Transport::gather_text(const std::string& words) {
  const std::vector<int64_t> lengths = gather_number(std::ssize(words));
  const Tensor letters = gather(letters_of(words), lengths);
  std::vector<std::string> all;
  const uint8_t* next = letters.data<uint8_t>();
  for (const int64_t length : lengths) {
    all.emplace_back(next, next + length);
    next += length;
  }
  return all;
}

void check_options(const mpi::RunOptions& options) {
  const SettingsOf check("mpi::run");
  if (!(options.timeout_seconds > 0)) check.refuse("timeout_seconds must be above 0, not ", options.timeout_seconds);
  if (options.max_message_bytes < 8 || options.max_message_bytes > INT_MAX) {
    check.refuse("max_message_bytes must be from 8 to ", INT_MAX, ", not ", options.max_message_bytes);
  }
}

}  // namespace subgrad::detail
