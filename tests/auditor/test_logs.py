"""The daemons' log lines, which other programs read."""

import json
import os
import re
import subprocess
import sys

EVERY_KIND = """
logs.info("100% of caf\\xe9 \\x1b\\x9b", name="db", dryRun=False)
logs.warning("late", error="no answer")
try:
    raise KeyError("hunter" + "2")
except KeyError as error:
    logs.bug("a fix failed", error, object="db")
    logging.getLogger("aiohttp.server").exception("cannot answer %s", "a request")
logging.getLogger("aiohttp.access").info("too chatty")
"""


def run(code, **streams):
    command = [sys.executable, "-c", f"import logging, warnings\nfrom unstuck import logs\n{code}"]
    return subprocess.run(command, **(streams or {"capture_output": True}))


def test_each_record_is_one_line_of_ascii_json_with_no_text_of_an_exception():
    lines = run(f"logs.enable()\n{EVERY_KIND}").stderr.decode("ascii").splitlines()
    assert [re.sub(r'^\{"time":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z",', "", line) for line in lines] == [
        r'"level":"info","message":"100% of caf\u00e9 \u001b\u009b","name":"db","dryRun":false}',
        '"level":"warning","message":"late","error":"no answer"}',
        '"level":"error","message":"a fix failed","object":"db","error":"KeyError","where":["<string>:8"]}',
        '"level":"error","message":"cannot answer a request","error":"KeyError"}',
    ]


def test_a_python_warning_is_a_log_line():
    entry = json.loads(run("logs.enable()\nwarnings.warn('outdated')").stderr)
    assert entry["level"] == "warning" and "outdated" in entry["message"]


def test_a_command_that_a_person_runs_prints_no_log_line():
    done = run("logs.info('a')\nlogs.warning('b')\nlogs.bug('c', KeyError())")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_closed_log_fails_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    done = run(f"logs.enable()\n{EVERY_KIND}\nprint('went on')", stdout=subprocess.PIPE, stderr=writer)
    os.close(writer)
    assert done.stdout == b"went on\n"
