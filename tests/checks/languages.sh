#!/usr/bin/env bash
# The Java, Go and CUDA C++ examples, against an installed weft.
set -euo pipefail
source tools/packages.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake --install build --prefix "$work/prefix" >/dev/null
libraries=$(dirname "$(find "$work/prefix" -name libweft.so)")
export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} PKG_CONFIG_PATH=$libraries/pkgconfig

echo Java
java=${JAVA_HOME:+$JAVA_HOME/bin/}java
if ! "$java" --version 2>/dev/null | grep -Eq '^(java|openjdk) (2[2-9]|[3-9][0-9])'; then
    java=build/jdk/bin/java
    [[ -x $java ]] || micromamba create --quiet --yes --prefix "$PWD/build/jdk" --channel conda-forge 'openjdk>=22'
fi
"$java" --enable-native-access=ALL-UNNAMED examples/java/Newton.java >"$work/printed"
diff - "$work/printed" <<END
[2.0, 3.0, 1000.0]
status 1: div(f64[3], f64[2]): the shapes [3] and [2] do not broadcast
END

echo Go
command -v go >/dev/null || need_packages golang-go
test -z "$(gofmt -l examples/go)"
# Go's cache does not notice a change in C headers.
(cd examples/go && GOCACHE=$work/go-cache go run .) >"$work/printed"
diff - "$work/printed" <<END
[0.090 0.245 0.665]
[0.333 0.333 0.333]
status 1: f32[3] has 12 bytes, not 8
END

if ! command -v nvcc >/dev/null; then
    echo "CUDA C++: skipped, since there is no nvcc"
    exit
fi
echo CUDA C++
cmake -S examples/cuda -B "$work/cuda" -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" --log-level=WARNING >/dev/null
cmake --build "$work/cuda" >/dev/null
if nvidia-smi >/dev/null 2>&1; then
    "$work/cuda/particles"
else
    # With no GPU, all that can be seen is the error.
    { "$work/cuda/particles" 2>&1 || true; } | grep 'weft failed with status 4: '
fi
