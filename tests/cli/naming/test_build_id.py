"""build-id for files and processes. The kernel, --watch and doctor are tested in a guest."""

import os
import shutil

from tests.support import TestCase, build_id, compile_program


def subject(style):
    return compile_program("identity_subject.c", flags=["-O1", f"-Wl,--build-id={style}"])


class BuildId(TestCase):
    def identify(self, *arguments):
        return self.symvault("build-id", "--format", "jsonl", *arguments).json

    def running(self, program):
        path = shutil.copy(program, self.tmp / "app")
        return path, int(self.start(path, "wait").stdout.readline())

    def test_ids_of_any_length_agree_with_readelf(self):
        files = [subject(style) for style in ("sha1", "md5", "0x" + "5a" * 32, "0x" + "6b" * 200)]
        self.assertEqual(self.symvault("build-id", *files).lines, [f"{build_id(path)} {path}" for path in files])
        self.assertEqual(self.identify(files[0]), [{"object": str(files[0]), "build_id": build_id(files[0])}])

    def test_compressed_file_and_standard_input(self):
        program = subject("sha1")
        (self.tmp / "a.ko.xz").write_bytes(self.command("xz", "-c", program).output)
        self.assertEqual(self.identify("a.ko.xz")[0]["build_id"], build_id(program))
        self.assertEqual(self.symvault("build-id", "-", input=program.read_bytes()).lines, [f"{build_id(program)} -"])

    def test_a_file_without_an_id_is_known_by_its_contents(self):
        (self.tmp / "longer").write_bytes(subject("none").read_bytes() + b"x")
        _, pid = self.running(subject("none"))
        original, longer = self.identify(subject("none"), "longer")
        self.assertNotIn("build_id", original)
        self.assertNotEqual(original["content_hash"], longer["content_hash"])
        self.assertEqual(self.identify("-p", pid)[0]["content_hash"], original["content_hash"])

    def test_a_process_keeps_the_id_of_what_it_mapped(self):
        path, pid = self.running(subject("sha1"))
        os.replace(shutil.copy(subject("md5"), self.tmp / "new"), path)
        ids = {file["object"]: file.get("build_id") for file in self.identify("-p", pid)}
        self.assertEqual(ids.pop(str(path)), build_id(subject("sha1")))
        self.assertTrue(ids.pop("[vdso]"))
        self.assertEqual(len(ids), 2)
        self.assertEqual(ids, {library: build_id(library) for library in ids})

    def test_one_bad_file_does_not_lose_the_others(self):
        good = subject("sha1")
        os.mkfifo(self.tmp / "fifo")
        for name, data in (("empty", b""), ("text", b"hello\n"), ("cut", good.read_bytes()[:40]),
                           ("cut.xz", b"\xfd7zXZ\0")):
            (self.tmp / name).write_bytes(data)
        for name in ("absent", "fifo", "empty", "text", "cut", "cut.xz", "/tmp"):
            result = self.symvault("build-id", name, good, status=1)
            self.assert_error(result, name)
            self.assertEqual(result.lines, [f"{build_id(good)} {good}"])
        self.assert_error(self.symvault("build-id", "-p", 2**22 + 1, status=1), 2**22 + 1)

    def test_a_name_cannot_drive_the_terminal(self):
        shutil.copy(subject("sha1"), self.tmp / "a\x1b[2J\nb")
        self.assertTrue(self.symvault("build-id", "a\x1b[2J\nb").stdout.endswith(" a\\x1b[2J\\x0ab\n"))

    def test_usage(self):
        for arguments in ([], ["--kernel", "file"], ["--pin", "dir", "file"], ["--format", "xml", "file"]):
            self.symvault("build-id", *arguments, status=2)
