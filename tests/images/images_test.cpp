#include <subgrad/images.hpp>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

std::string sample(const std::string& name) { return SUBGRAD_TESTS_DIR "/images/samples/" + name; }
NamedTensors expected(const char* kind) { return read_safetensors(sample("expected.safetensors")).under(kind); }
Tensor picture() { return read_image(sample("alpha.png")); }
Tensor decoded(const std::string& bytes) { return decode_image(std::as_bytes(std::span(bytes))); }
int furthest(const Tensor& a, const Tensor& b) { return reduce_max(abs(cast(a, DType::int32) - b)).item<int>(); }

TEST_CASE("each kind of file gives Pillow's pixels, in each mode") {
  for (const auto& [kind, mode] :
       {std::pair{"rgb.", ImageMode::rgb}, {"rgba.", ImageMode::rgba}, {"grey.", ImageMode::grey}}) {
    REQUIRE(expected(kind).size() >= 8);
    for (const auto& [name, pixels] : expected(kind)) {
      CAPTURE(kind, name);
      CHECK(same(read_image(sample(name), {.mode = mode}), pixels));
    }
  }
  CHECK(read_image(sample("grey_alpha.png"), {.mode = ImageMode::unchanged}).shape() == Shape{2, 11, 14});
  CHECK(same(read_image(sample("turned_6.jpg"), {.orient = false}), read_image(sample("plain.jpg"))));
}

TEST_CASE("16 bits are rounded to 8, or kept in a float") {
  CHECK(same(read_image(sample("deep.png"))[2], cast(tensor({{0, 0, 1}, {1, 2, 255}}), DType::uint8)));
  CHECK(same(read_image(sample("deep.png"), {.dtype = DType::float64})[0],
             tensor({{0., 1., 256.}, {385., 386., 65535.}}) / 65535));
}

TEST_CASE("a file that is cut off, spoiled or of another kind is an error that names it") {
  const ScratchFolder folder;
  for (const char* name : {"plain.jpg", "progressive.jpg", "palette.png"}) {
    const std::string whole = content_of(sample(name));
    for (size_t size = 0; size + 2 < whole.size(); size += 7)
      CHECK(throws<IoError>([&] { read_image(folder.write("cut.jpg", whole.substr(0, size))); }, {"cut.jpg"}));
    CHECK(same(decoded(whole + "appended by a phone"), decoded(whole)));
  }
  std::string spoiled = content_of(sample("alpha.png"));
  spoiled[spoiled.size() / 2] ^= 1;
  CHECK(throws<IoError>([&] { decoded(spoiled); }, {"cannot be read as a PNG"}));
  CHECK(throws<IoError>([&] { read_image(folder.write("a.jpg", "RIFF....WEBP")); }, {"a.jpg", "WebP"}));
}

TEST_CASE("any changed byte gives an image or an IoError") {
  int refused = 0;
  for (const char* name : {"turned_3.jpg", "progressive.jpg", "cmyk.jpg", "turned_7.png"}) {
    const std::string whole = content_of(sample(name));
    for (size_t place = 0; place < whole.size(); ++place) {
      std::string bytes = whole;
      bytes[place] = static_cast<char>(~bytes[place]);
      try {
        const Tensor image = decode_image(std::as_bytes(std::span(bytes)), {.max_pixels = 1 << 14});
        REQUIRE(image.size(0) == 3);
      } catch (const IoError&) {
        ++refused;
      }
    }
  }
  CHECK(refused > 500);
}

