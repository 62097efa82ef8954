#!/usr/bin/env bash
# Builds and tests torchvet against the oldest and the newest supported torch, each in a folder of
# its own, and has each build read the archives that the other torch writes.
# Arguments go to pytest. CMAKE_BUILD_PARALLEL_LEVEL sets the number of compilers.
set -euo pipefail
cd "$(dirname "$0")/.."
export CCACHE_BASEDIR=$PWD

readonly VERSIONS=(2.10 2.16)

# One comes from conda-forge and one from PyPI, which lay LibTorch out differently.
make_environment() {
  case $1 in
    2.10) micromamba create -q -y -p "$2" -c conda-forge python=3.13 pip pytorch-cpu=2.10.0 torchvision=0.25.0 ;;
    2.16)
      python3 -m venv "$2"
      "$2/bin/pip" install --quiet torch==2.16.0 torchvision==0.29.2
      # The tests write and run TorchScript, for which this torch has only private names.
      cat >>"$(echo "$2"/lib/python*/site-packages)/torch/jit/__init__.py" <<'TEXT'
from torch.jit._async import fork, wait
from torch.jit._freeze import freeze
from torch.jit._script import script
from torch.jit._serialization import load, save
from torch.jit._trace import trace
TEXT
      ;;
  esac
}

build() {
  local folder=$PWD/build-torch-$1
  if ! cat requirements/*.txt | cmp -s - "$folder/installed.txt"; then
    [[ -f $folder/installed.txt ]] || make_environment "$1" "$folder/env"
    "$folder/env/bin/pip" install --quiet --requirement <(grep -v '^torchvision=' requirements/test.txt)
    "$folder/env/bin/pip" install --quiet --no-deps --requirement requirements/compared.txt
    cat requirements/*.txt >"$folder/installed.txt"
  fi
  cmake -B "$folder" -G Ninja --log-level=WARNING -DTORCHVET_TESTS=ON -DTORCHVET_QUICK_BUILD=ON \
    -DPython_EXECUTABLE="$folder/env/bin/python"
  cmake --build "$folder" --target torchvet torchvet_python torchvet_checks tests
  ln -sf "$folder/bin/torchvet" "$folder/env/bin/torchvet"
  echo "$folder/python" >"$("$folder/env/bin/python" -c 'import site; print(site.getsitepackages()[0])')/torchvet.pth"
}

archives=$(mktemp -d)
trap 'rm -rf "$archives"' EXIT
for version in "${VERSIONS[@]}"; do
  build "$version"
  PYTHONPATH=tests "build-torch-$version/env/bin/python" tests/archives/small_archives.py faulty "$archives"
done

failed=()
for version in "${VERSIONS[@]}"; do
  echo "== torch $version"
  folder=$PWD/build-torch-$version
  ctest --test-dir "$folder" --output-on-failure --progress || failed+=("ctest with $version")
  PATH=$folder/env/bin:$PATH TORCHVET_BUILD=$folder TORCHVET_WRITTEN_ARCHIVES=$archives \
    python -m pytest "$@" || failed+=("pytest with $version")
done
((${#failed[@]} == 0)) || { printf 'failed: %s\n' "${failed[@]}" >&2; exit 1; }
