#!/usr/bin/env bash
# weft as users install it: the C libraries and the Python package.
set -euo pipefail
source tools/packages.sh

tests/consumer/check.sh build
need_python_group test
.venv/bin/pytest -q -n auto -m packaging
