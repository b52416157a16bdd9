# shellcheck shell=dash disable=SC2016,SC2086,SC2154
# The steps of test_kernel_changes.py, which sets $snapshots, $recordings, $traces and $module_loads.
tracing=/sys/kernel/tracing
forever=1000000
# An emulated sample is costly, and one with a copy of the stack far more so.
sampling="-F 199 --call-graph fp --thin"
churners=
# A new kernel lets user space have only a few of its hashes.
modprobe af_alg
[ ! -e /proc/sys/crypto/af_alg_restrict ] || echo 0 >/proc/sys/crypto/af_alg_restrict

await() { until "$@"; do sleep 0.02; done; }
last_lines() { tail -c 65536 "$1" | tail -n +2; }
now() { cut -d' ' -f1 /proc/uptime; }

# churn NAME ARGUMENTS...: in the background, with its log in NAME.truth.
churn() {
	local name=$1
	shift
	kernel_churn "$@" >>"$name.truth" &
	churners="$churners $!"
}
await_churn() {
	for pid in $churners; do wait "$pid"; done
	churners=
}
stop_churn() {
	kill $churners
	await_churn
}

# begin_recording NAME OPTIONS...: records until end_recording.
begin_recording() {
	local name=$1
	shift
	mkfifo /tmp/begun /tmp/end
	step "$name" symvault record -o "$name.symv" "$@" -- sh -c 'echo $PPID >/tmp/begun; read -r line </tmp/end' &
	recording=$!
	read -r recorder </tmp/begun
}
end_recording() {
	echo >/tmp/end
	wait $recording
	rm /tmp/begun /tmp/end
}
# Whether the recorder holds kallsyms open and is not reading it.
is_parked() {
	sleep 0.2
	grep -qs '(symv-kallsyms) S' /proc/$recorder/task/*/stat &&
		stat -c %N /proc/$recorder/fd/* 2>/dev/null | grep -q kallsyms
}

# The worker runs the code and is recorded. The processes that load the code are not.
worker="kernel_churn worker --count 2 /tmp/worker"
churn_outside() {
	kernel_churn bpf --worker /tmp/worker --life 250 >>"$1.truth" &
	local programs=$!
	{
		kernel_churn modules --worker /tmp/worker --life 100 --reads 3 --count $module_loads md4 rmd160 wp512
		sleep 1 # so that a fast machine too sees programs take each other's place
		kill $programs
	} >>"$1.truth" &
	churners="$programs $!"
}

outside_loads() {
	churn_outside outside
	step outside symvault record -o outside.symv $sampling -- $worker
	await_churn
}

beside_perf() {
	churn_outside perf
	step perf symvault record -o perf.symv --no-samples --thin -- \
		perf record -o perf.data -N -B --no-bpf-event -e cpu-clock -F 199 -g -- $worker
	await_churn
}

short_lives() {
	begin_recording short -a $sampling
	churn short bpf --run --life 3 --count 100
	churn short modules --run --life 0 --count 9 md4 rmd160 wp512
	await_churn
	# These leave time to read their symbols.
	kernel_churn modules --run --life 100 --reads 3 --count 3 md4 rmd160 wp512 >>short.truth
	end_recording
}

stubs_and_init() {
	begin_recording stubs -a $sampling
	kernel_churn fentry --run --life 300 --count 2 --prefix traced >stubs.truth
	await is_parked
	# Its init code never yields, so a recorder on the same CPU would not see it run.
	for thread in /proc/"$recorder"/task/*; do taskset -p 1 "${thread##*/}" >/dev/null; done
	taskset 2 kernel_churn modules --life 20 --reads 1 --count 1 raid6_pq >>stubs.truth
	# Past the call to ftrace, which follows an ENDBR on some kernels.
	echo 'p:probe ksys_sync+5' 2>/dev/null >$tracing/kprobe_events || echo 'p:probe ksys_sync+9' >$tracing/kprobe_events
	echo 1 >$tracing/events/kprobes/probe/enable
	# Only an instance's trampoline is ever freed.
	mkdir $tracing/instances/own
	echo ksys_sync >$tracing/instances/own/set_ftrace_filter
	echo function >$tracing/instances/own/current_tracer
	cat /proc/kallsyms >/tmp/table
	now >stubs.during
	sleep 0.02
	last_lines /tmp/table | grep -F '[__builtin__' >stubs.lines
	rmdir $tracing/instances/own
	echo 0 >$tracing/events/kprobes/probe/enable
	echo >$tracing/kprobe_events
	end_recording
}

