// with_output terminal|terminal_stdout|broken_pipe COMMAND...
// Runs a command with both outputs on a terminal, with only the standard one there, or into a pipe that nobody reads.
// Prints what the terminal got, with its escapes spelled out, and exits as a shell reports the command.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

void require(bool done, const char* what) {
  if (done) return;
  std::perror(what);
  _exit(125);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc > 2, "no command");
  const std::string_view mode = argv[1];
  int ends[2] = {-1, -1};
  if (mode == "broken_pipe") {
    require(pipe(ends) == 0 && close(ends[0]) == 0, "pipe");
    ends[0] = -1;
  } else {
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    require(ends[0] != -1 && grantpt(ends[0]) == 0 && unlockpt(ends[0]) == 0, "terminal");
    ends[1] = open(ptsname(ends[0]), O_WRONLY | O_NOCTTY);
  }

  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGPIPE, SIG_DFL);
    require(dup2(ends[1], STDOUT_FILENO) != -1 && (mode != "terminal" || dup2(ends[1], STDERR_FILENO) != -1), "dup2");
    require(execvp(argv[2], argv + 2) != -1, argv[2]);
  }
  close(ends[1]);
  for (char c = 0; read(ends[0], &c, 1) == 1;) c == '\033' ? std::fputs("<ESC>", stdout) : std::putchar(c);

  int status = 0;
  require(child != -1 && waitpid(child, &status, 0) == child, "wait");
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
