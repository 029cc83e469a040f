#include <subgrad/autograd/freeze.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/checkpoint_access.hpp>
#include <subgrad/train/mpi/group_checkpoint.hpp>

#include <algorithm>
#include <cstring>
#include <exception>
#include <unordered_map>
#include <unordered_set>

namespace subgrad::detail {
namespace {

constexpr const char* save_call = "DataParallel::save";
constexpr const char* resume_call = "DataParallel::resume";

/// Runs `step` on every rank. If it throws on any, it throws on all, so that they stay in step.
void on_all_or_none(Transport& transport, const char* call, FunctionRef<void()> step) {
  std::exception_ptr failure;
  std::string cause;
  try {
    step();
  } catch (const std::exception& error) {
    failure = std::current_exception();
    cause = text("failed with: ", error.what());
  }
  transport.agree(call);
  const std::string causes = transport.lines_by_rank(cause);
  if (failure) std::rethrow_exception(failure);
  if (!causes.empty()) throw MpiError(text(call, " cannot go on:", causes));
}

uint64_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

uint64_t digest_of(const TensorSource& values, const PieceBuffer& buffer) {
  uint64_t digest = 0;
  values.read_pieces(buffer,
                     [&](const Piece&, const Tensor& x) { digest = digest * 31 + hash_of(DenseBytes(x).view()); });
  return digest;
}

std::unordered_set<const Storage*> storages_of(const NamedTensors& tensors) {
  std::unordered_set<const Storage*> storages;
  for (const auto& [name, x] : tensors) storages.insert(storage_of(x));
  return storages;
}

/// The weights of another model count too, since one checkpoint may hold several.
bool is_weight(const Tensor& x, const std::unordered_set<const Storage*>& parameters) {
  return is_variable(x) || is_frozen(x) || parameters.contains(storage_of(x));
}

/// What the ranks compare in place of a tensor.
struct Fingerprint {
  uint64_t name;
  uint64_t dtype_and_shape;
  uint64_t elements;
};

struct Compared {
  std::string name;
  Tensor tensor;
  bool may_differ;
  Fingerprint print;
};

/// The tensors of the checkpoint, and the parameters that it lacks.
std::vector<Compared> fingerprinted(const CheckpointContent& content, const NamedTensors& parameters) {
  std::vector<Compared> all;
  const PieceBuffer buffer;
  const auto add = [&](const std::string& name, const Tensor& x, bool may_differ) {
    const Fingerprint print{hash_of(name), hash_of(text(x.dtype(), x.shape())), digest_of(TensorSource(x), buffer)};
    all.push_back({name, x, may_differ, print});
  };
  const auto of_model = storages_of(parameters);
  for (const auto& [name, x] : content.tensors)
    add(name, x, !is_weight(x, of_model) && !content.of_optimizers.contains(name));
  const auto saved = storages_of(content.tensors);
  for (const auto& [name, x] : parameters) {
    if (!saved.contains(storage_of(x))) add("the model's " + name, x, false);
  }
  return all;
}

std::vector<Fingerprint> prints_of_root(Transport& transport, const std::vector<Compared>& own) {
  std::string bytes;
  for (const Compared& each : own) bytes.append(reinterpret_cast<const char*>(&each.print), sizeof(Fingerprint));
  bytes = transport.broadcast_text(bytes, 0);
  std::vector<Fingerprint> prints(bytes.size() / sizeof(Fingerprint));
  std::ranges::copy(bytes, reinterpret_cast<char*>(prints.data()));
  return prints;
}

/// How this rank differs from rank 0.
struct Differences {
  /// The names of what must not differ.
  std::vector<std::string> drifted;
  /// The rest: a byte for each tensor of rank 0, which is 1 if it differs, and then the elements of those.
  std::string message;
};

Differences differences(const std::vector<Compared>& own, const std::vector<Fingerprint>& roots) {
  std::unordered_map<uint64_t, const Compared*> by_name;
  for (const Compared& each : own) by_name[each.print.name] = &each;
  Differences found{{}, std::string(roots.size(), 0)};
  for (size_t i = 0; i < roots.size(); ++i) {
    // A program may add a part on rank 0 alone.
    const Compared* here = by_name[roots[i].name];
    if (here == nullptr) continue;
    const bool fits = here->print.dtype_and_shape == roots[i].dtype_and_shape;
    if (fits && here->print.elements == roots[i].elements) continue;
    if (fits && here->may_differ) {
      found.message[i] = 1;
      found.message += DenseBytes(here->tensor).view();
    } else {
      found.drifted.push_back(here->name);
    }
  }
  return found;
}

void refuse_drift(Transport& transport, const std::vector<std::string>& drifted) {
  const std::string lines = transport.lines_by_rank(first_few(drifted));
  if (lines.empty()) return;
  throw MpiError(
      text(save_call, ": the ranks have drifted apart, so nothing was saved. These differ from rank 0:", lines));
}

/// Gives rank 0 the tensors in which the other ranks differ from it, such as their random streams.
void collect_own_tensors(Transport& transport, const std::vector<Compared>& own, const std::string& message,
                         CheckpointContent& content) {
  content.set_ranks(transport.size());
  for (int rank = 1; rank < transport.size(); ++rank) {
    const std::string received = transport.broadcast_text(message, rank);
    if (transport.rank() != 0) continue;
    size_t next = own.size();
    for (size_t i = 0; i < own.size(); ++i) {
      if (received[i] == 0) continue;
      const Tensor x = uninitialized(own[i].tensor.shape(), own[i].tensor.dtype(), Device());
      next += received.copy(reinterpret_cast<char*>(body_of(x).data), x.numel() * item_size(x.dtype()), next);
      content.add_for_rank(rank, own[i].name, x);
    }
  }
}

std::string what_was_found(const std::optional<PendingLoad>& pending, const NamedTensors& parameters) {
  if (!pending) return "no file";
  const auto of_model = storages_of(parameters);
  const PieceBuffer buffer;
  uint64_t digest = 0;
  for (const PendingWrites::Write& write : pending->writes.list()) {
    if (is_weight(write.target, of_model)) digest = digest * 31 + digest_of(write.value, buffer);
  }
  return text("a file saved by ", pending->ranks, " rank(s), whose weights have the digest ", digest);
}

}  // namespace

void spread_random_streams(Transport& transport) {
  if (transport.size() == 1) return;
  constexpr uint64_t part = uint64_t{1} << 48;
  const RandomState own = random_state();
  const auto seed = transport.broadcast(tensor(static_cast<int64_t>(own.seed)), 0).item<int64_t>();
  const auto drawn = transport.combine(tensor(static_cast<int64_t>(own.position % part)), Combine::max).item<int64_t>();
  set_random_state({static_cast<uint64_t>(seed), transport.rank() * part + drawn});
}

void save_on_ranks(Transport& transport, const Checkpoint& checkpoint, const NamedTensors& parameters) {
  transport.agree(save_call);
  if (transport.size() == 1) return checkpoint.save();
  CheckpointContent content;
  std::vector<Compared> own;
  on_all_or_none(transport, save_call, [&] {
    content = CheckpointAccess::content(checkpoint);
    own = fingerprinted(content, parameters);
  });
  const Differences found = differences(own, prints_of_root(transport, own));
  refuse_drift(transport, found.drifted);
  collect_own_tensors(transport, own, found.message, content);
  on_all_or_none(transport, save_call, [&] {
    if (transport.rank() == 0) write_safetensors(checkpoint.path(), content.tensors, content.metadata);
  });
}

bool resume_on_ranks(Transport& transport, const Checkpoint& checkpoint, const NamedTensors& parameters) {
  transport.agree(resume_call);
  if (transport.size() == 1) return checkpoint.resume();
  std::optional<PendingLoad> pending;
  std::string found;
  on_all_or_none(transport, resume_call, [&] {
    pending = CheckpointAccess::prepare_resume(checkpoint, {transport.rank(), transport.size()});
    found = what_was_found(pending, parameters);
  });
  transport.agree(resume_call, ", which found ", found);
  if (!pending) return false;
  on_all_or_none(transport, resume_call, [&] { pending->commit(); });
  if (pending->ranks != transport.size()) spread_random_streams(transport);
  return true;
}

}  // namespace subgrad::detail
