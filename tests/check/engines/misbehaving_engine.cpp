// An outside engine that has only `neg`, and fails in the way that the first element of its input asks for. With
// the arguments `say BYTES` it greets with those, and with `refuse WORD...` it prints the words and ends.

#include <subgrad/check/engines/message.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/subgrad.hpp>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

namespace sg = subgrad;
using sg::detail::message_bytes;

namespace {

std::string reply_to(const sg::detail::Message& request) {
  const std::string input = request.json().at("inputs")[0].string();
  const std::string output = request.json().at("steps")[0].at("outputs")[0].string();
  const sg::Tensor x = request.tensors["input/" + input];
  sg::NamedTensors tensors{{"output/" + output, -x}};
  if (request.json().at("gradients").size() > 0)
    tensors.add("gradient/" + input, -request.tensors["grad_output/" + output]);
  std::string reply = message_bytes(R"({"status": "ok", "of a later release": 1})", tensors);
  std::cout << "subgrad 1 2 0\n{} is what the engine prints" << std::endl;
  switch (x.numel() > 0 ? x.to_vector<int64_t>()[0] : 0) {
    case 101:
#ifdef _WIN32
      __builtin_trap();
#else
      std::raise(SIGKILL);
#endif
      break;
    case 102:
      std::exit(0);
    case 103:
      std::this_thread::sleep_for(std::chrono::hours(1));
      break;
    case 104:
      for (const std::string line(1 << 16, 'x');;) std::cerr << line;
    case 105:
      return "Segmentation fault\n";
    case 106:
      return reply + reply;
    case 107:
      return message_bytes(R"({"status": "ok"})");
    case 108:
      return "subgrad 1 2 99999999999999\n{}";
    case 109:
      return "subgrad 1 16 12\n{\"status\": \"ok\"}not a tensor";
    case 110:
      return message_bytes(R"({"status": "fine"})");
    case 111:
      return message_bytes(R"({"status": "error", "message": "no <luck>"})");
    case 112:
      return message_bytes(R"({"status": "unsupported", "message": "not today"})");
    default:
      break;
  }
  return reply;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && words[0] == "refuse") {
    for (const std::string& word : words) std::cerr << '<' << word << '>';
    return 3;
  }
  const sg::detail::Descriptor socket(std::stoi(std::getenv("SUBGRAD_ENGINE_FD")));
  socket.write(!words.empty() ? words.at(1)
                              : message_bytes(R"({"name": "misbehaving", "version": "7", "ops": ["neg"]})"));
  for (std::string bytes; socket.read_some(bytes) > 0;) {
    if (const auto request = sg::detail::take_message(bytes)) socket.write(reply_to(*request));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
