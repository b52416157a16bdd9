"""`record --rotate` and `--keep`."""

import signal

from tests.support import spinner
from tests.support.recording import RecordingCase, wait_until


class Series(RecordingCase):
    def captures(self):
        return sorted(path.name for path in self.tmp.glob("app.0?????.symv"))

    def test_each_capture_stands_alone_and_each_sample_is_in_one(self):
        self.put(spinner.program("alpha"), "alpha")
        brief = f"{spinner.program('delta')} spin 5 load {spinner.library('bravo')} 5"
        log = self.record("--rotate", "0.2", "-o", "app.symv", "--", "sh", "-ec", f"""
            ./alpha spin 0 sh 'rm alpha' spin-until app.000005.symv &
            until [ -e app.000005.symv ]; do {brief}; done
            wait""").json
        self.assertGreaterEqual(len(self.captures()), 4)
        samples = []
        for name in self.captures():
            self.symvault("check", name)
            own = self.samples(name)
            if samples and own:
                self.assertLess(spinner.nanoseconds(samples[-1]), spinner.nanoseconds(own[0]))
            samples += own
        names = spinner.Names(log, samples)
        self.assert_tally(names, right=1)
        self.assertEqual(names.sampled(), {"alpha", "bravo", "delta"})
        # The kernel's clock takes a sample for each millisecond of CPU time, so a hole at a boundary would show.
        milliseconds = 5 * sum(entry["name"] == "work_alpha" for entry in log[1:])
        self.assertGreater(names.samples_of["work_alpha"], 0.8 * milliseconds)
        self.assertLessEqual(sum(bool(sample.get("truncated")) for sample in samples), 0.05 * len(samples))

    def test_keep_goes_on_from_the_highest_number_and_spares_other_files(self):
        others = ["app.symv", "app.7.symv", "app.000003.symv.old", "web.000001.symv", "app.000041.symv"]
        for name in others:
            (self.tmp / name).write_text("earlier")
        recorder = self.start_recording("--no-samples", "--thin", "--rotate", "0.1", "--keep", 2, "-o", "app.symv",
                                        "--", "cat")
        wait_until(lambda: max(self.captures(), default="") >= "app.000045.symv", "four captures")
        recorder.send_signal(signal.SIGTERM)
        summary = self.finish(recorder, status=None).stderr
        written = [line.split()[2] for line in summary.splitlines() if " wrote " in line]
        self.assertEqual(written[:3], ["app.000042.symv", "app.000043.symv", "app.000044.symv"])
        self.assertEqual(self.captures(), ["app.000041.symv", *written[-2:]])
        for name in written[-2:]:
            self.symvault("check", name)
        self.assertEqual({(self.tmp / name).read_text() for name in others}, {"earlier"})

    def test_keep_deletes_of_earlier_runs_only_what_they_wrote_under_keep(self):
        def numbers_after(*options):
            self.record("--no-samples", "--thin", "--rotate", 1000, *options, "-o", "app.symv", "--", "true")
            return [int(name.split(".")[1]) for name in self.captures()]

        keep = ["--keep", 1]
        self.assertEqual([numbers_after(*options) for options in (keep, keep, [], keep, keep)],
                         [[1], [2], [2, 3], [2, 3, 4], [2, 3, 5]])

    def test_a_device_is_refused(self):
        self.assert_error(self.record("--rotate", 1, "-o", "/dev/null", "--", "true", status=125), "not a regular file")
