#!/bin/sh
# Usage: peer.sh jax | torch
# Prints the Python that the benchmark runs that peer with: $JAX_PYTHON or $TORCH_PYTHON, else that of an environment in
# the user's cache, which it makes if need be.
set -eu

case ${1:-} in
  jax) own=${JAX_PYTHON:-} ;;
  torch) own=${TORCH_PYTHON:-} ;;
  *) echo 'usage: peer.sh jax | torch' >&2 && exit 2 ;;
esac
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/subgrad/$1
if [ -z "$own" ] && ! "$prefix/bin/python" -c "import $1" 2>/dev/null; then
  echo "Installing $1 from PyPI into $prefix" >&2
  python3 -m venv "$prefix" >&2
  "$prefix/bin/pip" install --quiet "$1" numpy >&2
fi
echo "${own:-$prefix/bin/python}"
