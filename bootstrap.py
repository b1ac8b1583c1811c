"""Run a command in this checkout's own environment, which is made on first use.

    python3 bootstrap.py nox -s opencv-cpu
    python3 bootstrap.py pytest

Nothing is installed into the Python that runs this.
"""

import hashlib
import os
import subprocess
import sys
import urllib.request
import venv
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent
ENVIRONMENT = CHECKOUT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
STANDALONE_PIP = "https://bootstrap.pypa.io/pip/pip.pyz"


def make_environment() -> list[str]:
    """Returns a pip command for it. Debian and Ubuntu ship Python without ensurepip, and often without pip."""
    python = str(PROGRAMS / "python")
    has_ensurepip = find_spec("ensurepip") is not None
    venv.create(ENVIRONMENT, with_pip=has_ensurepip, symlinks=os.name != "nt")
    if has_ensurepip:
        return [python, "-m", "pip"]
    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "--python", python]
    if os.environ.get("KILN_NETWORK", "all") != "all":
        sys.exit("error: this Python has neither pip nor ensurepip\nhelp:  install python3-venv")
    return [python, urllib.request.urlretrieve(STANDALONE_PIP, ENVIRONMENT / "pip.pyz")[0]]


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("error: sourcekiln needs Python 3.11 or newer")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    stamp = ENVIRONMENT / "installed-from"
    wanted = hashlib.sha256((CHECKOUT / "pyproject.toml").read_bytes() + bytes(CHECKOUT)).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        if sys.stderr.isatty():
            print(f"installing sourcekiln in {ENVIRONMENT}", file=sys.stderr)
        command = [*make_environment(), "install", "--editable", f"{CHECKOUT}[dev]"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode:
            sys.stderr.buffer.write(done.stdout)
            return done.returncode
        stamp.write_text(wanted)
    os.environ["PATH"] = os.pathsep.join([str(PROGRAMS), *os.get_exec_path()])
    try:
        if os.name != "nt":
            os.execvp(sys.argv[1], sys.argv[1:])
        return subprocess.call(sys.argv[1:])
    except FileNotFoundError:
        sys.exit(f"error: there is no command {sys.argv[1]!r}")


if __name__ == "__main__":
    sys.exit(main())
