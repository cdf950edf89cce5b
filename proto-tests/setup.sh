# shellcheck shell=bash
# Installs what the test scripts need. Source it with $root set to the top of the repository.

target=${CARGO_TARGET_DIR:-${root:?}/target}

apt_install() {
    if ! command -v apt-get >/dev/null; then
        echo "Please install: $*" >&2
        exit 1
    fi
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    [[ $EUID == 0 ]] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install --yes --no-install-recommends "$@"
}

# need_program PROGRAM DEBIAN_PACKAGE
need_program() {
    command -v "$1" >/dev/null || apt_install "$2"
}

# Exports PENSTOCK_BIN as an absolute path, building the broker unless it is set already.
need_broker() {
    if [[ -z ${PENSTOCK_BIN:-} ]]; then
        # --workspace and --examples select the features that the tests use, so that libraries are built once.
        cargo build --manifest-path "$root/Cargo.toml" --locked --workspace --examples --bin penstock
        PENSTOCK_BIN=$target/debug/penstock
    fi
    PENSTOCK_BIN=$(realpath "$PENSTOCK_BIN")
    export PENSTOCK_BIN
}

# use_python NAME REQUIREMENTS: puts a virtual environment with those packages first on PATH.
use_python() {
    local venv=$target/venv/$1
    if ! cmp -s "$2" "$venv/requirements.txt"; then
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --requirement "$2"
        cat "$2" >"$venv/requirements.txt"
    fi
    PATH=$(realpath "$venv")/bin:$PATH
}
