# shellcheck shell=bash disable=SC2034
# The packages that weft needs, and ways to get them. Sourced by `run`, `.ci/run` and the checks.

build_packages=(gcc libc6-dev cmake ninja-build libxxhash-dev libjansson-dev libprotobuf-c-dev protobuf-c-compiler)
build_packages+=(zlib1g-dev libpcre2-dev) # for the examples
test_packages=(g++ pkg-config libcriterion-dev locales python3-dev python3-venv)

# Installs those of the named packages that are missing. Without apt, CMake reports what it cannot find.
need_packages() {
    command -v apt-get >/dev/null || return 0
    local package missing=() elevate=()
    for package; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    echo "Installing ${missing[*]}"
    ((EUID == 0)) || elevate=(sudo)
    "${elevate[@]}" apt-get update -qq
    "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Installs one of pyproject.toml's dependency groups in .venv, unless that was done since the file changed.
need_python_group() {
    [[ .venv/has-$1 -nt pyproject.toml ]] && return
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    .venv/bin/pip install --quiet 'pip>=25.1'
    .venv/bin/pip install --quiet --group "$1"
    touch ".venv/has-$1"
}

# Sets $peers to a Python that has the `peers` group: $WEFT_PEERS_PYTHON if there is one, else .venv's.
need_peers() {
    [[ ${WEFT_PEERS_PYTHON:-} ]] || need_python_group peers
    peers=${WEFT_PEERS_PYTHON:-.venv/bin/python}
}
