#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/child.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/system/win32.hpp>
#include <subgrad/core/base/words.hpp>

#include <array>
#include <random>

namespace subgrad::detail {
namespace {

constexpr DWORD block_bytes = 1 << 16;

/// One read or write of a pipe, which goes on in the background.
class Transfer {
 public:
  explicit Transfer(HANDLE pipe) : pipe_(pipe) { state_.hEvent = done_.get(); }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    DWORD moved = 0;
    if (is_under_way_ && CancelIoEx(pipe_, &state_) != 0) GetOverlappedResult(pipe_, &state_, &moved, TRUE);
  }

  /// It is signalled unless a transfer is under way.
  HANDLE event() const { return done_.get(); }
  bool is_broken() const { return is_broken_; }

  void start_reading() {
    if (!is_under_way_ && !is_broken_) note_start(ReadFile(pipe_, block_.data(), block_bytes, nullptr, &state_));
  }

  /// The bytes of a read that has just ended.
  std::string_view finish() {
    if (!is_under_way_) return {};
    DWORD moved = 0;
    const bool has_moved = GetOverlappedResult(pipe_, &state_, &moved, FALSE) != 0;
    is_under_way_ = !has_moved && GetLastError() == ERROR_IO_INCOMPLETE;
    is_broken_ = !has_moved && !is_under_way_;
    return {block_.data(), has_moved ? moved : 0};
  }

  /// Returns how many of the bytes it has taken.
  size_t start_writing(std::string_view bytes) {
    finish();
    if (is_under_way_ || is_broken_) return 0;
    const size_t count = bytes.copy(block_.data(), block_bytes);
    note_start(WriteFile(pipe_, block_.data(), static_cast<DWORD>(count), nullptr, &state_));
    return count;
  }

 private:
  void note_start(BOOL has_ended) {
    is_under_way_ = has_ended != 0 || GetLastError() == ERROR_IO_PENDING;
    is_broken_ = !is_under_way_;
  }

  HANDLE pipe_;
  Handle done_{CreateEventW(nullptr, TRUE, TRUE, nullptr)};
  OVERLAPPED state_{};
  std::array<char, block_bytes> block_{};
  bool is_under_way_ = false;
  bool is_broken_ = false;
};

Handle open_for_child(const std::wstring& name) {
  SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
  Handle file =
      owned(CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE, 0, &inherited, OPEN_EXISTING, 0, nullptr));
  if (!succeeded(file != nullptr)) throw IoError("cannot connect to the command: " + last_system_error());
  return file;
}

/// It has a name, since only such a pipe can be read and written without waiting.
struct Pipe {
  std::wstring name = to_utf16(text(R"(\\.\pipe\subgrad-)", GetCurrentProcessId(), '-', std::random_device()()));
  Handle ours =
      owned(CreateNamedPipeW(name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
                             PIPE_REJECT_REMOTE_CLIENTS, 1, block_bytes, block_bytes, 0, nullptr));
  Handle theirs = ours ? open_for_child(name) : throw IoError("cannot make a pipe to the command");
  Transfer reading{ours.get()};
  Transfer writing{ours.get()};
};

/// Windows passes one line, which the child's C runtime splits. A backslash is special only before a quote.
std::wstring command_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    if (!word.empty() && word.find_first_of(" \t\n\v\"") == std::string::npos) {
      line += word;
      continue;
    }
    line += '"';
    size_t backslashes = 0;
    for (const char letter : word) {
      if (letter == '"') line.append(backslashes + 1, '\\');
      backslashes = letter == '\\' ? backslashes + 1 : 0;
      line += letter;
    }
    line.append(backslashes, '\\') += '"';
  }
  return to_utf16(line);
}

/// Windows hands such a file to cmd.exe, which would run what it finds in the arguments.
bool is_batch_file(const std::string& program) {
  const std::string name = lower_case(program.substr(0, program.find_last_not_of(". ") + 1));
  return name.ends_with(".bat") || name.ends_with(".cmd");
}

/// This process's variables, each ended by a zero, and for an engine the one that names its channel.
std::wstring variables_for(bool with_channel) {
  constexpr std::wstring_view name = L"SUBGRAD_ENGINE_FD=";
  std::wstring block;
  if (with_channel) block.append(name).append(std::to_wstring(engine_descriptor)) += L'\0';
  wchar_t* const own = GetEnvironmentStringsW();
  for (std::wstring_view entry = own; !entry.empty(); entry = entry.data() + entry.size() + 1) {
    if (!entry.starts_with(name)) block.append(entry) += L'\0';
  }
  FreeEnvironmentStringsW(own);
  block += L'\0';
  return block;
}

/// The table from which the child's C runtime takes its descriptors: a count, a byte of flags for each, and the
/// handles.
std::string descriptor_table(const std::vector<HANDLE>& handles) {
  constexpr char open_device = 0x41;
  constexpr char open_pipe = 0x09;
  const auto count = static_cast<int>(handles.size());
  std::string table(reinterpret_cast<const char*>(&count), sizeof count);
  table.append(1, open_device).append(handles.size() - 1, open_pipe);
  return table.append(reinterpret_cast<const char*>(handles.data()), handles.size() * sizeof(HANDLE));
}

