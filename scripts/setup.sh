# shellcheck shell=bash
# Sourced by the other scripts: gets a fresh Debian or Ubuntu machine ready.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

is_installed() {
    # A Docker from another source would be removed to make room for the distribution's.
    if [ "$1" = docker.io ] && PATH=$PATH:/usr/sbin command -v dockerd >/dev/null; then return; fi
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

# Installs those of the named packages that are missing.
install_packages() {
    local package missing=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu; make sure that you have: ${missing[*]}" >&2
        return 0
    fi
    echo "Installing ${missing[*]}" >&2
    # One unreachable third-party source must not stop the install.
    as_root apt-get update -qq >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# Puts cargo and a C compiler on PATH, installing them if the machine has none.
install_toolchain() {
    command -v cc >/dev/null || install_packages gcc libc6-dev
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    local wanted found
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    found=$(rustc --version 2>/dev/null | cut -d' ' -f2) || true
    if [ -n "$found" ] && printf '%s\n' "$wanted" "$found" | sort -CV; then return; fi
    echo "Installing Rust $wanted with rustup" >&2
    if ! command -v rustup >/dev/null; then
        install_packages ca-certificates curl
        curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain none >&2
    fi
    rustup toolchain install "$wanted" --profile minimal --component clippy,rustfmt >&2
    export RUSTUP_TOOLCHAIN=$wanted
}
