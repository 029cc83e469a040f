#!/bin/sh
# Builds the manual as a web site in build/docs. It needs Doxygen, and any warning or broken link fails it.
set -eu
cd "$(dirname "$0")/.."
python=$(scripts/venv.sh docs)
work=build/docs-work

# The pages keep their paths from the root of the checkout, so that their links hold as they are.
rm -rf build/docs $work
mkdir -p $work
cp -R README.md CONTRIBUTING.md docs $work
"$python" docs/site/pages.py $work
"$python" -m sphinx --quiet --fail-on-warning --conf-dir docs/site --doctree-dir $work/doctrees \
  --define breathe_projects.subgrad="$PWD/$work/xml" $work build/docs
cp build/docs/README.html build/docs/index.html
echo 'The manual is at build/docs/index.html'
