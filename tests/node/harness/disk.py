"""A block device that holds real bytes, and that cannot outlive its users."""

import fcntl
import os
import struct
import tempfile

FOLDER = "UNSTUCK_NODE_DISKS"  # a variable that names where the bytes are kept, if not in memory
# From <linux/loop.h>. losetup cannot attach a device so that it detaches itself.
_GET_FREE, _CONFIGURE, _SET_CAPACITY = 0x4C82, 0x4C0A, 0x4C07
_AUTOCLEAR = 4
_LOOP_CONFIG = struct.Struct("=I56xI240x")  # the file's descriptor, and the flags


class Disk:
    """A loop device on a sparse file with no name. The kernel frees both once the device is closed and unmounted."""

    def __init__(self, size):
        self._file = tempfile.TemporaryFile(dir=os.environ.get(FOLDER))  # noqa: SIM115
        self._file.truncate(size)
        with open("/dev/loop-control", "rb") as control:
            self.path = f"/dev/loop{fcntl.ioctl(control, _GET_FREE)}"
        self._device = os.open(self.path, os.O_RDWR)
        fcntl.ioctl(self._device, _CONFIGURE, _LOOP_CONFIG.pack(self._file.fileno(), _AUTOCLEAR))

    def grow(self, size):
        self._file.truncate(size)
        fcntl.ioctl(self._device, _SET_CAPACITY)

    def close(self):
        os.close(self._device)
        self._file.close()