/// Starts it suspended. It inherits only `handles`, as its descriptors from 0 on.
PROCESS_INFORMATION start(const std::vector<std::string>& words, std::vector<HANDLE> handles) {
  SIZE_T list_bytes = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &list_bytes);
  std::vector<char> list(list_bytes);
  std::string table = descriptor_table(handles);
  STARTUPINFOEXW startup{};
  startup.StartupInfo.cb = sizeof startup;
  startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  startup.StartupInfo.hStdInput = handles[0];
  startup.StartupInfo.hStdOutput = handles[1];
  startup.StartupInfo.hStdError = handles[2];
  startup.StartupInfo.cbReserved2 = static_cast<WORD>(table.size());
  startup.StartupInfo.lpReserved2 = reinterpret_cast<BYTE*>(table.data());
  startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(list.data());
  InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &list_bytes);
  UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, handles.data(),
                            handles.size() * sizeof(HANDLE), nullptr, nullptr);

  constexpr DWORD flags =
      CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
  std::wstring line = command_line(words);
  std::wstring variables = variables_for(handles.size() > engine_descriptor);
  PROCESS_INFORMATION started{};
  const bool runs = succeeded(CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, flags, variables.data(),
                                             nullptr, &startup.StartupInfo, &started) != 0);
  DeleteProcThreadAttributeList(startup.lpAttributeList);
  if (!runs) throw IoError(text("cannot run \"", words[0], "\": ", last_system_error()));
  return started;
}

}  // namespace

struct Child::Process {
  Handle job{CreateJobObjectW(nullptr, nullptr)};  // it and all that it starts
  Handle handle;
  Pipe output;
  std::optional<Pipe> channel;
};

Child::Child(std::vector<std::string> words, bool with_channel) : process_(std::make_unique<Process>()) {
  if (words.empty()) fail<ValueError>("the command is empty");
  if (is_batch_file(words[0])) throw IoError(text("cannot run \"", words[0], "\": start a batch file through cmd /c"));
  const Handle input = open_for_child(L"NUL");
  const Handle output = std::move(process_->output.theirs);
  HANDLE copy = nullptr;
  DuplicateHandle(GetCurrentProcess(), output.get(), GetCurrentProcess(), &copy, 0, TRUE, DUPLICATE_SAME_ACCESS);
  const Handle errors(copy);
  const Handle channel = with_channel ? std::move(process_->channel.emplace().theirs) : nullptr;
  std::vector<HANDLE> handles{input.get(), output.get(), errors.get()};
  if (channel) handles.push_back(channel.get());

  const PROCESS_INFORMATION started = start(words, handles);
  process_->handle = Handle(started.hProcess);
  const Handle thread(started.hThread);
  // A crash must end it, not wait for someone to close a window.
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
  SetInformationJobObject(process_->job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  AssignProcessToJobObject(process_->job.get(), started.hProcess);
  ResumeThread(thread.get());
}

Child::~Child() {
  TerminateJobObject(process_->job.get(), 1);
  TerminateProcess(process_->handle.get(), 1);  // in case it could not join the job
  WaitForSingleObject(process_->handle.get(), INFINITE);
}

std::optional<std::string> Child::ending() const {
  if (WaitForSingleObject(process_->handle.get(), 0) != WAIT_OBJECT_0) return std::nullopt;
  constexpr DWORD first_exception = 0x80000000;
  DWORD code = 0;
  GetExitCodeProcess(process_->handle.get(), &code);
  if (code >= first_exception) return "exception 0x" + digits_of(code, 16);
  return code == 0 ? "" : text("exit code ", code);
}

bool Child::read_into(std::string& words, int milliseconds, Channel channel) {
  Transfer& output = process_->output.reading;
  output.start_reading();
  std::vector<HANDLE> events;
  if (!output.is_broken()) events.push_back(output.event());
  if (channel != Channel::ignored) {
    process_->channel->reading.start_reading();
    events.push_back(process_->channel->reading.event());
  }
  if (channel == Channel::readable_or_writable) events.push_back(process_->channel->writing.event());
  if (events.empty()) events.push_back(process_->handle.get());
  WaitForMultipleObjects(static_cast<DWORD>(events.size()), events.data(), FALSE, milliseconds);
  const std::string_view printed = output.finish();
  words += printed;
  return !printed.empty();
}

size_t Child::send(std::string_view bytes) { return process_->channel->writing.start_writing(bytes); }

std::optional<size_t> Child::receive(std::string& bytes) {
  Transfer& reading = process_->channel->reading;
  reading.start_reading();
  const std::string_view received = reading.finish();
  bytes += received;
  return reading.is_broken() ? std::nullopt : std::optional(received.size());
}

void Child::hang_up() { process_->channel.reset(); }

}  // namespace subgrad::detail
