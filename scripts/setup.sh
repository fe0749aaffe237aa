#!/bin/sh
# Installs what building and testing need on Debian or Ubuntu. It does nothing if all is there.
set -eu
cd "$(dirname "$0")/.."
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH:/usr/sbin:/sbin

fail() {
    echo "error: $*" >&2
    exit 1
}

missing=

# need PACKAGE PROGRAM_OR_FILE...: the package is missing unless one of these is there. That way
# a containerd from Docker's packages, say, is not replaced.
need() {
    package=$1
    shift
    for sign; do
        case $sign in
        /*) [ ! -e "$sign" ] || return 0 ;;
        *) ! command -v "$sign" >/dev/null || return 0 ;;
        esac
    done
    missing="$missing $package"
}

install_packages() {
    need gcc cc
    need libc6-dev /usr/include/stdio.h
    need ca-certificates /etc/ssl/certs/ca-certificates.crt
    need curl curl
    need git git
    need iproute2 ip
    need nftables nft
    need containerd containerd
    need runc runc
    need containernetworking-plugins /usr/lib/cni/bridge /opt/cni/bin/bridge /usr/libexec/cni/bridge
    need busybox-static busybox
    need libfaketime /usr/lib/*/faketime /usr/lib/faketime /usr/lib64/faketime
    need systemd /lib/systemd/systemd
    need dbus dbus-daemon
    need iptables iptables-nft
    need binutils readelf
    need nginx-light nginx
    need shellcheck shellcheck
    need chromium chromium chromium-browser google-chrome
    need bsdutils script
    need libxml2-utils xmllint
    [ -n "$missing" ] || return 0
    command -v apt-get >/dev/null || fail "install your system's packages for:$missing"
    echo "Installing$missing"
    scripts/as-root.sh apt-get update -qq
    # shellcheck disable=SC2086 # one word for each package
    scripts/as-root.sh env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
}

install_rust() {
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    if ! command -v cargo >/dev/null; then
        echo "Installing Rust with rustup"
        installer=$(curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs)
        echo "$installer" | sh -s -- -y --no-modify-path --profile minimal -c clippy -c rustfmt
    fi
    found=$(rustc --version | cut -d' ' -f2)
    if ! printf '%s\n' "$wanted" "$found" | sort --version-sort --check=quiet; then
        fail "Rust $found is older than $wanted; run \`rustup update\`, or install rustup from https://rustup.rs"
    fi
    if command -v rustup >/dev/null && ! { cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1; then
        rustup component add clippy rustfmt
    fi
}

install_packages
install_rust
