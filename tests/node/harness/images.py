"""Building the node's images with no registry and no Docker engine.

mmdebstrap makes two Debian roots, which are kept: one with PostgreSQL, and one with Python that takes the name of the
Dockerfile's base image. buildah then runs the Dockerfile as it is, every time, and reuses the layers that still hold.
"""

import ast
import configparser
import fcntl
import hashlib
import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.node.harness import isolation, packages
from tests.node.harness.commands import run
from unstuck.demo.cluster import binaries

PRODUCT, POSTGRES = (f"localhost/{name}:test" for name in ("kube-unstuck", "postgres"))
SANDBOX = POSTGRES  # by itself it only sleeps, so it can hold a pod's namespaces
ARCHIVES = isolation.SCRATCH / "images"
_CHECKOUT = Path(__file__).parents[3]
_STORE = binaries.cache_folder() / "node" / "images"
_PIP_SETTINGS = ("index-url", "extra-index-url", "trusted-host", "proxy", "timeout", "default-timeout", "cert")
_PYTHON = (
    "--include=apt,python3-venv,python-is-python3",
    "--variant=essential",
    "--dpkgopt=force-unsafe-io",
    '--customize-hook=rm -f "$1"/etc/apt/apt.conf.d/99mmdebstrap "$1"/etc/apt/sources.list',
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "locale")),
)
# As in the official image: the UID is 999, the programs are on the PATH, and no database exists yet. The packages are
# only unpacked, which is much quicker than installing them, and the largest that no test needs are removed.
# find, rsync and ssh are for the anchors of the benchmark of moves.
_POSTGRES = (
    "--include=postgresql,coreutils,dash,findutils,libc-bin,openssh-client,openssh-server,rsync,util-linux",
    "--variant=extract",
    """--extract-hook=cd "$1" && set -e
    echo 'postgres:x:999:999::/var/lib/postgresql:/bin/sh' > etc/passwd
    echo 'postgres:x:999:' > etc/group
    mkdir -p usr/local/bin tmp && chmod 1777 tmp
    for program in usr/lib/postgresql/*/bin/*; do ln -s "/$program" usr/local/bin; done
    rm -rf usr/lib/*/libLLVM* usr/lib/*/libz3* usr/lib/*/perl* usr/lib/postgresql/*/lib/bitcode
    rm -rf usr/share/doc usr/share/i18n usr/share/locale usr/share/man usr/share/perl* var/cache/apt var/lib/apt""",
)
_FAST_SHUTDOWN = "--stop-signal=SIGINT"  # as in the official image. After SIGTERM, PostgreSQL waits for its clients.


def _buildah(*arguments):
    return run(
        "buildah", f"--root={_STORE}", f"--runroot={isolation.SCRATCH}/buildah", "--storage-driver=overlay", *arguments
    ).strip()


def _debian(recipe, sources, *config):
    """Gives the name of an image that is made once for each recipe and set of mirrors."""
    name = "localhost/debian:" + hashlib.sha256(repr((recipe, sources, *config)).encode()).hexdigest()[:12]
    if name in _buildah("images", "--format={{.Name}}:{{.Tag}}").split():
        return name
    print(f"Making a Debian image with {recipe[0].removeprefix('--include=')} (only this once)")
    container = _buildah("from", "scratch")
    settings = [f"--aptopt={line}" for line in packages.download_settings()]
    suite = sources[0].split()[2]
    with tempfile.TemporaryDirectory() as root:
        Path(root).chmod(0o755)
        run("mmdebstrap", "--mode=root", *recipe, *settings, suite, root, *sources)
        _buildah("add", container, root, "/")
    _buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin", "--cmd=sleep infinity", *config, container)
    _buildah("commit", "--rm", container, name)
    return name


def _pip_mounts():
    """How the machine's pip reaches its index. The files are mounted for the build, and stay out of the image."""
    python = shutil.which("python3", path=Path(sys.base_prefix, "bin"))
    listed = subprocess.run([python, "-m", "pip", "config", "list"], capture_output=True, text=True).stdout
    # The environment overrides the files, and is listed before them.
    found = {key: ast.literal_eval(value) for key, value in reversed(re.findall(r"(?m)^\S+?\.([\w-]+)=(.*)$", listed))}
    settings = {key: found[key] for key in _PIP_SETTINGS if key in found}
    mounts = {"/etc/pip.conf": isolation.SCRATCH / "pip.conf"}
    if authorities := settings.get("cert") or ssl.get_default_verify_paths().cafile:
        settings["cert"] = "/etc/pip-ca.crt"
        mounts[settings["cert"]] = authorities
    config = configparser.RawConfigParser()
    config["global"] = settings
    with mounts["/etc/pip.conf"].open("w") as file:
        config.write(file)
    return [f"--volume={source}:{target}:ro" for target, source in mounts.items()]


def _apt_mounts(sources):
    """The same for apt."""
    mounts = []
    for name, lines in (("sources.list", sources), ("apt.conf", packages.download_settings())):
        (isolation.SCRATCH / name).write_text("".join(f"{line}\n" for line in lines))
        mounts.append(f"--volume={isolation.SCRATCH / name}:/etc/apt/{name}:ro")
    if authorities := ssl.get_default_verify_paths().cafile:
        mounts.append(f"--volume={authorities}:/etc/ssl/certs/ca-certificates.crt:ro")
    return mounts


def python_base(sources):
    return _debian(_PYTHON, sources)


def build_product(checkout, tag, python, sources):
    bases = set(re.findall(r"(?m)^FROM (\S+)", (checkout / "Dockerfile").read_text()))
    _buildah("tag", python, *(f"docker.io/library/{base}" for base in bases))
    print("Building the Dockerfile")
    build = ("build", "--layers", "--isolation=chroot", "--pull-never", *_pip_mounts(), *_apt_mounts(sources))
    # The first stage gets a name too, or its layers would be pruned with those of older builds.
    _buildah(*build, "--target=build", f"--tag={tag}-build", checkout)
    _buildah(*build, f"--tag={tag}", checkout)


@contextmanager
def store():
    """Gives the command `buildah`, on the store of images, which nobody else uses meanwhile."""
    settings = isolation.SCRATCH / "containers.conf"  # or buildah leaves a lock file in /etc/cni
    settings.write_text(f'[network]\nnetwork_config_dir = "{isolation.SCRATCH}/networks"\n')
    os.environ["CONTAINERS_CONF"] = str(settings)
    _STORE.mkdir(parents=True, exist_ok=True)
    with _STORE.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _buildah("rm", "--all")  # what an interrupted build left
        yield _buildah
        _buildah("rmi", "--prune")


def build(sources):
    """Leaves an archive of each image in ARCHIVES."""
    ARCHIVES.mkdir()
    with store():
        with ThreadPoolExecutor() as pool:
            postgres = pool.submit(_debian, _POSTGRES, sources, _FAST_SHUTDOWN)
            build_product(_CHECKOUT, PRODUCT, python_base(sources), sources)
        _buildah("tag", postgres.result(), POSTGRES)
        for number, image in enumerate((PRODUCT, POSTGRES)):
            _buildah("push", "--disable-compression", image, f"docker-archive:{ARCHIVES}/{number}.tar:{image}")
