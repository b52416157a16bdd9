"""Copies of a changing kernel's code, and source lines for the kernel, its modules and a real oops."""

import re
import shutil
from collections import Counter

from tests.guest import oops
from tests.guest.churn import HASH_MODULES, MODULES, churn_program
from tests.support import SOAK, Tally, compile_program, debian, needs_tools, run
from tests.support.guest import GuestCase, Scenario, each_kernel
from tests.support.kernel_files import PAGE, Core, addresses_by_name, read_kallsyms, read_modules, section_bytes

COPIES = 10 if SOAK else 2
SCRIPT = f"""
modprobe algif_hash
modprobe crc-itu-t
kernel_churn bpf --life 1000000 --stable 3 --prefix held >/tmp/held &
until grep -qs held_outer /tmp/held; do sleep 0.1; done
insmod /modules/wp512.ko

perf record -q --kcore -e cpu-clock -F 999 -o perf.data -- dd if=/dev/urandom of=/dev/null bs=1M count=8 2>/dev/null
started=$(cut -d. -f1 /proc/uptime)
step quiet symvault kcore -o quiet
# A module must outlive the reading of its symbols and code, however slow the machine is.
life=$(( ($(cut -d. -f1 /proc/uptime) - started + 1) * 2000 ))
step lookup symvault lookup --kernel --format jsonl wp512_init held_outer_function_0
step unprivileged su nobody -c 'symvault kcore -o /tmp/denied'
ls /tmp >tmp-listing
kcore_read $(grep ' _stext$' quiet/kallsyms | cut -c1-16) $(grep ' _etext$' quiet/kallsyms | cut -c1-16) >text
rmmod wp512

step record symvault record --kcore -F 199 -o capture.symv -- sh -c "
    kernel_churn bpf --run --life $life --count 1 --prefix gone &
    kernel_churn modules --run --life $life --count 1 wp512
    wait"
step snapshot symvault snapshot --kcore --thin -p $$ -o snapshot.symv

kernel_churn bpf --life 20 >/dev/null &
kernel_churn modules --life 400 {" ".join(HASH_MODULES)} >/dev/null &
churner=$!
for i in $(seq {COPIES}); do step copy$i symvault kcore -o copy$i; done
kill $churner
"""
# Nothing ends a lockdown, so this comes last.
LOCKDOWN_SCRIPT = """
mount -t securityfs securityfs /sys/kernel/security
echo confidentiality >/sys/kernel/security/lockdown
step lockdown symvault kcore -o locked
"""


def share_equal(a, b):
    """Of the bytes; pages are compared first, since nearly all are equal."""
    pages = [(a[at:at + PAGE], b[at:at + PAGE]) for at in range(0, len(a), PAGE)]
    return 1 - sum(x != y for p, q in pages if p != q for x, y in zip(p, q)) / len(a)


