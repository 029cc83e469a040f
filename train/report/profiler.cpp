#include <subgrad/graph/json.hpp>
#include <subgrad/io/atomic_file.hpp>
#include <subgrad/train/report/profile_log.hpp>

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

namespace subgrad {

using namespace detail;

namespace {

double seconds_of(const ProfileRow& row) { return row.forward.seconds + row.backward.seconds; }

/// Rows in the order in which they were first named.
class Rows {
 public:
  void add(const std::string& name, bool is_backward, double seconds, int64_t bytes) {
    const auto [place, is_new] = places_.try_emplace(name, rows.size());
    if (is_new) rows.push_back({name, {}, {}});
    ProfileTotals& totals = is_backward ? rows[place->second].backward : rows[place->second].forward;
    ++totals.calls;
    totals.seconds += seconds;
    totals.bytes += bytes;
  }

  std::vector<ProfileRow> rows;

 private:
  std::map<std::string, size_t> places_;
};

void print_table(std::ostream& out, const char* heading, const std::vector<ProfileRow>& rows, double all_seconds) {
  size_t width = std::string_view(heading).size();
  for (const ProfileRow& row : rows) width = std::max(width, row.name.size());
  const auto name = [&](std::string_view text) { out << text << std::string(width - text.size(), ' '); };
  name(heading);
  out << "   share  forward ms   calls        MB  backward ms   calls        MB\n" << std::fixed;
  for (const ProfileRow& row : rows) {
    name(row.name.empty() ? "(all)" : row.name);
    out << std::setprecision(1) << std::setw(7) << (all_seconds > 0 ? 100 * seconds_of(row) / all_seconds : 0) << '%';
    for (const auto& [totals, room] : {std::pair{row.forward, 12}, std::pair{row.backward, 13}}) {
      out << std::setprecision(3) << std::setw(room) << 1e3 * totals.seconds << std::setw(8) << totals.calls
          << std::setprecision(1) << std::setw(10) << static_cast<double>(totals.bytes) / 1e6;
    }
    out << '\n';
  }
}

}  // namespace

Profiler::Profiler() : log_(std::make_unique<Log>(nullptr)) {}
Profiler::Profiler(const Module& model) : log_(std::make_unique<Log>(&model)) {}
Profiler::~Profiler() = default;

void Profiler::stop() { log_->stopped = true; }

std::vector<ProfileRow> Profiler::by_op() const {
  Rows table;
  for (const Log::Event& event : log_->events())
    table.add(*event.name, event.phase == Log::Phase::backward, event.seconds, event.bytes);
  std::ranges::stable_sort(table.rows, std::greater(), seconds_of);
  return table.rows;
}

std::vector<ProfileRow> Profiler::by_module() const {
  Rows table;
  const std::vector<Log::Place> places = log_->places();
  for (size_t i = 0; i < places.size(); ++i) {
    const Log::Event& event = log_->events()[i];
    const std::string place = places[i].name();
    for (size_t length = 0; length <= place.size(); ++length) {
      if (length == 0 || length == place.size() || place[length] == '/' ||
          (place[length] == '.' && length < places[i].module.size()))
        table.add(place.substr(0, length), event.phase == Log::Phase::backward, event.seconds, event.bytes);
    }
  }
  return table.rows;
}

void Profiler::save_trace(const std::string& path) const {
  constexpr const char* phases[] = {"forward", "backward", "update"};
  const std::vector<Log::Place> places = log_->places();
  AtomicFile file("Profiler::save_trace", path);
  std::ostringstream json;
  json.imbue(std::locale::classic());
  json << R"({"displayTimeUnit": "ms", "traceEvents": [)" << std::fixed << std::setprecision(3);
  for (size_t i = 0; i < places.size(); ++i) {
    const Log::Event& event = log_->events()[i];
    json << (i == 0 ? "\n" : ",\n") << R"({"name": )" << json_string(*event.name) << R"(, "cat": ")"
         << phases[static_cast<int>(event.phase)] << R"(", "ph": "X", "pid": 0, "tid": 0, "ts": )" << 1e6 * event.start
         << R"(, "dur": )" << 1e6 * event.seconds << R"(, "args": {"module": )" << json_string(places[i].name())
         << R"(, "bytes": )" << event.bytes << "}}";
  }
  json << "\n]}\n";
  file.write(json.str());
  file.commit();
}

std::ostream& operator<<(std::ostream& out, const Profiler& profiler) {
  const std::vector<ProfileRow> modules = profiler.by_module();
  const double seconds = modules.empty() ? 0 : seconds_of(modules[0]);
  std::ostringstream tables;
  print_table(tables, "op", profiler.by_op(), seconds);
  if (modules.size() > 1) print_table(tables << '\n', "module", modules, seconds);
  return out << tables.str();
}

}  // namespace subgrad
