"""Saved kallsyms and modules files, as people really have them."""

import bisect
import gzip
import random
from collections import defaultdict

from tests.support import Tally, TestCase, shared_data
from tests.support.kernel_files import PAGE, addresses_by_name, read_kallsyms

TEXT = 0xffffffff81000000
MODULE = 0xffffffffc0100000
BPF = 0xffffffffc0200100
CLEAN = f"""\
0000000000000000 A fixed_percpu_data
0000000000001000 A cpu_debug_store
{TEXT:x} T _text
{TEXT:x} T _stext
{TEXT:x} T startup_64
{TEXT + 0x100:x} t foo_info
{TEXT + 0x200:x} T foo
{TEXT + 0x300:x} t helper.isra.49
{TEXT + 0x400:x} T _etext
{TEXT + 0x1000:x} D some_table
{TEXT + 0x2000:x} B _end
{MODULE + 0x80:x} t drv_exit\t[drv]
{MODULE:x} t drv_poll\t[drv]
{MODULE + 0x1000:x} d __this_module\t[drv]
{BPF:x} t bpf_prog_0123456789abcdef_filter\t[bpf]
ffffffffc0300000 t kprobe_insn_page\t[__builtin__kprobes]
"""
NAMES = {
    TEXT: "startup_64", TEXT + 0x1ff: "foo_info", TEXT + 0x200: "foo", TEXT + 0x3ff: "helper.isra.49",
    MODULE + 0x7f: "drv_poll", MODULE + 0x90: "drv_exit", BPF + 8: "bpf_prog_0123456789abcdef_filter",
    0x1000: None, TEXT - 1: None, TEXT + 0x400: None, TEXT + 0x410: None, TEXT + 0x1008: None, TEXT + 0x3000: None,
    MODULE + 0x1008: None, MODULE + 0x8000: None, BPF - 1: None, BPF + PAGE: None,
}


