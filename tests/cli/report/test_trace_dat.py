"""trace.dat against trace-cmd: reports, damage, names from a capture, and `embed`."""

import random
import re
import struct
import zlib
from collections import Counter

from tests.support import TestCase, capture_format as cf, needs_tools, shared_data, soak_only

RELEASE, TEXT = "6.1.0-59-cloud-amd64", 0xffffffffb7c00000
PAGE = 4096
SECOND = 10**9
LANDMARKS = ("_text", "_stext", "_etext", "_sinittext", "_einittext", "_end")
BPF = 0xffffffffc0900000


def traces(archive):
    return sorted((shared_data(archive) / "trace").glob("*.dat"))


def trace(name):
    return shared_data("kernel/linux-6.1") / "trace" / name


def words(text):
    """trace-cmd pads a function event by one more space when it has plugins and is told not to use them."""
    return [line.split() for line in text.splitlines()]


def v6_table(data):
    """The kallsyms in a version 6 file."""
    start = data.index(b"0000000000000000 A ")
    return data[start:start + struct.unpack_from("<I", data, start - 4)[0]]


def without_table(data):
    """Blank lines in its place."""
    table = v6_table(data)
    return data.replace(table, b"\n" * len(table))


def zeroed(data):
    table = v6_table(data)
    return data.replace(table, re.sub(rb"(?m)^\w{16}", b"0" * 16, table))


def made_trace(order, long_size, shift=0, options=(), user_address=None):
    """A version 6 file of one CPU, whose events hold addresses in `first` and `second`, plus `shift`. With
    `user_address` they are user stacks of that one frame."""
    def pack(layout, *values):
        return struct.pack(order + layout.replace("L", "Q" if long_size == 8 else "I"), *values)

    def sized(text, size="Q"):
        return pack(size, len(text)) + text.encode()

    def fields(*rows):
        return "".join(f"\tfield:{name};\toffset:{at};\tsize:{size};\tsigned:0;\n" for name, at, size in rows)

    text = 2**(8 * long_size) - 0x40000000
    page_header = fields(("u64 timestamp", 0, 8), ("local_t commit", 8, long_size), ("int overwrite", 8, 1),
                         ("char data", 8 + long_size, PAGE - 8 - long_size))
    event = ("name: probe\nID: 5\nformat:\n" + fields(("unsigned short common_type", 0, 2), ("int common_pid", 4, 4))
             + "\n" + fields(("unsigned long site", 8, long_size)) + '\nprint fmt: "at %pS", REC->site\n')
    if user_address:
        event = event.replace("probe", "user_stack").replace("site", "caller")
    system = b"ftrace\0" if user_address else b"made\0"
    table = "".join(f"{text + 0x100 * index:x} T {name}\n"
                    for index, name in enumerate(["_text", "first", "second", "_etext"]))
    size = 2 + long_size // 4
    header = size << 27 | 5000 if order == ">" else 5000 << 5 | size
    events = b"".join(pack("IH2xIL", header, 5, 7, user_address or text + shift + 0x100 + 5 * index)
                      for index in range(100))
    head = (b"\x17\x08Dtracing6\0" + pack("BBI", order == ">", long_size, PAGE) + b"header_page\0" + sized(page_header)
            + b"header_event\0" + sized("#\n") + pack("II", 0, 1) + system + pack("I", 1) + sized(event)
            + sized(table, "I") + sized("", "I") + sized("7 app\n") + pack("I", 1) + b"options  \0"
            + b"".join(pack("H", number) + sized(value + "\0", "I") for number, value in options) + pack("H", 0)
            + b"flyrecord\0" + pack("QQ", PAGE, PAGE))
    return head.ljust(PAGE, b"\0") + (pack("QL", SECOND, len(events)) + events).ljust(PAGE, b"\0")


