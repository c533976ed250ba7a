#!/usr/bin/env bash
# usage: check.sh BUILD_FOLDER
# Installs weft, moves the prefix, then builds and runs a program against it in every supported way.
set -euo pipefail
here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export WEFT_CACHE_DIR=$work/cache

cmake --install "$1" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"
libraries=$(dirname "$(find "$work/prefix" -name libweft.so)")

cmake -S "$here" -B "$work/build" -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" --log-level=WARNING >/dev/null
cmake --build "$work/build"

export PKG_CONFIG_PATH=$libraries/pkgconfig
read -ra flags < <(pkg-config --cflags --libs weft)
cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$here/main.c" "${flags[@]}" -Wl,-rpath,"$libraries" \
    -o "$work/build/pkg_shared"
read -ra flags < <(pkg-config --cflags --libs --static weft)
cc "$here/main.c" "${flags[@]/#-lweft/-l:libweft.a}" -o "$work/build/pkg_static"

for program in shared static cxx pkg_shared pkg_static; do
    echo -n "$program: "
    "$work/build/$program"
done

read -ra flags < <(pkg-config --cflags --libs weft-formats)
cc "$here/formats.c" "${flags[@]}" -Wl,-rpath,"$libraries" -o "$work/build/pkg_formats"
for program in formats formats_static pkg_formats; do "$work/build/$program" "$work/saved"; done

# The shared library exports exactly what the headers declare, and the static one keeps to its prefix.
# NVTX's header defines weak symbols, which it means to share with the program.
diff <(nm --dynamic --defined-only --format=just-symbols "$libraries"/libweft{,_formats}.so | grep -Ev '^$|:$' | sort) \
    <(cat "$work"/prefix/include/weft/*.h | grep '^WF_API' | grep -oP '\bwf_\w+(?=\()' | sort)
if nm --extern-only --defined-only --format=just-symbols "$libraries"/libweft{,_formats}.a | grep -Ev '^(wf_|nvtx|$)|Nvtx|:$'; then
    echo "These symbols lack the prefix wf_" >&2
    exit 1
fi
