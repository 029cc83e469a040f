#!/bin/sh
# Prints the Python that the benchmark runs JAX with: $JAX_PYTHON, else that of an environment in the user's cache,
# which it makes if need be.
set -eu

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/subgrad/jax
if [ -z "${JAX_PYTHON:-}" ] && ! "$prefix/bin/python" -c 'import jax' 2>/dev/null; then
  echo "Installing JAX from PyPI into $prefix" >&2
  python3 -m venv "$prefix" >&2
  "$prefix/bin/pip" install --quiet jax >&2
fi
echo "${JAX_PYTHON:-$prefix/bin/python}"
