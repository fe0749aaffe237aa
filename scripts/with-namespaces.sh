#!/bin/sh
# Runs a command as the caller where the system allows user namespaces, and as root elsewhere.
set -eu

if unshare --map-root-user --net --mount --pid --fork --mount-proc true 2>/dev/null; then
    exec "$@"
fi
exec "$(dirname "$0")/as-root.sh" "$@"
