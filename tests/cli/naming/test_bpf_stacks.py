"""resolve --bpf-stacks, on stacks that are made here from what nm, readelf and the source say."""

import json
import re
import struct
from pathlib import Path

from tests.support import PROGRAMS, TestCase, build_id, compile_program

DEPTH = 4
END = bytes(32)


def with_id(identity, offset, order="<"):
    return struct.pack(order + "i20sQ", 1, bytes.fromhex(identity), offset)


def raw_address(address):
    return struct.pack("<i20sQ", 2, b"", address)


def bpftool_element(key, *entries):
    value = b"".join(entries).ljust(DEPTH * len(END), b"\0")
    return {"key": [f"{byte:#04x}" for byte in struct.pack("<I", key)], "value": [f"{byte:#04x}" for byte in value]}


class BpfStacks(TestCase):
    def build(self, id_style="sha1"):
        """lld gives file offsets that differ from addresses."""
        self.program = compile_program("identity_subject.c", cc="clang", flags=[
            "-O1", "-g", "-fuse-ld=lld", "-fno-pie", "-no-pie", f"-Wl,--build-id={id_style}"])
        self.identity = build_id(self.program)
        segments = self.command("readelf", "-lW", self.program).stdout
        offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E ", segments).groups()
        self.distance = int(address, 16) - int(offset, 16)
        rows = [line.split() for line in self.command("nm", "-S", self.program).lines]
        self.spans = {row[3]: (int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4}
        self.symvault("store", "add", self.program)

    def stack(self, order="<"):
        """The first byte of inner, called from the last instruction of outer."""
        return [with_id(self.identity, self.spans["inner"][0] - self.distance, order),
                with_id(self.identity, sum(self.spans["outer"]) - self.distance, order)]

    def resolve(self, data, *options, status=0):
        (self.tmp / "stacks").write_bytes(data)
        return self.symvault("resolve", "--bpf-stacks", "stacks", "--format", "jsonl", *options, status=status)

    def functions(self, result):
        return [(frame["stack"], frame["frames"][-1]["function"] if frame["frames"] else frame["reason"])
                for frame in result.json]

    def test_raw_stacks_are_named_from_the_store(self):
        self.build()
        for order in "<>":
            result = self.resolve(b"".join([*self.stack(order), END, END, *self.stack(order)]))
            self.assertEqual(self.functions(result), [(0, "inner"), (0, "outer"), (1, "inner"), (1, "outer")])
            self.assertEqual({frame["evidence"] for frame in result.json}, {"build-id"})
            self.assertEqual(result.json[0]["frames"][0]["file"], str(PROGRAMS / "identity_subject.c"))

    def test_short_ids_are_padded(self):
        for style in ("fast", "md5"):
            self.build(style)
            self.assertEqual(self.functions(self.resolve(b"".join(self.stack()))), [(0, "inner"), (0, "outer")])

    def test_bpftool_dump_as_it_is_saved_or_pasted(self):
        self.build()
        elements = [{"key": ["0x00"] * 4, "value": {"error": "No such file or directory"}},
                    bpftool_element(7, *self.stack(), END, self.stack()[0]),
                    {**bpftool_element(300, self.stack()[0]), "formatted": {"key": 300, "value": [{"key": "}"}]}}]
        pretty = json.dumps(elements, indent=4)
        for data in (json.dumps(elements).encode(), pretty.replace("\n", "\r\n").encode("utf-8-sig"),
                     pretty.encode("utf-16"), f"[root@host ~]# bpftool map dump -p id 4\n{pretty}\n[x]# ".encode()):
            self.assertEqual(self.functions(self.resolve(data)), [(7, "inner"), (7, "outer"), (300, "inner")])
        self.assertEqual(self.resolve(b"[]\n").stdout, "")

    def test_raw_addresses_need_the_process(self):
        self.build()
        process = self.start(self.program, "wait")
        pid = int(process.stdout.readline())
        data = raw_address(self.spans["inner"][0]) + self.stack()[1]
        self.symvault("snapshot", "-o", "c.symv", "-p", pid)
        self.assertEqual(self.functions(self.resolve(data, "--pid", pid)), [(0, "unverified"), (0, "outer")])
        self.assertEqual(self.functions(self.resolve(data, "--pid", pid, "--force")), [(0, "inner"), (0, "outer")])
        # Where a library lies at random, a frame in it shows that the stack is of this program.
        libc = re.search(r"(\w+)-\w+ r-xp .*libc", Path(f"/proc/{pid}/maps").read_text())[1]
        first, *_ = self.resolve(data + raw_address(int(libc, 16) + 1), "--pid", pid).json
        self.assertEqual((first["symbol"], first["evidence"]), ("inner", "snapshot"))
        process.kill()
        self.assertEqual(self.functions(self.resolve(data, "--pid", pid, "--with", "c.symv")),
                         [(0, "inner"), (0, "outer")])
        self.assertEqual([frame["frames"] != [] for frame in self.resolve(data).json], [False, True])

    def test_an_unknown_id_has_no_name(self):
        [frame] = self.resolve(with_id("ab" * 20, 0x1000)).json
        self.assertEqual((frame["reason"], frame["build_id"], frame["offset"]), ("no-object", "ab" * 20, "0x1000"))

    def test_text_from_standard_input(self):
        self.build()
        text = self.symvault("resolve", "--bpf-stacks", "-", input=b"".join([*self.stack(), END] * 2)).stdout
        self.assertRegex(text, r"^stack 0\n.*inner.*\n.*outer.*\n\nstack 1\n")

    def test_a_cut_file_gives_what_is_intact(self):
        self.build()
        dump = json.dumps([bpftool_element(0, *self.stack())] * 2).encode()
        for data in (b"".join(self.stack()) + END[:5], b"".join(self.stack()) + b"\x09" * 32, dump[:-40]):
            result = self.resolve(data, status=3)
            self.assertEqual(self.functions(result), [(0, "inner"), (0, "outer")])
            self.assert_error(result, "stacks")

    def test_other_files_are_refused(self):
        addresses = {"key": ["0x00"], "value": ["0x55"] * 64}
        for data, cause in ((b"", "empty"), (b"hello\n", "not BPF stacks"), (b"\x7fELF" + bytes(60), "not BPF stacks"),
                            (json.dumps([addresses]).encode(), "BPF_F_STACK_BUILD_ID"), (b"[{" * 100000, "cut"),
                            (b'{"name": 1}', "bpf_stack_build_id"), (b'[{"value":["zz"]}]', "hex"),
                            (b'{"error":"get map by id (7): No such file or directory"}', "bpftool wrote an error")):
            self.assert_error(self.resolve(data, status=1), "stacks", cause)
        self.assert_error(self.symvault("resolve", "--bpf-stacks", "absent", status=1), "absent")
        self.symvault("resolve", "--bpf-stacks", "stacks", "0x10", status=2)
