"""`why` on a Python program that calls a slow server through the standard library's HTTP client."""

import subprocess
import sys

import pytest
from recorder import HZ, Recorder
from watching import ask, record_for, start_ready

IDLERS = 20
SERVER = """
import http.server, time
class Slow(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.1)
        self.send_response(204)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Slow)
print(server.server_port, flush=True)
server.serve_forever()
"""
APP = f"""
import sys, threading, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
def checkout():
    while True:
        opener.open(sys.argv[1])
def search():
    while True:
        opener.open(sys.argv[1])
for target in {IDLERS} * [threading.Event().wait] + [checkout, search]:
    threading.Thread(target=target).start()
print("ready", flush=True)
"""


@pytest.fixture(scope="module")
def why(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-screen")
    (folder / "slow.py").write_text(SERVER)
    (folder / "app.py").write_text(APP)
    with Recorder(window="1s", frequency=HZ) as recorder:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        server = recorder.cgroup.start([sys.executable, folder / "slow.py"], **pipes)
        url = f"http://127.0.0.1:{int(server.stdout.readline())}/"
        app = start_ready(recorder, [sys.executable, folder / "app.py", url])
        return ask(recorder, "why", "--pid", app.pid, *record_for(recorder, 3))


def test_each_caller_is_named_and_the_slow_server_takes_one_entry(why):
    calls = [wait for wait in why["waits"] if "_read_status" in "".join(wait["frames"])]
    callers = sorted(wait["frames"][-1] for wait in calls)
    assert callers == ["checkout (app.py)_[j]", "search (app.py)_[j]"]
    first, second = calls
    assert second["folded_under"] == (first["folded_under"] or why["waits"].index(first) + 1)


def test_the_idle_threads_are_counted_apart(why):
    assert (len(why["threads"]), len(why["active"]["threads"])) == (IDLERS + 3, 2)
