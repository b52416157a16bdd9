"""The HTML page in a real browser: against made-up samples, and against the terminal on a real build."""

import json
import random
import re
import shutil

from tests.cli.report.test_report import HOSTILE, INLINED_LINE, SOURCE, ReportCase
from tests.support import PROGRAMS, compile_program, needs_tools
from tests.support.browser import Browser
from tests.support.made_profile import PID
from tests.support.recording import RecordingCase


class InBrowser:
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.browser = Browser(cls.temp_dir(), height=1000)
        cls.defer(cls.browser.close)

    def open(self, *arguments, **options):
        self.symvault("report", *arguments, "-o", "page.html", **options)
        self.browser.open(self.tmp / "page.html")

    def tearDown(self):
        self.assertEqual(self.browser.problems, [])

    def texts(self, selector):
        return self.browser.evaluate(f"[...document.querySelectorAll({selector!r})].map(cell => cell.textContent)")

    def column(self, table, number):
        return self.texts(f"#{table} td:nth-child({number})")

    def text(self, name):
        return self.browser.evaluate(f"document.getElementById('{name}').innerText")

    def area(self, selector):
        return self.browser.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def click(self, selector):
        self.browser.evaluate(f"document.querySelector({selector!r}).click()")

    def choose(self, name, value):
        self.browser.evaluate(f"document.getElementById('{name}').value = {value!r};"
                              f"document.getElementById('{name}').dispatchEvent(new Event('change'))")

    def point(self, fraction, row, click=False):
        """Gives the tooltip's lines, and the colour near the box's bottom edge."""
        box = self.area("#flame")
        x, y = int(box["width"] * fraction), 20 * row + 17
        pixel = f"[...document.getElementById('flame').getContext('2d').getImageData({x}, {y}, 1, 1).data]"
        self.browser.point(box["x"] + x, box["y"] + y - 8, click)
        return self.text("tooltip").splitlines(), self.browser.evaluate(pixel)

    def name_at(self, fraction, row):
        return self.point(fraction, row)[0][0]

    def search(self, query):
        self.browser.evaluate("document.getElementById('search').select()")
        self.browser.call("Input.insertText", text=query)
        return self.text("matched")


