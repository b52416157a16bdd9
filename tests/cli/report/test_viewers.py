"""The formats for other viewers, as those read them."""

import gzip
import http.server
import json
import threading
import time
from collections import Counter
from xml.etree import ElementTree

from tests.cli.report.test_queries import MadeCaptureCase
from tests.cli.report.test_report import INLINED_LINE, SOURCE, ReportCase
from tests.support import npm, process
from tests.support.made_profile import PID

SVG = "{http://www.w3.org/2000/svg}"


class NothingHere(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


class Firefox(MadeCaptureCase):
    def load(self, path):
        """Gives a function that asks the Firefox Profiler's own reader about the file."""
        reader = npm.command("profiler-cli", "@firefox-devtools/profiler-cli@0.10.0")
        env = {"PROFILER_CLI_NO_SYMBOLICATE": "1", "PROFILER_CLI_SESSION_DIR": str(self.tmp / "session")}

        def run(*words, status=0):
            return self.command(*reader, *words, "--session", "test", env=env, status=status)

        # On a busy machine the command gives up before its daemon has started.
        run("load", path, status=None)
        self.defer(lambda: self.command(*reader, "stop", "--all", env=env, status=None))
        deadline = time.monotonic() + process.DEFAULT_TIMEOUT
        while run("thread", "list", status=None).status and time.monotonic() < deadline:
            time.sleep(0.2)
        return lambda *words: json.loads(run(*words, "--json").stdout)

    def test_the_reader_finds_the_same_threads_totals_and_lines(self):
        made = self.profile()
        made.fork(PID, 200)
        made.sample(self.stack("in_tiny", "beta", "main"), count=5)
        made.sample(self.stack("beta", "beta", "main"), count=3)
        made.sample(self.stack("delta", "main"), count=2, pid=200)
        self.report(made.write(self.tmp / "perf.data"), "-o", "out.json.gz")
        ask = self.load("out.json.gz")
        threads = ask("thread", "list")["threads"]
        self.assertEqual([(thread["name"], thread["pid"], thread["tid"]) for thread in threads],
                         [("app", "100", 100), ("app", "200", 200)])
        functions = {row["name"]: row for row in ask("thread", "functions", "--thread", "t-0")["functions"]}
        self.assertEqual({name: (row["selfSamples"], row["totalSamples"]) for name, row in functions.items()},
                         {"tiny": (5, 5), "beta": (3, 8), "alpha": (0, 5), "main": (0, 8)})

        # It asks a symbol server for the source's text, so it gets one that has none.
        server = http.server.HTTPServer(("127.0.0.1", 0), NothingHere)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.defer(server.server_close)
        self.defer(server.shutdown)
        source = ask("function", "annotate", functions["tiny"]["functionHandle"], "--mode", "src", "--symbol-server",
                     f"http://127.0.0.1:{server.server_port}")["srcAnnotation"]
        leaves = Counter(sample["stack"][0]["frames"][0]["line"]
                         for sample in self.report("--format", "jsonl", "--pid", PID).json)
        self.assertEqual((source["filename"], leaves[INLINED_LINE]), (str(SOURCE), 5))
        self.assertEqual({line["lineNumber"]: line["selfSamples"] for line in source["lines"] if line["selfSamples"]},
                         leaves)

    def test_waits_are_milliseconds_spread_over_their_time(self):
        self.report(self.waiting(), "-o", "out.json")
        self.report("-o", "out.json.gz")
        text = (self.tmp / "out.json").read_bytes()
        self.assertEqual(gzip.decompress((self.tmp / "out.json.gz").read_bytes()), text)
        tracks = {thread["name"]: thread["samples"] for thread in json.loads(text)["threads"]}
        self.assertEqual({name: (track["weightType"], round(sum(track["weight"]))) for name, track in tracks.items()},
                         {"busy": ("tracing-ms", 2000), "idle": ("tracing-ms", 2000), "woken": ("tracing-ms", 1999)})
        self.assertEqual(tracks["busy"]["time"], sorted(tracks["busy"]["time"]))
        self.assertGreater(tracks["idle"]["time"][-1], 1990)


class Picture(ReportCase):
    def boxes(self, *arguments):
        self.report(*arguments, "-o", "out.svg")
        self.picture = ElementTree.parse(self.tmp / "out.svg").getroot()
        return {box.find(SVG + "title").text: box.find(SVG + "rect").attrib for box in self.picture.iter(SVG + "g")}

    def test_widths_follow_shares_and_callees_lie_below_their_caller(self):
        boxes = {title.split(" (")[0]: rect for title, rect in self.boxes(self.usual()).items() if "beta" not in title}
        whole, tiny, alpha = boxes["main"], boxes["tiny"], boxes["alpha"]
        widths = [float(boxes[name]["width"]) / float(whole["width"]) for name in ("tiny", "delta")]
        self.assertEqual(widths, [0.5, 0.2])
        self.assertEqual(tiny["x"], alpha["x"])
        self.assertGreater(int(tiny["y"]), int(alpha["y"]))

    def test_names_stay_text_and_a_selection_is_said(self):
        titles = "\n".join(self.boxes(self.hostile(), "--focus", "<"))
        self.assertIn("</script><img src=x onerror=alert(1)><!--", titles)
        self.assertIn(r"\x1b[2J", titles)
        self.assertEqual({element.tag.removeprefix(SVG) for element in self.picture.iter()},
                         {"svg", "g", "title", "rect", "text"})
        self.assertIn("only what this selects: --focus <", [text.text for text in self.picture.iter(SVG + "text")])