# Also with bpf_jit_kallsyms at 0, and without a mounted tracefs.
lost_events() {
	echo 0 >/proc/sys/net/core/bpf_jit_kallsyms
	umount $tracing
	churn lost bpf --life $forever --prefix before
	await grep -qs before_inner lost.truth
	step hidden symvault kallsyms -o /tmp/table
	last_lines /tmp/table >hidden.tail
	cat /proc/mounts >mounts.before
	begin_recording lost --no-samples --thin
	cat /proc/mounts >mounts.during
	kill -STOP $recorder
	taskset 1 kernel_churn bpf --life 0 --count 300 --prefix flood >>lost.truth
	churn lost modules --life $forever md4
	await grep -q md4 lost.truth
	kill -CONT $recorder
	kernel_churn bpf --life 250 --count 2 --prefix after >>lost.truth
	end_recording
	stop_churn
	mount -t tracefs tracefs $tracing
	echo 1 >/proc/sys/net/core/bpf_jit_kallsyms
}

# A CPU's perf events do not come back with it.
returning_cpu() {
	begin_recording hotplug --no-samples --thin
	echo 0 >/sys/devices/system/cpu/cpu1/online
	echo 1 >/sys/devices/system/cpu/cpu1/online
	taskset 2 kernel_churn bpf --life 300 --count 6 --prefix returned >hotplug.truth
	end_recording
}

begin_fast_churn() {
	churn fast fentry --life $forever --prefix lasting
	await grep -qs trampoline fast.truth
	churn fast bpf --stable 20 --queue 3 --life 200 --ready /tmp/churning
	await test -e /tmp/churning
	churn fast bpf --plain --queue 10 --life 5
	renice -n -15 -p $!
	churn fast modules --life 100 md4 rmd160 wp512
}

snapshots() {
	for i in $(seq $snapshots); do
		step snapshot$i symvault kallsyms -o /tmp/table
		last_lines /tmp/table >snapshot$i.tail
	done
}

recordings() {
	for i in $(seq $recordings); do
		step to_file$i symvault record -o to_file$i.symv $sampling -- true
		nc -l -p $((7000 + i)) -e dd of=to_tcp$i.symv &
		await sh -c "netstat -ltn | grep -q ':$((7000 + i)) '"
		step to_tcp$i nc 127.0.0.1 $((7000 + i)) -e symvault record -o - $sampling -- true
		wait $!
	done
}

frozen="symvault record --no-samples --thin --freeze-kallsyms"
trace="trace-cmd record -b 512 -e timer:hrtimer_expire_entry -T"

first_trace() {
	# The table also grows all the time, so that no two reads can have one size by luck.
	churn fast bpf --plain --queue 1000 --life 150
	local growing=$!
	step unfrozen $trace -o /tmp/trace.dat true
	kill $growing
	wait $growing
	churners=${churners% *}
	kernel_churn bpf --worker /tmp/worker --life 250 --count 4 --prefix gone >trace.truth &
	# Thawed, kallsyms is the kernel's own file again, and any one read of it can lose lines to the churn.
	step frozen1 $frozen -o trace.symv -- $trace -o trace.dat sh -c "
		symvault thaw sh -c 'modprobe dummy
			for try in 1 2 3 4 5 6 7 8; do grep dummy_xmit /proc/kallsyms >thawed.lines && break; done'
		grep -c -F [dummy] /proc/kallsyms >frozen.count
		kernel_churn worker /tmp/worker"
	wait $!
}

traces() {
	for i in $(seq 2 $traces); do
		step frozen$i $frozen -o /tmp/capture.symv -- $trace -o /tmp/trace.dat true
	done
	cat /proc/mounts >mounts.after
}

frozen_perf() {
	step frozen_perf $frozen -o /tmp/capture.symv -- \
		perf record --kcore -N -B --no-bpf-event -e cpu-clock -F 10 -o /tmp/perf.data true
	ls /tmp/perf.data/kcore_dir >kcore_dir.list || true
}

# timed STEP: notes when it began and ended.
timed() {
	now >$1.from
	$1
	now >$1.until
}

side_by_side() {
	timed snapshots &
	local reader=$!
	timed recordings
	timed traces
	wait $reader
}

modprobe algif_hash
cat /proc/kallsyms >/tmp/table
last_lines /tmp/table | grep -F '[' >modules.lines
