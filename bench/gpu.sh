#!/usr/bin/env bash
# Everything that needs a real GPU. It uses no network, and installs only into build/gpu.
#
#   bench/gpu.sh wheels [PYTHON_VERSION]   Beforehand, with a network: fetch WHEELS into .wheels (15 MB).
#   bench/gpu.sh [STEP...]                 The steps of STEPS, or all in that order.
#
# git ignores .wheels, so copy it to the machine with the rest.
# A step gets under 8 minutes, and the others run even if it fails. Each first builds wlpeaks if need be.
# The machine needs nvcc, compute-sanitizer, and a Python with a CUDA build of torch and with:
#   click cloudpickle cmake h5py hypothesis matplotlib ninja numpy packaging pybind11 pytest pytest-xdist
#   pyyaml rich scikit-build-core scipy six threadpoolctl; and CuPy and JAX, if their arrays are to be tested.
#
# WLPEAKS_CUDA=EMULATED rehearses it all without a GPU or a sanitizer, on small inputs.
# Its times mean nothing.
set -uo pipefail
cd "$(dirname "$0")/.."

WHEELS=(astropy astropy-iers-data colossus emcee getdist isal pyerfa wl-stats-torch)
STEPS=(check kernels job training rivals tests networks memcheck racecheck synccheck streams)
cuda=${WLPEAKS_CUDA:-ON}
site=$PWD/build/gpu/$cuda

if [ "${1:-}" = wheels ]; then
  rm -rf .wheels
  platforms=(manylinux_2_28 manylinux_2_17 manylinux2014)
  exec python -m pip download -q --no-deps --only-binary=:all: --python-version "${2:-3.12}" -d .wheels \
    $(printf -- "--platform=%s_$(uname -m) " "${platforms[@]}") "${WHEELS[@]}"
fi

export CUDAARCHS=${CUDAARCHS:-native} PYTHONPATH=$site PYTHONUNBUFFERED=1
export XLA_PYTHON_CLIENT_PREALLOCATE=false  # Otherwise each of JAX's processes takes 75% of the GPU.

install() {
  local pip=(python -m pip install -q --no-index --no-deps --upgrade --target "$site")
  if [ ! -d "$site/astropy" ]; then
    "${pip[@]}" --find-links .wheels "${WHEELS[@]}" || { echo "Run bench/gpu.sh wheels first."; return 1; }
  fi
  # Isolation would hide the build tools that are installed. The objects are kept, so this is quick.
  "${pip[@]}" --no-build-isolation --config-settings build-dir="$site-objects" \
    --config-settings cmake.define.WLPEAKS_CUDA="$cuda" .
}

watched() {
  local sanitizer=(compute-sanitizer $1 --error-exitcode 1 --kernel-name kns=wlpeaks)
  if [ "$cuda" = EMULATED ]; then sanitizer=(); fi
  "${limited[@]}" "${sanitizer[@]}" "${@:2}"
}

run() {
  local limited=(timeout -k 5 "$((470 - built))")
  local pytest=("${limited[@]}" python -m pytest -q -p no:cacheprovider -n auto --maxprocesses 4)
  case $1 in
    check) "${limited[@]}" python -m wlpeaks info --check ;;
    kernels | job | training | rivals) "${limited[@]}" python bench/gpu.py "$1" ;;
    tests) "${pytest[@]}" -m "not slow" -k "cuda or gpu" --ignore tests/test_cnn.py tests ;;
    networks) "${pytest[@]}" -k "cuda or bfloat16" tests/test_cnn.py ;;
    memcheck | racecheck | synccheck) watched "--tool $1" python -m wlpeaks info --check ;;
    streams)
      watched "--track-stream-ordered-races all" \
        python -m pytest -q -p no:cacheprovider tests/test_gpu_jobs.py -k threads
      ;;
  esac
}

[ $# -gt 0 ] || set -- "${STEPS[@]}"
for step; do
  [[ " ${STEPS[*]} " = *" $step "* ]] || { echo "The steps are: ${STEPS[*]}"; exit 2; }
done
install || exit
built=$((SECONDS < 240 ? SECONDS : 240))  # The build counts towards the first step.
failed=()
for step; do
  echo "== $step, at $SECONDS s"
  run "$step" || failed+=("$step")
  built=0
done
echo "== ${#failed[@]} step(s) failed in $SECONDS s ${failed[*]:-}"
[ ${#failed[@]} -eq 0 ]
