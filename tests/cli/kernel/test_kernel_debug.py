"""Lines for kernel and module addresses, from debug files that are found and checked."""

import gzip
import lzma
import shutil

from tests.support import TestCase, build_id, debian, needs_tools, run, shared_data, small_kernel
from tests.support.small_kernel import MODULE_SECTIONS, RELEASE, SLIDE, line_of, x86_64_only


@x86_64_only
class SmallKernel(TestCase):
    def setUp(self):
        self.vmlinux = small_kernel.vmlinux()
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux))
        (start, _), = small_kernel.functions(self.vmlinux, "queue_push")
        self.linked = start + small_kernel.return_offset(self.vmlinux, "queue_push") - 1

    def resolve(self, address, *options):
        self.result = self.symvault("resolve", "--format", "jsonl", *options, f"{address:x}")
        return self.result.json[0]

    def assert_chain(self, place):
        self.assertEqual([(frame["function"], frame.get("line")) for frame in place["frames"]],
                         [("queue_grow", line_of("kernel/core.c", "inlined-call")),
                          ("queue_push", line_of("kernel/core.c", "outer-call"))])

    def test_vmlinux_alone_is_at_its_linked_addresses(self):
        self.assert_chain(self.resolve(self.linked, "--vmlinux", self.vmlinux))

    def test_slide_comes_from_whichever_anchor_kallsyms_has(self):
        table = (self.tmp / "kallsyms").read_text().splitlines(keepends=True)
        for dropped in (" _text\n", " _stext\n", "nothing"):
            (self.tmp / "part").write_text("".join(line for line in table if not line.endswith(dropped)))
            with self.subTest(dropped=dropped):
                self.assert_chain(self.resolve(self.linked + SLIDE, "--kallsyms", "part", "--vmlinux", self.vmlinux))

    def test_vmlinux_of_another_build_leaves_the_names_of_kallsyms(self):
        sources = ("--kallsyms", "kallsyms", "--vmlinux", small_kernel.vmlinux(other_build=True))
        self.assertEqual(self.resolve(self.linked + SLIDE, *sources)["frames"], [{"function": "queue_push"}])
        self.assert_error(self.result, "another build", "--force")
        self.assertEqual(self.resolve(self.linked + SLIDE, *sources, "--force")["evidence"], "forced")

    def test_boot_image_or_module_as_vmlinux_says_which_file_is_needed(self):
        (self.tmp / "vmlinuz").write_bytes(b"MZ".ljust(0x202, b"\0") + b"HdrS" + bytes(4096))
        (self.tmp / "Image.gz").write_bytes(gzip.compress(bytes(4096)))
        for file in ("vmlinuz", "Image.gz", small_kernel.module()):
            with self.subTest(file=file):
                self.assert_error(self.symvault("resolve", "--vmlinux", file, "1", status=1), file, "vmlinux")

    def module_lines(self):
        sources = ("--kallsyms", "kallsyms", "--vmlinux", self.vmlinux, "--debug-dir", "debug")
        return [self.resolve(address + 1, *sources)["frames"][0].get("line") for address in MODULE_SECTIONS.values()]

    @needs_tools("zstd")
    def test_module_is_found_by_name_and_placed_section_by_section(self):
        folder = self.tmp / f"debug/lib/modules/{RELEASE}/kernel/net"
        folder.mkdir(parents=True)
        plain = small_kernel.module().read_bytes()
        run("objcopy", "--only-keep-debug", "--compress-debug-sections", small_kernel.module(), self.tmp / "separate")
        forms = {".ko": plain, ".ko.gz": gzip.compress(plain), ".ko.xz": lzma.compress(plain),
                 ".ko.zst": run("zstd", input=plain).output, ".ko.debug": (self.tmp / "separate").read_bytes()}
        for suffix, content in forms.items():
            with self.subTest(suffix):
                (folder / f"net-drv{suffix}").write_bytes(content)
                self.assertEqual(self.module_lines(), [line_of("kernel/module.c", word) for word in ("poll", "fail")])
                (folder / f"net-drv{suffix}").unlink()

    def test_module_file_whose_functions_differ_is_left_unused(self):
        (self.tmp / "debug").mkdir()
        run("objcopy", "--redefine-sym", "netdrv_fail=netdrv_new", small_kernel.module(), self.tmp / "debug/net-drv.ko")
        self.assertEqual(self.module_lines(), [None, None])


