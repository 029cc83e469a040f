#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/train/report/event_file.hpp>
#include <subgrad/train/report/metrics_log.hpp>

#include <algorithm>
#include <cmath>
#include <map>

namespace subgrad {

using namespace detail;

namespace {

std::string name_cell(const std::string& name) {
  // A spreadsheet would run a cell that starts so as a formula; after an apostrophe it is text.
  const size_t first = name.find_first_not_of(" \t\r\n");
  std::string cell = first != std::string::npos && name.find_first_of("=+-@") == first ? text("'", name) : name;
  if (cell.find_first_of(",;\"\t\r\n") == std::string::npos) return cell;
  std::string quoted(1, '"');
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string number_cell(double value) { return std::isnan(value) ? "nan" : digits_of(value); }

struct Row {
  int64_t step = 0;
  std::vector<std::optional<double>> values;
};

template <class Table>
Table& held(const std::unique_ptr<Table>& table) {
  if (!table) fail<ValueError>("MetricsLog: it was moved from");
  return *table;
}

}  // namespace

class MetricsLog::Table {
 public:
  Table(std::string path, const std::vector<std::string>& names, const MetricsLogOptions& options)
      : path_(std::move(path)) {
    const std::optional<int64_t> resume_from = options.resume_from;
    for (const std::string& name : names) {
      if (name.empty() || name == "step" || !columns_.emplace(name, columns_.size()).second) {
        fail<ValueError>("MetricsLog: the name \"", name, "\" is empty, or is that of another column");
      }
      header_.append(",").append(name_cell(name));
    }
    header_ += '\n';
    file_ = Descriptor(path_, Opening::append);
    require(static_cast<bool>(file_));
    if (resume_from) resume(*resume_from);
    // A device or a pipe has no size, and cannot be cut.
    if (file_.size()) require(file_.truncate(size_));
    if (size_ == 0) append(header_);
    if (!options.tensorboard.empty()) events_.emplace(options.tensorboard, resume_from.value_or(0));
  }

  size_t column_of(std::string_view name) const {
    const auto found = columns_.find(name);
    if (found != columns_.end()) return found->second;
    std::vector<std::string_view> names;
    for (const auto& column : columns_) names.emplace_back(column.first);
    fail<ValueError>("MetricsLog: there is no column \"", name, '"',
                     names.empty() ? "" : text("; the nearest is \"", nearest_word(name, names), '"'));
  }

  void add(int64_t step, const std::vector<Metric>& metrics) {
    std::vector<std::string> cells(columns_.size());
    for (const auto& [name, value] : metrics) {
      std::string& cell = cells[column_of(name)];
      if (!cell.empty()) fail<ValueError>("MetricsLog: \"", name, "\" is given twice for one row");
      cell = number_cell(value);
    }
    std::string line = std::to_string(step);
    for (const std::string& cell : cells) line.append(",").append(cell);
    append(line + '\n');
    if (events_) events_->add(step, metrics);
  }

  /// Visits the whole rows until `keep` returns false, and returns where the last that it kept ends.
  int64_t scan(FunctionRef<bool(const Row&)> keep) const {
    constexpr int64_t block_bytes = 1 << 16;
    int64_t end = std::ssize(header_);
    int64_t number = 2;
    // A row has a few dozen bytes a column at most, so each block that is not the last holds a whole one.
    for (const int64_t wanted = block_bytes + 32 * std::ssize(columns_);;) {
      const std::string block = read(end, wanted);
      std::string_view rest = block;
      for (size_t length = 0; (length = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(length + 1)) {
        if (!keep(parse_row(rest.substr(0, length), number++))) return end;
        end += static_cast<int64_t>(length) + 1;
      }
      if (std::ssize(block) < wanted || rest.size() == block.size()) return end;
    }
  }

 private:
  void resume(int64_t step) {
    const std::string start = read(0, std::ssize(header_));
    if (!header_.starts_with(start)) {
      refuse("cannot be resumed: it has other columns, or another program has saved it; its first line should be ",
             header_.substr(0, header_.size() - 1));
    }
    // A kill may have cut off the last line, which may be the header.
    size_ = start == header_ ? scan([&](const Row& row) { return row.step < step; }) : 0;
  }

  Row parse_row(std::string_view line, int64_t number) const {
    const auto take_cell = [&] {
      const std::string_view cell = line.substr(0, line.find(','));
      line.remove_prefix(std::min(cell.size() + 1, line.size()));
      return cell;
    };
    bool valid = std::ranges::count(line, ',') == std::ssize(columns_);
    const std::optional<int64_t> step = number_in<int64_t>(take_cell());
    Row row{step.value_or(0), std::vector<std::optional<double>>(columns_.size())};
    for (std::optional<double>& value : row.values) {
      const std::string_view cell = take_cell();
      value = number_in<double>(cell);
      valid = valid && (cell.empty() || value);
    }
    if (!valid || !step)
      refuse("is invalid: row ", number, " is not a step and ", columns_.size(), " numbers or empty cells");
    return row;
  }

  std::string read(int64_t offset, int64_t count) const {
    std::string bytes(count, '\0');
    const int64_t done = file_.read_at(offset, bytes.data(), count);
    if (done < 0) refuse("cannot be read: ", last_system_error());
    bytes.resize(done);
    return bytes;
  }

  void append(const std::string& line) {
    if (!file_.write(line)) {
      const std::string cause = last_system_error();
      // Half a row would spoil the next one, if the caller goes on once there is room.
      const bool undone = file_.truncate(size_);
      refuse("cannot be written: ", cause, undone ? "" : "; its last row may be cut off");
    }
    size_ += std::ssize(line);
  }

  void require(bool succeeded) const {
    if (!succeeded) refuse("cannot be written: ", last_system_error());
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<IoError>("MetricsLog: '", path_, "' ", parts...);
  }

  std::string path_;
  std::map<std::string, size_t, std::less<>> columns_;
  std::string header_ = "step";
  Descriptor file_;
  int64_t size_ = 0;
  std::optional<EventFile> events_;
};

MetricsLog::MetricsLog(const std::string& path, const std::vector<std::string>& names, const MetricsLogOptions& options)
    : table_(std::make_unique<Table>(path, names, options)) {}
MetricsLog::MetricsLog(MetricsLog&&) noexcept = default;
MetricsLog& MetricsLog::operator=(MetricsLog&&) noexcept = default;
MetricsLog::~MetricsLog() = default;

void MetricsLog::add(int64_t step, const std::vector<Metric>& metrics) { held(table_).add(step, metrics); }

Plot MetricsLog::plot(const std::vector<std::string>& names, PlotOptions options) const {
  struct Curve {
    size_t column;
    std::vector<int64_t> steps = {};
    std::vector<double> values = {};
  };
  const Table& table = held(table_);
  std::vector<Curve> curves;
  curves.reserve(names.size());
  for (const std::string& name : names) curves.push_back({table.column_of(name)});
  table.scan([&](const Row& row) {
    for (Curve& curve : curves) {
      if (!row.values[curve.column]) continue;
      curve.steps.push_back(row.step);
      curve.values.push_back(*row.values[curve.column]);
    }
    return true;
  });
  if (options.x_label.empty()) options.x_label = "step";
  Plot result(std::move(options));
  for (size_t i = 0; i < names.size(); ++i) result.line(names[i], curves[i].steps, curves[i].values);
  return result;
}

}  // namespace subgrad
