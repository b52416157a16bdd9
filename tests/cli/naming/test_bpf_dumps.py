"""resolve --bpf-stacks, on stacks of plain addresses that carry their pid and time, in each tool's form."""

import gzip
import json
import struct

from tests.support import TestCase, build_id, spinner

KERNEL = 0xffffffff81000000
KALLSYMS = "".join(f"{KERNEL + 0x100 * i:x} T {name}\n" for i, name in enumerate(
    ["_text", "calls_last", "stopped", "asm_sysvec_call_function", "el1h_64_irq", "asm_exc_int3", "handler", "_etext"]))


def words(*addresses, order="<"):
    return struct.pack(f"{order}{len(addresses)}Q", *addresses)


def element(key, value):
    return {"key": [f"{byte:#04x}" for byte in key], "value": [f"{byte:#04x}" for byte in value]}


def stack_map(stacks):
    return [element(struct.pack("<I", key), words(*stack).ljust(40, b"\0")) for key, stack in stacks.items()]


def raw_mode(*addresses):
    return "\n" + "".join(f"    {address:x}\n" for address in addresses)


def perf_mode(*addresses):
    return "\n" + "".join(f"\t{address:x} f<int, char>(a, b)+1 (/bin/x)\n" for address in addresses)


def bpftrace(entries):
    return ('{"type": "attached_probes", "data": {"probes": 1}}\n\n'
            + json.dumps({"type": "map", "data": {"@": entries}}) + "\n")


