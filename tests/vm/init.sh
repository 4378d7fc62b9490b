#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process. It puts the root together, and has job.sh run in it.
set -e
/bin/busybox --install -s /bin
mkdir -p /dev /proc /sys /host /disk /root
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
for module in /modules/*; do
    # Some are only faster variants, for processors that QEMU does not emulate.
    insmod "$module" 2>/dev/null || true
done

# QEMU translates code anew for each address that it runs at, so no program gets random addresses,
# except the tests' workloads.
switch="linux64 -R switch_root /root"

if grep -qw guest.systemd /proc/cmdline; then
    # The disk holds a whole system.
    mount -t ext4 /dev/vda /root
    cp -a /guest /root/
    ln -s /guest/job.service /root/etc/systemd/system/
    umount /proc
    exec $switch /lib/systemd/systemd --unit=job.service
fi

# The host's files, with changes kept on the disk, which also gives tests a real /scratch.
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=262144 host /host
mount -t ext4 /dev/vda /disk
mkdir -m 755 /disk/work
mkdir -m 1777 /disk/scratch
mount -t overlay -o lowerdir=/host,upperdir=/disk/upper,workdir=/disk/work overlay /root
mkdir -p /root/scratch
mount --bind /disk/scratch /root/scratch
cp -a /guest /root/

mount --move /dev /root/dev
mount --move /proc /root/proc
mkdir -p /root/dev/pts /root/dev/shm
ln -s /proc/self/fd /root/dev/fd
ln -s fd/0 /root/dev/stdin
ln -s fd/1 /root/dev/stdout
ln -s fd/2 /root/dev/stderr
mount -t devpts devpts /root/dev/pts
mount -t tmpfs tmpfs /root/dev/shm
mount -t tmpfs -o mode=755 tmpfs /root/run
mount -t sysfs sysfs /root/sys
mount -t cgroup2 cgroup2 /root/sys/fs/cgroup
mount -t tracefs tracefs /root/sys/kernel/tracing
echo +cpu +cpuset +memory +pids >/root/sys/fs/cgroup/cgroup.subtree_control
mkdir -p /root/usr/lib/modules
# A host with this kernel's headers has a folder of that name.
rm -rf "/root/usr/lib/modules/$(uname -r)"
ln -s "$(cat /guest/modules-path)" "/root/usr/lib/modules/$(uname -r)"
ip link set lo up
export TMPDIR=/scratch
exec $switch /bin/sh /guest/job.sh
