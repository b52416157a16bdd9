"""Drives a page in headless Chromium, over the DevTools protocol on a pair of pipes."""

import json
import os
import select
import time

from . import process

_FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
          "--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND",
          "--remote-debugging-pipe"]


class Browser:
    """`problems` gathers the page's exceptions, dialogs and console errors."""

    def __init__(self, folder, width=1200, height=800):
        # Chromium reads descriptor 3 and writes descriptor 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", "chromium", *_FLAGS,
                   f"--user-data-dir={folder}", "about:blank"]
        self._child = process.start(command, stdin=-1, env={**os.environ, "HOME": str(folder)})
        self._received = b""
        self._last_id = 0
        self._session = {}
        self._loaded = False
        self.problems = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def close(self):
        process.stop(self._child)

    def _receive(self):
        while b"\0" not in self._received:
            ready = select.select([self._child.stdout], [], [], process.DEFAULT_TIMEOUT)[0]
            data = os.read(self._child.stdout.fileno(), 1 << 20) if ready else b""
            if not data:
                raise AssertionError(f"Chromium does not answer; problems: {self.problems}")
            self._received += data
        text, self._received = self._received.split(b"\0", 1)
        message = json.loads(text)
        logged = message.get("params", {}).get("entry", {}).get("level") == "error"
        if logged or message.get("method") in ("Runtime.exceptionThrown", "Page.javascriptDialogOpening"):
            self.problems.append(message["params"])
        self._loaded |= message.get("method") == "Page.loadEventFired"
        return message

    def call(self, method, **parameters):
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": parameters, **self._session}
        self._child.stdin.write(json.dumps(request).encode() + b"\0")
        self._child.stdin.flush()
        while (reply := self._receive()).get("id") != self._last_id:
            pass
        if "error" in reply or "exceptionDetails" in reply["result"]:
            raise AssertionError(f"{method}: {reply}; problems: {self.problems}")
        return reply["result"]

    def _load(self, url):
        self._loaded = False
        self.call("Page.navigate", url=url)
        while not self._loaded or self.evaluate("location.href + document.readyState") != url + "complete":
            self._receive()

    def open(self, path, fragment=""):
        self.problems.clear()
        # Going to another fragment of the same page would load nothing.
        self._load("about:blank")
        self._load(path.as_uri() + fragment)
        self.wait_for("!document.body?.hasAttribute('aria-busy')")

    def wait_for(self, condition):
        deadline = time.monotonic() + process.DEFAULT_TIMEOUT
        while not self.evaluate(condition):
            if self.problems or time.monotonic() > deadline:
                raise AssertionError(f"gave up waiting for {condition}; problems: {self.problems}")
            time.sleep(0.01)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def point(self, x, y, click=False):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        for action in ("mousePressed", "mouseReleased") if click else ():
            self.call("Input.dispatchMouseEvent", type=action, x=x, y=y, button="left", clickCount=1)

    def drag(self, y, start, end):
        for action, x in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            self.call("Input.dispatchMouseEvent", type=action, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            code = {"Tab": 9, "Enter": 13}.get(key, 0)
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)
