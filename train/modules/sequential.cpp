#include <subgrad/core/base/fail.hpp>
#include <subgrad/train/modules/sequential.hpp>

#include <algorithm>

namespace subgrad {

using detail::fail;

Layer::Held& Layer::held() const {
  if (!held_) fail<ValueError>("Layer: it has been moved from");
  return *held_;
}

Module* Layer::checked(Module* found) {
  if (found == nullptr) fail<ValueError>("Layer::as: the layer is a function, or a module of another type");
  return found;
}

Sequential::Sequential(std::initializer_list<Layer> layers) {
  for (const Layer& layer : layers) add(layer);
}

Tensor Sequential::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) {
    Tensor y = x;
    for (const Layer& layer : layers_) y = layer(y);
    return y;
  });
}

void Sequential::add(Layer layer) { add(std::to_string(size()), std::move(layer)); }

void Sequential::add(std::string name, Layer layer) {
  if (std::find(names_.begin(), names_.end(), name) != names_.end()) {
    fail<ValueError>("Sequential: the name '", name, "' is taken");
  }
  layers_.push_back(std::move(layer));
  names_.push_back(std::move(name));
}

void Sequential::name_parts(Parts& parts) {
  for (size_t i = 0; i < size(); ++i) {
    if (Module* module = layers_[i].module()) parts.module(names_[i], *module);
  }
}

size_t Sequential::checked(int64_t place) const {
  const auto count = static_cast<int64_t>(size());
  if (place < -count || place >= count) {
    fail<ValueError>("Sequential: place ", place, " is out of range for ", count, " layers");
  }
  return static_cast<size_t>(place < 0 ? place + count : place);
}

}  // namespace subgrad
