"""Runs one unittest module for the runner: worker SUMMARY_FILE MODULE [NAME_PART...]."""

import json
import sys
import unittest


class CountingResult(unittest.TextTestResult):
    passed = 0

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passed += 1


def test_names(suite):
    for test in suite:
        yield from test_names(test) if isinstance(test, unittest.TestSuite) else [test.id()]


def whole_test(test):
    """The name of a subtest's test. For "setUpClass (NAME)", the class's."""
    name = getattr(test, "test_case", test).id()
    return name.partition(" (")[2].removesuffix(")") or name


def main(summary, module, *name_parts):
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{part}*" for part in name_parts] or None
    suite = loader.loadTestsFromName(module)
    names = list(test_names(suite))
    result = unittest.TextTestRunner(resultclass=CountingResult, verbosity=0).run(suite)
    failed = set(map(whole_test, [test for test, _ in result.failures + result.errors] + result.unexpectedSuccesses))
    # A class whose set-up is skipped reports one skip for all its tests.
    skips = {name.removeprefix("tests."): reason for test, reason in result.skipped for name in names
             if f"{name}.".startswith(f"{whole_test(test)}.") and name not in failed}
    with open(summary, "w") as file:
        has_defect = any("process.Defect: " in text for _, text in result.failures + result.errors)
        json.dump({"passed": result.passed, "failed": len(failed), "skips": skips,
                   "doubtful": [] if has_defect else sorted(failed)}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
