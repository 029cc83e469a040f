// The inputs and the expected values come from make_optimizer_values.py.

#include <functional>

#include "support/support.hpp"

using namespace subgrad;
using namespace subgrad::test;

namespace {

const NamedTensors& pytorch() {
  static const NamedTensors values = read_safetensors(SUBGRAD_TESTS_DIR "/train/optim/optimizers.safetensors");
  return values;
}

Tensors fresh_parameters() {
  Tensors parameters;
  for (const char* name : {"w1", "b1", "w2", "b2"}) parameters.push_back(variable(clone(pytorch()[name])));
  return parameters;
}

Tensor flat(const Tensors& tensors) {
  Tensors rows;
  for (const Tensor& x : tensors) rows.push_back(reshape(detach(x), {-1}));
  return concat(rows);
}

double distance(const Tensor& a, const Tensor& b) { return reduce_max(abs(a - b)).item<double>(); }

struct Extras {
  Schedule schedule = {};
  std::function<void(const Tensors&)> clip = {};
  bool skips_bias = false;
};

void check_run(const char* name, const std::function<Optimizer(const Tensors&)>& make, const Extras& extras) {
  on_each_isa([&] {
    const Tensors p = fresh_parameters();
    Optimizer optimizer = make(p);
    optimizer.set_schedule(extras.schedule);
    for (int64_t step = 0; step < 20; ++step) {
      optimizer.clear_grad();
      const Tensor logits = matmul(relu(matmul(pytorch()["x"][step], p[0]) + p[1]), p[2]);
      cross_entropy(extras.skips_bias && step % 3 == 0 ? logits : logits + p[3], pytorch()["y"][step]).backward();
      if (extras.clip) extras.clip(p);
      optimizer.step();
    }
    CAPTURE(name);
    CHECK(distance(flat(p), pytorch()[name]) < 1e-12);
  });
}

template <class Kind, class Options>
void check(const char* name, const Options& options, const Extras& extras = {}) {
  const auto make = [&](const Tensors& parameters) { return Kind(parameters, options); };
  check_run(name, make, extras);
}

const SGDOptions plain{.learning_rate = 0.1};

}  // namespace

TEST_CASE("SGD takes PyTorch's steps") {
  check<SGD>("sgd_defaults", SGDOptions{});
  check<SGD>("sgd_decay", SGDOptions{.learning_rate = 0.1, .weight_decay = 0.1});
  check<SGD>("sgd_dampening", SGDOptions{.learning_rate = 0.1, .momentum = 0.9, .dampening = 0.25},
             {.skips_bias = true});
  check<SGD>("sgd_nesterov", SGDOptions{.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
}

TEST_CASE("Adam and AdamW take PyTorch's steps") {
  check<Adam>("adam_defaults", AdamOptions{});
  check<Adam>("adam_decay",
              AdamOptions{.learning_rate = 0.05, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-3, .weight_decay = 0.1},
              {.skips_bias = true});
  check<Adam>("adam_amsgrad", AdamOptions{.learning_rate = 0.05, .beta2 = 0.7, .amsgrad = true});
  check<AdamW>("adamw_defaults", AdamWOptions{});
  check<AdamW>("adamw_amsgrad",
               AdamWOptions{.learning_rate = 0.05, .beta2 = 0.7, .weight_decay = 0.3, .amsgrad = true});
}

TEST_CASE("RMSprop takes PyTorch's steps") {
  check<RMSprop>("rmsprop_defaults", RMSpropOptions{});
  check<RMSprop>("rmsprop_momentum", RMSpropOptions{.alpha = 0.9, .eps = 1e-3, .weight_decay = 0.1, .momentum = 0.5});
  check<RMSprop>("rmsprop_centered", RMSpropOptions{.alpha = 0.9, .centered = true});
  check<RMSprop>("rmsprop_both", RMSpropOptions{.alpha = 0.9, .momentum = 0.5, .centered = true});
}

TEST_CASE("groups under one schedule take PyTorch's steps") {
  const auto make = [](const Tensors& p) {
    AdamW optimizer({p[0], p[1], p[3]}, {.learning_rate = 0.05, .weight_decay = 0.2});
    optimizer.add_group({p[1], p[3]}, {.weight_decay = 0});
    optimizer.add_group({p[2]}, {.learning_rate = 0.01});
    return optimizer;
  };
  check_run("groups", make, {warmup_schedule(5, cosine_schedule(15))});
}

TEST_CASE("schedules give PyTorch's rates") {
  check<SGD>("step", SGDOptions{.learning_rate = 0.1, .momentum = 0.9}, {step_schedule(6, 0.5)});
  check<SGD>("cosine", plain, {cosine_schedule(20, 0.2)});
  check<SGD>("restarts", plain, {cosine_schedule(7).restarting_every(7)});
  check<SGD>("product", plain, {step_schedule(4, 0.7) * linear_schedule(10, 0.2, 0.9)});
}

TEST_CASE("clipping gives PyTorch's gradients") {
  check<SGD>("clip_norm_2", plain, {.clip = [](const Tensors& p) { clip_grad_norm(p, 2); }});
  check<SGD>("clip_norm_1", plain, {.clip = [](const Tensors& p) { clip_grad_norm(p, 8, {.p = 1}); }});
  check<SGD>("clip_norm_3", plain, {.clip = [](const Tensors& p) { clip_grad_norm(p, 1, {.p = 3}); }});
  check<SGD>("clip_norm_inf", plain, {.clip = [](const Tensors& p) { clip_grad_norm(p, 0.7, {.p = inf}); }});
  check<SGD>("clip_value", plain, {.clip = [](const Tensors& p) { clip_grad_value(p, 0.2); }});
}

TEST_CASE("L-BFGS reaches PyTorch's minimum") {
  const Tensor w = variable(zeros({4, 3}, DType::float64));
  const Tensor b = variable(zeros({3}, DType::float64));
  const auto closure = [&] {
    Tensor loss = cross_entropy(matmul(reshape(pytorch()["x"], {-1, 4}), w) + b, reshape(pytorch()["y"], {-1})) +
                  0.01 * (sum(w * w) + sum(b * b));
    loss.backward();
    return loss;
  };
  LBFGS({w, b}, {.max_iterations = 200, .gradient_tolerance = 1e-12, .change_tolerance = 0}).step(closure);
  CHECK(distance(closure(), pytorch()["lbfgs"][-1]) < 1e-13);
  // A loss that is flat to rounding fixes the place of its minimum only to the root of that.
  CHECK(distance(flat({w, b}), slice(pytorch()["lbfgs"], 0, 0, -1)) < 1e-6);
}
