#!/bin/sh
# Packs the chart and the plain manifest, with the given image as their default.
set -eu

if [ $# -ne 2 ]; then
    echo "usage: $0 IMAGE_REPOSITORY OUT_FOLDER" >&2
    exit 2
fi
repository=$1 out=$2
scripts=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# First, since the chart's schema checks the name.
"$scripts/plain-manifest.sh" --set-literal "image.repository=$repository" >"$work/holdfast.yaml"
cp -RL "$scripts/../deploy/helm/holdfast" "$work/chart"
sed -i "s|^  repository: .*|  repository: $repository|" "$work/chart/values.yaml"
helm package "$work/chart" --destination "$out"
mv "$work/holdfast.yaml" "$out"
