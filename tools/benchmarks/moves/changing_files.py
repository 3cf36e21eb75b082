"""The replica of the loads that are no database: `python -c <this file> FILES IN_A_FOLDER BYTES CHANGING`.

It fills /data/files on its first start. Then it writes to the same few files, spread over all folders, once a second
and until it is stopped. So the last pass of a move finds all of those changed, however well the copy has kept up.
"""

import os
import signal
import sys
import time

# A file of a stride or more is sparse: it has a small piece of data at the start of each stride.
_STRIDE, _PIECE = 1 << 30, 64 << 10


def _write(path: str, size: int) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    if size < _STRIDE:
        os.write(file, os.urandom(size))
    else:
        os.ftruncate(file, size)
        for offset in range(0, size - _PIECE, _STRIDE):
            os.pwrite(file, os.urandom(_PIECE), offset)
    os.close(file)


def serve(files: int, in_a_folder: int, size: int, changing: int) -> None:
    def path(number: int) -> str:
        return f"/data/files/{number // in_a_folder}/file-{number}"

    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if not os.path.exists("/data/filled"):
        for number in range(files):
            if number % in_a_folder == 0:
                os.makedirs(os.path.dirname(path(number)))
            _write(path(number), size)
        _write("/data/filled", 0)
    _write("/tmp/ready", 0)
    while True:
        for number in range(changing):
            _write(path(number * files // changing), min(size, _PIECE))
        time.sleep(1)


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