@needs_tools("chromium")
class MadeUp(InBrowser, ReportCase):
    def open(self, *arguments, **options):
        self.report(*arguments, "-o", "page.html", **options)
        self.browser.open(self.tmp / "page.html")

    def two_processes(self):
        """Both are named app. The first runs alpha for a second, and then the second runs beta."""
        made = self.profile()
        made.fork(PID, 77)
        for pid, function in ((PID, "alpha"), (77, "beta")):
            for _ in range(10):
                made.sample(self.stack(function, "main"), pid=pid)
                made.time += 10**8
        return made.write(self.tmp / "two.data")

    def test_graph_marks_frames_and_zooms(self):
        self.open(self.usual())
        (tiny, tiny_colour), (kernel, _), (beta, beta_colour) = self.point(.2, 5), self.point(.9, 4), self.point(.2, 3)
        self.assertEqual((tiny[0], tiny[-1]), ("tiny", "inlined · evidence: build-id"))
        self.assertTrue(tiny[1].startswith("50.00%, 5 samples"), tiny)
        self.assertEqual(kernel[-2:], ["kernel", "unnamed: unmapped"])
        self.assertEqual(beta[0], "beta")
        self.assertNotEqual(tiny_colour, beta_colour)
        self.point(.9, 3, click=True)
        self.assertEqual(self.name_at(.1, 3), "delta")
        self.click("#reset")
        self.assertEqual(self.name_at(.1, 3), "beta")

    def test_the_address_holds_the_view(self):
        self.open(self.usual())
        self.point(.9, 3, click=True)
        self.search("del")
        self.browser.open(self.tmp / "page.html", self.browser.evaluate("location.hash"))
        self.assertEqual((self.name_at(.1, 3), self.text("matched")), ("delta", "20.00% matched"))
        self.click("#reset")
        self.browser.evaluate("history.back()")
        self.browser.wait_for("!document.getElementById('reset').disabled")
        self.assertEqual(self.name_at(.1, 3), "delta")
        self.browser.open(self.tmp / "page.html", "#zoom=x.9&chosen=999&event=7&view=callers&since=x&tab=no&thread=-3")
        self.assertEqual(self.name_at(.1, 3), "beta")

    def test_processes_of_one_name_are_apart_and_can_be_chosen(self):
        self.open(self.two_processes())
        self.assertEqual({self.name_at(.2, 1), self.name_at(.8, 1)}, {f"app {PID}", "app 77"})
        self.choose("view", "merged")
        self.assertEqual((self.name_at(.2, 1), self.name_at(.8, 1)), ("app", "app"))
        self.click("#tracks button[title='app 77']")
        self.assertEqual(self.column("functions", 4), ["beta", "main"])

    def test_dragging_chooses_a_time(self):
        self.open(self.two_processes())
        lane = self.area(".lane")
        self.browser.drag(lane["y"] + 5, lane["x"] + .7 * lane["width"], lane["x"] + .99 * lane["width"])
        self.assertEqual((self.column("functions", 4), self.texts("#tracks .track button")),
                         (["beta", "main"], ["app 77"]))
        self.assertIn("5 samples", self.text("facts"))
        self.click("#whole-time")
        self.assertIn("20 samples", self.text("facts"))

    def test_a_row_shows_its_function_with_callers_and_code(self):
        self.open(self.usual(), "--source-dir", SOURCE.parent)
        self.click("#functions tbody tr:nth-child(2)")
        self.assertEqual((self.texts("#chosen h2"), self.texts("#callers td")), (["beta"], ["80.00%", "main"]))
        self.assertIn("beta", self.text("chosen").partition("Source: ")[2])
        self.assertIn("Instructions", self.texts("#chosen summary"))
        self.click("#chosen h3 button")
        self.assertEqual((self.name_at(.5, 0), self.name_at(.5, 1)), ("beta", "main"))
        self.choose("view", "inverted")
        self.assertEqual(self.name_at(.9, 1), "tiny")

    def test_source_that_only_a_date_vouches_for_is_not_on_the_page(self):
        self.open(self.usual())
        self.assertNotIn("the inlined line", (self.tmp / "page.html").read_text())

    def test_the_keyboard_moves_zooms_and_chooses(self):
        self.open(self.usual())
        for _ in range(20):
            if self.browser.evaluate("document.activeElement.id") != "graph":
                self.browser.press("Tab")
        self.browser.press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight")
        self.assertTrue(self.text("cursor").startswith("delta"))
        self.browser.press("Enter")
        self.assertEqual(self.name_at(.1, 3), "delta")
        self.browser.press("Backspace", " ")
        self.assertEqual((self.name_at(.1, 3), self.texts("#chosen h2")), ("beta", ["main"]))
        self.browser.evaluate("document.querySelector('#functions tbody tr').focus()")
        self.browser.press("ArrowDown", "Enter")
        self.assertEqual(self.texts("#chosen h2"), ["beta"])

    def test_a_narrow_window_keeps_names_and_line_numbers(self):
        self.open(self.usual())
        self.browser.resize(400, 800)
        self.defer(self.browser.resize, 1200, 1000)
        self.assertGreater(self.area("#functions td.code")["width"], 120)
        self.click("#lines-tab")
        self.assertGreater(self.area("#lines td.code")["width"], 100)
        self.assertLessEqual(self.area("#lines td.place span")["right"], self.area("#lines td.place")["right"])
        self.assertLessEqual(self.browser.evaluate("document.documentElement.scrollWidth"), 400)

    def test_a_stack_that_stops_short_has_its_own_root(self):
        made = self.profile()
        made.sample(self.stack("beta", *["main"] * 126))
        self.open(made.write(self.tmp / "deep.data"))
        self.assertEqual([self.name_at(.5, row) for row in (1, 2)], [f"app {PID}", "[truncated]"])
        self.assertIn("1 of 1 stacks (100.0%) truncated", self.text("findings"))

    def test_search_tables_and_findings(self):
        self.open(self.usual())
        self.assertEqual(self.column("functions", 4)[:2], ["tiny (inlined)", "beta"])
        self.assertIn("unnamed in the kernel: unmapped", self.text("findings"))
        self.click("#functions th:nth-child(2) button")
        self.assertEqual(self.column("functions", 4)[:2], ["main", "beta"])
        plain = self.point(.2, 3)[1]
        self.assertEqual((self.search("BET"), self.column("functions", 4)), ("80.00% matched", ["beta"]))
        self.assertNotEqual(self.point(.2, 3)[1], plain)
        self.assertEqual(self.search("/^(tiny|delta)$/"), "70.00% matched")
        self.click("#lines-tab")
        self.assertEqual(self.column("lines", 4)[0], f"report_subject.c:{INLINED_LINE}")
        self.assertEqual(self.search("/^app/"), "No frame matches")
        self.assertNotIn("debug information", self.text("lines"))
        self.assertIn("Invalid regular expression", self.search("/(/"))

    def test_what_is_left_out_is_said_at_the_top(self):
        data = self.usual()
        self.open(data)
        self.assertEqual(self.texts("#left-out:not([hidden])"), [])
        data.write_bytes(data.read_bytes()[:-20])
        self.open(data, "--focus", "beta", status=3)
        self.assertRegex(self.text("left-out"), "cut or damaged.*--focus beta")

    def test_hostile_names_stay_text(self):
        self.open(self.hostile())
        name = HOSTILE["alpha"].decode()
        self.assertEqual((self.column("functions", 4)[0], self.name_at(.1, 4)), (name, name))
        self.assertEqual(self.name_at(.1, 1), rf"x;\x0a</script>\xff 1 {PID}")
        self.assertEqual(self.text("title"), "<i>.data")
        self.click("#functions tbody tr")
        self.assertEqual(self.texts("#chosen h2"), [name])
        self.assertEqual(self.browser.evaluate("document.querySelectorAll('img, b, h1 i').length"), 0)
        page = (self.tmp / "page.html").read_text()
        self.assertNotRegex(page.replace("src=x", ""), r"\b(src|href)=|https?:")
        json.loads(re.search(r'type="application/json">([^<]*)</script>', page)[1])

    def test_a_comparison_has_points_and_time_and_is_coloured_by_change(self):
        old, new = self.two_builds()
        self.open(new, "--base", old)
        self.assertEqual(self.texts("#functions th")[:3], ["Self", "Δ points", "Δ time"])
        self.assertEqual((self.column("functions", 8)[0], self.column("functions", 2)[0]), ("beta", "+15.00"))
        (alpha, (red, _, blue, _)), (beta, grown) = self.point(.2, 2), self.point(.7, 2)
        self.assertEqual((alpha[0], beta[0]), ("alpha", "beta"))
        self.assertTrue(blue > red + 50 and grown[0] > grown[2] + 50)

    def test_many_stacks_are_packed(self):
        made, chance = self.profile(), random.Random(1)
        for _ in range(40000):
            made.sample(self.stack("beta", *chance.choices(("alpha", "delta"), k=40), "main"))
        self.open(made.write(self.tmp / "many.data"))
        self.assertEqual((self.column("functions", 4)[0], self.column("functions", 3)[0]), ("beta", "40,000"))
        self.assertLess((self.tmp / "page.html").stat().st_size, 800_000)

    def test_no_samples(self):
        self.open(self.profile().write(self.tmp / "empty.data"))
        self.assertEqual(self.text("facts"), "0 samples")


