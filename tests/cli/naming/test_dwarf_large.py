"""Debian's libc, kernel and Ceph, and a Rust program, against llvm-symbolizer."""

from tests.support import SOAK, TestCase, debian, needs_tools, soak_only
from tests.support.symbolizers import (LLVM_SYMBOLIZER, address_lines, disagreements, functions, libc_debug_file,
                                       parse_chains, random_addresses, rust_program)


@needs_tools(LLVM_SYMBOLIZER)
class Agreement(TestCase):
    def assert_agrees(self, path, count):
        symbols = functions(path)
        addresses = random_addresses(symbols, count)
        result = self.symvault("addr2line", "-afi", "-e", path, input=address_lines(addresses))
        ours = parse_chains(result.stdout)
        self.assertEqual(result.stderr, "")
        self.assertGreater(sum(len(chain) > 1 for chain in ours), count / 20)
        found = disagreements(path, symbols, addresses, ours)
        self.assertEqual([answer for answer in found if answer.kind == "other"][:3], [])
        self.assertLessEqual(len(found), count / 1000, found[:3])

    def test_libc(self):
        self.assert_agrees(libc_debug_file(), 100_000 if SOAK else 20_000)

    def test_vmlinux(self):
        try:
            vmlinux = debian.vmlinux()
        except debian.Unavailable as reason:
            self.skipTest(str(reason))
        self.assert_agrees(vmlinux, 100_000 if SOAK else 20_000)

    @soak_only
    def test_libceph_common(self):
        try:
            debug_files = debian.unpacked("librados2-dbg").rglob("*.debug")
        except debian.Unavailable as reason:
            self.skipTest(str(reason))
        self.assert_agrees(max(debug_files, key=lambda path: path.stat().st_size), 100_000)

    @needs_tools("rustc")
    def test_rust(self):
        self.assert_agrees(rust_program(), 100_000 if SOAK else 20_000)