class Recordings(TestCase):
    """What a perf.data's kernel is named from."""

    def setUp(self):
        self.data = shared_data("kernel/linux-6.1")
        self.kallsyms = self.data / "sys/kallsyms"

    def kernel_places(self, *options, recording="plain"):
        self.result = self.symvault("report", self.data / f"perf/{recording}.data", "--format", "jsonl", *options)
        places = [sample["stack"][0] for sample in self.result.json]
        return [place for place in places if place.get("object") in ("[kernel]", "[wp512]")]

    def names(self, *options, **more):
        return [place.get("symbol") for place in self.kernel_places(*options, **more)]

    def test_without_a_table_of_its_kernel_there_are_no_names(self):
        self.assertEqual(set(self.names()), {None})

    def test_table_of_another_boot_is_moved_to_the_recorded_anchor(self):
        expected = self.names("--kallsyms", self.kallsyms)
        self.assertNotIn(None, expected)
        lines = self.kallsyms.read_text().splitlines(keepends=True)
        (self.tmp / "moved").write_text("".join(
            f"{int(line[:16], 16) - 0x2200000:x}{line[16:]}" if line[0] == "f" else line for line in lines))
        self.assertEqual(self.names("--kallsyms", "moved"), expected)
        in_module = [place for place in self.kernel_places("--kallsyms", "moved", recording="module")
                     if place["object"] == "[wp512]"]
        self.assertEqual({place.get("symbol") for place in in_module}, {None})

    def test_table_of_another_kernel_is_refused(self):
        places = self.kernel_places("--kallsyms", shared_data("kernel/linux-6.12") / "sys/kallsyms")
        self.assertEqual({place.get("reason") for place in places}, {"id-mismatch"})

    def recorded_id(self):
        listed = (self.data / "perf/plain.buildids").read_text().splitlines()
        return next(line.split()[0] for line in listed if "kallsyms" in line)

    def test_table_in_perfs_cache_is_found_by_build_id(self):
        folder = self.tmp / "home/.debug/[kernel.kallsyms]" / self.recorded_id()
        folder.mkdir(parents=True)
        shutil.copy(self.kallsyms, folder)
        samples = self.symvault("report", self.data / "perf/plain.data", "--format", "jsonl",
                                env={"HOME": self.tmp / "home"}).json
        places = [sample["stack"][0] for sample in samples if sample["stack"][0].get("object") == "[kernel]"]
        self.assertEqual({place.get("evidence") for place in places}, {"build-id"})

    @x86_64_only
    def test_vmlinux_of_another_build_is_refused_with_both_ids(self):
        places = self.kernel_places("--vmlinux", small_kernel.vmlinux())
        self.assertEqual({place.get("reason") for place in places}, {"id-mismatch"})
        self.assertIn(self.recorded_id(), self.result.stderr)
        self.assertIn(build_id(small_kernel.vmlinux()), self.result.stderr)
        self.assertNotIn(None, self.names("--vmlinux", small_kernel.vmlinux(), "--kallsyms", self.kallsyms))

    @x86_64_only
    def test_vmlinux_without_an_id_must_be_of_the_recorded_release(self):
        run("objcopy", "--remove-section", ".note.gnu.build-id", small_kernel.vmlinux(), self.tmp / "vmlinux")
        self.assertEqual({place.get("reason") for place in self.kernel_places("--vmlinux", "vmlinux")}, {"id-mismatch"})
        self.assertRegex(self.result.stderr, rf"{RELEASE}, but the recording is from 6\.1\.0-\d+-cloud")

    def test_debians_debug_files_name_the_kernel_alone_and_a_module_with_kallsyms(self):
        try:
            if build_id(debian.vmlinux()) != self.recorded_id():
                self.skipTest("Debian's kernel is no longer the recorded one")
        except debian.Unavailable as error:
            self.skipTest(str(error))

        def have_lines(*options):
            places = self.kernel_places("--debug-dir", debian.kernel_debug_dir(), *options, recording="module")
            return {(place["object"], any("line" in frame for frame in place["frames"])) for place in places}

        # The recording has no build ID for the module, so only kallsyms can vouch for its file.
        self.assertEqual(have_lines(), {("[kernel]", True), ("[wp512]", False)})
        self.assertEqual(have_lines("--kallsyms", self.kallsyms), {("[kernel]", True), ("[wp512]", True)})
