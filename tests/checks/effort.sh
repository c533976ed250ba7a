#!/usr/bin/env bash
# The C tests with more random graphs, every op in every layout, and large trials unfused too.
set -euo pipefail

WEFT_TEST_EFFORT=${WEFT_TEST_EFFORT:-2} build/weft_tests
