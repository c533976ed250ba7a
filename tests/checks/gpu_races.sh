#!/usr/bin/env bash
# Replays each benchmark loop many times against its kernels one by one. Without a GPU it skips.
set -euo pipefail
source tools/packages.sh

need_python_group test
.venv/bin/pytest -q -m slow
