#!/bin/sh
# Packs what a release holds for this machine's architecture: the hub's packages, and an archive of
# all the programs, with which drills run anywhere.
set -eu

if [ $# -ne 4 ]; then
    echo "usage: $0 BINARY_FOLDER OUT_FOLDER VERSION amd64|arm64" >&2
    exit 2
fi
binaries=$1 out=$2 version=$3 architecture=$4
scripts=$(dirname "$0")

built=$("$binaries/holdfast-ctrl" --version)
if [ "$built" != "holdfast-ctrl $version" ]; then
    echo "error: the programs say \"$built\", not $version; make Cargo.toml and the tag agree" >&2
    exit 1
fi
mkdir -p "$out"
"$scripts/package-hub.sh" "$binaries" "$out"
tar --create --gzip --owner=0 --group=0 --file "$out/holdfast_${version}_linux_$architecture.tar.gz" \
    -C "$(realpath "$scripts/..")" LICENSE \
    -C "$(realpath "$binaries")" holdfast-ctrl holdfast-hub holdfast-ipam holdfast-testbed kubectl-holdfast