class Dumps(TestCase):
    @classmethod
    def setUpClass(cls):
        """Two processes run different programs at one address."""
        alpha, bravo = (spinner.program(name, "-static") for name in ("alpha", "bravo"))
        cls.capture = cls.tmp / "capture.symv"
        cls.runs = cls.symvault("record", "--no-samples", "-o", cls.capture, "--", "sh", "-c",
                                f"{alpha} spin 1; {bravo} spin 1").json
        cls.address = max(run["start"] for run in cls.runs)
        assert cls.address < min(run["end"] for run in cls.runs)
        cls.expected = [(run["pid"], run["name"]) for run in cls.runs]

    def resolve(self, data, *options, status=0):
        (self.tmp / "stacks").write_bytes(data.encode() if isinstance(data, str) else data)
        return self.symvault("resolve", "--bpf-stacks", "stacks", "--format", "jsonl", *options, status=status)

    def names(self, data, *options, status=0):
        frames = self.resolve(data, "--with", self.capture, *options, status=status).json
        return [(frame.get("pid"), frame.get("symbol") or frame["reason"]) for frame in frames]

    def kernel_names(self, data, *options):
        (self.tmp / "kallsyms").write_text(KALLSYMS)
        frames = self.resolve(data, "--kallsyms", "kallsyms", *options).json
        return [(frame["stack"], frame["symbol"]) for frame in frames]

    def test_a_map_of_addresses_in_each_form(self):
        stack = [KERNEL + 0x600, KERNEL + 0x200]
        value = words(*stack, 0, KERNEL).hex(" ")
        text = f"# bpftool map dump id 3\nkey:\n07 00 00 00\nvalue:\n{value[:47]}\n{value[48:]}\nFound 1 element\n"
        for data in (json.dumps(stack_map({7: stack})), text, text.replace("\n", "\r\n").encode("utf-16"),
                     f"key: 01 00 00 00  value: <no entry>\nkey: 07 00 00 00  value: {value}\nFound 1 element"):
            self.assertEqual(self.kernel_names(data), [(7, "handler"), (7, "calls_last")])
        for order in "<>":
            self.assertEqual(self.kernel_names(words(*stack, 0, 0, stack[1], order=order)),
                             [(0, "handler"), (0, "calls_last"), (1, "stopped")])

    def test_the_frame_below_entry_code_made_no_call(self):
        for entry, below in ((0x310, "stopped"), (0x410, "stopped"), (0x510, "calls_last")):
            self.assertEqual(self.kernel_names(words(KERNEL + 0x600, KERNEL + entry, KERNEL + 0x200))[2], (0, below))
        self.assertEqual(self.kernel_names(words(KERNEL + 0x200), "--bpf-at-calls"), [(0, "calls_last")])

    def test_bpftraces_keys_give_each_stack_its_process(self):
        for mode in (raw_mode, perf_mode):
            dump = bpftrace({f"{run['pid']},{run['from']},a,5,\n,{mode(self.address)}": 3 for run in self.runs})
            self.assertEqual(self.names(dump, "--bpf-key", "pid, time"), self.expected)
        result = self.resolve(dump, "--with", self.capture)
        self.assertEqual([(frame["reason"], frame["count"]) for frame in result.json], [("ambiguous", 3)] * 2)
        self.assertIn("--bpf-key", result.stderr)

    def test_the_forms_of_later_versions_of_bpftrace(self):
        inlined = f"\n\t{KERNEL + 0x600:x} helper+0 (inlined)\n\t{KERNEL + 0x600:x} handler+0\n"
        self.assertEqual(self.kernel_names(bpftrace({inlined: 1})), [(0, "handler")])
        library = spinner.library("alpha")
        self.symvault("store", "add", library)
        name, offset, _ = spinner.piece("alpha")
        dump = bpftrace({f"\n{build_id(library)}{space}{int(offset):#x}\n": 1 for space in (" ", "")})
        self.assertEqual([frame["symbol"] for frame in self.resolve(dump).json], [name] * 2)
        # Without the space, nothing shows where the address ends.
        self.assert_error(self.resolve(bpftrace({"\n\t401126add+5\n": 1}), status=1), "kstack(raw)")

    def test_a_comma_in_a_name_does_not_pass_for_a_pid(self):
        first, second = self.runs
        dump = bpftrace({f"x,{first['pid']},{second['pid']},{raw_mode(self.address)}": 1,
                         f"x,{second['pid']},{raw_mode(self.address)}": 1})
        self.assertEqual(self.names(dump, "--bpf-key", "comm,pid,ustack"), [(None, "ambiguous"), self.expected[1]])

    def test_printed_tuples_and_plain_records(self):
        tuples = [{"type": "value", "data": [run["pid"], raw_mode(self.address)]} for run in self.runs]
        records = [{"pid": run["pid"], "time": run["from"], "stack": [hex(self.address)]} for run in self.runs]
        for lines in (tuples, records):
            self.assertEqual(self.names("\n".join(map(json.dumps, lines)), "--bpf-key", "pid"), self.expected)

    def test_records_refer_to_a_stack_map(self):
        counts = [{"key": {"pid": 1, "tgid": run["pid"], "kernel_stack_id": -14, "user_stack_id": 9}, "value": 2}
                  for run in self.runs]
        with_bytes = [{**element(bytes(16), bytes(8)), "formatted": record} for record in counts]
        stacks = json.dumps(stack_map({3: [KERNEL], 9: [self.address]}))
        for data in (f"{json.dumps(counts, indent=4)}\n{stacks}", f"{stacks}\n{json.dumps(with_bytes)}\n"):
            self.assertEqual(self.names(data), self.expected)
        self.assert_error(self.resolve(json.dumps(counts), status=1), "dump the stack map")
        self.assert_error(self.resolve("\n".join([stacks, stacks, json.dumps(counts)]), status=1), "one stack map")

    def test_a_cut_profile_gives_what_is_intact(self):
        dump = bpftrace({f"{run['pid']},{raw_mode(self.address)}": 1 for run in self.runs})
        self.assertEqual(self.names(dump[:-15], "--bpf-key", "pid", status=3), self.expected[:1])

    def test_stacks_without_addresses_say_how_to_get_them(self):
        self.assert_error(self.resolve(bpftrace({"\n    add+5\n": 1}), status=1), "kstack(raw)")
        self.assert_error(self.resolve("@[\n    add+5\n]: 1\n", status=1), "-f json", "symvault log")
        self.assert_error(self.resolve(json.dumps([element(bytes(16), words(5))]), status=1), "BTF")
        self.assert_error(self.resolve(gzip.compress(KALLSYMS.encode(), mtime=0), status=1), "not BPF stacks")
