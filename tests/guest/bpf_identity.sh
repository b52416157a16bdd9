# shellcheck shell=dash
# The scenario of test_bpf_identity.py. /subjects/a, b and c differ only in their build IDs.
pins=/sys/fs/bpf/symvault
types="tmpfs ext4 overlay btrfs"

await() { # PATTERN FILE
	local tries=0
	until grep -qs "$1" "$2"; do
		[ $((tries += 1)) -lt 1500 ] || { echo "never saw $1 in $2" && tail ./*.err && return 1; }
		usleep 20000
	done
}

# Runs a file, logs which subject it holds, and waits until the observer that writes $log has reported it.
run() { # FILE SUBJECT STAGE
	pid=$("$1")
	echo "$pid $2 $3 $1" >>truth
	await "$(echo "$pattern" | sed "s/PID/$pid/")" "$log"
}

twice() { # FILE SUBJECT STAGE
	run "$1" "$2" "$3"
	run "$1" "$2" again
}

background() { # NAME COMMAND...: starts a subject and waits until it runs
	local name=$1
	shift
	"$@" >"$name.pid" &
	await . "$name.pid"
}

step doctor symvault doctor
step kernel symvault build-id --kernel --format jsonl
cat /sys/kernel/notes >kernel-notes
step doctor-nobody su nobody -c 'symvault doctor'
step watch-nobody su nobody -c 'symvault build-id --watch'
step pin-elsewhere symvault build-id --watch --pin /tmp/not/bpf
[ ! -e /tmp/not ]

# The exec example alone.
exec_tracer $pins >execs 2>tracer.err &
tracer=$!
await "tracing execs" tracer.err
log=execs pattern='^PID '
for type in $types; do
	app=/mnt/$type/app
	cp /subjects/a "$app"
	twice "$app" a new
	cat /subjects/b >"$app"
	twice "$app" b overwritten
	stat -c %i "$app" >"$type.inodes"
	rm "$app"
	cp /subjects/c "$app"
	stat -c %i "$app" >>"$type.inodes"
	twice "$app" c recreated
	/subjects/a overwrite /subjects/a "$app"
	twice "$app" a mapped-write
done
# A full table may drop the new revision's entry before the old one's.
/subjects/a overwrite /subjects/b /mnt/tmpfs/app
evict_entries $pins/symv_file_ids
twice /mnt/tmpfs/app b evicted
/subjects/a overwrite /subjects/a /mnt/tmpfs/app
twice /mnt/tmpfs/app a evicted
twice /mnt/overlay/lower a new
cat /subjects/b >/mnt/overlay/lower
twice /mnt/overlay/lower b copied-up
for name in long no-id; do
	twice /subjects/$name $name new
done
kill $tracer

# The iterator, on files that the exec example has entered, and on new ones.
for type in $types; do
	cp /subjects/b "/mnt/$type/unseen"
	background "$type-app" "/mnt/$type/app" wait
	background "$type-unseen" "/mnt/$type/unseen" wait
done
step mappings mapped_binaries $pins
step mappings-again mapped_binaries $pins
step process symvault build-id --format jsonl -p "$(cat overlay-app.pid)"
rm -r $pins

# The watcher alone fills the table; what the exec example then sees for the first time is known already.
symvault build-id --watch --pin $pins --format jsonl >watch 2>watch.err &
watcher=$!
await watching watch.err
log=watch pattern='"pid":PID,.*libc'
for type in $types; do
	cp /subjects/b "/mnt/$type/watched"
	run "/mnt/$type/watched" b watched
	cat /subjects/c >"/mnt/$type/watched"
	run "/mnt/$type/watched" c watched
done
kill -INT $watcher
wait $watcher
step mappings-watched mapped_binaries $pins
exec_tracer $pins >>execs 2>tracer2.err &
tracer=$!
await "tracing execs" tracer2.err
log=execs pattern='^PID '
for type in $types; do
	run "/mnt/$type/watched" c again
done
kill $tracer

# A capture resolves keys too.
symvault snapshot -o /tmp/unseen.symv -p "$(cat ./*-unseen.pid | xargs | tr ' ' ,)"
for type in $types; do
	step "$type-key" capture_key "/mnt/$type/unseen" /tmp/unseen.symv
done
step other-key capture_key /mnt/ext4/watched /tmp/unseen.symv

# Stack maps, with a build ID and without: the kernel gives up on an ID that is too long.
cp /subjects/a /mnt/ext4/spin
cp /subjects/long /mnt/ext4/spin-long
for mode in spin spin-long; do
	background $mode /mnt/ext4/$mode spin
	step $mode profiler "$(cat $mode.pid)" 1 $mode.stacks
	symvault snapshot -o $mode.symv -p "$(cat $mode.pid)"
	profiler "$(cat $mode.pid)" 300 &
	profiling=$!
	until bpftool -j map dump name stacks >$mode.json && grep -q '"value":\[' $mode.json; do usleep 100000; done
	kill $profiling
	while bpftool map show name stacks >/dev/null; do usleep 100000; done
	kill "$(cat $mode.pid)"
done
