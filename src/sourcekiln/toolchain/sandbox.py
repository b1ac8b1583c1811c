"""Builds under bubblewrap: fixed paths, no network and, with the locked toolchain, nothing of the host's."""

import os
import shutil
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from sourcekiln import files, process
from sourcekiln.errors import KilnError
from sourcekiln.model.recipe import BUILD, DEPENDENCIES, ROOT, TOOLCHAIN
from sourcekiln.toolchain.conda import own_triple
from sourcekiln.toolchain.wrappers import WRAPPERS

CCACHE = ROOT / "ccache"
_WITH_NETWORK = (
    "--share-net",
    *(
        word
        for name in ("hosts", "resolv.conf", "nsswitch.conf")
        for word in ("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")
    ),
)


_NAMESPACES = ("--unshare-all", "--die-with-parent", "--hostname", "kiln", "--proc", "/proc", "--dev", "/dev")
_trying = threading.Lock()


def obstacle(bwrap: Path | None = None) -> str | None:
    """Why this machine cannot make a sandbox. Until bubblewrap is downloaded, `unshare` can give a hint."""
    with _trying:
        return _tried(bwrap)


def try_meanwhile(bwrap: Path) -> None:
    """The kernel takes as long to make the namespaces as we take to plan."""

    def attempt() -> None:
        with suppress(KilnError, OSError):  # whoever asks for the answer meets it again
            obstacle(bwrap)

    threading.Thread(target=attempt).start()


@cache
def _tried(bwrap: Path | None) -> str | None:
    if sys.platform != "linux":
        return "it needs Linux"
    if bwrap:  # a security policy may treat each program differently
        probe = process.capture([bwrap, "--ro-bind", "/", "/", *_NAMESPACES, bwrap, "--version"])
    elif shutil.which("unshare"):
        namespaces = ["--user", "--map-root-user", "--mount", "--net", "--pid", "--fork", "--mount-proc"]
        probe = process.capture(["unshare", *namespaces, "true"])
    else:
        return None
    return f"this machine refuses user namespaces ({process.last_words(probe)})" if probe.returncode else None


def network_options(*, locked: bool) -> tuple[str, ...]:
    """With the machine's toolchain, its /etc is there already."""
    return _WITH_NETWORK if locked else _WITH_NETWORK[:1]


def _accounts(work: Path) -> Path:
    """The builder is called root there, so that `install -o root` works and no user's name gets into a build."""
    files.write_script(work / "etc/passwd", f"root:x:{os.getuid()}:{os.getgid()}::/tmp:/bin/sh\n")
    files.write_script(work / "etc/group", "".join(f"{name}:x:{os.getgid()}:\n" for name in ("root", "bin", "wheel")))
    return work / "etc"


def entry_command(bwrap: Path, work: Path, toolchain: Path | None, ccache: Path) -> list[str]:
    command = [bwrap, *_NAMESPACES, "--bind", work, ROOT, "--bind", ccache, CCACHE]
    command += ["--ro-bind-try", work / DEPENDENCIES.name, DEPENDENCIES]
    if toolchain:
        # The toolchain's sysroot serves as the C library, so not one file of the host is needed.
        glibc = TOOLCHAIN / own_triple() / "sysroot/lib64"
        command += ["--ro-bind", toolchain, TOOLCHAIN, "--bind", work / "tmp", "/tmp"]
        command += [word for link in ("/bin", "/usr/bin") for word in ("--symlink", TOOLCHAIN / "bin", link)]
        command += [
            word for name in ("passwd", "group") for word in ("--ro-bind", _accounts(work) / name, f"/etc/{name}")
        ]
        command += [word for link in ("/sbin", "/usr/sbin") for word in ("--symlink", WRAPPERS, link)]  # for ldconfig
        command += [word for link in ("/lib", "/lib64") for word in ("--symlink", glibc, link)]
    else:
        for path in sorted(Path("/").iterdir()):
            if path.is_symlink():
                command += ["--symlink", path.readlink(), path]
            elif path.name not in ("proc", "dev", ROOT.name) and path.is_dir():
                command += ["--bind" if path.name == "tmp" else "--ro-bind-try", path, path]
    return [str(word) for word in (*command, "--chdir", BUILD)]
