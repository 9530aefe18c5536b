# shellcheck shell=bash
# Sourced by e2e/run and .ci/run. Each `use_*` function installs one thing, once, in the cache.

e2e_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ctxfold-e2e

fail() {
    echo "error: $*" >&2
    exit 1
}

# Python has flock on every Unix, and macOS has no such command. The lock belongs to the open
# file, so it lasts until the shell closes descriptor 9.
lock_descriptor_9() {
    python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
}

# install_once DIR COMMAND... runs `COMMAND... DIR` unless an earlier run finished it.
# Environments cannot be renamed into place, so a marker written last says that DIR is whole.
install_once() {
    local dir=$1
    shift
    [[ -e $dir/.complete ]] && return
    command -v python3 >/dev/null || fail "python3 (3.11 or later) is not on PATH"
    mkdir -p "$cache"
    {
        lock_descriptor_9
        if [[ ! -e $dir/.complete ]]; then
            echo "Installing $dir" >&2
            rm -rf "$dir"
            "$@" "$dir"
            touch "$dir/.complete"
        fi
    } 9>"$dir.lock"
}

fingerprint() {
    cksum | cut -d ' ' -f 1
}

create_venv() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check -r "$e2e_dir/requirements.txt"
}

# Sets `venv`.
use_python() {
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "python3 must be version 3.11 or later"
    venv=$cache/venv-$({ python3 -VV && cat "$e2e_dir/requirements.txt"; } | fingerprint)
    install_once "$venv" create_venv
}

use_llama_server() {
    local version=9222
    local prefix=$cache/llama.cpp-$version
    if ! CTXFOLD_E2E_SERVER=$(command -v llama-server); then
        [[ -e $prefix/.complete ]] || command -v micromamba >/dev/null ||
            fail "neither llama-server nor micromamba (to install it) is on PATH"
        install_once "$prefix" micromamba create --yes --quiet --root-prefix "$cache/mamba" \
            --override-channels --channel conda-forge "llama.cpp=$version=cpu*" --prefix
        CTXFOLD_E2E_SERVER=$prefix/bin/llama-server
    fi
    export CTXFOLD_E2E_SERVER
}

# Debian keeps the server's programs off PATH.
installed_postgres() {
    local initdb
    for initdb in /usr/lib/postgresql/*/bin/initdb "$(command -v initdb)"; do
        [[ -x $initdb ]] && dirname "$initdb" && return
    done
    return 1
}

install_postgres() {
    # For root the server runs as nobody, who cannot reach root's home.
    local prefix=$cache/postgresql-17
    [[ $EUID != 0 ]] || prefix=/opt/ctxfold-e2e/postgresql-17
    if [[ -e $prefix/.complete ]] || command -v micromamba >/dev/null; then
        mkdir -p "$(dirname "$prefix")"
        install_once "$prefix" micromamba create --yes --quiet --root-prefix "$cache/mamba" \
            --override-channels --channel conda-forge postgresql=17 --prefix
        CTXFOLD_E2E_POSTGRES=$prefix/bin
    elif [[ $EUID == 0 ]] && command -v apt-get >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq postgresql openssl
        CTXFOLD_E2E_POSTGRES=$(installed_postgres)
    else
        fail "neither PostgreSQL's initdb nor micromamba (to install it) is on PATH"
    fi
}

use_postgres() {
    [[ -n ${CTXFOLD_E2E_POSTGRES:-} ]] || CTXFOLD_E2E_POSTGRES=$(installed_postgres) ||
        install_postgres
    export CTXFOLD_E2E_POSTGRES
}

# Needs `use_python` first.
use_model() {
    local dir
    dir=$cache/model-$(fingerprint <"$e2e_dir/convert_model.py")
    install_once "$dir" "$venv/bin/python" "$e2e_dir/convert_model.py" "$cache/hub"
    export CTXFOLD_E2E_MODEL=$dir/model.gguf
}

find_chromium() {
    command -v chromium || command -v chromium-browser || command -v google-chrome
}

# Chromium needs system libraries, so it comes from the system's packages and not the cache.
use_chromium() {
    if [[ -z ${CTXFOLD_E2E_BROWSER:-} ]] && ! CTXFOLD_E2E_BROWSER=$(find_chromium); then
        { [[ $EUID == 0 ]] && command -v apt-get >/dev/null; } ||
            fail "install Chromium, or set CTXFOLD_E2E_BROWSER to its path"
        echo "Installing chromium" >&2
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -o DPkg::Lock::Timeout=300 \
            --no-install-recommends chromium fonts-dejavu-core >/dev/null
        CTXFOLD_E2E_BROWSER=$(find_chromium)
    fi
    export CTXFOLD_E2E_BROWSER
}

# Cargo says where a binary is, whatever the target directory. These flags choose the features that
# `cargo test --workspace` does, so nothing is compiled a second time.
built() {
    (cd "$e2e_dir" && cargo build --workspace --bins --tests --message-format json-render-diagnostics) |
        "$venv/bin/python" -c '
import json, sys
for made in map(json.loads, sys.stdin):
    if made.get("executable") and not made["profile"]["test"] and made["target"]["name"] == sys.argv[1]:
        print(made["executable"])' "$1"
}

# use_binary VARIABLE NAME exports the variable as an absolute path, building NAME if it is unset.
use_binary() {
    local path=${!1:-}
    [[ -n $path ]] || path=$(built "$2")
    [[ -f $path && -x $path ]] || fail "$1 is not an executable file: $path"
    [[ $path == /* ]] || path=$PWD/$path
    export "$1=$path"
}

# Needs `use_python` first.
use_binaries() {
    use_binary CTXFOLD_BIN ctxfold
    use_binary CTXFOLD_TEST_PROVIDER test-provider
}
