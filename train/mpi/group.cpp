#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/mpi/group.hpp>
#include <subgrad/train/mpi/transport.hpp>
#include <subgrad/train/settings.hpp>

namespace subgrad::mpi {

using namespace detail;

int Group::rank() const { return transport_->rank(); }
int Group::size() const { return transport_->size(); }

void Group::barrier() const { transport_->agree("Group::barrier"); }

double Group::sum(double value) const {
  transport_->agree("Group::sum");
  return transport_->combine(host_scalar(value, DType::float64), Combine::sum).item<double>();
}

double Group::mean(double value, double weight) const {
  SettingsOf("Group::mean").not_negative("the weight", weight);
  transport_->agree("Group::mean");
  const DefaultDevice host{Device()};
  const Tensor totals = transport_->combine(tensor({weight == 0 ? 0 : value * weight, weight}), Combine::sum);
  return totals.data<double>()[0] / totals.data<double>()[1];
}

}  // namespace subgrad::mpi
