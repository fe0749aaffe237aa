#!/bin/sh
set -e

if [ "$1" = configure ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    # One restart, after the files are in place: a stop would close the hub's sockets.
    systemctl try-restart holdfast-hub.service
    [ -n "$2" ] || echo "Next, put the hub between the kubelet and the API server: holdfast-hub install"
fi
