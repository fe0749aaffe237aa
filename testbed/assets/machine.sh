#!/bin/sh
# Turns a real node into a machine that systemd can boot. It runs in the node's own namespaces, and
# all that it or the machine writes goes to the node's disk.
# usage: machine.sh TESTBED_FOLDER DISK
set -eu
testbed=$1
machine=$2/machine

mount --make-rprivate /
first_boot=$([ -e "$machine/etc" ] || echo yes)
mkdir -p "$machine/units" "$machine/own-units" "$machine/empty" /run/old
if [ "$first_boot" ]; then
    for unit in systemd-journald.service systemd-journald.socket systemd-logind.service dbus.service dbus.socket; do
        cp "/lib/systemd/system/$unit" "$machine/units"
    done
fi
# Held before the overlays, which hide those that the host has in /usr/bin.
programs='kubelet kubeadm kubectl holdfast-testbed'
for program in $programs; do
    touch "/run/$program.program"
    mount --bind "$testbed/bin/$program" "/run/$program.program"
done
for folder in etc opt usr; do
    mkdir -p "$machine/$folder" "$machine/$folder.work"
    mount -t overlay -o "lowerdir=/$folder,upperdir=$machine/$folder,workdir=$machine/$folder.work" overlay /$folder
done
mount --bind "$machine/units" /lib/systemd/system
mount --bind "$machine/own-units" /etc/systemd/system
mount --bind "$machine/empty" /lib/systemd/system-generators

# Of the kernel's settings, only the network's are the node's own.
mount --rbind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
mount -o remount,bind,ro /sys

for program in $programs; do
    rm -f "/usr/bin/$program"
    touch "/usr/bin/$program"
    mount --bind "/run/$program.program" "/usr/bin/$program"
    umount "/run/$program.program"
    rm "/run/$program.program"
done

mount --rbind /dev /run/old
mount -t tmpfs -o mode=755 tmpfs /dev
for device in null zero full random urandom tty; do
    cp -a /run/old/$device /dev
done
cp -a /dev/null /dev/console
cp -a /dev/null /dev/kmsg
mkdir /dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
ln -s pts/ptmx /dev/ptmx
umount --lazy /run/old

mount --bind "$testbed" /run/old
mount -t tmpfs tmpfs /tmp
mount -t tmpfs tmpfs /var/tmp
mkdir -p "$testbed"
mount --move /run/old "$testbed"

if [ "$first_boot" ]; then
    # Under the overlays, this only hides what the host may have.
    rm -rf /etc/kubernetes /etc/containerd /etc/cni /etc/holdfast /etc/default/kubelet /etc/resolv.conf \
        /etc/systemd/logind.conf.d /etc/systemd/system.conf.d
    cp -R --remove-destination "$machine/seed/." /
    uname -n >/etc/hostname
    tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
    mkdir -p /var/lib/dpkg
    systemctl --root=/ --quiet enable containerd.service kubelet.service
fi
mount --make-rshared /
