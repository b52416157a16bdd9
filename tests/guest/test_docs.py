"""The manual's commands that touch a whole machine. tests/cli/project/test_docs.py runs the rest."""

import shlex

from tests.cli import manual
from tests.support import BUILD, compile_program, needs_tools
from tests.support.guest import GuestCase, Scenario

COMMANDS = [command for page in manual.PAGES for command in manual.commands(page)
            if command.place is manual.Place.GUEST]

# What the pages take for granted: a busy service, a stack map, and a capture with a moment inside it.
SETTING = """
service=/sys/fs/cgroup/system.slice/nginx.service
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p $service /tmp/page
sh -c "echo 0 >$service/cgroup.procs; while :; do /app; sleep 0.3; done" &
sh -c 'while :; do :; done' &
spinner=$!
profiler $spinner 900 &
until bpftool -j map dump name stacks | grep -q '"value":\\['; do usleep 100000; done
kill -STOP $spinner
symvault record --no-samples -o /tmp/capture.symv -- sh -c 'sleep 1; cut -d" " -f1 /proc/uptime >/tmp/moment; sleep 1'

new_page() {
    rm -r /tmp/page
    mkdir /tmp/page
    cd /tmp/page
    cp /app /tmp/capture.symv .
    cp /app tests
}
"""
REPLACEMENTS = {
    "sudo ": "",
    "812.337": "$(cat /tmp/moment)",
    "./load-and-test.sh": "/app",
    "dmesg -w": "dmesg",  # busybox cannot follow
    "symvault build-id --watch": "timeout -s INT 10 symvault build-id --watch",
}


@needs_tools("perf", "trace-cmd", "bpftool", "bpftrace")
class Commands(GuestCase):
    @classmethod
    def scenario(cls):
        lines = [SETTING]
        for number, command in enumerate(COMMANDS):
            if number == 0 or command.page != COMMANDS[number - 1].page:
                lines.append("new_page")
            text = command.text
            for old, new in REPLACEMENTS.items():
                text = text.replace(old, new)
            lines.append(f"step {number} sh -o pipefail -c {shlex.quote(text)}")
        return Scenario("\n".join(lines) + "\n", files={"/app": compile_program("symbols/busy.c")}, timeout=1200,
                        programs=["perf", "trace-cmd", "bpftool", "bpftrace", BUILD / "examples" / "profiler"],
                        memory_mb=2048)

    def test_each_command_succeeds(self):
        self.assertGreater(len(COMMANDS), 15)
        for number, command in enumerate(COMMANDS):
            with self.subTest(command.text):
                result = self.guest.step(str(number))
                if manual.prints_an_answer(command.text):
                    self.assertTrue(result.output, result.stderr)
