# run.sh and bench.sh read this. It unpacks the programs of the kit in $kit until the shell exits, and puts them and
# NVIDIA's libraries on the paths.
programs=$(mktemp -d) && tar -xzf "$kit/tests.tar.gz" -C "$programs" || exit 2
trap 'rm -rf "$programs"' EXIT

nvidia=$(find /usr/local /opt /usr/lib/python3* ~/.local ${VIRTUAL_ENV:-} ${CONDA_PREFIX:-} -name stubs -prune -o \
  \( -name 'libnvrtc.so.*' -o -name 'libcublas.so.*' -o -name 'libcudnn.so.*' \) -printf '%h:\n' 2>/dev/null |
  sort -u | tr -d '\n')
export LD_LIBRARY_PATH=$kit/lib:${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${nvidia%:} PATH=$kit/bin:$programs:$PATH:/usr/local/cuda/bin
export SUBGRAD_CACHE_DIR=${SUBGRAD_CACHE_DIR:-${TMPDIR:-/tmp}/subgrad-kit-kernels}
