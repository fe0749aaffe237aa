#!/bin/sh
# Makes the hub's .deb and tarball from a folder of built programs.
# For another architecture, set HOLDFAST_HUB to a holdfast-hub of the same version that runs here.
set -eu
umask 022

fail() {
    echo "error: $*" >&2
    exit 1
}

[ $# -eq 2 ] || fail "usage: $0 PROGRAM_FOLDER OUTPUT_FOLDER"
programs=$1
output=$2
root=$(cd "$(dirname "$0")/.." && pwd)
for program in holdfast-hub holdfast-ipam kubectl-holdfast; do
    [ -f "$programs/$program" ] || fail "$programs has no $program; run \`cargo build --release\`"
done
for tool in dpkg-deb readelf; do
    command -v $tool >/dev/null || fail "$tool is missing; install dpkg and binutils"
done

hub=${HOLDFAST_HUB:-$programs/holdfast-hub}
version=$("$hub" --version) || fail "$hub does not run here; set HOLDFAST_HUB to one that does"
version=${version##* }
case $(LC_ALL=C readelf --file-header "$programs/holdfast-hub") in
*X86-64*) architecture=amd64 ;;
*AArch64*) architecture=arm64 ;;
*) fail "$programs/holdfast-hub is for neither x86-64 nor arm64" ;;
esac
glibc=$(readelf --version-info "$programs/holdfast-hub" "$programs/holdfast-ipam" "$programs/kubectl-holdfast" |
    sed -n 's/.*GLIBC_\([0-9.]*\) .*/\1/p' | sort --version-sort | tail -n 1)
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$root" log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# lay_out TOP PREFIX ZSH_FOLDER
lay_out() {
    prefix=$1/$2
    install -D "$programs/holdfast-hub" "$prefix/bin/holdfast-hub"
    install -D "$programs/kubectl-holdfast" "$prefix/bin/kubectl-holdfast"
    install -D "$programs/holdfast-ipam" "$1/opt/cni/bin/holdfast-ipam"
    install -D -m 644 -t "$prefix/lib/systemd/system" "$root"/deploy/systemd/*.service
    install -D -m 644 -t "$prefix/share/doc/holdfast-hub" "$root/deploy/packages/hub.yaml" "$root"/docs/*.md
    mkdir -p "$prefix/share/man/man1"
    "$hub" manual "$prefix/share/man/man1"
    gzip -9n "$prefix"/share/man/man1/*.1
    for place in bash:bash-completion/completions/holdfast-hub "zsh:zsh/$3/_holdfast-hub" \
        fish:fish/vendor_completions.d/holdfast-hub.fish; do
        file=$prefix/share/${place#*:}
        mkdir -p "${file%/*}"
        "$hub" completions "${place%%:*}" >"$file"
    done
}

mkdir -p "$output"
deb=$output/holdfast-hub_${version}_$architecture.deb
lay_out "$work/deb" usr vendor-completions
install -D -m 644 "$root/deploy/packages/hub.yaml" "$work/deb/etc/holdfast/hub.yaml"
size=$(du -sk "$work/deb" | cut -f1)
control=$root/deploy/packages/debian
install -D -m 644 "$control/conffiles" "$work/deb/DEBIAN/conffiles"
for script in postinst prerm postrm; do
    install "$control/$script.sh" "$work/deb/DEBIAN/$script"
done
# For dpkg, 1.0.0~rc.1 comes before 1.0.0, and 1.0.0-rc.1 after it.
sed -e "s/@VERSION@/$(echo "$version" | tr - '~')/" -e "s/@ARCHITECTURE@/$architecture/" -e "s/@SIZE@/$size/" \
    -e "s/@LIBRARIES@/${glibc:+libc6 (>= $glibc), libgcc-s1, }/" "$control/control" >"$work/deb/DEBIAN/control"
dpkg-deb --root-owner-group -Z"${DPKG_DEB_COMPRESSOR_TYPE:-xz}" --build "$work/deb" "$deb" >/dev/null

# It is unpacked over /, so it names no folder, whose mode it would change, and nothing in /etc.
tarball=$output/holdfast-hub_${version}_linux_$architecture.tar.gz
lay_out "$work/tar" usr/local site-functions
(cd "$work/tar" && find opt usr -type f | LC_ALL=C sort) >"$work/files"
tar -C "$work/tar" --owner=0 --group=0 --mtime="@$SOURCE_DATE_EPOCH" -czf "$tarball" -T "$work/files"

printf '%s\n' "$deb" "$tarball"
