#!/usr/bin/env bash
# The kit is all that the GPU tests need beyond Python and torch. See docs/gpu.md.
#
#   kit.sh pack PYTHON TORCH_VERSION   builds torchvet for those two, and gathers what it needs
#   kit.sh run COMMAND...              installs the kit in build-gpu, and runs the command with it
set -euo pipefail
readonly KIT=$PWD/.gpu-kit WHEELS=(pytest transformers)

pack() {
  local work=$PWD/build-gpu-kit
  local pip=$work/venv/bin/pip
  "$1" -m venv "$work/venv"
  # The build reads torch's headers and libraries, and does not import it.
  "$pip" install --quiet --no-deps "torch==$2"
  rm -rf "$KIT"
  "$pip" wheel --quiet --no-deps --wheel-dir "$KIT" --config-settings "build-dir=$work" .
  "$pip" download --quiet --dest "$KIT" --only-binary=:all: --constraint requirements/test.txt pip "${WHEELS[@]}"

  # The other machine may lack these, or have older ones.
  mkdir "$KIT/lib"
  ldd "$work/bin/torchvet-engine" | awk '/lib(stdc\+\+|gcc_s|atomic|hwy|tinfo)\./ { print $1, $3 }' |
    while read -r name path; do strip --strip-unneeded -o "$KIT/lib/$name" "$path"; done
  echo "$(du -sh "$KIT" | cut -f1) in .gpu-kit; copy it with the checkout, and run ./dev gpu there"
}

run() {
  local venv=$PWD/build-gpu torch_site site
  torch_site=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").origin.rsplit("/", 2)[0])')
  if [[ ! -f $venv/installed || $KIT -nt $venv/installed ]]; then
    python3 -m venv --clear --without-pip "$venv"
    local install=("$venv/bin/python" "$(echo "$KIT"/pip-*.whl)/pip" install --quiet --no-index --find-links "$KIT")
    "${install[@]}" --no-compile "${WHEELS[@]}"
    "${install[@]}" --no-deps torchvet
    touch "$venv/installed"
  fi
  site=$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')
  echo "$torch_site" >"$site/torch.pth"
  PATH=$venv/bin:$PATH TORCHVET_BUILD=$site/torchvet \
    LD_LIBRARY_PATH=$KIT/lib:$torch_site/torch/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$@"
}

"$@"
