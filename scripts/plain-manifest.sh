#!/bin/sh
# Prints the chart as one manifest for kubectl. Arguments, such as --set, go to `helm template`.
set -eu
deploy=$(dirname "$0")/../deploy

objects=$(helm template holdfast "$deploy/helm/holdfast" --namespace holdfast-system \
    --kube-version 1.31.0 --no-hooks "$@")
cat <<END
# Generated from the Helm chart by \`make manifests\`. docs/install.md says how to apply and remove it.
apiVersion: v1
kind: Namespace
metadata:
  name: holdfast-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
END
printf '%s\n' "$objects" | grep -v -e '^# Source: ' -e '^$'
