#!/usr/bin/env bash
# Everything that needs a real GPU: builds, tests, runs compute-sanitizer and prints the benchmarks.
# It installs into the active Python, which needs a CUDA build of torch. With no network, point
# PIP_FIND_LINKS at a folder of wheels and set PIP_NO_INDEX=1. Every step runs even if one fails.
set -uo pipefail
cd "$(dirname "$0")/.."
failed=()
step() {
  echo "== $* (at ${SECONDS} s)"
  "$@" || failed+=("$*")
}

export CUDAARCHS=${CUDAARCHS:-native}
python -m pip install -q ".[test]" -C cmake.define.WLPEAKS_CUDA=ON || exit
step python -m pip install -q wl-stats-torch
step python -m wlpeaks info --check
step python -m pytest -q -n 4 -m "not slow" -k "cuda or gpu" tests
for tool in memcheck racecheck; do
  step compute-sanitizer --tool "$tool" --error-exitcode 1 python -m wlpeaks info --check
done
step python bench/gpu.py

echo "== ${#failed[@]} step(s) failed in ${SECONDS} s ${failed[*]:-}"
[ ${#failed[@]} -eq 0 ]
