"""The packages as apt installs them in a new Debian system, which then boots with systemd."""

import shutil

from tests.support import ROOT, compile_program, needs_root, needs_tools, run, soak_only
from tests.support.guest import GuestCase, Scenario

# systemd must be the first process, so the guest's usual one runs beside it.
FIRST_PROCESS = """#!/bin/busybox sh
/bin/busybox mount -t tmpfs -o mode=755 debian /debian
/bin/busybox tar -xf /debian.tar -C /debian
/bin/busybox mknod /dev/null c 1 3
/init &
exec /bin/busybox chroot /debian /lib/systemd/systemd --unit=basic.target --log-target=kmsg --show-status=no
"""

SCRIPT = """
inside() { chroot /debian "$@"; }
until inside systemctl is-active -q basic.target; do sleep 1; done
cp /usr/bin/spin /debian/usr/bin/spin
step at-boot inside systemctl is-enabled symvault-record
step record inside symvault record -o /root/own.symv --duration 1 -- spin spin
step start inside systemctl start symvault-record
until [ -n "$(ls /debian/var/lib/symvault)" ]; do sleep 1; done
sleep 3
inside timeout 3 spin spin || true
step active inside systemctl is-active symvault-record
inside systemctl stop symvault-record
step result inside systemctl show -P Result symvault-record
step service inside sh -c 'symvault report --format folded /var/lib/symvault/*.symv'
rm /debian/usr/bin/spin
step report inside symvault report --lines /root/own.symv
"""


@soak_only
@needs_root
@needs_tools("mmdebstrap")
class Service(GuestCase):
    @classmethod
    def scenario(cls):
        run("git", "clone", "-q", ROOT.as_uri(), cls.tmp / "clone")
        run("scripts/package", cwd=cls.tmp / "clone", timeout=1800)
        packages = [f"--include={deb}" for deb in cls.tmp.glob("clone/build/packages/*.deb") if "-dev" not in deb.name]
        run("mmdebstrap", "--mode=root", "--variant=apt", "--include=systemd", *packages,
            "--hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount", "bookworm", cls.tmp / "debian.tar",
            "http://deb.debian.org/debian", timeout=1800)
        (cls.tmp / "first").write_text(FIRST_PROCESS)
        (cls.tmp / "first").chmod(0o755)
        spin = shutil.copy(compile_program("identity_subject.c"), cls.tmp / "spin")
        files = {"/debian.tar": cls.tmp / "debian.tar", "/debian/.keep": "", "/first": cls.tmp / "first"}
        return Scenario(SCRIPT, programs=[spin], files=files, memory_mb=2048, kernel_arguments="rdinit=/first")

    def test_the_installed_program_does_the_main_job(self):
        self.assertRegex(self.guest.step("report").stdout, r"identity_subject\.c:\d+")

    def test_the_unit_is_not_enabled(self):
        self.assertEqual(self.guest.step("at-boot", status=1).stdout, "disabled\n")

    def test_the_unit_profiles_the_machine_and_stops_cleanly(self):
        self.assertEqual(self.guest.step("active").stdout, "active\n")
        self.assertEqual(self.guest.step("result").stdout, "success\n")
        self.assertRegex(self.guest.step("service").stdout, r"(?m)^spin;.*;main[; ]")
