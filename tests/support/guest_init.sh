#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a test guest: mounts, runs /scenario, and writes /out to the disk named "out" as a tar archive.
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin HOME=/root SYMVAULT_STORE=/tmp/store
mount -t devtmpfs dev /dev
exec </dev/null >/dev/console 2>&1
echo "guest: started"
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tracefs tracefs /sys/kernel/tracing
mount -t debugfs debugfs /sys/kernel/debug
mount -t bpf bpf /sys/fs/bpf
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chmod 1777 /tmp
ip link set lo up

# Disks are numbered in the order in which they answer, so they are found by serial number.
disk() {
	while :; do
		for block in /sys/block/nvme*; do
			if grep -qs "^$1 *$" "$block/device/serial" && [ -b "/dev/${block##*/}" ]; then
				echo "/dev/${block##*/}"
				return
			fi
		done
		sleep 0.1
	done
}

for type in $(xargs </etc/filesystems-wanted); do
	mkdir -p "/mnt/$type"
	case $type in
	tmpfs) mount -t tmpfs tmpfs /mnt/tmpfs ;;
	ext4) mount -t ext4 "$(disk ext4)" /mnt/ext4 ;;
	btrfs) modprobe crc32c_generic; modprobe btrfs && mount -t btrfs "$(disk btrfs)" /mnt/btrfs ;;
	overlay)
		mkdir -p /layers/lower /layers/upper /layers/work
		modprobe overlay
		mount -t overlay -o lowerdir=/layers/lower,upperdir=/layers/upper,workdir=/layers/work overlay /mnt/overlay
		;;
	esac
done

cd /out || exit
timeout -s KILL "$(cat /etc/time-limit)" sh -e /scenario >/tmp/scenario.log 2>&1
status=$?
echo $status >scenario.status
# What a scenario that timed out is waiting for.
if [ $status = 137 ]; then
	for task in /proc/[0-9]*/task/*; do
		[ ! -e "$task/exe" ] || echo "$(cut -d' ' -f1-3 "$task/stat") $(cat "$task/wchan")"
	done >>/tmp/scenario.log 2>&1
fi
cp /tmp/scenario.log .
dmesg >dmesg.log
tar cf "$(disk out)" .
sync
echo "guest: finished"
reboot -f
