#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/mpi/transport.hpp>
#include <subgrad/train/settings.hpp>

#include <algorithm>
#include <climits>

namespace subgrad::detail {
namespace {

Tensor letters_of(const std::string& words) {
  const DefaultDevice host{Device()};
  return tensor_from(words.data(), words.size(), DType::uint8, {std::ssize(words)});
}

Tensor staged(const Tensor& x, FunctionRef<Tensor(const Tensor&)> transfer) {
  const DefaultDevice host{Device()};
  return x.device().is_cpu() ? transfer(x) : copy_on(x.device(), transfer(copy_on(Device(), x)));
}

}  // namespace

Tensor Transport::combine(const Tensor& x, Combine how) {
  return staged(x, [&](const Tensor& host) { return combine_on_host(host, how); });
}

Tensor Transport::broadcast(const Tensor& x, int root) {
  return staged(x, [&](const Tensor& host) { return broadcast_on_host(host, root); });
}

Tensor Transport::gather(const Tensor& x, const std::vector<int64_t>& counts) {
  return staged(x, [&](const Tensor& host) { return gather_on_host(host, counts); });
}

Tensor Transport::scatter_sum(const Tensor& x, const std::vector<int64_t>& counts) {
  return staged(x, [&](const Tensor& host) { return scatter_sum_on_host(host, counts); });
}

Tensor Transport::sum_before(const Tensor& x, bool reverse) {
  return staged(x, [&](const Tensor& host) { return sum_before_on_host(host, reverse); });
}

Tensor Transport::start_sum(const Tensor& x) {
  const DefaultDevice host{Device()};
  return start_sum_on_host(x.device().is_cpu() ? x : copy_on(Device(), x));
}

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
  return gather(host_scalar(value, DType::int64), std::vector<int64_t>(size_, 1)).to_vector<int64_t>();
}

std::string Transport::broadcast_text(const std::string& words, int root) {
  const DefaultDevice host{Device()};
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
