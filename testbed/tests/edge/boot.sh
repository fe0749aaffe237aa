#!/bin/sh
# Boots a real systemd inside a real node, laid out as kubeadm leaves a machine. All that it writes
# goes to the node's own /run and /var, and only the units below exist.
# usage: boot.sh TESTBED_FOLDER KUBECONFIG NODE_IP
set -eu
testbed=$1
kubeconfig=$2
disk=${kubeconfig%/*}
kept=/run/machine

hierarchies() {
    findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS
}

# Cgroups below the node's, which the testbed removes with it.
if [ $$ != 1 ]; then
    hierarchies | while read -r at _; do
        mkdir "$at/machine-$$"
        for file in cpuset.cpus cpuset.mems; do
            [ ! -e "$at/$file" ] || [ ! -e "$at/tasks" ] || cat "$at/$file" >"$at/machine-$$/$file"
        done
        echo $$ >"$at/machine-$$/cgroup.procs"
    done
    exec unshare --cgroup --mount --pid --fork --kill-child sh "$0" "$@"
fi

read -r pid_on_node _ </proc/self/stat
mounted=$(hierarchies)
echo "$mounted" | while read -r at type options; do
    umount "$at"
    mount -t "$type" -o "$options" "$type" "$at"
done

first_boot=$([ -e $kept ] || echo yes)
mkdir -p $kept/units $kept/own-units $kept/empty /run/new
if [ "$first_boot" ]; then
    cp /lib/systemd/system/systemd-journald.service /lib/systemd/system/systemd-journald.socket $kept/units
fi
for folder in etc opt usr; do
    mkdir -p $kept/$folder $kept/$folder.work
    mount -t overlay -o lowerdir=/$folder,upperdir=$kept/$folder,workdir=$kept/$folder.work overlay /$folder
done
mount --bind $kept/units /lib/systemd/system
mount --bind $kept/own-units /etc/systemd/system
mount --bind $kept/empty /lib/systemd/system-generators

# replace FOLDER MOUNT_ARGUMENTS...: mounts anew, and leaves the old one in sight at /run/new/old.
replace() {
    folder=$1
    shift
    mkdir -p /run/new/old
    mount --rbind "$folder" /run/new/old
    mount "$@" "$folder"
}
mount -t tmpfs -o mode=755 tmpfs /run/new

replace /proc -t proc proc
mount --rbind /run/new/old/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
mount -o remount,bind,ro /sys
umount --lazy /run/new/old

replace /dev -t tmpfs -o mode=755 tmpfs
for device in null zero full random urandom tty; do
    cp -a /run/new/old/$device /dev
done
cp -a /dev/null /dev/console
cp -a /dev/null /dev/kmsg
mkdir /dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
ln -s pts/ptmx /dev/ptmx
umount --lazy /run/new/old

touch /usr/bin/kubelet
mount --bind "$testbed/bin/kubelet" /usr/bin/kubelet
mount --bind "$testbed" /run/new/old
mount -t tmpfs tmpfs /tmp
mount -t tmpfs tmpfs /var/tmp
mkdir -p "$testbed"
mount --move /run/new/old "$testbed"

if [ "$first_boot" ]; then
    uname -n >/etc/hostname
    tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
    printf '[Journal]\nStorage=persistent\nReadKMsg=no\nAudit=\nRateLimitBurst=0\n' >/etc/systemd/journald.conf
    mkdir -p /etc/kubernetes/pki /var/lib/kubelet/pki /var/lib/dpkg /lib/systemd/system/kubelet.service.d
    current=/var/lib/kubelet/pki/kubelet-client-current.pem
    install -m 600 "$disk/kubelet-client-current.pem" /var/lib/kubelet/pki/kubelet-client-1.pem
    ln -s kubelet-client-1.pem $current
    cp "$testbed/pki/ca.crt" /etc/kubernetes/pki
    sed -e "s|$disk/kubelet-client-current.pem|$current|g" -e "s|$testbed/pki/|pki/|" "$kubeconfig" >/etc/kubernetes/kubelet.conf
    chmod 600 /etc/kubernetes/kubelet.conf
    cd /lib/systemd/system
    printf '[Unit]\nWants=systemd-journald.service\nAfter=systemd-journald.service\n' >sysinit.target
    printf '[Unit]\nRequires=sysinit.target\nAfter=sysinit.target\n' >basic.target
    printf '[Unit]\nRequires=basic.target\n' >multi-user.target
    cat >containerd.service <<UNIT
[Service]
Type=notify
ExecStart=$(command -v "$testbed/bin/containerd-recent" || command -v containerd) --config $disk/containerd.toml
Delegate=yes
KillMode=process
UNIT
    cat >kubelet.service <<UNIT
[Unit]
Wants=containerd.service
After=containerd.service
[Service]
ExecStart=/usr/bin/kubelet
Restart=always
[Install]
WantedBy=multi-user.target
UNIT
    cat >kubelet.service.d/10-kubeadm.conf <<UNIT
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=$disk/kubelet.yaml --rotate-certificates --node-ip=$3"
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet \$KUBELET_KUBECONFIG_ARGS \$KUBELET_CONFIG_ARGS \$KUBELET_EXTRA_ARGS
UNIT
    systemctl --root=/ --quiet enable kubelet.service
fi

# The testbed adds it to every host. Here that is the hub's job.
ip address flush dev lo to 169.254.2.1
echo "$pid_on_node" >$kept/pid
mount -t tmpfs -o mode=755 tmpfs /run
mount --make-rshared /
cd /
exec env -i container=holdfast-testbed /lib/systemd/systemd --system --unit=multi-user.target --log-target=journal