def compressed(plain, name, compress):
    """An uncompressed version 7 file, with packed copies of its sections and events at the end."""
    options, buffer, sections = 0, 3, range(16, 22)
    data = bytearray(plain.replace(b"none\0", name + b"\0", 1))

    def block(start, size):
        packed = compress(plain[start:start + size])
        return struct.pack("<II", len(packed), size) + packed

    def move_section(link):
        at, = struct.unpack_from("<Q", plain, link)
        number, _, description, size = struct.unpack_from("<HHIQ", plain, at)
        struct.pack_into("<Q", data, link, len(data))
        body = b"" if number == buffer else block(at + 16, size)
        data.extend(struct.pack("<HHIQ", number, 1, description, len(body)) + body)

    def move_events(entry):
        start, size = struct.unpack_from("<QQ", plain, entry)
        chunks = [block(at, min(2 * PAGE, start + size - at)) for at in range(start, start + size, 2 * PAGE)]
        struct.pack_into("<QQ", data, entry, len(data), sum(map(len, chunks)))
        data.extend(struct.pack("<I", len(chunks)) + b"".join(chunks))

    link = plain.index(b"\0", plain.index(b"none\0") + 5) + 1
    while at := struct.unpack_from("<Q", plain, link)[0]:
        at, number = at + 16, None
        while number != options:
            number, size = struct.unpack_from("<HI", plain, at)
            link, at = at + 6, at + 6 + size
            if number == buffer or number in sections:
                move_section(link)
            if number == buffer:
                first_cpu = plain.index(b"\0", plain.index(b"\0", link + 8) + 1) + 9
                for entry in range(first_cpu, at, 20):
                    move_events(entry + 4)
    return bytes(data)


@needs_tools("trace-cmd")
class TraceCase(TestCase):
    def save(self, data, name="trace.dat"):
        (self.tmp / name).write_bytes(data)
        return name

    def theirs(self, path):
        # trace-cmd reads an empty clock option from malloc(0), where these free lists would leave random bytes.
        plain_heap = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}
        return self.command("trace-cmd", "report", "-N", path, env=plain_heap).stdout

    def assert_same(self, ours, theirs):
        self.assertGreater(len(words(theirs)), 40)
        for our_line, their_line in zip(words(ours), words(theirs)):
            self.assertEqual(our_line, their_line)
        self.assertEqual(len(words(ours)), len(words(theirs)))


class Reports(TraceCase):
    def test_every_trace_is_what_trace_cmd_prints(self):
        paths = [*traces("public/files"), *traces("kernel/linux-6.1"), *traces("kernel/linux-6.12")]
        self.assertEqual(len(paths), 11)
        for path in paths:
            with self.subTest(path=path):
                ours = self.symvault("report", path).stdout
                self.assert_same(ours, self.theirs(path))
                if path.with_suffix(".report").exists():
                    self.assertEqual(ours, path.with_suffix(".report").read_text())

    def test_both_byte_orders_and_widths_also_after_embed(self):
        for order, long_size in ("<", 4), (">", 4), (">", 8):
            with self.subTest(order=order, long_size=long_size):
                theirs = self.theirs(self.save(made_trace(order, long_size)))
                self.assertIn("at second+0x4", theirs)
                self.assertEqual(self.symvault("report", "trace.dat").stdout, theirs)
                dumped = self.command("trace-cmd", "dump", "--kallsyms", "trace.dat").output
                table = self.save(dumped.replace(b"second", b"renamed_at_length"), "table")
                self.symvault("embed", "trace.dat", "-o", "out.dat", "--kallsyms", table)
                self.assertEqual(self.theirs("out.dat"), theirs.replace("second", "renamed_at_length"))

    def test_zlib_also_after_embed(self):
        """Debian's trace-cmd lacks zlib, so it vouches for the same layout with zstd."""
        plain, expected = trace("v7-none.dat").read_bytes(), self.theirs(trace("v7-none.dat"))
        self.assert_same(self.theirs(self.save(compressed(plain, b"zstd", cf.compress))), expected)
        data = compressed(plain, b"zlib", lambda part: zlib.compress(part, 1))
        self.assert_same(self.symvault("report", self.save(data)).stdout, expected)
        table = self.save(v6_table(plain).replace(b" vfs_read\n", b" renamed\n"), "table")
        self.symvault("embed", "trace.dat", "-o", "out.dat", "--kallsyms", table)
        self.assertIn("vfs_read", expected)
        self.assert_same(self.symvault("report", "out.dat").stdout, expected.replace("vfs_read", "renamed"))
        bad_checksum = data[:-1] + bytes([data[-1] ^ 1])
        self.assertIn("damaged", self.symvault("report", self.save(bad_checksum), status=3).stderr)

    def test_a_trace_of_the_boot_before_is_rebased(self):
        last_boot = (24, f":{2**64 - 0x40000000 + 0x100:x}\t[kernel]\n")
        ours = self.symvault("report", self.save(made_trace("<", 8, 0x100, [last_boot]))).stdout
        self.assertEqual(ours, self.theirs(self.save(made_trace("<", 8))))

    def test_json_has_the_text_and_the_stacks(self):
        report = trace("v7-stack.report").read_text()
        events = self.symvault("report", "-", "--format", "jsonl", input=trace("v7-stack.dat").read_bytes()).json
        self.assertEqual([location.get("symbol") for event in events for location in event["stack"][:8]],
                         re.findall(r"\t=> (?!0x0)(\S+)", report))
        self.assertGreater(max(len(event["stack"]) for event in events), 8)
        self.assertTrue(all(event["text"] in report for event in events))
        events = self.symvault("report", trace("v6.dat"), "--format", "jsonl").json
        self.assertEqual([tuple(location["symbol"] for location in event["stack"]) for event in events
                          if event["stack"]], re.findall(r"(\S+) <-- (\S+)", trace("v6.report").read_text()))

    def test_zeroed_or_missing_symbols_give_addresses_and_the_remedy(self):
        whole = trace("v6.dat").read_bytes()
        for data, remedy in (zeroed(whole), "kptr_restrict"), (without_table(whole), "--kallsyms"):
            result = self.symvault("report", self.save(data))
            self.assertNotIn("vfs_read", result.stdout)
            self.assertIn(remedy, result.stderr)
            named = self.symvault("report", "trace.dat", "--kallsyms", self.save(v6_table(whole), "kallsyms"))
            self.assertEqual(named.stdout, trace("v6.report").read_text())


