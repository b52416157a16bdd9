"""One report of many thin captures, against one report for each."""

from bench.harness import SYMVAULT, Bench, Command

PACKAGES = ["libc6-dbg"]


def run(bench: Bench) -> None:
    count = 10 if bench.quick else 200
    captures = [f"{number}.symv" for number in range(count)]
    (bench.tmp / "numbers").write_text("".join(f"{number * 7919 % 100003}\n" for number in range(100_000)))
    for capture in captures:
        bench.run(SYMVAULT, "record", "--thin", "-o", capture, "--", "sort", "-g", "-o", "sorted", "numbers")

    bench.section(f"{count} thin captures of sort, with libc's lines, from an empty store")
    report: list[object] = [SYMVAULT, "report", "--format", "folded", "--lines"]
    outputs = bench.tmp / "merged", bench.tmp / "apart"
    each = 'for capture in *.symv; do "$@" "$capture"; done'
    merged, apart = bench.measure(
        Command("one report", [*report, *captures], stdout=outputs[0], prepare=bench.clear_store),
        Command("a report for each", ["sh", "-c", each, "sh", *report], stdout=outputs[1], prepare=bench.clear_store),
        runs=3)
    bench.compare("a report for each", merged, apart, wall=10)
    totals = {sum(int(line.split()[-1]) for line in output.read_text().splitlines()) for output in outputs}
    bench.check("both count the same samples", len(totals) == 1 and 0 not in totals)
