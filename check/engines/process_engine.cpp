#include <subgrad/check/engines/faults.hpp>
#include <subgrad/check/engines/message.hpp>
#include <subgrad/core/base/stopwatch.hpp>
#include <subgrad/core/base/system/child.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

constexpr double least_start_seconds = 120;
/// For a program to end by itself once its socket is closed, so that it can write its logs.
constexpr double farewell_seconds = 2;
constexpr size_t most_printed = size_t{64} << 20;
constexpr size_t shown_output = 1500;
constexpr int poll_milliseconds = 20;

}  // namespace

/// One run of the program.
class ProcessEngine::Connection {
 public:
  Connection(const std::vector<std::string>& command, const std::atomic<bool>* interrupted)
      : child_(command, true), interrupted_(interrupted) {}

  /// Sends `bytes`, and waits for one message. After an exception the connection is of no more use.
  Message exchange(std::string_view bytes, double seconds) {
    const Stopwatch clock;
    output_.clear();
    printed_ = 0;
    for (;;) {
      if (interrupted_ != nullptr && *interrupted_) throw Interrupted();
      if (clock.seconds() > seconds) fault("hang", text("did not answer within ", seconds, " s"));
      // Asked first, so that what a program sent before it ended is still read.
      const bool has_ended = child_.ending().has_value();
      listen(bytes.empty() ? Child::Channel::readable : Child::Channel::readable_or_writable);
      if (!bytes.empty()) bytes.remove_prefix(child_.send(bytes));
      const std::optional<size_t> count = child_.receive(received_);
      if (count.value_or(0) > 0) {
        if (std::optional<Message> message = take(bytes.empty())) return std::move(*message);
      } else if (!count || has_ended) {
        const std::optional<std::string> ending = await_end();
        fault("crash", !ending ? "closed its socket" : "ended with " + (ending->empty() ? "exit code 0" : *ending));
      }
    }
  }

  std::optional<std::string> await_end() {
    child_.hang_up();
    for (const Stopwatch clock; clock.seconds() < farewell_seconds;) {
      std::optional<std::string> ending = child_.ending();
      const bool printed = child_.read_into(output_, 1);
      keep_last_output();
      if (ending && !printed) return ending;
    }
    return child_.ending();
  }

 private:
  void keep_last_output() { output_.erase(0, output_.size() - std::min(output_.size(), shown_output)); }

  void listen(Child::Channel channel) {
    const size_t before = output_.size();
    child_.read_into(output_, poll_milliseconds, channel);
    printed_ += output_.size() - before;
    keep_last_output();
    if (printed_ > most_printed) fault("flood", "printed more than 64 MiB");
  }

  std::optional<Message> take(bool has_asked) {
    try {
      std::optional<Message> message = take_message(received_);
      if (message && !has_asked) throw IoError("it answered before it had read the request");
      if (message && !received_.empty()) throw IoError(text("its message is followed by ", received_.size(), " bytes"));
      return message;
    } catch (const Error& error) {
      fault("garbage", text("sent garbage: ", error.what()));
    }
  }

  [[noreturn]] void fault(const char* kind, const std::string& what) {
    output_.erase(output_.find_last_not_of(" \r\n") + 1);
    const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\n' && c != '\t') || c == 0x7F; };
    std::erase_if(output_, is_control);
    throw EngineFault(kind, text("the engine ", what, output_.empty() ? "" : "; its last output was:\n", output_));
  }

  Child child_;
  const std::atomic<bool>* interrupted_;
  std::string received_;
  std::string output_;  // the end of what it has printed during this exchange
  size_t printed_ = 0;
};

ProcessEngine::ProcessEngine(std::vector<std::string> command, ProcessEngineOptions options)
    : command_(std::move(command)), options_(std::move(options)) {
  if (!(options_.timeout_seconds > 0)) fail<ValueError>("the timeout must be above 0, not ", options_.timeout_seconds);
  start();
}

ProcessEngine::~ProcessEngine() {
  if (connection_) connection_->await_end();
}

void ProcessEngine::start() {
  auto connection = std::make_unique<Connection>(command_, options_.interrupted);
  try {
    const Message message = connection->exchange({}, std::max(options_.timeout_seconds, least_start_seconds));
    const Greeting greeting = greeting_in(message);
    info_ = greeting.info;
    takes_onnx_ = greeting.takes_onnx;
    if (takes_onnx_ && !options_.onnx)
      throw IoError("it runs ONNX models, and subgrad's ONNX component is not at hand");
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    throw IoError(text("cannot start the engine ", json_strings(command_), ": ", error.what()));
  }
  connection_ = std::move(connection);
}

EngineReply ProcessEngine::run(const EngineRequest& request) {
  const std::string bytes = request_bytes(request, takes_onnx_ ? options_.onnx->model(request) : "");
  try {
    if (!connection_) start();
    return reply_in(connection_->exchange(bytes, std::min(options_.timeout_seconds, longest_wait)));
  } catch (const IoError& error) {
    throw EngineFault("crash", error.what());
  } catch (const EngineFault&) {
    connection_.reset();
    throw;
  } catch (const Interrupted&) {
    connection_.reset();
    throw;
  }
}

}  // namespace subgrad
