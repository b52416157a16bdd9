# shellcheck shell=dash disable=SC2016
# The steps of test_bpf_tools.py. /subjects/a and b have their code at the same addresses, under other names.
pins=/sys/fs/bpf/symvault

await() { until "$@"; do usleep 20000; done; }

# A package upgrade, and its like, under running programs.
upgrades() {
	mkdir /mnt/ext4/run && cd /mnt/ext4/run || return
	for name in renamed deleted chmodded; do
		cp /subjects/a $name
		./$name wait >$name.pid &
		await test -s $name.pid
	done
	cd /out || return
	step entered mapped_binaries $pins
	cp /subjects/b /mnt/ext4/run/new
	mv /mnt/ext4/run/new /mnt/ext4/run/renamed
	rm /mnt/ext4/run/deleted
	chmod 700 /mnt/ext4/run/chmodded
	step upgraded mapped_binaries $pins
	xargs kill </mnt/ext4/run/chmodded.pid
	wait $! || true
	# The same inode, size and time of modification, with other contents.
	touch -d '2020-01-01 00:00' /mnt/ext4/run/chmodded
	file_keys $pins key /mnt/ext4/run/chmodded >/tmp/key
	cat /subjects/b >/mnt/ext4/run/chmodded
	touch -d '2020-01-01 00:00' /mnt/ext4/run/chmodded
	file_keys $pins key /mnt/ext4/run/chmodded | step rewritten file_keys $pins resolve -
}

# On tmpfs a write through a mapping leaves ctime alone.
late_key() {
	cp /subjects/a /mnt/tmpfs/app
	file_keys $pins key /mnt/tmpfs/app >old.key
	file_keys $pins evict -
	/subjects/a overwrite /subjects/b /mnt/tmpfs/app
	file_keys $pins evict -
	file_keys $pins key /mnt/tmpfs/app >new.key
	step old-key file_keys $pins resolve /mnt/tmpfs/app <old.key
	step new-key file_keys $pins resolve /mnt/tmpfs/app <new.key
}

profile_across_exec() {
	/subjects/a spin /subjects/b >exec.pid &
	local subject=$!
	await test -s exec.pid
	step exec profiler $subject 300 &
	local profiler=$!
	await sh -c "bpftool map dump name stacks >before.txt 2>&1 && grep -q value before.txt"
	sleep 1
	kill -USR1 $subject
	await sh -c '[ "$(wc -l <exec.pid)" = 2 ]'
	sleep 1.5
	step live symvault resolve --bpf-stacks before.txt --pid $subject --format jsonl
	kill $subject
	wait $profiler
}

switches() {
	step switches symvault record -a --no-samples -o switches.symv -- with_bpf /switch_counts.o /sys/fs/bpf/maps '
		/code/first naps 10 >first.pid; /code/second naps 10 >second.pid'
	for option in --json --debug; do
		for map in counts stack_traces; do bpftool $option map dump pinned /sys/fs/bpf/maps/$map; done >switches$option
	done
}

bpftrace_profile() {
	cat >/tmp/work <<'END'
kernel_churn bpf --run --life 300 --count 1 --linger --prefix lasting >programs.truth &
lasting=$!
until grep -qs lasting_inner programs.truth; do usleep 20000; done
kernel_churn bpf --run --life 150 --count 12 >/tmp/passing.truth &
for round in $(seq 12); do /code/alpha spin 50; /code/bravo spin 50; done >spinners.log
wait $!
kill $lasting
wait
cat /tmp/passing.truth >>programs.truth
END
	step bpftrace symvault record -a --no-samples -o bpftrace.symv -- bpftrace -f json -o profile.json \
		-e 'profile:hz:199 /pid/ { @[pid, nsecs, comm, kstack(perf), ustack(perf)] = count(); }' -c '/bin/sh -e /tmp/work'
}
