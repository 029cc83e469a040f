#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/check/shrink/command.hpp>
#include <subgrad/core/base/stopwatch.hpp>
#include <subgrad/core/base/system/child.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <filesystem>

namespace subgrad::detail {
namespace {

class CommandTest {
 public:
  CommandTest(UserCommand command, const CaseLimits& limits)
      : command_(std::move(command)), most_written_(run_limits(limits).bytes) {}
  CommandTest(const CommandTest&) = delete;
  CommandTest& operator=(const CommandTest&) = delete;
  ~CommandTest() {
    std::error_code ignored;
    std::filesystem::remove_all(to_path(folder_), ignored);
  }

  std::optional<Finding> find(const HeldCase& test) {
    Tally written{most_written_};
    count_written(test, written);
    const std::optional<std::string> failure = run_on(test);
    if (!failure && !has_failed_) {
      throw Error(is_interrupted() ? std::string("interrupted")
                                   : text("the command did not end within ", command_.timeout_seconds, " s on ",
                                          json_string(test.name), "; raise --timeout"));
    }
    if (!failure || failure->empty()) return std::nullopt;
    if (!std::exchange(has_failed_, true)) require_telling(*failure);
    return Finding{*failure, "", text("makes the command end with ", *failure)};
  }

 private:
  bool is_interrupted() const { return command_.interrupted != nullptr && *command_.interrupted; }

  /// A command with a wrong flag fails on everything, and would shrink any case to nonsense.
  void require_telling(const std::string& failure) const {
    const TensorsByName one{{"x", filled({1}, 1, DType::float32)}};
    if (run_on({.name = "trivial", .inputs = one, .expected = one}) != failure) return;
    throw Error(text("the command ends with ", failure,
                     " on a case without steps too; fix it, or give --match a text that only the failure prints"));
  }

  std::vector<std::string> words_for(const std::string& path) const {
    std::vector<std::string> words = command_.words;
    for (std::string& word : words) {
      for (size_t at = word.find("{}"); at != std::string::npos; at = word.find("{}", at + path.size())) {
        word.replace(at, 2, path);
      }
    }
    if (words == command_.words) words.push_back(path);
    return words;
  }

  /// How the command failed, empty if it did not, or nothing if it was killed.
  std::optional<std::string> run_on(const HeldCase& test) const {
    const std::string path = folder_ + "/case.json";
    write_cases("shrink", path, {&test, 1}, "");
    Child child(words_for(path));
    const Stopwatch clock;
    bool matched = command_.match.empty();
    for (std::string tail;;) {
      const std::optional<std::string> ending = child.ending();
      const bool printed = child.read_into(tail, 1);
      matched = matched || tail.find(command_.match) != std::string::npos;
      tail.erase(0, tail.size() - std::min(tail.size(), command_.match.size()));
      if (ending && (matched || !printed)) return matched ? *ending : "";
      if (clock.seconds() > command_.timeout_seconds || is_interrupted()) return std::nullopt;
    }
  }

  UserCommand command_;
  Limit most_written_;
  std::string folder_ = make_temporary_folder("subgrad-shrink-");
  bool has_failed_ = false;
};

}  // namespace

FailureTest command_test(UserCommand command, const CaseLimits& limits) {
  if (command.words.empty()) fail<ValueError>("the command is empty");
  return [state = std::make_shared<CommandTest>(std::move(command), limits)](
             const HeldCase& test, const Evaluation& /*run*/) { return state->find(test); };
}

}  // namespace subgrad::detail
