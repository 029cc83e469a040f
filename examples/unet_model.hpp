#pragma once

#include <subgrad/subgrad.hpp>

namespace examples {

namespace sg = subgrad;

/// Two convolutions that keep the size of the image.
inline sg::Sequential unet_block(int64_t channels, int64_t filters) {
  return {sg::Conv2d(channels, filters, 3, {.same_padding = true}), sg::GroupNorm(2, filters), sg::relu,
          sg::Conv2d(filters, filters, 3, {.same_padding = true}),  sg::GroupNorm(2, filters), sg::relu};
}

/// From images [batch, 1, height, width], whose sides are multiples of 4, to the logits of each pixel's class. It shows
/// both ways up: interpolation, and a transposed convolution.
struct UNet : sg::Module {
  sg::Sequential down1, down2, bottom, up2;
  sg::ConvTranspose2d widen;
  sg::Sequential up1;
  sg::Conv2d head;

  UNet(int64_t width, int64_t classes)
      : down1(unet_block(1, width)),
        down2(unet_block(width, 2 * width)),
        bottom(unet_block(2 * width, 2 * width)),
        up2(unet_block(4 * width, 2 * width)),
        widen(2 * width, width, 2, {.stride = 2}),
        up1(unet_block(2 * width, width)),
        head(width, classes, 1) {}

  sg::Tensor operator()(const sg::Tensor& images) const {
    const sg::Tensor fine = down1(images);
    const sg::Tensor coarse = down2(sg::max_pool2d(fine, 2));
    sg::Tensor x = bottom(sg::max_pool2d(coarse, 2));
    x = sg::interpolate(x, {.scale_factor = 2, .mode = sg::Interpolation::linear});
    x = up2(sg::concat({x, coarse}, 1));
    return head(up1(sg::concat({widen(x), fine}, 1)));
  }

  void name_parts(sg::Parts& parts) override {
    parts.module("down1", down1);
    parts.module("down2", down2);
    parts.module("bottom", bottom);
    parts.module("up2", up2);
    parts.module("widen", widen);
    parts.module("up1", up1);
    parts.module("head", head);
  }
};

}  // namespace examples
