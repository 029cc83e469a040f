// A graph network on Zachary's karate club, which split in two. From the friendships, and from the sides of only the
// two leaders, it tells which side each member took.

#include <subgrad/subgrad.hpp>

#include <cstdio>

#include "flags.hpp"

namespace sg = subgrad;

namespace {

/// Edge i leads from node from[i] to node to[i].
struct Edges {
  sg::Tensor from;
  sg::Tensor to;
};

/// Each node adds to its own features the largest of the messages from its neighbours.
struct MaxPooling : sg::Module {
  MaxPooling(int64_t inputs, int64_t outputs) : own(inputs, outputs), message(inputs, outputs) {}

  sg::Tensor operator()(const sg::Tensor& nodes, const Edges& edges) const {
    const sg::Tensor largest = sg::segment_max(message(nodes)[edges.from], edges.to, nodes.size(0));
    return own(nodes) + sg::relu(largest);  // which also makes 0 of the -inf of a node without neighbours
  }

  void name_parts(sg::Parts& parts) override {
    parts.module("own", own);
    parts.module("message", message);
  }

  sg::Linear own;
  sg::Linear message;
};

struct Network : sg::Module {
  explicit Network(int64_t features) : first(features, 16), second(16, 2) {}

  sg::Tensor operator()(const sg::Tensor& nodes, const Edges& edges) const {
    return second(sg::tanh(first(nodes, edges)), edges);
  }

  void name_parts(sg::Parts& parts) override {
    parts.module("first", first);
    parts.module("second", second);
  }

  MaxPooling first;
  MaxPooling second;
};

Edges friendships() {
  const sg::Tensor a = sg::tensor({0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  1,  1,  1,  1,
                                   1,  1,  1,  1,  2,  2,  2,  2,  2,  2,  2,  2,  3,  3,  3,  4,  4,  5,  5,  5,
                                   6,  8,  8,  8,  9,  13, 14, 14, 15, 15, 18, 18, 19, 20, 20, 22, 22, 23, 23, 23,
                                   23, 23, 24, 24, 24, 25, 26, 26, 27, 28, 28, 29, 29, 30, 30, 31, 31, 32});
  const sg::Tensor b = sg::tensor({1,  2,  3,  4,  5,  6,  7,  8,  10, 11, 12, 13, 17, 19, 21, 31, 2,  3,  7,  13,
                                   17, 19, 21, 30, 3,  7,  8,  9,  13, 27, 28, 32, 7,  12, 13, 6,  10, 6,  10, 16,
                                   16, 30, 32, 33, 33, 33, 32, 33, 32, 33, 32, 33, 33, 32, 33, 32, 33, 25, 27, 29,
                                   32, 33, 25, 27, 31, 31, 29, 33, 33, 31, 33, 32, 33, 32, 33, 32, 33, 33});
  // A friendship goes both ways, and each node hears itself too.
  return {sg::concat({a, b, sg::arange(34)}), sg::concat({b, a, sg::arange(34)})};
}

}  // namespace

int main(int argc, char** argv) try {
  bool compile = false;
  CLI::App app("Trains a graph network on Zachary's karate club");
  app.add_flag("--compile", compile, "Run the training step as a plan of fused kernels");
  examples::parse_flags(app, argc, argv);

  const Edges edges = friendships();
  const sg::Tensor sides = sg::tensor(
      {0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1});
  const sg::Tensor leaders = sg::tensor({0, 33});
  const sg::Tensor members = sg::eye(34);  // nothing is known of a member but who they are

  sg::manual_seed(1);
  Network network(34);
  sg::SGD optimizer(network.parameters(), {.learning_rate = 0.1});
  const auto eager_step = [&] {
    sg::Tensor loss = sg::cross_entropy(network(members, edges)[leaders], sides[leaders]);
    optimizer.clear_grad();
    loss.backward();
    optimizer.step();
    return loss;
  };
  const auto train = sg::compile(eager_step, {.enabled = compile});
  for (int step = 0; step <= 100; ++step) {
    const sg::Tensor loss = train();
    if (step % 25 == 0) std::printf("step %d: loss %.4f\n", step, loss.item<double>());
  }

  const sg::Tensor is_wrong = sg::argmax(network(members, edges), 1) != sides;
  std::cout << "members put on the wrong side: " << sg::arange(34)[is_wrong] << '\n';
} catch (const std::exception& error) {
  std::cerr << "graph_network: " << error.what() << '\n';
  return examples::bad_input;
}