@each_kernel
@needs_tools("perf")
class KernelCode(GuestCase):
    @classmethod
    def scenario(cls):
        with_oops = cls.kernel == "6.1"
        return Scenario(SCRIPT + oops.SCRIPT * with_oops + LOCKDOWN_SCRIPT, modules=[*MODULES, "crc-itu-t"],
                        programs=[churn_program(), compile_program("kcore_read.c"), "perf"],
                        files={"/trapping.ko": oops.trapping_module()} if with_oops else {}, timeout=900)

    def module_text(self, name):
        packed = next(debian.kernel_modules(self.kernel).rglob(name.replace("_", "[-_]") + ".ko*"))
        plain = self.tmp / f"{name}.ko"
        plain.write_bytes(run("xz", "-dcf", packed).output)
        return section_bytes(plain, ".text")[1]

    def assert_consistent(self, folder):
        core, symbols = Core(folder / "kcore"), read_kallsyms(folder / "kallsyms")
        modules = read_modules(folder / "modules")
        owners = {symbol.owner for symbol in symbols} - {"", "bpf"}
        self.assertEqual({owner for owner in owners if not owner.startswith("__builtin__")}, set(modules))
        self.assertLessEqual({"algif_hash", "crc_itu_t"}, set(modules))
        for name, base in modules.items():
            linked = self.module_text(name)
            # Relocations, and the calls and returns that the kernel patches, differ. Of another module most would.
            self.assertGreater(share_equal(linked, core.read(base, len(linked))), 0.7, name)
        for symbol in symbols:
            if symbol.owner == "bpf":
                self.assertNotIn(core.read(symbol.address, 4), (None, bytes(4), b"\xcc" * 4), symbol)
        text = (self.guest.out / "text").read_bytes()
        stext = next(symbol.address for symbol in symbols if symbol.name == "_stext")
        self.assertGreater(share_equal(text, core.read(stext, len(text))), 0.9999)

    def test_every_copy_under_churn_succeeds_and_agrees_with_itself(self):
        for number in range(1, COPIES + 1):
            with self.subTest(copy=number):
                self.guest.step(f"copy{number}")
                self.assert_consistent(self.guest.out / f"copy{number}")

    def test_copy_is_no_larger_than_perfs(self):
        self.guest.step("quiet")
        self.assertLessEqual((self.guest.out / "quiet/kcore").stat().st_size,
                             (self.guest.out / "perf.data/kcore_dir/kcore").stat().st_size)

    def test_perf_prints_instructions_from_our_folder(self):
        shutil.copytree(self.guest.out / "perf.data", self.tmp / "perf.data")
        script = ("perf", "script", "-G", "-F", "ip,sym,insn")
        theirs = self.command(*script).lines
        shutil.rmtree(self.tmp / "perf.data/kcore_dir")
        shutil.copytree(self.guest.out / "quiet", self.tmp / "perf.data/kcore_dir")
        ours = [line for line in self.command(*script).lines if line.lstrip().startswith("ffff")]
        self.assertGreater(len(ours), 10)
        self.assertEqual([line for line in ours if not re.search(r"insn:( [0-9a-f]{2})+", line)], [])
        self.assertGreater(len(set(ours) & set(theirs)), 0.9 * len(set(ours)))

    def test_perfs_folder_is_read_and_compacted(self):
        self.symvault("kcore", "--from", self.guest.out / "perf.data/kcore_dir", "-o", "compact")
        self.assert_consistent(self.tmp / "compact")

    def test_note_has_the_build_id_and_the_slide(self):
        notes = (self.guest.out / "quiet/kcore").read_bytes()[:PAGE]
        slide = addresses_by_name(self.guest.out / "quiet/kallsyms")["_text"] - 0xffffffff81000000
        self.assertIn(b"KERNELOFFSET=%x\n" % slide, notes)
        listed = self.command("perf", "buildid-list", "-i", self.guest.out / "perf.data").stdout
        self.assertIn(re.search(r"(\w{40}) \[kernel.kallsyms\]", listed)[1],
                      run("readelf", "-n", self.guest.out / "quiet/kcore").stdout)

    def test_capture_keeps_the_code_of_a_module_and_a_program_that_went(self):
        self.guest.step("record")
        self.symvault("kcore", "--with", self.guest.out / "capture.symv", "-o", "folder")
        self.assertIn("wp512", read_modules(self.tmp / "folder/modules"))
        self.assertIn("_gone_outer_function_0\t[bpf]", (self.tmp / "folder/kallsyms").read_text())
        self.assert_consistent(self.tmp / "folder")

    def annotate_hottest(self, label):
        """Gives its symbol and its instructions."""
        self.guest.step("record")
        capture = self.guest.out / "capture.symv"
        leaves = [sample["stack"][0] for sample in self.symvault("report", capture, "--format", "jsonl").json
                  if sample["stack"] and sample["stack"][0].get("object") == label]
        [(symbol, count)] = Counter(leaf["symbol"] for leaf in leaves).most_common(1)
        self.assertGreater(count, 10)
        rows = self.symvault("annotate", capture, symbol, "--no-inlines", "--format", "jsonl").json
        self.assertEqual({row["symbol_offset"]: row["samples"] for row in rows if row["samples"]},
                         Counter(leaf["symbol_offset"] for leaf in leaves if leaf["symbol"] == symbol))
        return symbol, rows

    def assert_starts_as_objdumps(self, rows, *arguments):
        listing = self.command("objdump", "--no-show-raw-insn", *arguments).stdout
        starts = [int(address, 16) for address in re.findall(r"^ *([0-9a-f]+):\t", listing, re.M)]
        self.assertGreater(len(starts), 5)
        self.assertEqual([row["symbol_offset"] for row in rows][:len(starts) - 8],
                         [start - starts[0] for start in starts][:-8])

    def test_a_module_that_went_is_annotated(self):
        symbol, rows = self.annotate_hottest("[wp512]")
        self.module_text("wp512")
        # The kernel has patched the function's return, so the last few differ.
        self.assert_starts_as_objdumps(rows, f"--disassemble={symbol}", "wp512.ko")

    def test_a_program_that_went_is_annotated_with_its_lines(self):
        symbol, rows = self.annotate_hottest("[bpf]")
        self.assertIn("_gone_", symbol)
        (self.tmp / "code").write_bytes(bytes.fromhex("".join(row["bytes"] for row in rows)))
        self.assert_starts_as_objdumps(rows, "-D", "-b", "binary", "-m", "i386:x86-64", "code")
        self.assertIn("push %rbp", [row["instruction"] for row in rows])
        self.assertTrue(all(row["line"] and row["file"].endswith(".bpf.c") for row in rows if row["samples"]))

    def test_snapshot_keeps_the_code(self):
        self.guest.step("snapshot")
        self.symvault("kcore", "--with", self.guest.out / "snapshot.symv", "-o", "folder")
        self.assert_consistent(self.tmp / "folder")

    def test_under_lockdown_the_message_has_the_cause(self):
        self.assert_error(self.guest.step("lockdown", status=1), "/proc/kcore", "lockdown")
        self.assertFalse((self.guest.out / "locked").exists())

    def test_without_privilege_the_message_has_the_remedy(self):
        self.assert_error(self.guest.step("unprivileged", status=1), "/proc/kcore", "CAP_SYS_RAWIO", "lockdown")
        self.assertNotIn("denied", self.guest.text("tmp-listing"))

    def test_live_lookup_has_modules_and_bpf_lines(self):
        module, program = self.guest.step("lookup").json
        self.assertEqual(int(module["address"], 16), addresses_by_name(self.guest.out / "quiet/kallsyms")["wp512_init"])
        self.assertEqual((module["object"], program["object"]), ("[wp512]", "[bpf]"))
        self.assertGreater(program["line"], 0)

    def only_with_debug_files(self):
        if self.kernel != "6.1":
            self.skipTest("only the debug files of 6.1 are fetched")

    def llvm_chains(self, file, addresses):
        answers = self.command("llvm-symbolizer-19", "--output-style=JSON", "-e", file,
                               input="".join(f"{address:#x}\n" for address in addresses)).json
        return [[(frame["FileName"].rsplit("/")[-1], frame["Line"]) for frame in answer["Symbol"]]
                for answer in answers]

    @needs_tools("llvm-symbolizer-19")
    def test_recorded_frames_have_the_lines_of_the_unslid_addresses(self):
        self.only_with_debug_files()
        samples = self.symvault("report", self.guest.out / "capture.symv", "--format", "jsonl",
                                "--debug-dir", debian.kernel_debug_dir()).json
        slide = addresses_by_name(self.guest.out / "quiet/kallsyms")["_text"] - 0xffffffff81000000
        # Every code section of a module's file starts at zero, so only its .text can be asked for by address.
        text_size = len(self.module_text("wp512"))
        for label, file in (("[kernel]", oops.debug_file()), ("[wp512]", oops.debug_file("wp512"))):
            found = {}
            for sample in samples:
                for depth, place in enumerate(sample["stack"]):
                    if place.get("object") != label or place.get("symbol", "").startswith(("asm_", "__pfx")):
                        continue
                    stopped = depth == 0 or sample["stack"][depth - 1].get("symbol", "").startswith("asm_")
                    linked = int(place["address"], 16) - slide if label == "[kernel]" else int(place["offset"], 16)
                    if label == "[kernel]" or PAGE // 16 < linked < text_size:
                        found[linked - (not stopped)] = place["frames"]
            tally = Tally()
            for frames, chain in zip(found.values(), self.llvm_chains(file, found)):
                ours = [(frame["file"].rsplit("/")[-1], frame.get("line", 0)) for frame in frames if "file" in frame]
                if chain[0][0]:
                    tally.add(repr(ours) if ours else None, repr(chain))
            with self.subTest(object=label):
                self.assert_tally(tally, right=1, at_least=4)

    def test_oops_has_the_lines_that_faddr2line_gives(self):
        self.only_with_debug_files()
        result = self.symvault("log", "--debug-dir", debian.kernel_debug_dir(), self.guest.out / "oops.log")
        self.assertEqual([line.split("  # ")[0] for line in result.lines], self.guest.text("oops.log").splitlines())
        self.assertRegex(result.stdout, rf"RIP: .*\[{oops.MODULE}\]  # .* at lib/{oops.MODULE}\.c:\d+")
        tally = oops.compare_with_faddr2line(result.lines)
        self.assert_tally(tally, right=1, at_least=5)
