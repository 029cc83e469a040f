#include <subgrad/core/base/system/process.hpp>
#include <subgrad/io/idx.hpp>

#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "support/scratch_folder.hpp"

namespace sg = subgrad;
using namespace std::string_literals;

namespace {

/// A path in a folder of its own, which goes with it.
class ScratchFile {
 public:
  ScratchFile() = default;
  explicit ScratchFile(const std::string& bytes) { write(bytes); }

  std::string path() const { return folder_.path("data.idx"); }
  void write(const std::string& bytes) const { folder_.write("data.idx", bytes); }

 private:
  sg::test::ScratchFolder folder_;
};

sg::Tensor read_bytes(const std::string& bytes) { return sg::read_idx(ScratchFile(bytes).path()); }

void check_refused(const std::string& path, const std::string& cause, const sg::IdxOptions& options = {}) {
  try {
    sg::read_idx(path, options);
    FAIL("no error, expected: " << cause);
  } catch (const sg::IoError& error) {
    const std::string message = error.what();
    CAPTURE(message, cause);
    CHECK(message.starts_with("read_idx: '" + path + "' "));
    CHECK(message.find(cause) != std::string::npos);
  }
}

void check_bytes_refused(const std::string& bytes, const std::string& cause) {
  check_refused(ScratchFile(bytes).path(), cause);
}

std::string header(char type, const std::vector<uint32_t>& sizes) {
  std::string bytes{0, 0, type, static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (const unsigned shift : {24, 16, 8, 0}) bytes.push_back(static_cast<char>(size >> shift));
  }
  return bytes;
}

// A 2 x 3 array of bytes, and what Python's gzip.compress makes of it.
std::string plain() { return "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\x00\x01\x02\x7f\x80\xff"s; }
std::string gzipped() {
  return "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x63\x60\xe0\x60\x62\x60\x60\x00"
         "\x61\x66\x06\x46\xa6\xfa\x86\xff\x00\x5f\xfb\x4f\x0b\x12\x00\x00\x00"s;
}

}  // namespace

TEST_CASE("read_idx gives the same array from a plain and a gzipped file") {
  const sg::Tensor x = read_bytes(GENERATE(plain(), gzipped()));
  CHECK(x.dtype() == sg::DType::uint8);
  CHECK(x.shape() == sg::Shape{2, 3});
  CHECK(x.to_vector<int>() == std::vector{0, 1, 2, 127, 128, 255});
}

TEST_CASE("read_idx reads every element type as big-endian") {
  const auto check = [](char type, const std::string& elements, sg::DType dtype, const std::vector<double>& values) {
    const sg::Tensor x = read_bytes(header(type, {2}) + elements);
    CHECK(x.dtype() == dtype);
    CHECK(x.to_vector<double>() == values);
  };
  check(0x09, "\x7f\x80"s, sg::DType::int8, {127, -128});
  check(0x0B, "\x01\x02\xff\xfe"s, sg::DType::int16, {258, -2});
  check(0x0C, "\x01\x02\x03\x04\xff\xff\xff\x00"s, sg::DType::int32, {16909060, -256});
  check(0x0D, "\x3f\xc0\x00\x00\xc1\x20\x00\x00"s, sg::DType::float32, {1.5, -10});
  check(0x0E, "\x3f\xb9\x99\x99\x99\x99\x99\x9a\xc0\x04\0\0\0\0\0\0"s, sg::DType::float64, {0.1, -2.5});
}

TEST_CASE("read_idx reads a scalar and an empty array") {
  const sg::Tensor scalar = read_bytes(header(0x08, {}) + "\x07");
  CHECK(scalar.rank() == 0);
  CHECK(scalar.item<int>() == 7);
  CHECK(read_bytes(header(0x0D, {0, 28})).shape() == sg::Shape{0, 28});
}

TEST_CASE("read_idx keeps the order of the elements over several megabytes") {
  std::vector<uint32_t> values(700001);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i * 7;
  const std::string elements = header(0, values).substr(4);  // sizes are big-endian words too
  const std::vector<int32_t> read = read_bytes(header(0x0C, {700001}) + elements).to_vector<int32_t>();
  CHECK(std::equal(read.begin(), read.end(), values.begin(), values.end(), std::equal_to<int64_t>()));
}

#ifndef _WIN32
TEST_CASE("read_idx reads from a pipe") {
  const ScratchFile pipe;
  REQUIRE(mkfifo(pipe.path().c_str(), 0600) == 0);
  std::thread writer([&] { pipe.write(gzipped()); });
  CHECK(sg::read_idx(pipe.path()).to_vector<int>() == std::vector{0, 1, 2, 127, 128, 255});
  writer.join();
}
#endif

TEST_CASE("read_idx refuses a file that is cut off at any byte") {
  const std::string whole = GENERATE(plain(), gzipped());
  for (size_t size = 0; size < whole.size(); ++size) {
    CAPTURE(size);
    check_bytes_refused(whole.substr(0, size), "is cut off");
  }
}

TEST_CASE("read_idx refuses a header that claims too much, without allocating it") {
  check_bytes_refused(header(0x08, {100000, 100000}) + "abc", "too small for the 10000000000 bytes");
  check_bytes_refused(header(0x0E, {0xFFFFFFFF, 100000000}), "over the limit");
  check_bytes_refused(header(0x08, {0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF}), "a shape that cannot exist");
  check_bytes_refused(header(0x08, std::vector<uint32_t>(255, 1)) + "a", "a shape that cannot exist");

  const ScratchFile file(gzipped());
  check_refused(file.path(), "over the limit of 5 bytes", {.max_bytes = 5});
  CHECK(sg::read_idx(file.path(), {.max_bytes = 6}).numel() == 6);
}

TEST_CASE("read_idx has a lower limit for what it unpacks") {
  check_refused(ScratchFile(gzipped()).path(), "5 bytes; raise it with max_unpacked_bytes", {.max_unpacked_bytes = 5});
  CHECK(sg::read_idx(ScratchFile(gzipped()).path(), {.max_unpacked_bytes = 6}).numel() == 6);
  CHECK(sg::read_idx(ScratchFile(plain()).path(), {.max_unpacked_bytes = 5}).numel() == 6);
}

TEST_CASE("read_idx names what is wrong with a file that it cannot use") {
  check_bytes_refused(plain() + "x", "goes on after the 6 bytes");
  check_bytes_refused("<html>Not found</html>", "is not an IDX file");
  check_bytes_refused(header(0x0A, {1}) + "a", "element type 10");

  std::string wrong_checksum = gzipped();
  wrong_checksum[wrong_checksum.size() - 8] ^= 1;
  check_bytes_refused(wrong_checksum, "cannot be unpacked as gzip");

  const ScratchFile absent;
  check_refused(absent.path(), "cannot be opened: No such file");
  std::filesystem::create_directory(subgrad::detail::to_path(absent.path()));
  check_refused(absent.path(),
                sg::detail::for_this_system("cannot be read: Is a directory", "cannot be read: Is a directory",
                                            "cannot be opened: Is a directory"));
}