class KallsymsFiles(TestCase):
    def resolve(self, table, addresses, *options):
        (self.tmp / "kallsyms").write_bytes(table.encode() if isinstance(table, str) else table)
        return self.symvault("resolve", "--kallsyms", "kallsyms", "--format", "jsonl", *options,
                             *(f"{address:x}" for address in addresses))

    def assert_names(self, table, expected, *options):
        result = self.resolve(table, expected, *options)
        self.assertEqual([place.get("symbol") for place in result.json], list(expected.values()))
        self.assertEqual(result.stderr, "")

    def test_symbols_end_with_their_owner(self):
        self.assert_names(CLEAN, NAMES)

    def test_one_address_gets_the_answer_that_many_get(self):
        together = self.resolve(CLEAN, NAMES).json
        self.assertEqual([self.resolve(CLEAN, [address]).json[0] for address in NAMES], together)

    def test_one_address_among_many_aliases_and_mapping_symbols(self):
        chance = random.Random(3)
        starts = range(TEXT, TEXT + 0x400, 0x20)
        lines = [f"{start:x} t {chance.choice(['f', 'f', '$d'])}_{start:x}_{number}\n"
                 for start in starts for number in chance.sample(range(9), chance.randrange(1, 9))]
        table = f"{TEXT:x} T _text\n{''.join(lines)}{starts.stop:x} T _etext\n"
        addresses = [start + chance.choice([0, 0x1f]) for start in starts]
        self.assertEqual([self.resolve(table, [address]).json[0] for address in addresses],
                         self.resolve(table, addresses).json)

    def test_only_the_core_is_more_than_a_snapshot(self):
        places = self.resolve(CLEAN, [TEXT, MODULE, BPF]).json
        self.assertEqual([(place["object"], place["evidence"]) for place in places],
                         [("[kernel]", "given"), ("[drv]", "snapshot"), ("[bpf]", "snapshot")])
        self.assert_names(CLEAN, {TEXT: "startup_64", MODULE: None, BPF: None}, "--strict")

    def test_saved_and_pasted_forms_read_like_the_clean_file(self):
        lines = CLEAN.splitlines(keepends=True)
        forms = {
            "CRLF": CLEAN.replace("\n", "\r\n"),
            "doubled CR": CLEAN.replace("\n", "\r\r\n"),
            "lone CR": CLEAN.replace("\n", "\r"),
            "spaces for the tab": CLEAN.replace("\t", "    "),
            "byte-order mark": "\ufeff" + "".join(lines[2:]),
            "UTF-16": CLEAN.encode("utf-16"),
            "prompts": "root@host:~# cat /proc/kallsyms\n" + CLEAN + "root@host:~# ",
            "indented": "".join("    " + line for line in lines),
            "upper case": "".join(line[:16].upper() + line[16:] for line in lines),
            "no last newline": CLEAN[:-1],
            "reversed": "".join(reversed(lines)),
            "shuffled": "".join(random.Random(1).sample(lines, len(lines))),
            **{f"last line cut by {count}": CLEAN[:-count] for count in (2, 21, 25, 39, 41, 50)},
        }
        for name, table in forms.items():
            with self.subTest(name):
                self.assert_names(table, NAMES)

    def test_cut_name_is_never_printed_and_still_ends_its_neighbour(self):
        table = CLEAN[:CLEAN.index(f"{BPF:x}")] + f"{MODULE + 0x40:x} t drv_rec"
        self.assert_names(table, {MODULE + 0x3f: "drv_poll", MODULE + 0x48: None})

    def test_longest_name_nul_type_and_short_addresses(self):
        long_name = "x" * 511
        self.assert_names(f"c0008000 T _text\nc0008100 t {long_name}\nc0008200 T _etext\nbf000000 \0 probe\t[spi]\n",
                          {0xc0008110: long_name, 0xbf000010: "probe", 0xc0008200: None})

    def test_mapping_symbols_and_prefixes_leave_a_function_its_range(self):
        extra = [(0x210, "t $x"), (0x220, "t $d"), (0x230, "t .Ltmp4"), (0x240, "A __crc_foo"), (0x1f0, "T __pfx_foo"),
                 (0x2f0, "t __cfi_helper.isra.49"), (0x200, "T $x")]
        table = CLEAN + "".join(f"{TEXT + offset:x} {rest}\n" for offset, rest in extra)
        self.assert_names(table, {TEXT + offset: "foo" for offset in (0x200, 0x214, 0x224, 0x234, 0x244, 0x2ef)}
                          | {TEXT + 0x300: "helper.isra.49"})

    def test_etext_of_any_type_ends_the_text(self):
        for type in "ARD":
            with self.subTest(type):
                self.assert_names(CLEAN.replace("T _etext", f"{type} _etext"), NAMES)

    def test_aliases_are_picked_in_a_fixed_order(self):
        aliases = [f"{TEXT + 0x280:x} {rest}\n" for rest in ("t local", "W weak", "T __global", "T global")]
        for order in (aliases, aliases[::-1]):
            place, = self.resolve(CLEAN + "".join(order), [TEXT + 0x284]).json
            self.assertEqual((place["symbol"], sorted(place["aliases"])), ("global", ["__global", "local", "weak"]))

    def test_zeroed_table_is_restricted_with_the_remedy(self):
        result = self.resolve("".join("0" * 16 + line[16:] for line in CLEAN.splitlines(keepends=True)), [TEXT, MODULE])
        self.assertEqual([place["reason"] for place in result.json], ["restricted"] * 2)
        self.assertEqual([place for place in result.json if "offset" in place], [])
        self.assert_error(result, "kallsyms", "kptr_restrict", "root")

    def test_modules_with_a_zero_base_a_dash_or_a_plt(self):
        for line in ("drv 8192 0 - Live 0x0000000000000000", f"drv 8192 - - Live {MODULE:#x} (OE)"):
            (self.tmp / "modules").write_text(line + "\r\n")
            self.assert_names(CLEAN, NAMES, "--modules", "modules")
        self.assert_names(CLEAN.replace(f"{MODULE:x} t", f"{MODULE + 0x40:x} t"),
                          {MODULE + 0x20: None, MODULE + 0x40: "drv_poll"}, "--modules", "modules")

    def test_last_function_of_a_module_may_cross_a_page_only_if_the_module_is_one_block(self):
        table = CLEAN.replace(f"{MODULE + 0x1000:x} d", f"{MODULE + 0x2040:x} d")
        (self.tmp / "modules").write_text(f"drv 12288 0 - Live {MODULE:#x}\n")
        self.assert_names(table, {MODULE + 0x1800: "drv_exit", MODULE + 0x2000: None}, "--modules", "modules")
        self.assert_names(table + f"{MODULE + 0x4000:x} r notes\t[drv]\n", {MODULE + 0x1800: None}, "--modules",
                          "modules")

    def test_saved_and_pasted_lists_of_modules(self):
        table = CLEAN.replace(f"{MODULE + 0x1000:x} d", f"{MODULE + 0x2040:x} d")
        line = f"drv 12288 0 - Live {MODULE:#x}\n"
        forms = ["\ufeff" + line, "$ cat /proc/modules\r\r" + line.replace("\n", "\r"), " " + line.replace(" ", " \t"),
                 line[:-1], line.replace(f"{MODULE:x}", f"{MODULE:X}")]
        for content in [line.encode("utf-16"), *map(str.encode, forms)]:
            (self.tmp / "modules").write_bytes(content)
            self.assert_names(table, {MODULE + 0x1800: "drv_exit"}, "--modules", "modules")

    def test_list_of_modules_from_another_boot_is_reported(self):
        for line in (f"drv 8192 0 - Live {MODULE + 0x50000:#x}\n", f"DRV 8192 0 - Live {MODULE:#x}\n"):
            (self.tmp / "modules").write_text(line)
            result = self.resolve(CLEAN, [MODULE + 0x50004], "--modules", "modules")
            self.assertEqual(result.json[0]["frames"], [])
            self.assert_error(result, "modules", "another boot")

    def test_freed_init_function_of_a_module_does_not_take_anothers_address(self):
        table = CLEAN + f"{MODULE - 0x100000:x} t a\t[old]\n{MODULE - 0xfff00:x} t b\t[old]\n"
        self.assert_names(table + f"{MODULE + 0x10:x} t old_init\t[old]\n", NAMES)

    def test_two_owners_of_one_address_are_ambiguous(self):
        table = CLEAN + f"{MODULE:x} t other_poll\t[other]\n{BPF:x} t bpf_prog_fedcba9876543210_late\t[bpf]\n"
        self.assertEqual([place.get("reason") for place in self.resolve(table, [MODULE + 4, BPF + 4]).json],
                         ["ambiguous"] * 2)

    def test_an_excerpt_needs_force(self):
        (self.tmp / "excerpt").write_text(f"{TEXT + 0x100:x} t foo_info\n{TEXT + 0x300:x} t helper.isra.49\n")
        arguments = ["resolve", "--kallsyms", "excerpt", "--format", "jsonl", f"{TEXT + 0x200:x}"]
        self.assert_error(self.symvault(*arguments, status=1), "excerpt", "part of a table", "--force")
        self.assertEqual(self.symvault(*arguments, "--force").json[0]["evidence"], "forced")

    def test_a_table_that_is_cut_in_the_core_says_so(self):
        result = self.resolve(CLEAN[:CLEAN.index("helper")], [TEXT + 0x110, TEXT + 0x310])
        self.assertEqual([place.get("symbol") for place in result.json], ["foo_info", None])
        self.assert_error(result, "kallsyms", "cut")

    def test_tables_that_are_joined_or_compressed(self):
        two_boots = CLEAN + CLEAN.replace("ffffffff81", "ffffffff95")
        for content, cause in (two_boots.encode(), "two boots"), (gzip.compress(CLEAN.encode()), "compressed"):
            (self.tmp / "table").write_bytes(content)
            self.assert_error(self.symvault("resolve", "--kallsyms", "table", "1", status=1), "table", cause)

    def test_files_that_are_no_tables(self):
        notice = "ffffffffffffffff B The real System.map is in the linux-image-<version>-dbg package\n"
        for text, word in ((notice, "-dbg"), ("", "empty"), ("hello\n", "ADDRESS TYPE NAME")):
            (self.tmp / "System.map").write_text(text)
            self.assert_error(self.symvault("resolve", "--kallsyms", "System.map", "1", status=1), "System.map", word)
        self.assert_error(self.symvault("resolve", "--kallsyms", "missing", "1", status=1), "missing")
        (self.tmp / "kallsyms").write_text(CLEAN)
        self.assert_error(self.symvault("resolve", "--kallsyms", "kallsyms", "--modules", "kallsyms", "1", status=1),
                          "/proc/modules")