@needs_tools("chromium")
class Recorded(InBrowser, RecordingCase):
    def rows(self, *arguments):
        return [line.split() for line in self.symvault("report", *arguments).lines if not line.startswith("#")]

    @needs_tools("make")
    def test_the_page_agrees_with_the_terminal_on_a_parallel_build(self):
        for name in "abcd":
            shutil.copy(PROGRAMS / "changing.c", self.tmp / f"{name}.c")
        self.record("--off-cpu", "--", "make", "-j2", f"CFLAGS=-O2 -D_GNU_SOURCE -I{PROGRAMS}", "a.o", "b.o", "c.o",
                    "d.o")
        self.open()
        for since, until in ((None, None), (0.1, 0.25)):
            times = ["--since", f"+{since}", "--until", f"+{until}"] if since else []
            self.browser.open(self.tmp / "page.html", f"#since={since}&until={until}" if since else "")
            processes = {" ".join(row[-2:]): row[0] for row in self.rows("--by", "process", *times)}
            tracks = dict(zip(self.texts("#tracks .track button"), self.texts("#tracks .track span")))
            for name, share in list(processes.items())[:4]:
                self.assertAlmostEqual(float(tracks[name][:-1]), float(share[:-1]), delta=0.011)
            top = self.rows(*times)[0]
            self.assertEqual([self.column("functions", number)[0] for number in (1, 2)], top[:2])
            self.click("#functions tbody tr")
            caller = self.rows("--callers", self.texts("#chosen h2")[0], *times)[1]
            self.assertEqual(self.column("callers", 1)[0], caller[0])
        red, _, blue, _ = self.point(.99, 3)[1]
        self.assertGreater(blue, red + 50, "make only waits")

    @needs_tools("g++")
    def test_a_long_name_is_short_in_the_table_and_whole_once_it_is_chosen(self):
        (self.tmp / "long.cc").write_text("""#include <ctime>
            #include <map>
            namespace shop { template <class T> [[gnu::noipa]] long total(const T &) {
                long sum = 0; for (volatile int i = 0; i < 999999; i = i + 1) sum += i; return sum; } }
            int main() { while (clock() < CLOCKS_PER_SEC / 10) shop::total(std::map<int, long>()); }""")
        self.record("--", compile_program(self.tmp / "long.cc"))
        self.open()
        self.click("#functions tbody tr")
        self.assertEqual(self.column("functions", 4)[0], "shop::total<…>")
        self.assertRegex(self.texts("#chosen h2")[0], r"^long shop::total<std::map<int, long, .* const&\)$")
