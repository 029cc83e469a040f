#!/bin/sh
# Usage: pack.sh KIT IMAGES PROGRAM...
# Fills the folder KIT with the programs, stripped, and all that they need but the C library and NVIDIA's.
set -eu
kit=$1 images=$2
shift 2
most_megabytes=50

rm -rf "$kit"
mkdir -p "$kit/bin" "$kit/lib" "$kit/data"
for program; do strip -o "$kit/bin/$(basename "$program" _alone)" "$program"; done
cp bench/worker.py bench/torch_*.py "$kit/bin"
# Each program holds most of the library, so all but the subgrad program travel compressed.
tar -czf "$kit/tests.tar.gz" -C "$kit/bin" --exclude ./subgrad .
find "$kit/bin" -type f ! -name subgrad -delete
ldd "$@" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so/ { print $3 }' | sort -u |
  xargs -I {} cp -L {} "$kit/lib"

cp -R tests/cases "$kit"
cp scripts/gpu_kit/run.sh scripts/gpu_kit/bench.sh scripts/gpu_kit/unpack.sh tests/core/kernels/gpu/follows_cpu.sh "$kit"
cp README.md "$kit/data/text.txt"
# The training images would not fit, so the test images stand in for them.
for file in "$images"/t10k-*; do
  name=$(basename "$file")
  cp "$file" "$kit/data"
  ln -s "$name" "$kit/data/train-${name#t10k-}"
done

bytes=$(du -sb "$kit" | cut -f 1)
echo "$kit holds $((bytes / 1000000)) MB. Copy it to the machine with the card, and start its run.sh there."
[ "$bytes" -lt $((most_megabytes * 1000000)) ] || { echo "That is above its limit of $most_megabytes MB" >&2 && exit 1; }
