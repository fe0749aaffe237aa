#!/bin/sh
# Runs a command in a running container of this node. Unlike `kubectl exec`, it needs no cloud.
set -eu

if [ $# -lt 2 ]; then
    echo "usage: in-container CONTAINER COMMAND..." >&2
    exit 2
fi
name=$1
shift

export CONTAINERD_NAMESPACE=k8s.io
running=$(ctr tasks list | awk '$3 == "RUNNING" { print $1 }')
for id in $(ctr containers list --quiet "labels.\"io.kubernetes.container.name\"==\"$name\""); do
    case $running in
    *"$id"*) exec ctr tasks exec --exec-id "in-container-$$" "$id" "$@" ;;
    esac
done
echo "in-container: no container named $name is running on $(uname -n)" >&2
exit 1
