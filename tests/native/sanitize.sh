#!/usr/bin/env bash
# Runs the kernel tests on every back end, and every other test that uses CUDA, under ASan and
# UBSan, with AVX-512 and CUDA emulated.
# Usage: tests/native/sanitize.sh PYTHON [pytest arguments]. It needs GCC and the SIMDe headers.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$1
shift
target=$PWD/build/sanitized
"$python" -m pip install -q --no-deps --upgrade --target "$target" . \
  -C build-dir=build/sanitized-objects -C install.strip=false \
  -C cmake.define.WLPEAKS_SANITIZE=ON -C cmake.define.WLPEAKS_EMULATE_AVX512=ON \
  -C cmake.define.WLPEAKS_CUDA=EMULATED

# Python itself leaks at exit. libstdc++ is preloaded so that ASan can intercept exceptions.
LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0 PYTHONPATH=$target \
  "$python" -m pytest -n auto -m "not slow" -k "kernels or cuda or gpu or filters or scattering or mocks or moments" "$@"
