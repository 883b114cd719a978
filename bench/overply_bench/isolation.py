"""The namespaces in which everything is measured.

However a run ends, its daemons and mounts end with it. They also protect a Docker that the host runs:
`dockerd` takes over `docker0`, and would adopt a containerd found in /run.
"""

import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

from . import network
from .process import Word, remove, run

WORK_VARIABLE = "OVERPLY_BENCH_WORK"
#: An ordinary user, who exists only inside the namespaces.
USER, USER_ID = "overply-bench", 64123
#: A script in the work directory that runs a command inside the namespaces.
ENTER = "enter"
DEVICES = {"/dev/fuse": 229, "/dev/net/tun": 200}


def work_directory() -> Path | None:
    """The scratch directory of this run, or None outside the namespaces."""
    return Path(os.environ[WORK_VARIABLE]) if WORK_VARIABLE in os.environ else None


def rerun_isolated(parent: Path) -> int:
    work = Path(tempfile.mkdtemp(prefix="work-", dir=parent))
    work.chmod(0o755)
    unshare = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    # The shell stays, as process 1, to reap orphans.
    init = ["sh", "-c", '"$@"; exit', "sh"]
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("DOCKER_", "OVERPLY_"))}
    inside = subprocess.Popen([*unshare, *init, *sys.orig_argv], env={**settings, WORK_VARIABLE: str(work)})
    try:
        spaces = "--mount={0}/mnt --net={0}/net --pid={0}/pid_for_children".format(f"/proc/{inside.pid}/ns")
        (work / ENTER).write_text(f'#!/bin/sh\nexec nsenter {spaces} env --chdir="$PWD" "$@"\n')
        (work / ENTER).chmod(0o755)
        return inside.wait()
    finally:
        inside.kill()
        inside.wait()
        remove(work)


def prepare(work: Path) -> None:
    """Sets the namespaces up. The ordinary user gets an account, subordinate ids and devices of their own."""
    resolver = Path("/etc/resolv.conf").resolve()
    network.prepare()
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    if resolver.is_relative_to("/run"):
        resolver.parent.mkdir(parents=True, exist_ok=True)
        resolver.touch()
    # Buildah looks in the account's own home, whatever HOME says.
    home = work / "home"
    (home / ".config").mkdir(parents=True)
    run("chown", "-R", f"{USER_ID}:{USER_ID}", home)
    (work / "passwd").write_text(Path("/etc/passwd").read_text() + f"{USER}:x:{USER_ID}:{USER_ID}::{home}:/bin/sh\n")
    (work / "subuid").write_text(f"{USER}:200000:65536\n")
    (work / "subgid").write_text(f"{USER}:200000:65536\n")
    for device, minor in DEVICES.items():
        os.mknod(node := work / Path(device).name, stat.S_IFCHR, os.makedev(10, minor))
        node.chmod(0o666)
    for target in map(Path, ["/etc/passwd", "/etc/subuid", "/etc/subgid", *DEVICES]):
        if target.exists():
            run("mount", "--bind", work / target.name, target)


def as_ordinary_user(home: Path) -> list[Word]:
    """The words that run a command as the ordinary user, who gets `home`."""
    os.chown(home, USER_ID, USER_ID)
    become = ["setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups"]
    return [*become, "env", f"--chdir={home}", f"HOME={home}", f"XDG_RUNTIME_DIR={home}", f"USER={USER}"]
