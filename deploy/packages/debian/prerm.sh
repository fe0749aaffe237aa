#!/bin/sh
set -e

# If the kubelet cannot do without the hub, this fails and the package stays.
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
    holdfast-hub uninstall
    systemctl disable --quiet --now holdfast-hub.service
    systemctl stop holdfast-hub-address.service
fi
