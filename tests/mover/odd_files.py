"""A tree with all that a copy could lose, and a listing of it. It also runs as a program inside a pod."""

import ctypes
import fcntl
import hashlib
import json
import mmap
import os
import signal
import stat
import struct
import sys

_ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHi", *entry) for entry in ((1, 7, -1), (2, 4, 1234), (4, 5, -1), (16, 5, -1), (32, 0, -1))
)
_NAMES = (b"-rf", b"two words", b"new\nline", b"\xff\xfe", "é😀".encode(), b"*?[a]\\", b"\x1b[2J", b"x" * 255)
_GET_FLAGS, _SET_FLAGS = 0x80086601, 0x40086602
_FLAGS = 0x8 | 0x40 | 0x80  # chattr's S, d and A


def _flags(path, add=0):
    descriptor = os.open(path, os.O_RDONLY)
    (flags,) = struct.unpack_from("I", fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8)))
    if add:
        fcntl.ioctl(descriptor, _SET_FLAGS, struct.pack("I4x", flags | add))
    os.close(descriptor)
    return flags & _FLAGS


def write_at(path, offset, content):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), content, offset)


def _write(path, content=b"some content"):
    with open(path, "wb") as file:
        file.write(content)


def make(root):
    os.makedirs(f"{root}/tree/empty")
    os.chdir(f"{root}/tree")
    for name in _NAMES:
        _write(name, name)
    for name in ("linked", "noted", "read-only", "set-user-id", "with-acl"):
        _write(name)
    _write("plain", os.urandom(3 << 20))
    _write("mapped", b"a" * 8192)
    os.mkdir("closed")
    os.link("linked", "closed/same")
    os.symlink("/no/such/file", "dangling")
    os.symlink("closed", "to-a-folder")
    os.mkfifo("pipe")
    for name, size in (("holes", 8 << 20), ("mostly-holes", 100 << 30)):
        with open(name, "wb") as file:
            for offset in (0, size // 2):
                os.pwrite(file.fileno(), b"x" * 4096, offset)
            file.truncate(size)
    for name, mode in (("reserved", 0), ("reserved-beyond-its-end", 1)):
        with open(name, "wb") as file:
            assert not ctypes.CDLL(None).fallocate(file.fileno(), mode, ctypes.c_int64(0), ctypes.c_int64(6 << 20))
    _flags("noted", _FLAGS)
    _flags("empty", 0x40)
    os.setxattr("noted", "user.note", b"\0binary\xff")
    os.setxattr("with-acl", "system.posix_acl_access", _ACL)
    os.setxattr("empty", "system.posix_acl_default", _ACL)
    if not os.geteuid():
        os.chown("noted", 1234, 4321)
        os.chown("dangling", 77, 88, follow_symlinks=False)
        os.setxattr("plain", "security.capability", struct.pack("<5I", 0x2000001, 1 << 10, 0, 0, 0))
    for name, mode in (("read-only", 0o400), ("set-user-id", 0o4755), ("closed", 0o500)):
        os.chmod(name, mode)
    for name in ("noted", "dangling", "empty"):
        os.utime(name, ns=(0, 981_173_106_123_456_789), follow_symlinks=False)


def _content(path, size):
    """Holes are not read. What is reserved and unwritten may or may not pass for one, so zeros are left out."""
    parts, end = hashlib.sha256(), 0
    with open(path, "rb") as file:
        while end < size:
            try:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            except OSError:
                break
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            if (data := os.pread(file.fileno(), min(end - start, 1 << 24), start)).strip(b"\0"):
                parts.update(b"%d" % start + data)
    return parts.hexdigest()


def listing(root):
    found, first_names = {}, {}
    paths = [
        os.path.join(folder, name) for folder, *names in os.walk(f"{root}/tree") for each in names for name in each
    ]
    for path in sorted(paths):
        its, name = os.lstat(path), ascii(path.removeprefix(str(root)))
        found[name] = {
            "mode": oct(its.st_mode),
            "owner": [its.st_uid, its.st_gid],
            "time": its.st_mtime_ns,
            "same as": first_names.setdefault(its.st_ino, name),
            "attributes": {
                key: os.getxattr(path, key, follow_symlinks=False).hex()
                for key in os.listxattr(path, follow_symlinks=False)
                if key.startswith(("user.", "system.posix", "security.capability"))
            },
            "content": [its.st_size, _content(path, its.st_size)] if stat.S_ISREG(its.st_mode) else None,
            "MiB taken": its.st_blocks >> 11,
            "flags": _flags(path) if stat.S_ISREG(its.st_mode) or stat.S_ISDIR(its.st_mode) else None,
            "target": os.readlink(path) if stat.S_ISLNK(its.st_mode) else None,
        }
    return found


def serve(root):
    """Makes the tree on its first start. On SIGUSR1 it writes again to a page that it has written to before."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if is_first := not os.path.exists(f"{root}/tree"):
        make(root)
    with open(f"{root}/tree/mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        if is_first:
            mapped[0:5] = b"first"
        signal.signal(signal.SIGUSR1, lambda *_: mapped.__setitem__(slice(0, 5), b"later"))
        _write("/tmp/ready")
        while True:
            signal.pause()


def flip_a_byte(root):
    flip_a_byte_of(f"{root}/tree/plain")


def flip_a_byte_of(path):
    """As a faulty disk or program would: size and times stay."""
    before = os.stat(path)
    with open(path, "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, 1 << 19)[0] ^ 1]), 1 << 19)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