TEST_CASE("a huge stated size is refused before it is decoded") {
  std::string bytes = content_of(sample("plain.jpg"));
  bytes.replace(bytes.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  CHECK(throws<IoError>([&] { decoded(bytes); }, {"60000 x 60000", "max_pixels"}));
  // The header of one row of 2^28 pixels, with its checksum.
  const std::string header("IHDR\x10\0\0\0\0\0\0\x01\x10\x06\0\0\x01\x63\x47\xe5\xb8", 21);
  CHECK(throws<IoError>([&] { decoded(content_of(sample("alpha.png")).replace(12, 21, header)); },
                        {"too short", "268435456 x 1"}));
  CHECK(throws<IoError>([] { read_image(sample("alpha.png"), {.max_pixels = 153}); }, {"alpha.png", "14 x 11"}));
  CHECK(throws<IoError>([] { read_image(sample("alpha.png"), {.max_file_bytes = 99}); }, {"max_file_bytes"}));
}

TEST_CASE("a written image reads back") {
  const ScratchFolder folder;
  const Tensor all = read_image(sample("alpha.png"), {.mode = ImageMode::rgba});
  for (int64_t channels = 1; channels <= 4; ++channels) {
    write_image(folder.path("a.PNG"), slice(all, 0, 0, channels) / 255);
    CHECK(same(read_image(folder.path("a.PNG"), {.mode = ImageMode::unchanged}), slice(all, 0, 0, channels)));
  }
  write_image(folder.path("a.jpg"), all[0], {.quality = 100});
  CHECK(furthest(read_image(folder.path("a.jpg")), all[0]) <= 1);
  CHECK(throws<ShapeError>([&] { write_image(folder.path("b.jpg"), all); }, {"1 or 3 channels"}));
  CHECK(throws<ValueError>([&] { write_image(folder.path("b.gif"), all); }, {"b.gif", ".png"}));
  CHECK(throws<ValueError>([&] { write_image(folder.path("b.png"), full({2, 2}, nan)); }, {"NaN"}));
  CHECK(throws<IoError>([&] { write_image(folder.path("b.jpg"), zeros({1, 70000})); }, {"65500", "b.jpg"}));
  CHECK(folder.names() == std::set<std::string>{"a.PNG", "a.jpg"});
}

TEST_CASE("a folder gives its images by class, whatever else lies in it") {
  const ScratchFolder folder;
  for (const char* name : {"dog/puppies", "cat", "notes", ".cache", "__MACOSX"})
    std::filesystem::create_directories(folder.path(name));
  const std::string jpeg = content_of(sample("plain.jpg"));
  for (const char* name : {"dog/b.JPG", "dog/puppies/a.jpeg", "cover.jpg", ".cache/a.jpg", "__MACOSX/a.jpg"})
    folder.write(name, jpeg);
  folder.write("cat/really a png.jpg", content_of(sample("alpha.png")));
  for (const char* name : {"cat/._a.jpg", "cat/Thumbs.db", "notes/a.txt"}) folder.write(name, "stray");
  std::filesystem::create_directory_symlink("..", folder.path("dog/puppies/loop"));

  const ImageFolder data(folder.path(""), {.transform = [](const Tensor& image) { return resize(image, 4); }});
  CHECK(data.classes() == std::vector<std::string>{"cat", "dog"});
  CHECK(data.skipped().size() == 3);
  const Batch batch = DataLoader(data, {.batch_size = 9, .workers = 2}).next();
  CHECK(batch[1].to_vector<int>() == std::vector{0, 1, 1});
  CHECK(same(batch[0][0], resize(picture(), 4)));
  CHECK(ImageFolder(folder.path(""), {.classes = {"dog", "ant", "cat"}}).entries().back().label == 2);
  CHECK(throws<IoError>([&] { ImageFolder(folder.path(""), {.classes = {"dog"}}); }, {"cat", "none of the classes"}));
  CHECK(throws<IoError>([&] { ImageFolder(folder.path("cat")); }, {"one for each class"}));
  CHECK(throws<IoError>([&] { ImageFolder(folder.path("absent")); }, {"absent", "cannot be listed"}));
}

TEST_CASE("resizing gives Pillow's bytes, and cropping torchvision's") {
  for (const auto& [kind, mode] : {std::pair{"linear.", Interpolation::linear}, {"cubic.", Interpolation::cubic}}) {
    for (const auto& [name, pixels] : expected(kind)) {
      CAPTURE(kind, name);
      const Ints size{pixels.size(1), pixels.size(2)};
      // A sum that is exactly between two bytes may round either way.
      for (const Tensor& ours : {resize(picture(), size, mode), resize(unsqueeze(picture(), 0), size, mode)[0]}) {
        CHECK(furthest(ours, pixels) <= 1);
        CHECK(sum(ours != pixels).item<int>() * 20 < pixels.numel());
      }
      CHECK(same(resize(slice(picture(), 0, 1, 2), size, mode)[0], resize(picture(), size, mode)[1]));
    }
  }
  for (const auto& [name, pixels] : expected("center."))
    CHECK(same(center_crop(picture(), {pixels.size(1), pixels.size(2)}), pixels));
  CHECK(resize_shorter(picture(), 7).shape() == Shape{3, 7, 8});
  CHECK(ignores_thread_count([] { return resize(resize(picture(), {301, 203}), 190, Interpolation::cubic); }));
  CHECK(throws<ValueError>([] { resize(picture(), 0); }, {"resize", "size"}));
}

TEST_CASE("the random transforms follow the seed, and reach every outcome") {
  const Tensor ramp = reshape(arange(12), {1, 3, 4});
  std::set<int> corners;
  std::set<int> flipped;
  manual_seed(1);
  for (int i = 0; i < 80; ++i) {
    corners.insert(random_crop(ramp, 2)(0, 0, 0).item<int>());
    flipped.insert(random_flip(ramp, {.vertical = i % 2 == 0})(0, 0, 0).item<int>());
  }
  CHECK(corners == std::set{0, 1, 2, 4, 5, 6});
  CHECK(flipped == std::set{0, 3, 8});
  CHECK(throws<ShapeError>([&] { random_crop(ramp, 6, {.padding = 1}); }, {"too small"}));

  // The slope along a resized ramp tells the share of that side which the crop took.
  const Tensor side = linspace(0, 1, 200);
  const Tensor ramps = stack({broadcast_to(side, {200, 200}), broadcast_to(unsqueeze(side, 1), {200, 200})});
  for (int i = 0; i < 20; ++i) {
    const Tensor crop = random_resized_crop(ramps, 4, {.min_area = 0.2, .max_area = 0.3});
    const Tensor shares = 4 * (crop(Slice{}, 2, 2) - crop(Slice{}, 1, 1));
    CHECK(same(prod(shares), about(tensor(0.25F), 0.045)));
    CHECK(abs(log(shares[0] / shares[1])).item<double>() < 0.31);
  }
  CHECK(same(random_resized_crop(ones({1, 1, 900}), 3), ones({1, 3, 3})));
}

TEST_CASE("normalize_image scales bytes to 1, and takes a number for each channel") {
  const Tensor image = cast(tensor({0, 255, 51, 102}, {2, 1, 2}), DType::uint8);
  CHECK(same(normalize_image(image, {0.5, 0.2}, {0.5}), about(tensor({-1.F, 1.F, 0.F, 0.4F}, {2, 1, 2}), 1e-6)));
  CHECK(throws<ShapeError>([&] { normalize_image(image, {0, 0, 0}, {1}); }, {"1 or 2"}));
}

}  // namespace
}  // namespace subgrad::test
