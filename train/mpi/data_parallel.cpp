#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/shape/assign.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/train/mpi/collective_op.hpp>
#include <subgrad/train/mpi/data_parallel.hpp>
#include <subgrad/train/mpi/gradient_exchange.hpp>
#include <subgrad/train/mpi/group_checkpoint.hpp>
#include <subgrad/train/settings.hpp>

#include <algorithm>

namespace subgrad::mpi {

using namespace detail;

namespace {

/// Overwrites the tensors with those of rank 0, in one message for each dtype.
void copy_from_root(Transport& transport, const NamedTensors& tensors) {
  const NoGrad no_grad;
  for (const DType dtype : all_dtypes) {
    std::vector<Tensor> flat;
    for (const auto& [name, x] : tensors) {
      if (x.dtype() == dtype) flat.push_back(reshape(to(x, tensors.begin()->second.device()), {x.numel()}));
    }
    if (flat.empty()) continue;
    const Tensor values = transport.broadcast(dense(concat(flat), dtype), 0);
    int64_t offset = 0;
    for (const auto& [name, x] : tensors) {
      if (x.dtype() != dtype) continue;
      assign(x, view_of(values, Layout(x.shape()), offset));
      offset += x.numel();
    }
  }
}

bool involves_other_ranks(const Tensor& loss) {
  const TapeOrder tape = TapeOrder::behind({&loss, 1});
  for (size_t position = 0; position < tape.size(); ++position) {
    if (std::string_view(tape.node(position).name).starts_with(collective_prefix)) return true;
  }
  return false;
}

}  // namespace

DataParallel::DataParallel(Group group, const Module& model, const DataParallelOptions& options)
    : group_(std::move(group)),
      options_(options),
      parameters_(model.named_parameters()),
      buffers_(model.named_buffers()),
      number_(Transport::of(group_)->agreements() + 1) {
  SettingsOf("DataParallel").at_least("bucket_bytes", options.bucket_bytes, 1);
  Transport& transport = *Transport::of(group_);
  transport.agree("DataParallel with ", parameters_.size(), " parameters, ", buffers_.size(), " buffers, bucket_bytes ",
                  options.bucket_bytes, " and share_buffers ", options.share_buffers);
  if (transport.size() == 1) return;
  for (const NamedTensors* tensors : {&parameters_, &buffers_}) {
    for (const auto& [name, x] : *tensors) transport.agree("DataParallel with '", name, "' of ", described(x, false));
    copy_from_root(transport, *tensors);
  }
  spread_random_streams(transport);
}

double DataParallel::share_of(const Batch& batch) {
  return static_cast<double>(batch.size()) / static_cast<double>(batch.total_size);
}

double DataParallel::checked_share(const Tensor& loss, std::optional<double> share) const {
  refuse_capture("DataParallel to exchange gradients",
                 "compile the function that gives the loss, and pass its result to backward");
  const double value = share.value_or(1.0 / group_.size());
  SettingsOf("DataParallel").not_negative("the share", value);
  if (value > 0 && loss.numel() != 1) {
    fail<ShapeError>("DataParallel: the loss must have one element, but has shape ", loss.shape());
  }
  return value;
}

void DataParallel::sweep(const Tensor& loss, double share) const {
  // 0 times the NaN of an empty batch is NaN, so such a loss is swept only if other ranks wait for it.
  if (share == 0 && !involves_other_ranks(loss)) return;
  // The exchange takes a mean, not a sum, which leaves alone what the ranks have in common from an earlier one.
  loss.backward({.grad_output = full_like(loss, share * group_.size())});
}

void DataParallel::accumulate(const Tensor& loss, std::optional<double> share) {
  sweep(loss, checked_share(loss, share));
}

double DataParallel::backward(const Tensor& loss, std::optional<double> share) {
  const double weight = checked_share(loss, share);
  const Tensor part = host_scalar(weight == 0 ? 0 : weight * loss.item<double>(), DType::float64);
  return sweep_and_exchange(loss, weight, part).item<double>();
}

Tensor DataParallel::backward_tensor(const Tensor& loss, std::optional<double> share) {
  const double weight = checked_share(loss, share);
  // A rank without a loss gives what the others are likely to.
  const Tensor model = loss.defined() || parameters_.empty() ? loss : parameters_.begin()->second;
  const DType dtype = compute_dtype(model.dtype());
  const Tensor part =
      weight == 0 ? filled({}, 0, dtype, model.device()) : cast(reshape(detach(loss), {}), dtype) * weight;
  return to(cast(sweep_and_exchange(loss, weight, part), dtype), model.device());
}

Tensor DataParallel::sweep_and_exchange(const Tensor& loss, double share, const Tensor& part) {
  std::vector<Tensor> trained;
  std::string frozen;
  for (const auto& [name, parameter] : parameters_) {
    if (parameter.requires_grad()) {
      trained.push_back(parameter);
    } else {
      frozen += (frozen.empty() ? " with frozen " : ", ") + name;
    }
  }
  Transport& transport = *Transport::of(group_);
  transport.agree("DataParallel::backward of the model made at collective call ", number_, frozen);
  if (transport.size() == 1) {
    sweep(loss, share);
    return part;
  }

  // Layers tend to be listed in the order of the forward pass, and the sweep runs the other way.
  std::ranges::reverse(trained);
  GradientExchange exchange(transport, trained, options_.bucket_bytes);
  sweep(loss, share);
  Tensor total = exchange.finish(part);
  if (options_.share_buffers) copy_from_root(transport, buffers_);
  return total;
}

void DataParallel::save(const Checkpoint& checkpoint) const {
  save_on_ranks(*Transport::of(group_), checkpoint, parameters_);
}

bool DataParallel::resume(const Checkpoint& checkpoint) const {
  return resume_on_ranks(*Transport::of(group_), checkpoint, parameters_);
}

}  // namespace subgrad::mpi
