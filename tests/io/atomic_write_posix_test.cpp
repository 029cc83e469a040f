#include <subgrad/io/atomic_file.hpp>

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

TEST_CASE("a write that runs out of room leaves the old file, and nothing else") {
  const ScratchFolder folder;
  const std::string path = folder.write("w", "old");
  const auto with_little_room = [](detail::FunctionRef<void()> write) {
    const FileSizeLimit limit(1000);
    return throws<IoError>(write, {"/w' cannot be written"});
  };
  CHECK(with_little_room([&] { write_safetensors(path, {{"x", ones({1000})}}); }));
  CHECK(with_little_room([&] { write_npy(path, ones({1000})); }));
  CHECK(content_of(path) == "old");
  CHECK(folder.names() == Names{"w"});
}

TEST_CASE("a killed write leaves the old file, and the next write clears up after it") {
  const ScratchFolder folder;
  const std::string path = folder.write("w", "old");
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    detail::AtomicFile file("test", path);
    file.write(std::string(1000, 'x'));
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  CHECK(content_of(path) == "old");
  CHECK(folder.names() == Names{"w", ".w.partial"});
  write_npy(path, ones({2}));
  CHECK(same(read_npy(path), ones({2})));
  CHECK(folder.names() == Names{"w"});
}

TEST_CASE("a write follows a link, keeps permissions, and leaves an open file readable") {
  const ScratchFolder folder;
  const std::string name(255, 'n');
  write_safetensors(folder.path(name), {{"x", ones({2})}});
  const SafetensorsFile before(folder.path(name));
  fs::permissions(folder.path(name), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(name, folder.path("link"));

  write_safetensors(folder.path("link"), {{"x", zeros({3})}});
  CHECK(fs::is_symlink(folder.path("link")));
  CHECK(fs::status(folder.path(name)).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(same(read_safetensors(folder.path(name))["x"], zeros({3})));
  CHECK(same(before.read("x"), ones({2})));
}

TEST_CASE("a write follows a chain of links to a file that is not there yet") {
  const ScratchFolder folder;
  fs::create_directories(folder.path("disk/runs"));
  fs::create_directory_symlink("disk/runs", folder.path("runs"));
  fs::create_symlink("runs/second", folder.path("first"));
  fs::create_symlink(folder.path("runs/third"), folder.path("runs/second"));
  fs::create_symlink("../w", folder.path("runs/third"));  // the parent of disk/runs, not of the link to it

  write_npy(folder.path("first"), ones({2}));
  CHECK(same(read_npy(folder.path("disk/w")), ones({2})));
  for (const char* link : {"first", "runs/second", "runs/third"}) CHECK(fs::is_symlink(folder.path(link)));
  CHECK(folder.names() == Names{"disk", "first", "runs"});
}

TEST_CASE("a link that leads to no place for a file is refused, and stays") {
  const ScratchFolder folder;
  fs::create_symlink("loop", folder.path("loop"));
  fs::create_symlink("unmounted/w", folder.path("lost"));
  CHECK(throws<IoError>([&] { write_npy(folder.path("loop"), ones({})); }, {"loop'", "symbolic links"}));
  CHECK(throws<IoError>([&] { write_npy(folder.path("lost"), ones({})); }, {"lost'", "No such file"}));
  for (const char* link : {"loop", "lost"}) CHECK(fs::is_symlink(folder.path(link)));
  CHECK(folder.names() == Names{"loop", "lost"});
}

TEST_CASE("a pipe is refused, and not waited for") {
  const ScratchFolder folder;
  REQUIRE(mkfifo(folder.path("pipe").c_str(), 0600) == 0);
  CHECK(throws<IoError>([&] { write_npy(folder.path("pipe"), ones({})); }, {"not a regular file"}));
  CHECK(throws<IoError>([&] { read_npy(folder.path("pipe")); }, {"not a regular file"}));
  CHECK(folder.names() == Names{"pipe"});
}

}  // namespace
}  // namespace subgrad::test
