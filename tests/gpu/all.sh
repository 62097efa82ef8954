#!/usr/bin/env bash
# Runs the tests and benchmarks that need a CUDA GPU. Arguments go to pytest.
set -uo pipefail
python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no CUDA GPU")' || exit 2
status=0
python -m pytest -ra tests/gpu/test_gpu_*.py "$@" || status=1
# The tests left out allow no wait inside torch, and reading ATen's probes is one.
TORCHVET_PROBES=aten python -m pytest -ra tests/gpu/test_gpu_{instrumented,training}.py \
  -k "not waits and not trap_names" || status=1
python bench/gpu_probe.py || status=1
python bench/training.py --device cuda --dtype bfloat16 --models gpt2 \
  --tools "plain again" detect_anomaly trap watch || status=1
exit $status
