#!/usr/bin/env bash
# Usage: run.sh [DEVICE [FOLDER]]    (cuda and ./results by default)
# Runs the kit's tests side by side, leaves a log for each in FOLDER, and prints a line for each. What has not ended after
# SECONDS_ALLOWED is stopped, and counts as a failure. NVRTC and cuBLAS must be on the machine, as they are with PyTorch.
set -u
export device=${1:-cuda}
mkdir -p "${2:-results}" && logs=$(realpath "${2:-results}") || exit 2
export logs deadline=$(($(date +%s) + ${SECONDS_ALLOWED:-450}))
kit=$(realpath "$(dirname "$0")") && . "$kit/unpack.sh" && cd "$kit" || exit 2
export SUBGRAD_TEST_DEVICE=$device
cores=$(getconf _NPROCESSORS_ONLN)
export SUBGRAD_NUM_THREADS=1
subgrad info | tee "$logs/info.log"
subgrad selftest --device "$device" --op neg --dtype float32 --max-size 1 >/dev/null || exit 2

# A line for each test: its name, and its command. The most telling come first.
tests() {
  echo "device gpu_tests [device]"
  echo "cases subgrad replay cases --device $device"
  echo "kernels gpu_tests [kernels]"
  echo "compiled_cases subgrad replay cases --device $device --engine compiled --strict"
  echo "custom_op custom_op --device $device"
  echo "maxout maxout --device $device --data data --epochs 1"
  echo "cnn ./follows_cpu.sh $device cnn data 1 cnn"
  echo "transformer ./follows_cpu.sh $device transformer data/text.txt 1 transformer"
  if [[ $device == cuda* ]] && command -v compute-sanitizer >/dev/null; then
    local sanitize='compute-sanitizer --error-exitcode 1 --tool'
    for tool in memcheck racecheck synccheck; do echo "$tool $sanitize $tool gpu_tests [races]"; done
    echo "initcheck $sanitize initcheck gpu_tests [races]~[ragged]"
  fi
  echo "table gpu_tests [table]"
  subgrad ops | sed -n -E 's/^([a-z0-9_]+)\(.*/\1/p' | tac | xargs -n 3 |
    sed -E "s/^([^ ]+).*/selftest_\1 subgrad selftest --device $device --op &/"
  for first in 0 20 40 60; do echo "programs_$first env SUBGRAD_PROGRAMS=$first-$((first + 19)) programs_tests [device]"; done
}

run() {
  local name=$1 start verdict
  shift
  start=$(date +%s)
  if ((start >= deadline)); then
    verdict='NOT RUN'
  else
    timeout -k 5 $((deadline - start)) "$@" >"$logs/$name.log" 2>&1
    case $? in 0) verdict=passed ;; 124 | 137) verdict=STOPPED ;; *) verdict=FAILED ;; esac
  fi
  printf '%-8s %4d s  %s\n' "$verdict" $(($(date +%s) - start)) "$name"
}
export -f run

tests | xargs -L 1 -P "$cores" bash -c 'run "$@"' - | tee "$logs/summary.log"
echo "$(grep -c '^passed' "$logs/summary.log") of $(wc -l <"$logs/summary.log") passed; the logs are in $logs"
! grep -qv '^passed' "$logs/summary.log"
