"""The arguments, return addresses and return values of function-graph events, against the newest trace-cmd."""

import struct

from tests.support import TestCase, compile_program, needs_tools, newest, run

PAGE = 4096
TEXT = 0xffffffff81000000
POINTER = 0xffff888003a1c400
ENTRY, ENTRY_WITH_CALLER, EXIT = 11, 12, 10
BTF = 23
NAMES = ["_text", "caller", "read_file", "set_mode", "by_value", "many", "nothing", "no_prototype", "large", "_etext"]
ADDRESSES = {name: TEXT + 0x100 * index for index, name in enumerate(NAMES)}
MODULE_FUNCTION = 0xffffffffc0001000
KALLSYMS = ("".join(f"{address:x} T {name}\n" for name, address in ADDRESSES.items())
            + f"{MODULE_FUNCTION:x} t read_file\t[module]\n{MODULE_FUNCTION + 0x100:x} t other\t[module]\n")


def sized(data, size="Q"):
    data = data.encode() if isinstance(data, str) else data
    return struct.pack("<" + size, len(data)) + data


def fields(*rows):
    return "".join(f"\tfield:{name};\toffset:{at};\tsize:{size};\tsigned:0;\n" for name, at, size in rows)


def event_format(name, number, *words):
    common = fields(("unsigned short common_type", 0, 2), ("int common_pid", 4, 4))
    own = fields(*((f"unsigned long {word}", 8 + 8 * index, 0 if word.endswith("[]") else 8)
                   for index, word in enumerate(words)))
    return sized(f'name: {name}\nID: {number}\nformat:\n{common}\n{own}\nprint fmt: "%lx", REC->func\n')


def graph_trace(events, btf):
    """A version 7 file of one CPU. Each event is its format's number and its words."""
    page_format = fields(("u64 timestamp", 0, 8), ("local_t commit", 8, 8), ("int overwrite", 8, 1),
                         ("char data", 16, PAGE - 16))
    formats = [event_format("funcgraph_entry", ENTRY, "func", "depth", "args[]"),
               event_format("fgraph_retaddr_entry", ENTRY_WITH_CALLER, "func", "depth", "retaddr", "args[]"),
               event_format("funcgraph_exit", EXIT, "func", "retval", "depth", "calltime", "rettime")]
    records = b"".join(struct.pack(f"<IH2xI{len(words)}Q", 1000 << 5 | 2 + 2 * len(words), number, 7,
                                   *(word % 2**64 for word in words)) for number, *words in events)
    sections = {16: b"header_page\0" + sized(page_format) + b"header_event\0" + sized("#\n"),
                17: struct.pack("<I", len(formats)) + b"".join(formats), 18: bytes(4), 19: sized(KALLSYMS, "I"),
                20: sized("", "I"), 21: sized("7 app\n")}
    if btf:
        # trace-cmd reads it only from a compressed section.
        packed = run("zstd", "-c", f"--stream-size={len(btf)}", input=btf).output
        sections[BTF] = struct.pack("<II", len(packed), len(btf)) + packed
    data = bytearray(b"\x17\x08Dtracing7\0\0\x08" + struct.pack("<I", PAGE) + b"zstd\0" b"1.5\0" + bytes(8))
    link = len(data) - 8

    def add_section(number, body):
        start = len(data)
        data.extend(struct.pack("<HHI", number, number == BTF, 0) + sized(body))
        return struct.pack("<Q", start)

    options = [(number, add_section(number, body)) for number, body in sections.items()]
    padding = bytes(-(len(data) + 16) % PAGE)
    where = struct.pack("<IIIQQ", PAGE, 1, 0, len(data) + 16 + len(padding), PAGE)
    page = (struct.pack("<QQ", 10**9, len(records)) + records).ljust(PAGE, b"\0")
    options += [(8, struct.pack("<I", 1)), (3, add_section(3, padding + page) + b"\0local\0" + where), (0, bytes(8))]
    data[link:link + 8] = add_section(0, b"".join(struct.pack("<H", number) + sized(body, "I")
                                                  for number, body in options))
    add_section(15, b"\0")
    return bytes(data)


def call(name, *registers, depth=0, caller=None, value=0, inside=()):
    function = ADDRESSES.get(name, name) + 4
    arguments = [*registers, *[0x77] * 6][:6] if registers else []
    entry = (ENTRY_WITH_CALLER, function, depth, caller) if caller else (ENTRY, function, depth)
    return [(*entry, *arguments), *inside, (EXIT, function, value, depth, 1000, 3500)]


@needs_tools("zstd")
class FunctionGraph(TestCase):
    def setUp(self):
        prototypes = compile_program("trace_prototypes.c", flags=["-gbtf", "-c"])
        self.command("objcopy", "--dump-section=.BTF=btf", prototypes, "unused")
        self.btf = (self.tmp / "btf").read_bytes()

    def texts(self, output):
        return [line.split("|", 1)[1] for line in output.lines if "|" in line]

    def ours(self, events, btf):
        (self.tmp / "trace.dat").write_bytes(graph_trace(events, btf))
        return self.symvault("report", "trace.dat")

    def theirs(self):
        trace_cmd = newest.unstable().command("trace-cmd")
        return self.command(*trace_cmd, "report", "trace.dat")

    def test_the_text_is_trace_cmds(self):
        caller = ADDRESSES["caller"] + 0x25
        inner = [*call("set_mode", 2, 5, 1, depth=1, caller=ADDRESSES["read_file"] + 9, value=-22),
                 *call("by_value", 1000, 1, 2, 3, depth=1), *call("many", 1, depth=1), *call("nothing", 1, depth=1),
                 *call("no_prototype", 1, 0xab, depth=1, value=POINTER), *call("nothing", depth=1, caller=caller)]
        events = [*call("read_file", POINTER, 0x20, caller=caller, value=0x20, inside=inner),
                  *call("read_file", POINTER, 1, value=-11, inside=call("nothing", depth=1))]
        for btf in (self.btf, None):
            with self.subTest(btf=bool(btf)):
                ours = self.ours(events, btf)
                self.assertEqual(newest.trace_events(ours.stdout), newest.trace_events(self.theirs().stdout))
                self.assertEqual("read_file(file=0xffff888003a1c400, count=0x20) /* <-caller */ {" in ours.stdout,
                                 bool(btf))

    def test_no_argument_is_misread(self):
        """trace-cmd shows the first as 4294967196, and gives the others the values of other arguments."""
        events = [*call("set_mode", 2, 0x1234_ffff_ff9c, 0xff01), *call("large", 1, 2), *call(MODULE_FUNCTION, 1, 2)]
        self.assertEqual([text.split(";")[0].strip() for text in self.texts(self.ours(events, self.btf))],
                         ["set_mode(mode=2, folder=-100, force=0x1)", "large(first=1, ...)",
                          "read_file(1, 2, 77, 77, 77, 77)"])

    def test_the_caller_is_a_frame(self):
        self.ours(call("read_file", caller=ADDRESSES["caller"] + 0x25), None)
        [sample] = self.symvault("report", "trace.dat", "--format", "jsonl").json
        self.assertEqual([frame["symbol"] for frame in sample["stack"]], ["read_file", "caller"])

    def test_damaged_btf_costs_only_the_arguments_names(self):
        for position in range(0, len(self.btf), 23):
            damaged = self.btf[:position] + b"\xff" + self.btf[position + 1:]
            [text] = self.texts(self.ours(call("set_mode", 2, 5, 1), damaged))
            self.assertIn("set_mode(", text)
