"""The real programs that the test cluster runs, installed from conda-forge on first use."""

import asyncio
import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from unstuck.errors import UnstuckError
from unstuck.text import excerpt

KUBERNETES = os.environ.get("UNSTUCK_KUBERNETES") or "1.34"
_SERVER = (f"kubernetes-server {KUBERNETES}.*", f"kubernetes-client {KUBERNETES}.*")
# A program's name here (and in UNSTUCK_BIN_DIR), the folder it is installed in, its name there, and its packages.
_PROGRAMS = {
    **{
        name: (f"kubernetes-{KUBERNETES}", name, _SERVER)
        for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl")
    },
    "etcd": ("etcd", "etcd", ("etcd",)),
    "helm": ("helm-4", "helm", ("kubernetes-helm 4.2.*",)),
    "helm3": ("helm-3", "helm", ("kubernetes-helm 3.19.*",)),
    "tofu": ("opentofu", "tofu", ("opentofu",)),
    "opa": ("opa", "opa", ("opa",)),
    "prometheus": ("prometheus", "prometheus", ("prometheus",)),
    "actionlint": ("actionlint", "actionlint", ("actionlint", "shellcheck")),
}
_WHOLE = ".installed"  # written last, so that an interrupted install is done again
_OTHERWISE = "Or put the programs in a folder, and name it in UNSTUCK_BIN_DIR."


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kube-unstuck")


def find(program: str, progress: Callable[[str], None] = lambda _: None) -> Path:
    if folder := os.environ.get("UNSTUCK_BIN_DIR"):
        if not shutil.which(program, path=folder):
            raise UnstuckError(f"UNSTUCK_BIN_DIR is {folder}, which holds no program called {program}")
        return Path(folder, program).absolute()
    cache = cache_folder()
    environment, name, packages = _PROGRAMS[program]
    if not _is_installed(cache, environment):
        progress(f"Downloading {', '.join(packages)} from conda-forge into {cache} (only this once)")
        _install(cache, environment, packages)
    return cache / environment / "bin" / name


def _is_installed(cache: Path, environment: str) -> bool:
    return (cache / environment / _WHOLE).exists()


def _install(cache: Path, environment: str, packages: tuple[str, ...]) -> None:
    try:
        import rattler
    except ImportError:
        raise UnstuckError(f"the test cluster needs the demo extra: install kube-unstuck[demo]. {_OTHERWISE}") from None

    async def install() -> None:
        gateway = rattler.Gateway(cache_dir=cache / "index")
        records = await rattler.solve(
            ["conda-forge"], packages, gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, cache / environment, cache_dir=cache / "packages", show_progress=False)

    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_installed(cache, environment):  # another process may have been first
                asyncio.run(install())
                (cache / environment / _WHOLE).touch()
    except Exception as error:  # rattler's errors share no base class
        raise UnstuckError(
            f"cannot install {', '.join(packages)} from conda-forge: {excerpt(str(error))}. {_OTHERWISE}"
        ) from None
