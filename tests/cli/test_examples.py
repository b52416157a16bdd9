"""The example that needs no privilege. The BPF examples are tested in a guest."""

from tests.support import BUILD, PROGRAMS, TestCase, compile_program


class NameAddress(TestCase):
    def test_names_the_start_of_a_function(self):
        program = compile_program("identity_subject.c", flags=["-O0", "-g"])
        [address] = [line.split()[0] for line in self.command("nm", program).lines if line.endswith(" T outer")]
        source = PROGRAMS / "identity_subject.c"
        opening_brace = source.read_text().splitlines().index("__attribute__((noinline)) void outer(void)") + 2
        example = BUILD / "examples" / "name_address"
        self.assertEqual(self.command(example, program, address).lines, [f"outer {source}:{opening_brace}"])
        self.assertRegex(self.command(example, program, "ffffff").stdout, "^no name: ")
