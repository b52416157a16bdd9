"""Runs one unittest module for the runner: worker SUMMARY_FILE MODULE [NAME_PART...]."""

import json
import sys
import unittest


class CountingResult(unittest.TextTestResult):
    passed = 0

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passed += 1


def main(summary, module, *name_parts):
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{part}*" for part in name_parts] or None
    suite = loader.loadTestsFromName(module)
    total = suite.countTestCases()
    result = unittest.TextTestRunner(resultclass=CountingResult, verbosity=0).run(suite)
    # Subtests of one test count once. A class whose set-up is skipped reports one skip for all its tests.
    broken = [test for test, _ in result.failures + result.errors] + result.unexpectedSuccesses
    failed = len({id(getattr(test, "test_case", test)) for test in broken})
    skipped = max(total - result.passed - failed, 0)
    with open(summary, "w") as file:
        json.dump({"passed": result.passed, "failed": failed, "skipped": skipped,
                   "skip_reasons": sorted({reason for _, reason in result.skipped})}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
