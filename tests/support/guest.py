"""Runs a scenario on Debian's cloud kernels under QEMU, and brings its files back."""

import functools
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
import unittest
from dataclasses import dataclass, field
from pathlib import Path

from . import debian, process
from .case import SOAK, TestCase
from .initramfs import Initramfs
from .machines import X86, host_tool, machine_of
from .paths import CACHE, cached_folder

ALL_KERNELS = tuple(debian.KERNEL_METAPACKAGES)
X86_KERNELS = tuple(kernel for kernel in ALL_KERNELS if isinstance(machine_of(kernel), X86))
_ASKED_KERNELS = os.environ.get("SYMVAULT_KERNELS", "").split()

_KERNEL_ARGUMENTS = "quiet panic=-1 oops=panic softlockup_panic=1 no_timer_check cryptomgr.notests"
_LOADED_ON_FIRST_USE = ("libbpf.so.1", "libtraceevent.so.1", "libgcc_s.so.1")
_FILESYSTEM_MODULES = {"tmpfs": [], "ext4": [], "overlay": ["overlay"], "btrfs": ["crc32c_generic", "btrfs"]}
_DISK_SIZE = 256 << 20
_OUTPUT_DISK_SIZE = 2 << 30
_BOOT_SECONDS = 60
_BOOTS = 3
_KVM_BOOT_SECONDS = 15
# int3: one emulated CPU can run a breakpoint that another has already patched away.
_EMULATION_FAULT = re.compile(r"soft lockup|hard LOCKUP|detected stall|int3: 0000")
_PRELUDE = """\
step() {
    local name=$1 status=0
    shift
    echo "guest: $name at $(cut -d' ' -f1 /proc/uptime) s" >/dev/console
    "$@" >"/out/$name.stdout" 2>"/out/$name.stderr" || status=$?
    echo $status >"/out/$name.status"
}
"""


@dataclass
class Scenario:
    """What a guest runs. symvault and busybox are always there.

    The script runs as root under `sh -e` in /out, and all that it leaves there comes back. `step NAME COMMAND...`
    runs a command that may fail, and keeps its output and status for `Guest.step`.
    """

    script: str
    programs: list = field(default_factory=list)  # Paths, or names of installed tools; they go in /usr/bin
    files: dict = field(default_factory=dict)  # path in the guest: text, bytes, or the Path of a file or folder
    modules: list = field(default_factory=list)  # not loaded: use modprobe NAME or insmod /modules/NAME.ko
    filesystems: list = field(default_factory=list)  # of tmpfs, ext4, overlay, btrfs; mounted at /mnt/TYPE
    timeout: int = 300
    cpus: int = 2
    memory_mb: int = 1024
    kernel_arguments: str = ""


@dataclass
class Guest:
    """What a scenario left. `out` holds its files; `log` is what the script printed."""

    out: Path
    log: str

    def text(self, name):
        return (self.out / name).read_text(errors="backslashreplace")

    def json(self, name):
        return process.json_lines(self.text(name))

    def step(self, name, status=0):
        """The Result of the script's `step NAME ...`, which must have exited with `status` (None accepts any)."""
        return process.Result(f"step {name}", int(self.text(f"{name}.status")),
                              (self.out / f"{name}.stdout").read_bytes(), self.text(f"{name}.stderr")).expect(status)


class MachineFault(AssertionError):
    """The virtual machine itself hung or died, which QEMU's threaded emulation does now and then."""


def _write_initramfs(scenario, kernel, target):
    machine = machine_of(kernel)
    root = Initramfs(machine)
    for folder in ("dev", "proc", "sys", "tmp", "out", "root", "mnt"):
        root.add_folder(folder)
    root.add_program("/bin/busybox", machine.tool("busybox"))
    root.add_file("/init", Path(__file__).with_name("guest_init.sh"))
    root.add_file("/scenario", _PRELUDE + scenario.script)
    root.add_file("/etc/time-limit", str(scenario.timeout))
    root.add_file("/etc/filesystems-wanted", " ".join(scenario.filesystems))
    root.add_file("/etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n")
    root.add_file("/etc/group", "root:x:0:\nnogroup:x:65534:\n")
    for program in [machine.symvault, *scenario.programs]:
        source = program if isinstance(program, Path) else machine.tool(program)
        root.add_program(f"/usr/bin/{source.name}", source)
    for soname in _LOADED_ON_FIRST_USE:
        root.add_library_if_installed(soname)
    for_filesystems = [module for name in scenario.filesystems for module in _FILESYSTEM_MODULES[name]]
    root.add_modules(debian.kernel_modules(kernel), debian.kernel_built_in_modules(kernel),
                     [*scenario.modules, *for_filesystems])
    for path, content in scenario.files.items():
        root.add_file(path, content)
    root.write(target)


def _disk_options(scenario, work):
    options = []
    for name in ["out", *(name for name in scenario.filesystems if name in ("ext4", "btrfs"))]:
        image = work / f"{name}.img"
        with open(image, "wb") as file:
            file.truncate(_OUTPUT_DISK_SIZE if name == "out" else _DISK_SIZE)
        if name != "out":
            process.run(host_tool(f"mkfs.{name}"), "-q", image)
        options += ["-drive", f"file={image},format=raw,if=none,cache=unsafe,id={name}",
                    "-device", f"nvme,drive={name},serial={name}"]
    return options


