#include <subgrad/autograd/engine/variable.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/train/mpi/gradient_exchange.hpp>

namespace subgrad::detail {

GradientExchange::GradientExchange(Transport& transport, const std::vector<Tensor>& variables, int64_t bucket_bytes)
    : transport_(transport) {
  for (const Tensor& variable : variables) {
    const DType dtype = compute_dtype(variable.dtype());
    if (buckets_.empty() || buckets_.back().dtype != dtype || buckets_.back().device != variable.device() ||
        buckets_.back().elements * item_size(dtype) >= bucket_bytes) {
      buckets_.push_back({dtype, variable.device()});
    }
    Bucket& bucket = buckets_.back();
    bucket.members.push_back(members_.size());
    members_.push_back({variable, buckets_.size() - 1, bucket.elements});
    bucket.elements += variable.numel();
    ++bucket.awaited;
  }
  for (Member& member : members_) {
    hooks_.push_back(on_grad_collected(member.variable, [this, &member](const Tensor&) { arrive(member); }));
  }
}

GradientExchange::~GradientExchange() {
  for (const HookHandle& hook : hooks_) hook.remove();
  if (!finished_) transport_.close("an earlier DataParallel::backward failed, which left the ranks out of step");
}

void GradientExchange::arrive(Member& member) {
  if (member.bucket < sent_) {
    fail<AutogradError>("DataParallel::backward: a parameter of shape ", member.variable.shape(),
                        " collected again after its gradient was sent; give a loss with nested sweeps to accumulate");
  }
  if (!std::exchange(member.arrived, true)) --buckets_[member.bucket].awaited;
  // MPI matches the sums by their order, so a full bucket waits for those before it.
  while (sent_ < buckets_.size() && buckets_[sent_].awaited == 0) send(buckets_[sent_++]);
  transport_.advance_sums();
}

void GradientExchange::send(Bucket& bucket) {
  const Tensor packed = uninitialized({bucket.elements}, bucket.dtype, bucket.device);
  for (const size_t index : bucket.members) {
    const Tensor& variable = members_[index].variable;
    const Tensor place = view_of(packed, Layout(variable.shape()), members_[index].offset);
    copy_into(place, variable.grad());
  }
  bucket.sum = transport_.start_sum(packed);
}

Tensor GradientExchange::finish(const Tensor& number) {
  const DefaultDevice host{Device()};
  while (sent_ < buckets_.size()) send(buckets_[sent_++]);
  // A rank that is still at a collective inside its sweep would never send its buckets.
  transport_.agree("the end of DataParallel::backward");
  transport_.finish_sums();
  std::vector<double> tally;
  tally.reserve(members_.size() + 1);
  for (const Member& member : members_) tally.push_back(member.variable.has_grad() ? 1 : 0);
  tally.push_back(number.item<double>());
  tally = transport_.combine(tensor(tally), Combine::sum).to_vector<double>();
  finished_ = true;

  for (Bucket& bucket : buckets_) bucket.sum = to(bucket.sum, bucket.device);
  for (size_t index = 0; index < members_.size(); ++index) {
    if (tally[index] == 0) continue;
    const Member& member = members_[index];
    const Tensor sum = view_of(buckets_[member.bucket].sum, Layout(member.variable.shape()), member.offset);
    Variable& leaf = variable_behind(member.variable);
    leaf.set_gradient({});
    leaf.collect(cast(sum / transport_.size(), member.variable.dtype()));
  }
  return tensor(tally.back());
}

}  // namespace subgrad::detail
