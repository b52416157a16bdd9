# shellcheck shell=dash disable=SC2016
# The scenario of test_kernel_frames.py.
cat /proc/cpuinfo >cpuinfo

# An emulated CPU copies a stack byte by byte.
step unwound symvault record -F 299 --call-graph dwarf,2048 -o unwound.symv -- sh -c '
	/code/first exec /code/second getppid 250 >getppid.pid
	/code/second sockets 3000 >sockets.pid
	/code/second clock 200 >clock.pid'

step loaded symvault record -F 1 -o /tmp/loaded.symv -- sh -c 'tail -n 200 /proc/kallsyms'

# The recorder takes the CPU as soon as a trampoline is reported, and then others keep its writer waiting.
cat >/tmp/trampolines <<'END'
kernel_churn bpf --life 1000000 --prefix held >held.truth &
held=$!
/code/second getppid 300 >walked.pid
if [ "$(cat /has-fentry)" = True ]; then
	/code/second getppid 1000000 >/dev/null &
	sh -c 'renice -n 5 -p $$; exec kernel_churn fentry --life 300 --count 3 --prefix traced' >fentry.truth
	kill $!
fi
until grep -qs held_inner held.truth; do sleep 0.1; done
kill $held
END
step code taskset 1 symvault record --kcore -F 199 --call-graph fp -o code.symv -- sh -e /tmp/trampolines
[ "$(cat /has-fentry)" = True ] || exit 0

modprobe dummy
kernel_churn fentry --life 1000000 --prefix module dummy_get_stats64 >module.truth &
until grep -q 'bpf_trampoline' /proc/kallsyms; do sleep 0.1; done
step module symvault snapshot --thin -p $$ -o module.symv
echo 0 >/proc/sys/net/core/bpf_jit_kallsyms
step hidden symvault record --no-samples --thin -o /tmp/hidden.symv -- true