def _boot(scenario, kernel, work, accelerator, boot_seconds=_BOOT_SECONDS):
    console = work / "console.log"
    console.write_bytes(b"")
    machine = machine_of(kernel)
    qemu = process.start([
        host_tool(machine.qemu), *machine.qemu_options, "-accel", accelerator, "-smp", scenario.cpus,
        "-m", scenario.memory_mb, "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot",
        "-serial", f"file:{console}", "-kernel", debian.kernel_image(kernel), "-initrd", work / "initramfs.cpio",
        "-append", f"console={machine.console} {_KERNEL_ARGUMENTS} {scenario.kernel_arguments}",
        *_disk_options(scenario, work),
    ], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    started = time.monotonic()
    try:
        while qemu.poll() is None:
            log = console.read_text(errors="replace")
            allowed = boot_seconds + (scenario.timeout if "guest: started" in log else 0)
            if time.monotonic() - started > allowed:
                raise MachineFault(f"Linux {kernel} did not finish in {allowed} s\n{log[-4000:]}")
            time.sleep(0.1)
        log = console.read_text(errors="replace") + qemu.stderr.read().decode(errors="replace")
    finally:
        process.stop(qemu)
    if "guest: finished" not in log:
        is_our_fault = "guest: started" in log and qemu.returncode == 0 and not _EMULATION_FAULT.search(log)
        raise (AssertionError if is_our_fault else MachineFault)(
            f"Linux {kernel} died, and QEMU ended with status {qemu.returncode}\n{log[-6000:]}")


@functools.cache
def accelerator():
    """KVM if a guest boots with it, which nested hosts can fail at even though /dev/kvm opens. Tried once a boot."""
    if "SYMVAULT_ACCEL" in os.environ:
        return os.environ["SYMVAULT_ACCEL"]
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"

    def probe(folder):
        scenario = Scenario("true", timeout=_KVM_BOOT_SECONDS)
        with tempfile.TemporaryDirectory(prefix="symvault-guest-") as work:
            _write_initramfs(scenario, "6.1", Path(work, "initramfs.cpio"))
            try:
                _boot(scenario, "6.1", Path(work), "kvm", _KVM_BOOT_SECONDS)
                (folder / "kvm-boots").touch()
            except AssertionError as error:
                (folder / "kvm-fails").write_text(str(error))

    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return "kvm" if (cached_folder(CACHE / "accelerator" / boot_id, probe) / "kvm-boots").exists() else "tcg"


def run_scenario(scenario, kernel, out):
    """Boots `kernel`, such as "6.1", runs the scenario, which must succeed, and unpacks its files into `out`."""
    if platform.machine() != "x86_64":
        raise unittest.SkipTest("guests run this machine's programs, so it must be x86-64")
    host_tool(machine_of(kernel).qemu)
    chosen = accelerator() if isinstance(machine_of(kernel), X86) else "tcg"
    with tempfile.TemporaryDirectory(prefix="symvault-guest-") as folder:
        work = Path(folder)
        try:
            _write_initramfs(scenario, kernel, work / "initramfs.cpio")
        except debian.Unavailable as error:
            raise unittest.SkipTest(str(error)) from None
        for boot in range(1, _BOOTS + 1):
            try:
                _boot(scenario, kernel, work, chosen)
                break
            except MachineFault as fault:
                if boot == _BOOTS:
                    raise
                print(f"trying once more: {fault}", file=sys.stderr)
        out.mkdir(parents=True, exist_ok=True)
        process.run("tar", "-xf", work / "out.img", "--no-same-owner", "--touch", "-C", out)
    guest = Guest(out, (out / "scenario.log").read_text(errors="replace"))
    status = int(guest.text("scenario.status"))
    if status != 0:
        raise AssertionError(f"the scenario ended with status {status} on Linux {kernel}\n{guest.log[-6000:]}\n"
                             f"steps that ended: {sorted(path.stem for path in out.glob('*.status'))}")
    return guest


class GuestCase(TestCase):
    """One boot serves all the tests of a class: define `scenario`, decorate with `each_kernel`, read `self.guest`."""

    kernel = next((kernel for kernel in _ASKED_KERNELS if kernel in X86_KERNELS), "6.1")

    @classmethod
    def target(cls):
        """The guest's kind of machine, which compiles programs for it."""
        return machine_of(cls.kernel)

    @classmethod
    def scenario(cls):
        raise NotImplementedError

    @classmethod
    def setUpClass(cls):
        keep = os.environ.get("SYMVAULT_GUEST_OUT")
        cls.guest = run_scenario(cls.scenario(), cls.kernel, Path(keep, cls.__name__) if keep else cls.temp_dir())


def only_where(condition):
    """Decorator: a test that exists only for the kernels that meet the condition."""
    def decorate(test):
        test.kernel_condition = condition
        return test

    return decorate


def has_debug_files(kernel):
    """Each kernel's are a download of about 1 GB."""
    return SOAK or kernel == "6.1"


def on_kernels(*short_form, soak=X86_KERNELS):
    """Outermost class decorator: replaces a GuestCase `Name` with `Name_6_1`, `Name_newest` and so on.

    `soak` has every kernel that the class can run on.
    """
    kernels = [kernel for kernel in _ASKED_KERNELS or (soak if SOAK else short_form) if kernel in soak]

    def decorate(case):
        for kernel in kernels:
            name = f"{case.__name__}_{re.sub('[.-]', '_', kernel)}"
            absent = {test: None for test, body in vars(case).items()
                      if not getattr(body, "kernel_condition", bool)(kernel)}
            variant = type(name, (case,), {**absent, "kernel": kernel, "__module__": case.__module__})
            setattr(sys.modules[case.__module__], name, variant)

    return decorate


each_kernel = on_kernels("6.1")
