#!/bin/sh
# Builds the released commit from git's history, and prints the folder that holds its programs.
set -eu
cd "$(dirname "$0")/.."

RELEASE=c79af8b78d0bdd8dfae0477de4ebe80f52794379

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
folder=$target/released/$RELEASE

if [ ! -d "$folder/source" ]; then
    if ! git cat-file -e "$RELEASE^{commit}" 2>/dev/null; then
        if [ "$(git rev-parse --is-shallow-repository 2>/dev/null)" = true ]; then
            echo "error: this clone is shallow and lacks the released commit $RELEASE; run 'git fetch --unshallow'" >&2
        else
            echo "error: git does not have the released commit $RELEASE here; use a full clone of the project" >&2
        fi
        exit 1
    fi
    rm -rf "$folder/unpacking"
    mkdir -p "$folder/unpacking"
    git archive --output "$folder/source.tar" $RELEASE
    tar -xf "$folder/source.tar" -C "$folder/unpacking"
    rm "$folder/source.tar"
    mv "$folder/unpacking" "$folder/source"
fi

# One build folder serves both trees, so that their dependencies are compiled once. cargo would
# give their own crates the same file names, but it keeps apart those that a wrapper has compiled.
printf '#!/bin/sh\nexec "$@"\n' >"$folder/wrapper"
chmod +x "$folder/wrapper"
RUSTC_WORKSPACE_WRAPPER=$folder/wrapper CARGO_BUILD_BUILD_DIR=${CARGO_BUILD_BUILD_DIR:-$target} CARGO_INCREMENTAL=0 \
    cargo build --manifest-path "$folder/source/Cargo.toml" --target-dir "$folder" --workspace --locked \
    --bin holdfast-hub --bin holdfast-ipam --bin holdfast-ctrl --bin holdfast-testbed
echo "$folder/debug"
