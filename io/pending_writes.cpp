#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/io/pending_writes.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace subgrad::detail {
namespace {

/// Values up to this total are kept from their first reading, so that a small file is read only once.
constexpr int64_t most_kept_bytes = int64_t{2} << 20;

/// Checks that the target can be written, and counts the write.
void begin_write(const PendingWrites::Write& write) {
  const NoGrad unrecorded;
  try {
    declare_write(write.target);
  } catch (const ValueError& error) {
    throw ValueError(text(error.what(), " (", in_quotes(write.name), ")"));
  }
}

}  // namespace

void PendingWrites::prepare() {
  const TracePause unwatched;
  separate();
  const bool reads_file = std::ranges::any_of(writes_, [](const Write& write) { return write.value.is_in_file(); });
  if (reads_file || !at_risk().empty()) buffers_ = std::make_unique<Buffers>();
  read_ahead();
}

/// Copies the values that a write could change before they are read, as when two targets swap.
void PendingWrites::separate() {
  std::set<const Storage*> targets;
  for (const Write& write : writes_) targets.insert(storage_of(write.target));
  const bool any_borrowed = std::ranges::any_of(targets, &Storage::is_borrowed);
  for (Write& write : writes_) {
    if (write.value.is_in_file()) continue;
    const Tensor value = write.value.read();
    if (any_borrowed || storage_of(value)->is_borrowed() || targets.contains(storage_of(value))) {
      write.value = TensorSource(copy_of(value, value.dtype()));
    }
  }
}

/// A bad disk or a file that has shrunk shows here, while the targets are still whole.
void PendingWrites::read_ahead() {
  Tally kept{{most_kept_bytes}};
  for (Write& write : writes_) {
    if (!write.value.is_in_file()) continue;
    if (kept.admits(write.value.bytes())) {
      write.value = TensorSource(write.value.read());
    } else {
      write.value.read_pieces(buffers_->stored, [](const Piece&, const Tensor&) {});
    }
  }
}

void PendingWrites::commit() const {
  const TracePause unwatched;  // a trace finds these writes by the versions
  for (const Write& write : writes_) begin_write(write);
  try {
    for (const auto& [name, target, value] : writes_) {
      value.is_in_file() ? value.copy_to(target, buffers_->stored) : copy_into(target, value.read());
    }
  } catch (const IoError& error) {
    throw IoError(text(error.what(), "; it could be read a moment before, so a part of it has been loaded"));
  }
}

/// The writes whose memory a later one may share.
std::vector<const PendingWrites::Write*> PendingWrites::at_risk() const {
  // Any two borrowed storages may overlap.
  const auto memory_of = [](const Write& write) {
    return storage_of(write.target)->is_borrowed() ? nullptr : storage_of(write.target);
  };
  std::map<const Storage*, const Write*> last;
  for (const Write& write : writes_) last[memory_of(write)] = &write;
  std::vector<const Write*> found;
  for (const Write& write : writes_) {
    if (last[memory_of(write)] != &write) found.push_back(&write);
  }
  return found;
}

bool PendingWrites::has_stayed(const Write& write) const {
  bool same = true;
  write.value.read_pieces(buffers_->stored, [&](const Piece& piece, const Tensor& elements) {
    const Tensor wanted = buffers_->wanted.as(piece, write.target.dtype());
    const Tensor found = buffers_->found.as(piece, write.target.dtype());
    copy_into(wanted, elements);
    copy_into(found, piece.of(write.target));
    same = same && DenseBytes(wanted).view() == DenseBytes(found).view();
  });
  return same;
}

std::vector<std::string> PendingWrites::overwritten() const {
  const TracePause unwatched;
  std::vector<std::string> names;
  for (const Write* write : at_risk()) {
    if (!has_stayed(*write)) names.push_back(write->name);
  }
  return names;
}

}  // namespace subgrad::detail
