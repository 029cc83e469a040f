#include <subgrad/core/from_values.hpp>
#include <subgrad/train/mpi/transport.hpp>
#include <subgrad/train/settings.hpp>

#include <algorithm>
#include <climits>

namespace subgrad::detail {
namespace {

/// A line for each distinct call, with the first few ranks that made it.
std::string who_is_where(const std::vector<std::string>& calls) {
  constexpr size_t most_named = 8;
  std::string lines;
  for (auto call = calls.begin(); call != calls.end(); ++call) {
    if (std::find(calls.begin(), call, *call) != call) continue;
    std::string names;
    size_t count = 0;
    for (size_t rank = 0; rank < calls.size(); ++rank) {
      if (calls[rank] == *call && ++count <= most_named) names += text(count > 1 ? ", " : "", rank);
    }
    if (count > most_named) names += text(" and ", count - most_named, " more");
    lines += text("\n  ", count > 1 ? "ranks " : "rank ", names, ": ", *call);
  }
  return lines;
}

}  // namespace

void Transport::agree_on(const std::string& call) {
  if (std::this_thread::get_id() != thread_) throw MpiError(call + ": use a group on the thread that called mpi::run");
  if (closed_because_ != nullptr) throw MpiError(text(call, ": ", closed_because_));
  ++agreements_;
  if (size_ == 1 || all_have(std::hash<std::string>()(call), call)) return;
  throw MpiError("the ranks disagree on their next collective call:" + who_is_where(gather_text(call)));
}

std::vector<int64_t> Transport::gather_number(int64_t value) {
  return gather(tensor(value), std::vector<int64_t>(size_, 1)).to_vector<int64_t>();
}

std::vector<std::string> Transport::gather_text(const std::string& words) {
  const std::vector<int64_t> lengths = gather_number(std::ssize(words));
  const Tensor letters = gather(tensor_from(words.data(), words.size(), DType::uint8, {std::ssize(words)}), lengths);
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
