"""Other ways to build, each tried outside the checkout. Without --soak they do not optimize, which is quick."""

import re
import shutil

from tests.support import ROOT, SOAK, TestCase, compile_program, needs_tools, run, soak_only
from tests.support.paths import locked

BUILD_SECONDS = 1800
NAMING_MODULES = ["test_resolve", "test_bpf_stacks", *(["test_dwarf_forms", "test_symbols"] if SOAK else [])]
EMBEDDING_PROJECT = """
project('user', 'c', default_options: ['buildtype=plain'])
executable('shared', 'name_address.c', dependencies: dependency('symvault', fallback: 'symvault'))
executable('static', 'name_address.c', dependencies: dependency('symvault', static: true))
"""


def naming_tests():
    """All but those that record: qemu-aarch64 has no perf events."""
    paths = [f"tests/cli/naming/{module}.py" for module in NAMING_MODULES]
    return [f"{path}:{name}" for path in paths
            for name, body in re.findall(r"def (test_\w+)((?:(?!def test_).)*)", (ROOT / path).read_text(), re.S)
            if '"record"' not in body]


class Builds(TestCase):
    def build(self, *command, **options):
        """Build tools keep the user's caches."""
        return run(*command, timeout=BUILD_SECONDS, **{"cwd": self.tmp, **options})

    def clone(self, folder):
        self.command("git", "clone", "-q", ROOT.as_uri(), folder)
        return self.tmp / folder

    def assert_main_job(self, recorder, symvault):
        self.command("cc", "-O2", "-g", ROOT / "scripts" / "demo_workload.c", "-o", "workload")
        self.command(recorder, "record", "--", "./workload")
        (self.tmp / "workload").unlink()
        self.assertRegex(self.command(symvault, "report", "capture.symv", "--lines").stdout, r"demo_workload\.c:\d+")

    def assert_names_an_address(self, program, env=None):
        subject = compile_program("identity_subject.c", flags=["-O0", "-g", "-no-pie"])
        [address] = [line.split()[0] for line in self.command("nm", subject).lines if line.endswith(" T outer")]
        self.assertRegex(self.command(program, subject, address, env=env).stdout, r"^outer \S*identity_subject\.c:")

    def test_a_clone_builds_its_packages(self):
        clone = self.clone("clone")
        self.build("scripts/package", *([] if SOAK else ["--buildtype=plain"]), cwd=clone)
        packages = shutil.move(clone / "build/packages", self.tmp)
        shutil.rmtree(clone)

        debs = sorted(self.tmp.glob("packages/*.deb"))
        self.assertEqual([deb.name.split("_")[0] for deb in debs], ["libsymvault-dev", "libsymvault0", "symvault"])
        self.command("apt-get", "install", "--simulate", *debs)
        root = self.tmp / "root"
        for deb in debs:
            self.command("dpkg-deb", "-x", deb, root)
        self.assertTrue((root / "usr/share/man/man1/symvault-record.1.gz").exists())
        self.assert_main_job(root / "usr/bin/symvault", root / "usr/bin/symvault")
        self.assert_main_job(f"{packages}/symvault-record", root / "usr/bin/symvault")

        [libraries] = root.glob("usr/lib/*-linux-*")
        env = {"PKG_CONFIG_PATH": libraries / "pkgconfig", "PKG_CONFIG_SYSROOT_DIR": root, "LD_LIBRARY_PATH": libraries}
        flags = self.command("pkg-config", "--cflags", "--libs", "symvault", env=env).stdout.split()
        self.command("cc", ROOT / "examples" / "name_address.c", *flags)
        self.assert_names_an_address("./a.out", env)

    @soak_only
    def test_as_a_subproject(self):
        self.clone("subprojects/symvault")
        shutil.copy(ROOT / "examples" / "name_address.c", self.tmp)
        (self.tmp / "meson.build").write_text(EMBEDDING_PROJECT)
        self.build("meson", "setup", "build", "--force-fallback-for=symvault")
        self.build("ninja", "-C", "build")
        for program in ("build/shared", "build/static"):
            self.assert_names_an_address(program)
        self.assertNotIn("libsymvault", self.command("ldd", "build/static").stdout)

    def test_without_the_optional_libraries(self):
        self.build("meson", "setup", "build", ROOT, "--auto-features=disabled", "--buildtype=plain", "--werror")
        self.build("ninja", "-C", "build", "symvault")
        self.assert_main_job("build/symvault", "build/symvault")
        refusal = self.command("build/symvault", "build-id", "--watch", "--pin", "pins", status=1)
        self.assert_error(refusal, "libbpf-dev")
        doctor = self.command("build/symvault", "doctor").stdout
        for package in ("libbpf-dev", "libtraceevent-dev", "-Dlibdebuginfod", "llvm-22-dev"):
            self.assertIn(package, doctor)

    @needs_tools("apt-get")
    def test_naming_on_arm64(self):
        # The arm64 guest's tests make the same build.
        (ROOT / "build").mkdir(exist_ok=True)
        with locked(ROOT / "build/cross-arm64.lock"):
            self.build("scripts/cross-arm64", cwd=ROOT)
        self.assertIn("AArch64", self.command("readelf", "-h", ROOT / "build-arm64/symvault").stdout)
        result = self.build("scripts/test", *naming_tests(), cwd=ROOT, status=None,
                            env=self.environment({"SYMVAULT": ROOT / "build-arm64/emulated", "SYMVAULT_SOAK": None}))
        self.assertEqual(result.status, 0, result.stdout)
