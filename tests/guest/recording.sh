# shellcheck shell=dash disable=SC2016
# The scenario of test_recording.py. /code holds static spinners and libraries; each log is what one of them printed.

# A file that is overwritten while the recorder still reads it rightly gets no name, and emulation makes that likely.
cat >/tmp/overwrite <<'END'
while ls -l "/proc/$(pidof symvault)/fd" 2>/dev/null | grep -q "$PWD/$2"; do sleep 0.05; done
cat "$1" >"$2"
END

cat >/tmp/changes <<'END'
cd "/mnt/$1"
cp /code/alpha app
./app spin 60
sh /tmp/overwrite /code/bravo app
./app spin 60
cp /code/alpha new && mv new app
./app spin 60
rm app && cp /code/bravo app
./app sh "rm app" spin 60
END

# The host has another program at the container's path, and the container is gone before the recording ends.
cat >/tmp/container <<'END'
mkdir -p /image/app /image/tmp /image/usr/lib/debug/app /upper /work /box /app
cp /code/alpha /app/server
cp /code/bravo /image/app/server
cp /code/stripped /image/app/stripped
cp /code/delta.debug /image/usr/lib/debug/app/
chroot /image /app/server spin 60 >chroot.log
unshare -m sh -ec 'mount -t tmpfs none /app; cp /code/bravo /app/server; /app/server spin 60' >namespace.log
unshare -m -p -f sh -ec '
	echo 0 >/sys/fs/cgroup/box/cgroup.procs
	mount -t overlay -o lowerdir=/image,upperdir=/upper,workdir=/work overlay /box
	chroot /box /app/server spin 60 >box.log
	chroot /box /app/stripped spin 60 >debuglink.log
	chroot /box /app/server jit 200 >jit.log
	true'
rm -r /image /upper /work
END

cat >/tmp/everything <<'END'
for type in ext4 tmpfs overlay btrfs; do
	sh -e /tmp/changes $type >$type.log
done
sh -e /tmp/container
for name in alpha bravo; do
	echo 20000 >/proc/sys/kernel/ns_last_pid
	/code/$name spin 60
done >reuse.log
for round in $(seq 10); do
	for name in alpha bravo; do
		cp /code/$name /mnt/ext4/brief
		/mnt/ext4/brief spin 5
		rm /mnt/ext4/brief
	done
done >brief.log
END

echo +pids >/sys/fs/cgroup/cgroup.subtree_control # until a controller is enabled, no cgroup gets perf_event
mkdir /sys/fs/cgroup/box /sys/fs/cgroup/box/inner
step machine symvault record -a -F 499 --call-graph fp -o machine.symv -- sh -e /tmp/everything
step storm symvault record -a --no-samples -o storm.symv -- sh -c \
	'/code/alpha children "$0" & /code/bravo children "$0"; wait' "$(cat /storm-size)"

# One that is in the cgroup already, one that enters a cgroup below it, and one that stays outside.
mkfifo /tmp/go
sh -c 'echo 0 >/sys/fs/cgroup/box/cgroup.procs; exec /code/alpha spin 0 wait spin 80' 0<>/tmp/go >early.log &
until [ -s early.log ]; do sleep 0.1; done
step cgroup symvault record --cgroup box -F 499 --call-graph dwarf,2048 -o cgroup.symv -- sh -ec '
	echo >/tmp/go
	/code/stripped spin 60
	sh -c "echo 0 >/sys/fs/cgroup/box/inner/cgroup.procs; exec /code/bravo spin 80"
	until [ "$(wc -l <early.log)" = 2 ]; do sleep 0.1; done'
kill $! || true
wait

# The recorder in a pid namespace, under the outer /proc, where its target's number is another program's.
/code/alpha spin 0 wait 0<>/tmp/go >outer.log &
outer=$!
until [ -s outer.log ]; do sleep 0.1; done
cat >/tmp/inside <<'END'
mkfifo /tmp/inner
echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid
/code/bravo spin 0 wait spin 80 0<>/tmp/inner >inner.log &
until [ -s inner.log ]; do sleep 0.1; done
symvault record -a -F 499 --call-graph fp -o inner.symv -- sh -c '
	echo >/tmp/inner
	until [ "$(wc -l <inner.log)" = 2 ]; do sleep 0.1; done'
END
step inner unshare -p -f sh -e /tmp/inside $outer
echo >/tmp/go
wait

# One CPU is offline at the start, and goes away again after it has come.
cat >/tmp/hotplug <<'END'
for name in alpha bravo; do
	echo 1 >/sys/devices/system/cpu/cpu1/online
	sleep 1
	taskset 2 /code/$name spin 60
	sleep 1 # the gap reaches back to the last look at the CPUs
	echo 0 >/sys/devices/system/cpu/cpu1/online
done
END
echo 0 >/sys/devices/system/cpu/cpu1/online
step hotplug symvault record -a -F 499 --call-graph fp -o hotplug.symv -- \
	symvault record -F 499 --call-graph fp -o hotplug-command.symv -- sh -e /tmp/hotplug
echo 1 >/sys/devices/system/cpu/cpu1/online

modprobe fuse
mkdir /serving /stalling
serving=$(stalling_fuse /serving /code/alpha.so 100)
stalling=$(stalling_fuse /stalling /code/bravo.so 1)
# shellcheck disable=SC2046 # the file holds three words
step fuse symvault record -F 499 --call-graph dwarf,2048 -o fuse.symv -- /code/alpha piece /stalling/bravo.so $(cat /code/bravo.piece) 60 \
	piece /serving/alpha.so $(cat /code/alpha.piece) 60 spin 60
kill "$serving" "$stalling"

cat >/tmp/under-perf <<'END'
sh -e /tmp/changes ext4
cd /mnt/ext4
cp /code/alpha.so cold.so
/code/bravo evict cold.so piece cold.so $(cat /code/alpha.piece) 100
sh /tmp/overwrite /code/bravo.so cold.so
END
for mode in buildid-mmap no-buildid-cache; do
	step $mode symvault record --no-samples -o $mode.symv -- \
		perf record -q -e cpu-clock -F 499 --no-bpf-event --$mode -o $mode.data -- sh -e /tmp/under-perf
done

mkdir /small
mount -t tmpfs -o size=300k none /small
echo earlier >/small/capture.symv
step full symvault record -o /small/capture.symv -- /code/alpha spin 10
cp /small/capture.symv full.symv
cp /small/capture.symv.old full.old
