#include <subgrad/images.hpp>
#include <subgrad/subgrad.hpp>

namespace sg = subgrad;

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  sg::write_image(argv[1], sg::ones({3, 4, 5}));
  std::cout << sg::resize(sg::read_image(argv[1]), 2).shape();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