class Damage(TraceCase):
    def test_a_cut_in_the_events_gives_every_whole_page(self):
        whole = trace("v6.dat").read_bytes()
        everything = Counter(trace("v6.report").read_text().splitlines())
        first, _ = struct.unpack_from("<QQ", whole, whole.rindex(b"flyrecord\0") + 10)
        for end in range(first, len(whole), PAGE):
            with self.subTest(end):
                # trace-cmd cannot read a cut file, but it reads one whose later pages are empty.
                emptied = whole[:end] + b"".join(whole[at:at + 8].ljust(PAGE, b"\0")
                                                 for at in range(end, len(whole), PAGE))
                result = self.symvault("report", self.save(whole[:end + PAGE - 1]), status=3)
                self.assertEqual(sorted(words(result.stdout)), sorted(words(self.theirs(self.save(emptied, "e.dat")))))
                self.assertIn("trace.dat: cut short", result.stderr)
        self.assertTrue(Counter(result.lines) < everything and len(result.lines) > 1)

    def test_other_damage_gets_one_line(self):
        v6, v7 = trace("v6.dat").read_bytes(), trace("v7-zstd.dat").read_bytes()
        for data, cause in ((v6[:12], "cut short"), (v6[:100_000], "cut short"), (v7[:-200], "cut short"),
                            (v7.replace(b"\x28\xb5\x2f\xfd", bytes(4)), "damaged"),
                            (v6[:10] + b"9" + v6[11:], "version"),
                            (v7.replace(b"zstd\0", b"lz77\0", 1), "lz77"),
                            (v6.replace(b"flyrecord\0", b"latency  \0"), "latency")):
            self.assert_error(self.symvault("report", self.save(data), status=1), "trace.dat", cause)

    def test_a_format_that_crashes_the_library_shows_as_fields(self):
        whole = trace("v6.dat").read_bytes()
        start = whole.index(b"print fmt: ", whole.index(b"name: kmalloc\n"))
        size = whole.index(b"\n", start) - start
        crash = b'print fmt: "%s", REC->bytes_req / (REC->node - REC->node) ? "a" : "b"'.ljust(size)
        result = self.symvault("report", self.save(whole[:start] + crash + whole[start + size:]), status=None)
        self.assertIn(result.status, (0, 3))  # a later library may survive it
        self.assertEqual(len(result.lines), len(trace("v6.report").read_text().splitlines()))
        self.assertIn("vfs_read <-- ksys_read", result.stdout)
        if result.status:
            self.assertIn("libtraceevent failed on kmalloc", result.stderr)
            self.assertIn("bytes_req=416 bytes_alloc=512", result.stdout)

    def damage_at_random(self, rounds):
        choices = random.Random(rounds)
        for name in "v6.dat", "v7-none.dat", "v7-stack.dat":
            whole = trace(name).read_bytes()
            for _ in range(rounds):
                data = bytearray(whole)
                for _ in range(30):
                    data[-1 - choices.randrange(30_000)] = choices.randrange(256)
                self.assertIn(self.symvault("report", self.save(data), status=None).status, (0, 1, 3))

    def test_random_damage_never_crashes(self):
        self.damage_at_random(3)

    @soak_only
    def test_much_random_damage_never_crashes(self):
        self.damage_at_random(200)


