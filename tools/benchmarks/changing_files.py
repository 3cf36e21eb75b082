"""The replica in the benchmark of moves: `python -c <this file> FILES BYTES CHANGING`.

It fills /data on its first start. Then it rewrites the same few files, spread over all folders, once a second and until
it is stopped. So the last pass of a move finds all of those changed, however well the copy has kept up.
"""

import os
import signal
import sys
import time
from pathlib import Path

_IN_A_FOLDER = 1000


def _path(number: int) -> Path:
    return Path(f"/data/{number // _IN_A_FOLDER}/file-{number}")


def serve(files: int, size: int, changing: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if not _path(files - 1).exists():
        for number in range(files):
            _path(number).parent.mkdir(exist_ok=True)
            _path(number).write_bytes(os.urandom(size))
        os.sync()
    Path("/tmp/ready").touch()
    while True:
        for number in range(changing):
            with _path(number * files // changing).open("r+b") as file:
                file.write(os.urandom(size))
        time.sleep(1)


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
