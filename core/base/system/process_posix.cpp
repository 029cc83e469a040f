#include <subgrad/core/base/system/process.hpp>

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstdlib>

#ifdef __APPLE__
#include <xlocale.h>
#endif
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace subgrad::detail {

int64_t process_id() { return getpid(); }

std::optional<std::string> environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  return pthread_atfork(before, in_parent, in_child) == 0;
}

bool may_have_had_threads() {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded == 0;
#else
  return true;
#endif
}

void* PlainLocale::use(void* locale) {
  static locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  return uselocale(locale != nullptr ? static_cast<locale_t>(locale) : plain);
}

void on_interrupt(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handler);
  if (std::signal(SIGHUP, handler) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // as under nohup
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

int terminal_columns(std::FILE* terminal) {
  winsize size{};
  return ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

void prepare_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) == -1) open("/dev/null", O_RDONLY);  // it gets the lowest free number
  }
}

void* load_library(const std::string& file, std::string& error) {
  void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) error = dlerror();
  return library;
}

void* find_symbol(void* library, const char* name) {
  // As in a linked program, a preloaded function wins. That is how tools such as Oclgrind stand in for a driver.
  void* const preloaded = dlsym(RTLD_DEFAULT, name);
  return preloaded != nullptr ? preloaded : dlsym(library, name);
}

}  // namespace subgrad::detail
