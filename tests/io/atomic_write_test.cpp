// Replacing a file, on every system. atomic_write_posix_test.cpp has links, kills and full disks.

#include <subgrad/io/atomic_file.hpp>

#include <future>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

using Names = std::set<std::string>;

TEST_CASE("a file is replaced only by a commit, and its bytes are not translated") {
  const ScratchFolder folder;
  const std::string path = folder.write("w", "old");
  const std::string bytes("a\nb\r\n\x1a\0c", 8);
  {
    detail::AtomicFile abandoned("test", path);
    abandoned.write(bytes);
  }
  CHECK(content_of(path) == "old");
  CHECK(folder.names() == Names{"w"});

  folder.write(".w.partial", "what a killed write has left");
  detail::AtomicFile file("test", path);
  file.write(bytes);
  file.commit();
  CHECK(content_of(path) == bytes);
  CHECK(folder.names() == Names{"w"});
}

TEST_CASE("writers of one path take turns, so a reader always finds a whole file") {
  const ScratchFolder folder;
  const std::string path = folder.path("w");
  write_npy(path, zeros({0}));
  const auto keep_writing = [&](int size) {
    for (int i = 0; i < 10; ++i) write_npy(path, ones({size}) * size);
  };
  std::future<void> first = std::async(std::launch::async, keep_writing, 300);
  std::future<void> second = std::async(std::launch::async, keep_writing, 500);
  for (int i = 0; i < 100; ++i) {
    const Tensor x = read_npy(path);
    CHECK(same(x, ones(x.shape()) * x.numel()));
  }
  first.get();
  second.get();
  CHECK(folder.names() == Names{"w"});
}

TEST_CASE("the draft of a long name is cut between two characters") {
  const ScratchFolder folder;
  std::string name = "a";
  while (name.size() < 238) name += "張";
  const detail::AtomicFile file("test", folder.path(name + "張張"));
  CHECK(folder.names() == Names{'.' + name + ".partial"});
}

TEST_CASE("a path that cannot take a file is refused") {
  const ScratchFolder folder;
  CHECK(throws<IoError>([&] { write_npy(folder.path("no/x"), ones({})); }, {"no/x", "No such file"}));
  CHECK(throws<IoError>([&] { write_npy(folder.path("."), ones({})); }, {"not a regular file"}));
  CHECK(throws<IoError>([&] { write_npy("", ones({})); }, {"empty"}));
  CHECK(folder.names().empty());
}

TEST_CASE("a file is read and cut beyond 4 GiB") {
  const ScratchFolder folder;
  const detail::Descriptor file(folder.path("sparse"), detail::Opening::append);
  constexpr int64_t far_in = (int64_t{1} << 32) + 5;
  REQUIRE((file.truncate(far_in) && file.write("end")));
  CHECK(file.size() == far_in + 3);
  std::string last(8, 'x');
  CHECK(file.read_at(far_in - 1, last.data(), 8) == 4);
  CHECK(last == std::string("\0endxxxx", 8));
}

}  // namespace
}  // namespace subgrad::test
