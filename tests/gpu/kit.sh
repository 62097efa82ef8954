#!/usr/bin/env bash
# The kit is all that the GPU tests need beyond torch, nvcc, g++ and CMake. See docs/gpu.md.
#
#   kit.sh pack PYTHON_VERSION PACKAGE...   gathers it from this machine's packages and from PyPI
#   kit.sh build FOLDER                     builds from it, and leaves an environment in FOLDER/venv
set -euo pipefail
readonly KIT=$PWD/.gpu-kit WHEELS=(pip ninja pytest transformers)

pack() {
  local version=$1 file root
  root=$(mktemp -d)
  # Headers, libraries and CMake's files, with the libraries that links among them lead to.
  dpkg -L "${@:2}" | grep -E '^/usr/(include|lib|share/cmake)/' | while read -r file; do
    [[ ! -f $file ]] || printf '%s\n' "$file" "$(realpath "$file")"
  done | sort -u | xargs -d '\n' cp -L --parents -t "$root"

  # All of LLVM would not fit, and its own CMake files want all of it.
  local llvm=$root/usr/llvm
  mkdir -p "$llvm/include/llvm" "$llvm/lib" "$root/usr/bin"
  cp -rL "$(llvm-config --includedir)"/llvm/{ADT,Config,Demangle,Support} "$llvm/include/llvm"
  cp -rL "$(llvm-config --includedir)/llvm-c" "$llvm/include"
  cp -L "$(llvm-config --libdir)"/libLLVM{Support,Demangle}.a "$(g++ -print-file-name=libtinfo.so)" \
    "$(g++ -print-file-name=libz.so)" "$llvm/lib"
  cat >"$llvm/LLVMConfig.cmake" <<'TEXT'
set(LLVM_INCLUDE_DIRS ${CMAKE_CURRENT_LIST_DIR}/include)
file(GLOB llvm_needs ${CMAKE_CURRENT_LIST_DIR}/lib/*Demangle.a ${CMAKE_CURRENT_LIST_DIR}/lib/*.so)
add_library(LLVMSupport INTERFACE IMPORTED)
target_link_libraries(LLVMSupport INTERFACE ${CMAKE_CURRENT_LIST_DIR}/lib/libLLVMSupport.a ${llvm_needs})
TEXT
  printf '#!/bin/sh\necho "$(dirname "$0")/../llvm"\n' >"$root/usr/bin/llvm-config"
  chmod +x "$root/usr/bin/llvm-config"

  rm -rf "$KIT"
  mkdir "$KIT"
  tar -C "$root" -czf "$KIT/libraries.tar.gz" usr
  rm -r "$root"
  python -m pip download --quiet --dest "$KIT" --only-binary=:all: --python-version "$version" \
    --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 \
    --constraint requirements/test.txt "${WHEELS[@]}"
  echo "$(du -sh "$KIT" | cut -f1) in .gpu-kit; copy it with the checkout, and run ./dev gpu there"
}

build() {
  local out=$PWD/$1
  local python=$out/venv/bin/python
  if [[ ! -f $out/unpacked || $KIT/libraries.tar.gz -nt $out/unpacked ]]; then
    local torch_site
    torch_site=$(python3 -c 'import pathlib, torch; print(pathlib.Path(torch.__file__).parents[1])')
    python3 -m venv --without-pip "$out/venv"
    "$python" "$(echo "$KIT"/pip-*.whl)/pip" install --quiet --no-index --no-compile --find-links "$KIT" "${WHEELS[@]}"
    printf '%s\n' "$out/python" "$torch_site" >"$("$python" -c 'import site; print(site.getsitepackages()[0])')/torchvet.pth"
    tar -C "$out" -xzf "$KIT/libraries.tar.gz"
    touch "$out/unpacked"
  fi
  export PATH=$out/venv/bin:$PATH
  cmake -B "$out" -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$out/usr" -DPython_EXECUTABLE="$python" "${@:2}"
  cmake --build "$out" --parallel "$(nproc)"
}

"$@"
