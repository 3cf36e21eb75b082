"""Importing a few modules of the official Kubernetes client without all the others.

We use it only to read a pod's ServiceAccount and quantities. But its packages import every submodule, and with them
`requests`, `oauthlib`, a WebSocket client and the generated models, which would cost each daemon 8 MiB.
`importlib.util.LazyLoader` does not help, because importing a submodule makes it load the package.
For the same reason, write `import package.module as module`: `from package import module` loads the package too.
"""

import sys
from importlib.util import find_spec, module_from_spec
from typing import Any


def _defer(package: str) -> None:
    """Puts off the package's `__init__.py` until a program asks for one of the names that it defines."""
    if package in sys.modules or not (spec := find_spec(package)) or not (loader := spec.loader):
        return
    module = sys.modules[package] = module_from_spec(spec)

    def load(name: str) -> Any:
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = load
    parent, _, child = package.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


for _package in ("kubernetes", "kubernetes.aio", "kubernetes.aio.config", "kubernetes.utils"):
    _defer(_package)
