#pragma once

#include <subgrad/train/report/plot.hpp>
#include <subgrad/train/report/progress.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace subgrad {

struct MetricsLogOptions {
  /// Continues the file from a checkpoint: rows of earlier steps stay, and the first row of this step or a later one
  /// goes, with all after it. Without it, the file starts anew.
  std::optional<int64_t> resume_from = {};
  /// A folder in which each row also goes to a new event file, for `tensorboard --logdir`. Empty for none.
  std::string tensorboard = {};
};

/// Writes metrics as CSV: a column `step`, then one for each name. A row is in the file as soon as `add` returns.
class MetricsLog {
 public:
  /// A file that cannot be written, or is to be resumed but has other columns, is an `IoError`.
  MetricsLog(const std::string& path, const std::vector<std::string>& names, const MetricsLogOptions& options = {});
  MetricsLog(MetricsLog&&) noexcept;
  MetricsLog& operator=(MetricsLog&&) noexcept;
  ~MetricsLog();

  /// `add(step, {{"loss", 0.4}})`. A metric that is left out gets an empty cell; an unknown one is a `ValueError`.
  void add(int64_t step, const std::vector<Metric>& metrics);

  /// A line for each of `names` against the step, from all the rows in the file.
  Plot plot(const std::vector<std::string>& names, PlotOptions options = {}) const;

 private:
  class Table;
  std::unique_ptr<Table> table_;
};

}  // namespace subgrad
