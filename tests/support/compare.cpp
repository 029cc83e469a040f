#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <cmath>
#include <cstring>
#include <iomanip>

#include "support/compare.hpp"

namespace subgrad::test {
namespace {

using detail::text;

/// Undoes a change to the ISA or the threads, also when an assertion throws.
class RestoredSettings {
 public:
  RestoredSettings() = default;
  RestoredSettings(const RestoredSettings&) = delete;
  RestoredSettings& operator=(const RestoredSettings&) = delete;
  ~RestoredSettings() {
    detail::set_active_isa(isa_);
    set_num_threads(threads_);
  }

 private:
  Isa isa_ = active_isa();
  int threads_ = num_threads();
};

bool same_bytes(const Tensor& a, const Tensor& b) {
  if (a.numel() == 0) return true;
  return a.is_contiguous() && b.is_contiguous() &&
         std::memcmp(detail::array_of(a).data, detail::array_of(b).data, a.numel() * item_size(a.dtype())) == 0;
}

bool identical(Real a, Real b) { return a == b ? std::signbit(a) == std::signbit(b) : std::isnan(a) && std::isnan(b); }

}  // namespace

std::ostream& operator<<(std::ostream& out, const Verdict& verdict) {
  return out << (verdict ? "passed" : verdict.fault);
}

Expected::Expected(Reals values, std::vector<double> slack, const Shape& shape, DType dtype)
    : rounded(tensor_of(values, shape, dtype)), values(std::move(values)), slack(std::move(slack)) {}

Expected within_ulps(Reals values, double ulps, const Shape& shape, DType dtype) {
  std::vector<double> slack(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != 0) slack[i] = ulps * ulp(static_cast<double>(values[i]), dtype);
  }
  return {std::move(values), std::move(slack), shape, dtype};
}

Expected about(const Tensor& x, double tolerance) {
  Reals values = values_of(x);
  std::vector<double> slack(values.size());
  for (size_t i = 0; i < values.size(); ++i) slack[i] = tolerance * (1 + std::abs(static_cast<double>(values[i])));
  return {std::move(values), std::move(slack), x.shape(), x.dtype()};
}

Verdict same(const Tensor& actual, const Expected& expected) {
  const Tensor& wanted = expected.rounded;
  if (actual.dtype() != wanted.dtype() || actual.shape() != wanted.shape()) {
    return {text("got ", actual.dtype(), actual.shape(), ", expected ", wanted.dtype(), wanted.shape())};
  }
  if (same_bytes(actual, wanted)) return {};
  const Reals got = values_of(actual);
  const Reals rounded = values_of(wanted);
  const bool exact = expected.slack.empty();
  for (size_t i = 0; i < got.size(); ++i) {
    const Real value = exact ? rounded[i] : expected.values[i];
    if (!exact && std::isfinite(value) && std::abs(got[i] - value) <= expected.slack[i]) continue;
    if (identical(got[i], rounded[i])) continue;
    return {text(std::setprecision(19), "at ", detail::index_at(static_cast<int64_t>(i), actual.shape()), " of ",
                 actual.dtype(), actual.shape(), " got ", got[i], ", expected ", value, " within ",
                 exact ? 0 : expected.slack[i], " (", name_of(active_isa()), ", ", num_threads(), " threads)\ngot\n",
                 actual, "\nexpected\n", wanted)};
  }
  return {};
}

Verdict computes(detail::FunctionRef<Tensor()> compute, const Expected& expected) {
  Verdict verdict;
  on_each_isa([&] {
    if (verdict) verdict = same(compute(), expected);
  });
  return verdict;
}

Verdict ignores_thread_count(detail::FunctionRef<Tensor()> compute) {
  Verdict verdict;
  on_each_isa([&] {
    Tensor first;
    at_each_thread_count([&] {
      if (!first.defined()) {
        first = compute();
      } else if (verdict) {
        verdict = same(compute(), first);
      }
    });
  });
  return verdict;
}

void on_each_isa(detail::FunctionRef<void()> body) {
  const RestoredSettings restored;
  for (const Isa isa : supported_isas()) {
    detail::set_active_isa(isa);
    body();
  }
}

void at_each_thread_count(detail::FunctionRef<void()> body) {
  const RestoredSettings restored;
  for (const int count : {1, 2, 3}) {
    set_num_threads(count);
    body();
  }
}

Verdict mentions(const std::string& message, Phrases phrases) {
  for (const std::string_view phrase : phrases) {
    if (message.find(phrase) == std::string::npos) return {text('"', message, "\" does not mention \"", phrase, '"')};
  }
  return {};
}

}  // namespace subgrad::test
