"""The rig itself: the right kernel boots, with its modules and file systems, and files come back."""

from tests.support import debian
from tests.support.guest import ALL_KERNELS, GuestCase, Scenario, on_kernels


@on_kernels("newest", soak=ALL_KERNELS)
class Rig(GuestCase):
    @classmethod
    def scenario(cls):
        return Scenario("""
            uname -r >release
            modprobe algif_hash
            cat /proc/modules >modules
            cat /proc/mounts >mounts
            step failing sh -c 'cat /given; exit 7'
        """, files={"/given": "text"}, modules=["algif_hash"], filesystems=["tmpfs", "ext4", "overlay", "btrfs"])

    def test_boots_the_kernel_of_the_metapackage(self):
        self.assertEqual(self.guest.text("release").strip(), debian.kernel_release(self.kernel))

    def test_modules_bring_their_dependencies(self):
        self.assertRegex(self.guest.text("modules"), r"(?m)^af_alg ")

    def test_file_systems_are_mounted(self):
        for name in ("tmpfs", "ext4", "overlay", "btrfs"):
            self.assertIn(f" /mnt/{name} {name} ", self.guest.text("mounts"))

    def test_a_step_keeps_its_output_and_status(self):
        self.assertEqual(self.guest.step("failing", status=7).stdout, "text")
