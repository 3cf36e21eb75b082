"""Tables and the spinner, in a pipe and on a terminal."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unstuck.cli.output import render

COMMAND = "unstuck restore -n shop [bold]data[/bold] :smile: " + "--a-long-flag " * 12 + "end"
WHILE_WAITING = f"""
from unstuck.cli.output import render
with render.progress("[red]Reading", in_a_pipe=True) as show:
    show("one\\ntwo \\x1b[31m")
    render.line({COMMAND!r}, "green")
    show("one\\nthree")
    render.line("a warning", err=True)
render.line("done")
"""
_CELLS = st.text(st.characters(min_codepoint=32, max_codepoint=126)) | st.sampled_from(["", " ", COMMAND])


@given(st.integers(1, 4).flatmap(lambda columns: st.lists(st.tuples(*[_CELLS] * columns), max_size=4)))
def test_columns_are_two_spaces_apart_and_every_cell_is_printed_as_it_is(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    assert render.table(rows, "  ") == ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def test_a_table_escapes_control_characters_and_aligns_wide_ones():
    assert render.table([("a\n\x1b", "1"), ("数据", "2")]) == ["a\\n\\x1b  1", "数据     2"]


def test_in_a_pipe_each_new_line_of_the_status_is_printed_once():
    done = subprocess.run([sys.executable, "-c", WHILE_WAITING], capture_output=True, text=True, env=_plain_env())
    assert (done.stdout, done.stderr) == (f"{COMMAND}\ndone\n", "one\ntwo \\x1b[31m\nthree\na warning\n")


@pytest.mark.parametrize("piped", [False, True])
def test_on_a_terminal_lines_stay_whole_and_the_spinner_leaves_nothing(piped):
    ours, theirs = pty.openpty()
    stdout, shown = subprocess.PIPE if piped else theirs, b""
    with subprocess.Popen([sys.executable, "-c", WHILE_WAITING], stdout=stdout, stderr=theirs, env=_plain_env()) as run:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # how Linux says that it was closed
            while chunk := terminal.read(4096):
                shown += chunk
        assert not piped or run.stdout.read().decode() == f"{COMMAND}\ndone\n"
    assert "[red]Reading" in shown.decode() and "three" in shown.decode()
    assert _screen(shown.decode()) == (["a warning"] if piped else [COMMAND, "a warning", "done"])
    assert piped or f"\x1b[32m{COMMAND}" in shown.decode()


def _plain_env():
    kept = {key: value for key, value in os.environ.items() if not re.search("COLOR|^TTY_", key)}
    return kept | {"TERM": "xterm", "COLUMNS": "40", "PYTHONIOENCODING": "utf-8"}


def _screen(output):
    """The rows that a terminal shows in the end. It follows "cursor up" and "erase the row"."""
    rows, at = [""], 0
    for piece in re.findall(r"\x1b\[[\d;?]*[A-Za-z]|\n|[^\x1b\r\n]+", output):
        if piece == "\n":
            at += 1
            rows.append("")
        elif piece == "\x1b[1A":
            at -= 1
        elif piece == "\x1b[2K":
            rows[at] = ""
        elif not piece.startswith("\x1b"):
            rows[at] += piece
    return [row for row in rows if row]
