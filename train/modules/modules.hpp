#pragma once

// Every module. Their tensors have PyTorch's names, layouts and first values, and start as float32.

#include <subgrad/train/modules/dropout.hpp>
#include <subgrad/train/modules/init.hpp>
#include <subgrad/train/modules/key_value_cache.hpp>
#include <subgrad/train/modules/linear.hpp>
#include <subgrad/train/modules/lora.hpp>
#include <subgrad/train/modules/module.hpp>
#include <subgrad/train/modules/multihead_attention.hpp>
#include <subgrad/train/modules/norms.hpp>
#include <subgrad/train/modules/prelu.hpp>
#include <subgrad/train/modules/recurrent.hpp>
#include <subgrad/train/modules/resizing.hpp>
#include <subgrad/train/modules/rotary.hpp>
#include <subgrad/train/modules/sequential.hpp>
#include <subgrad/train/modules/skip_init.hpp>
#include <subgrad/train/modules/spatial.hpp>
#include <subgrad/train/modules/transformer.hpp>