class WithCapture(TraceCase):
    """The trace's events are from 188.1 s on ftrace's global clock, and the capture's clock is 100 s behind."""

    @classmethod
    def setUpClass(cls):
        whole = trace("v6.dat").read_bytes()
        core = b"".join(line for line in v6_table(whole).splitlines(True) if b"[" not in line)
        cls.core = core.replace(b" vfs_read\n", b" captured_read\n")
        events = cls.symvault("report", trace("v6.dat"), "--format", "jsonl").json
        reads = [event for event in events if event["text"].startswith("vfs_read <-- ")]
        cls.read_times = [int(event["time"].replace(".", "")) - 100 * SECOND for event in reads]
        cls.whole = cls.from_bpf = whole
        for caller in {int(event["stack"][1]["address"], 16) for event in reads}:
            cls.from_bpf = cls.from_bpf.replace(struct.pack("<Q", caller), struct.pack("<Q", BPF + 0x20))

    def capture(self, release=RELEASE, text=TEXT, start=88, bridged=True, programs=()):
        """`programs` are (name, from, until), at one address."""
        made = cf.MadeCapture(start * SECOND, {6: release, 15: 1})
        made.object(1, 3, None, {15: 0x1000000, 17: text, 18: "_text"}, symbols=self.core)
        made.map(cf.KERNEL_MAP, 0, 0, text, 0x1000000, 1, flags=1)
        for second in (start, start + 1) if bridged else ():
            made.event(cf.CLOCK, second * SECOND, values={4: 2, 5: (second + 100) * SECOND})
        for number, (name, loaded, unloaded) in enumerate(programs, 2):
            made.object(number, 5, name, {15: 0x100, 17: BPF})
            made.map(cf.KERNEL_MAP, loaded, 0, BPF, 0x100, number)
            made.event(cf.KERNEL_UNMAP, unloaded, values={4: BPF, 5: 0x100})
        made.flush((start + 1) * SECOND)
        return made.write(self.tmp / "capture.symv").name

    def evidence(self, *arguments):
        result = self.symvault("report", "--format", "jsonl", *arguments)
        return {location["evidence"] for event in result.json for location in event["stack"]
                if location.get("symbol") == "captured_read"}, result.stderr

    def callers(self, text):
        return re.findall(r"captured_read <-- (\S+)", text)

    def test_a_capture_that_does_not_fit_is_refused_naming_both(self):
        self.assertEqual(self.evidence(trace("v6.dat"), "--with", self.capture())[0], {"captured"})
        for changes, both in (({"release": "5.10.0"}, [RELEASE, "5.10.0"]),
                              ({"text": TEXT - 0x200000}, [f"{TEXT:#x}", f"{TEXT - 0x200000:#x}"]),
                              ({"start": 500}, ["88.1", "500.000"])):
            capture = self.capture(**changes)
            for command in ["report"], ["embed", "-o", "out.dat"]:
                result = self.symvault(*command, trace("v6.dat"), "--with", capture, status=1)
                self.assert_error(result, "v6.dat", capture, "--force", *both)
        self.assertFalse((self.tmp / "out.dat").exists())
        self.assertEqual(self.evidence(trace("v6.dat"), "--with", self.capture("5.10.0"), "--force")[0], {"forced"})

    def test_where_nothing_can_be_compared_the_evidence_is_given(self):
        capture = self.capture(release=0, bridged=False)
        evidence, message = self.evidence(self.save(without_table(self.whole)), "--with", capture)
        self.assertEqual(evidence, {"given"})
        self.assertIn("to compare with capture.symv", message)

    def test_a_program_that_had_gone_is_named_and_embedded(self):
        capture = self.capture(programs=[("bpf_prog_1_gone", 88 * SECOND, self.read_times[-1] + 1000)])
        expected = ["bpf_prog_1_gone"] * len(self.read_times)
        ours = self.symvault("report", self.save(self.from_bpf), "--with", capture).stdout
        self.assertEqual(self.callers(ours), expected)
        self.symvault("embed", "trace.dat", "-o", "out.dat", "--with", capture)
        self.assertEqual(self.callers(self.theirs("out.dat")), expected)

    def test_two_owners_are_told_apart_by_time_and_embedded_as_ambiguous(self):
        change = (self.read_times[1] + self.read_times[2]) // 2
        programs = [("bpf_prog_1_first", 88 * SECOND, change), ("bpf_prog_2_second", change + 1, 89 * SECOND)]
        capture, later = self.capture(programs=programs), len(self.read_times) - 2
        ours = self.symvault("report", self.save(self.from_bpf), "--with", capture).stdout
        self.assertEqual(self.callers(ours), ["bpf_prog_1_first"] * 2 + ["bpf_prog_2_second"] * later)

        message = self.symvault("embed", "trace.dat", "-o", "out.dat", "--with", capture).stderr
        self.assertRegex(message, f"{BPF:#x}.*bpf_prog_1_first and bpf_prog_2_second")
        self.assertEqual(set(self.callers(self.theirs("out.dat"))), {"symvault_ambiguous"})
        events = self.symvault("report", "out.dat", "--format", "jsonl").json
        self.assertEqual({location.get("reason") for event in events for location in event["stack"]
                          if location["address"] == f"{BPF + 0x20:#x}"}, {"ambiguous"})

        unbridged = self.symvault("report", "trace.dat", "--with", self.capture(bridged=False, programs=programs))
        self.assertEqual(set(self.callers(unbridged.stdout)), {f"{BPF + 0x20:#x}"})
        self.assertIn("clock-mismatch", unbridged.stderr)


