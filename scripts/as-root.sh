#!/bin/sh
# Runs a command as root, with the caller's PATH and with what cargo and the testbed read.
set -eu

if [ "$(id -u)" -eq 0 ]; then
    exec "$@"
fi
if ! command -v sudo >/dev/null; then
    echo "error: $1 needs root, and there is no sudo; run this as root" >&2
    exit 1
fi
kept=$(awk 'BEGIN {
    for (name in ENVIRON)
        if (name ~ /^(CARGO_|HOLDFAST_|KUBEBUILDER_|RUST_)|_(proxy|PROXY)$/) printf ",%s", name
}')
exec sudo --preserve-env="TERM$kept" env PATH="$PATH" "$@"
