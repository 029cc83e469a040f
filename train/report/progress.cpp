#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/stopwatch.hpp>
#include <subgrad/core/base/system/process.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/train/report/progress.hpp>
#include <subgrad/train/report/progress_line.hpp>

#include <algorithm>

namespace subgrad {
namespace {

using detail::fail;

constexpr double seconds_between_redraws = 0.1;

/// The columns that a line may fill. The last one stays free, as some terminals wrap once it is written.
int usable_columns(std::FILE* terminal) {
  const int columns = detail::terminal_columns(terminal);
  return (columns > 0 ? columns : 80) - 1;
}

}  // namespace

class Progress::Display {
 public:
  Display(int64_t steps, const ProgressOptions& options)
      : state_{options.label, steps},
        out_(options.out),
        terminal_(detail::is_terminal(out_)),
        interval_(terminal_ ? seconds_between_redraws : options.seconds_between_lines) {
    if (terminal_) show(false);
  }
  Display(const Display&) = delete;
  Display& operator=(const Display&) = delete;
  ~Display() {
    if (closed_) return;
    try {
      const detail::ScopedValue<bool> unreported(detail::kernels::leaves_checks_pending, true);
      collect();
    } catch (const Error& error) {
      std::fprintf(stderr, "Progress: %s\n", error.what());
    }
    show(true);
  }

  template <class AnyMetric>
  void advance(std::initializer_list<AnyMetric> metrics) {
    if (state_.done == state_.steps) fail<ValueError>("Progress: all of its ", state_.steps, " steps are done already");
    for (const AnyMetric& metric : metrics) add(metric);
    ++state_.done;
    const bool last = state_.done == state_.steps;
    if (last || seconds() - shown_at_ >= interval_) collect();
    state_.seconds = seconds();
    if (last || state_.seconds - shown_at_ >= interval_) show(last);
  }

 private:
  /// The sum of a metric's values since the last line, on their device.
  struct Pending {
    Tensor sum;
    int64_t count = 0;
  };

  double seconds() const { return clock_.seconds(); }

  size_t place_of(std::string_view name) {
    auto& totals = state_.metrics;
    const auto total = std::find_if(totals.begin(), totals.end(), [&](const auto& t) { return t.name == name; });
    if (total != totals.end()) return total - totals.begin();
    totals.push_back({std::string(name)});
    pending_.emplace_back();
    return totals.size() - 1;
  }

  void add(const Metric& metric) {
    auto& total = state_.metrics[place_of(metric.name)];
    total.sum += metric.value;
    ++total.count;
  }

  void add(const TensorMetric& metric) {
    const Tensor& value = metric.value;
    if (value.numel() != 1) {
      fail<ShapeError>("Progress: the metric ", metric.name, " must have one element, not shape ", value.shape());
    }
    if (value.device().is_cpu()) return add(Metric{metric.name, value.item<double>()});
    Pending& pending = pending_[place_of(metric.name)];
    const DType dtype = promote(value.dtype(), DType::float32);
    if (pending.count == 0) pending.sum = detail::filled(value.shape(), 0, dtype, value.device());
    detail::launch(detail::kernels::Map{detail::kernels::Elementwise::add, pending.sum.dtype()}, {pending.sum},
                   {pending.sum, detail::view_of(value, detail::Layout(Shape{}))});
    ++pending.count;
  }

  void collect() {
    for (size_t i = 0; i < pending_.size(); ++i) {
      if (pending_[i].count == 0) continue;
      state_.metrics[i].sum += pending_[i].sum.item<double>();
      state_.metrics[i].count += std::exchange(pending_[i], {}).count;
    }
  }

  void show(bool last) {
    if (terminal_) {
      // Back to the line's start, and afterwards erase what is left of the line before.
      std::fprintf(out_, "\r%s\033[K%s", bar_line(state_, usable_columns(out_)).c_str(), last ? "\n" : "");
    } else {
      std::fprintf(out_, "%s\n", plain_line(state_).c_str());
    }
    std::fflush(out_);
    shown_at_ = state_.seconds;
    closed_ = last;
  }

  detail::ProgressState state_;
  std::vector<Pending> pending_;  // for each of its metrics
  std::FILE* out_;
  bool terminal_;
  double interval_;
  detail::Stopwatch clock_;
  double shown_at_ = 0;
  bool closed_ = false;
};

Progress::Progress(int64_t steps, const ProgressOptions& options) {
  if (steps < 0) fail<ValueError>("Progress: steps must be 0 or more, not ", steps);
  if (options.out == nullptr) fail<ValueError>("Progress: out is null");
  display_ = std::make_unique<Display>(steps, options);
}

Progress::Progress(Progress&&) noexcept = default;
Progress& Progress::operator=(Progress&&) noexcept = default;
Progress::~Progress() = default;

void Progress::advance(std::initializer_list<Metric> metrics) {
  if (!display_) fail<ValueError>("Progress: it was moved from");
  display_->advance(metrics);
}

void Progress::advance_by(std::initializer_list<TensorMetric> metrics) {
  if (!display_) fail<ValueError>("Progress: it was moved from");
  display_->advance(metrics);
}

}  // namespace subgrad