class Embed(TraceCase):
    def test_trace_cmd_reads_the_same_events_with_the_new_names(self):
        paths = [*traces("public/files"), *traces("kernel/linux-6.1"), *traces("kernel/linux-6.12")]
        for number, path in enumerate(paths):
            with self.subTest(path=path):
                dumped = self.command("trace-cmd", "dump", "--kallsyms", path).stdout
                lines = re.findall(r"(?m)^([0-9a-f]{8,}) (\w) (.*)", dumped)
                if not any(int(address, 16) for address, _, _ in lines):
                    lines = [(f"{0xc0000000 + 0x100000 * index:x}", "T", name)
                             for index, name in enumerate(["_text", *"abcdefg", "_etext"])]
                if number % 2:  # a smaller table
                    lines = [line for line in lines if line[1] in "tTwW" and not line[2].startswith("__pfx_")]
                table = "".join(f"{address} {kind} {'' if name in LANDMARKS else 'New'}{name}\n"
                                for address, kind, name in lines)
                self.symvault("embed", path, "-o", "out.dat", "--kallsyms", self.save(table.encode(), "kallsyms"))
                self.assertTrue(table in self.command("trace-cmd", "dump", "--kallsyms", "out.dat").stdout)
                before, after = self.theirs(path), self.theirs("out.dat")
                self.assertEqual("New" in after, "trace_idle" not in path.name)
                self.assert_same(after.replace("New", ""), re.sub(r"0xc04[0-9a-f]{5}(?=: )", "d", before))
                self.assert_same(self.symvault("report", "out.dat").stdout, after)

    def test_it_repairs_zeroed_symbols_from_a_table_as_people_save_it(self):
        whole = trace("v6.dat").read_bytes()
        table = b"\xef\xbb\xbf# cat /proc/kallsyms\r\n" + v6_table(whole).replace(b"\n", b"\r\n")
        result = self.symvault("embed", "-", "-o", "-", "--kallsyms", self.save(table, "table"), input=zeroed(whole))
        self.assertIn("taken as given", result.stderr)
        self.assert_same(self.theirs(self.save(result.output)), trace("v6.report").read_text())

    def test_mistakes_harm_no_file(self):
        whole = trace("v6.dat").read_bytes()
        self.save(whole), self.save(b"earlier", "out.dat"), self.save(v6_table(whole), "right")
        self.save(v6_table(whole)[:500_000], "cut"), self.save(b"ffffffffb7f4e860 T vfs_read\n", "grepped")
        self.save(b"PERFILE2", "perf.data")
        other = shared_data("kernel/linux-6.12") / "sys/kallsyms"
        restricted = shared_data("kernel/linux-6.1") / "sys/kptr_restrict2/kallsyms"
        perf_data = shared_data("kernel/linux-6.1") / "perf/plain.data"
        for source, output, table, cause in (("trace.dat", "trace.dat", "right", "one of the inputs"),
                                             ("trace.dat", "perf.data", "right", "holds a recording"),
                                             ("trace.dat", "out.dat", "cut", "does not list _etext"),
                                             ("trace.dat", "out.dat", "grepped", "does not list _text"),
                                             ("trace.dat", "out.dat", other, f"{TEXT:#x}"),
                                             ("trace.dat", "out.dat", restricted, "kptr_restrict"),
                                             ("trace.dat", "out.dat", "absent", "absent"),
                                             (perf_data, "out.dat", "right", "not a trace.dat")):
            self.assert_error(self.symvault("embed", source, "-o", output, "--kallsyms", table, status=1), cause)
        self.symvault("embed", "trace.dat", "-o", "out.dat", status=2)
        self.assertEqual((self.tmp / "out.dat").read_bytes(), b"earlier")
        self.assertTrue((self.tmp / "trace.dat").read_bytes() == whole)
