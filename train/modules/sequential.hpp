#pragma once

#include <subgrad/train/modules/module.hpp>

#include <initializer_list>
#include <memory>

namespace subgrad {

/// Any module or function from one tensor to one, held by value.
class Layer {
 public:
  /// A module, a lambda or another callable. The tensors that a lambda captures are not parameters.
  template <class F>
  requires(!std::is_same_v<F, Layer> && std::is_invocable_r_v<Tensor, const F&, const Tensor&>) Layer(F callable)
      : held_(new Holder<F>(std::move(callable))) {}
  /// An op such as `sg::relu`; and one such as `sg::gelu`, with its default options.
  Layer(Tensor (*op)(const Tensor&)) : Layer([op](const Tensor& x) { return op(x); }) {}
  template <class Options>
  requires std::is_aggregate_v<Options> Layer(Tensor (*op)(const Tensor&, const Options&))
      : Layer([op](const Tensor& x) { return op(x, {}); }) {}

  Layer(const Layer& other) : held_(other.held().copy()) {}
  Layer(Layer&&) = default;
  Layer& operator=(const Layer& other) { return *this = Layer(other); }
  Layer& operator=(Layer&&) = default;
  ~Layer() = default;

  Tensor operator()(const Tensor& x) const { return held().call(x); }

  /// Null for a function.
  Module* module() { return held().module(); }
  const Module* module() const { return held().module(); }
  /// The module as its own type: `net[0].as<Linear>().weight`. Another type is a `ValueError`.
  template <detail::ModuleType M>
  M& as() {
    return *static_cast<M*>(checked(dynamic_cast<M*>(module())));
  }
  template <detail::ModuleType M>
  const M& as() const {
    return *static_cast<const M*>(checked(dynamic_cast<M*>(held().module())));
  }

 private:
  struct Held {
    virtual ~Held() = default;
    virtual Held* copy() const = 0;
    virtual Tensor call(const Tensor& x) const = 0;
    virtual Module* module() = 0;
  };

  template <class F>
  struct Holder final : Held {
    explicit Holder(F callable) : callable(std::move(callable)) {}
    Held* copy() const override { return new Holder(callable); }
    Tensor call(const Tensor& x) const override { return callable(x); }
    Module* module() override {
      if constexpr (detail::ModuleType<F>) return &callable;
      return nullptr;
    }

    F callable;
  };

  Held& held() const;
  static Module* checked(Module* found);

  std::unique_ptr<Held> held_;
};

/// Layers that are applied in turn: `Sequential net{Linear(4, 8), relu, Linear(8, 2)}`. They are named by their places,
/// in which functions count too, so that net has `0.weight` and `2.weight`.
class Sequential : public Module {
 public:
  Sequential() = default;
  Sequential(std::initializer_list<Layer> layers);
  Tensor operator()(const Tensor& x) const;

  /// Appends a layer, named by its place or by `name`. A name that is taken is a `ValueError`.
  void add(Layer layer);
  void add(std::string name, Layer layer);

  size_t size() const { return layers_.size(); }
  /// A negative place counts from the end, and one out of range is a `ValueError`.
  Layer& operator[](int64_t place) { return layers_[checked(place)]; }
  const Layer& operator[](int64_t place) const { return layers_[checked(place)]; }

 protected:
  void name_parts(Parts& parts) override;

 private:
  size_t checked(int64_t place) const;

  std::vector<Layer> layers_;
  std::vector<std::string> names_;
};

}  // namespace subgrad
