#!/usr/bin/env bash
# Usage: bench.sh [SUITE | WORKLOAD | FLAG]...    (--help lists them)
# Times subgrad on the card beside PyTorch, which python3 or else $TORCH_PYTHON must have. --alone leaves PyTorch out.
set -u
kit=$(realpath "$(dirname "$0")") && . "$kit/unpack.sh" || exit 2
device_bench --device cuda --torch "${TORCH_PYTHON:-python3}" "$@"
