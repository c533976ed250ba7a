#!/usr/bin/env bash
# The Fashion-MNIST example on the real data: the whole training of the MLP, and the convnet's first epoch.
set -euo pipefail
source tools/packages.sh

need_packages dataset-fashion-mnist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# reaches PERCENT MODEL [OPTION...]
reaches() {
    build/fashion_mnist "${@:2}" --output "$work/$2" |
        awk -v least="$1" '{ print } /^epoch/ { accuracy = $NF + 0 } END { exit accuracy < least }'
}

reaches 88 mlp
reaches 85 convnet --until 1