class RealTables(TestCase):
    def test_random_addresses_in_text_and_modules(self):
        tables = [shared_data(f"kernel/linux-{series}") / "sys/kallsyms" for series in ("4.19", "6.1", "6.12")]
        for path in [*tables, shared_data("public/files") / "kallsyms/blazesym.kallsyms"]:
            names = defaultdict(list)
            marks = addresses_by_name(path)
            for symbol in read_kallsyms(path):
                in_text = symbol.owner or marks["_stext"] <= symbol.address < marks["_etext"]
                if in_text and symbol.type in "tTwW" and not symbol.name.startswith(("$", ".L")):
                    names[symbol.address].append(symbol.name)
            starts = sorted(names)
            chosen = random.Random(2).sample(starts, 2000) + [start for start in starts if start > marks["_etext"]]
            addresses = [start + 1 for start in chosen]
            places = self.symvault("resolve", "--kallsyms", path, "--format", "jsonl",
                                   input="".join(f"{address:x}\n" for address in addresses)).json
            tally = Tally()
            for address, place in zip(addresses, places, strict=True):
                tally.add(place.get("symbol"), *names[starts[bisect.bisect_right(starts, address) - 1]])
            with self.subTest(path=path):
                self.assert_tally(tally, right=0.995, at_least=2000)

    def test_guard_page_inside_base_plus_size_has_no_name(self):
        sys = shared_data("kernel/linux-6.12") / "sys"
        base = addresses_by_name(sys / "kallsyms")["__pfx_kmp_get_pattern"]
        place, = self.symvault("resolve", "--kallsyms", sys / "kallsyms", "--modules", sys / "modules",
                               "--format", "jsonl", f"{base + PAGE + 8:x}").json
        self.assertEqual(place["frames"], [])

    def kernel_names(self, recording, table):
        result = self.symvault("report", recording, "--kallsyms", table, "--format", "jsonl")
        names = {place["symbol"] for sample in result.json for place in sample["stack"]
                 if place.get("object") == "[kernel]" and "symbol" in place}
        return names, result.stderr

    def test_a_smaller_kernels_table_or_a_cut_one_is_not_moved_onto_a_recording(self):
        old, middle, new = (shared_data(f"kernel/linux-{series}") for series in ("4.19", "6.1", "6.12"))
        (self.tmp / "cut").write_bytes((new / "sys/kallsyms").read_bytes()[:100000])
        for folder, table, cause in ((middle, old / "sys/kallsyms", "another kernel"),
                                     (new, old / "vmlinux/System.map", "another kernel"), (old, "cut", "_etext")):
            names, message = self.kernel_names(folder / "perf/callchain.data", table)
            self.assertEqual(names, set())
            self.assertIn(cause, message)
        self.assertEqual(self.kernel_names(old / "perf/callchain.data", old / "vmlinux/System.map")[0],
                         self.kernel_names(old / "perf/callchain.data", old / "sys/kallsyms")[0])

    def test_moving_a_table_that_cannot_be_compared_comes_with_a_warning(self):
        files = shared_data("public/files")
        recording = files / "perf/quipper.branch-4.14.data"
        _, message = self.kernel_names(recording, shared_data("kernel/linux-4.19") / "sys/kallsyms")
        self.assertIn("nothing shows", message)
        self.assertEqual(self.kernel_names(recording, files / "kallsyms/blazesym.kallsyms")[0], set())
