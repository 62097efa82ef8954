#!/usr/bin/env bash
# Builds the fuzzers and runs each. The arguments are the seconds for each, and then which to run.
# The corpus grows from run to run in build-fuzz/corpus, and what fails is kept in build-fuzz/found.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-60}
shift || true
(($#)) || set -- ir zip script export example

cmake -B build-fuzz -G Ninja --log-level=WARNING -DTORCHVET_FUZZ=ON -DCMAKE_C_COMPILER=clang-22 \
  -DCMAKE_CXX_COMPILER=clang++-22 -DPython_EXECUTABLE="$(command -v python)"
cmake --build build-fuzz --target fuzzers
PYTHONPATH=tests python tests/archives/small_archives.py seeds build-fuzz/seeds
cd build-fuzz

# LibTorch keeps its tables to the end, and shares containers with code that ASan has not seen.
export ASAN_OPTIONS=detect_leaks=0:detect_container_overflow=0 UBSAN_OPTIONS=print_stacktrace=1
export OMP_NUM_THREADS=1 TORCH_CPP_LOG_LEVEL=ERROR
for target; do
  case $target in
    ir) command=(bin/fuzz_ir -max_len=4096) seeds=(../tests/ir) ;;
    zip) command=(bin/fuzz_zip -max_len=16384) seeds=(seeds/script seeds/export) ;;
    script) command=(bin/fuzz_model -max_len=65536) seeds=(seeds/script seeds/trace) ;;
    export) command=(bin/fuzz_model -max_len=65536) seeds=(seeds/export) ;;
    example) command=(bin/fuzz_example -max_len=8192) seeds=(seeds/example) ;;
    *) echo "there is no fuzzer $target" >&2 && exit 2 ;;
  esac
  mkdir -p "corpus/$target" found
  "${command[@]}" -max_total_time="$seconds" -timeout=20 -artifact_prefix="found/$target-" \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 "corpus/$target" "${seeds[@]}"
done
