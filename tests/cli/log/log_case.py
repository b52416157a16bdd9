from tests.support import TestCase


class LogCase(TestCase):
    def notes(self, text, *options):
        """What each line gains. The line itself must pass through."""
        self.result = self.symvault("log", *options, input=text)
        parts = [line.partition("  # ") for line in self.result.lines]
        self.assertEqual([logged for logged, _, _ in parts], text.splitlines())
        return [note for _, _, note in parts]
