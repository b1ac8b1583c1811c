"""The tests compile with the locked toolchain, so they need nothing from the machine but Python and git.

Each test has a KILN_HOME of its own. Only the toolchains are shared, and kept between runs.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from client import DEMO, Project, Repository
from filelock import FileLock
from hypothesis import settings
from package_index import PackageIndex
from platformdirs import user_cache_path
from server import Server

from sourcekiln.toolchain import sandbox

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

for name in ("PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "PIP_CONSTRAINT"):
    os.environ[name] = " "  # over the machine's own settings

SHARED = Path(os.environ.get("KILN_HOME") or user_cache_path("sourcekiln")).resolve() / "tests"


def new_project(root, home):
    for name in ("toolchains", "store/conda", "repodata", "locks", "wine"):
        (SHARED / name).mkdir(parents=True, exist_ok=True)
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(SHARED / name)
    return Project(root, home)


@pytest.fixture(scope="session")
def toolchain():
    """Fetched ahead, so that tests may switch the network off."""
    SHARED.mkdir(parents=True, exist_ok=True)
    with FileLock(SHARED / "fetching"), tempfile.TemporaryDirectory() as folder:
        project = new_project(Path(folder, "project"), Path(folder, "home"))
        project.demo()
        project.kiln("fetch", "--network", "mirrors")


@pytest.fixture
def project(tmp_path, toolchain):
    return new_project(tmp_path / "my prøject", tmp_path / "home")


@pytest.fixture
def colleague(project, tmp_path):
    """Another machine, which gets the project's files when it is called."""

    def arrive(name="colleague"):
        other = new_project(tmp_path / name, tmp_path / f"{name}-home")
        shutil.copytree(project.root, other.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("install"))
        return other

    return arrive


@pytest.fixture
def bare_project(tmp_path):
    """With an empty KILN_HOME."""
    return Project(tmp_path / "bare", tmp_path / "bare-home")


@pytest.fixture
def server():
    with Server() as running:
        yield running
        running.shutdown()


@pytest.fixture
def index(project, server):
    index = PackageIndex(server)
    index.upload_installed("pip", "setuptools", "wheel")
    project.env |= {"PIP_INDEX_URL": index.url, "KILN_NETWORK": "mirrors"}
    return index


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "upstream", DEMO)


@pytest.fixture
def host_compiler():
    if missing := [name for name in ("cc", "c++", "cmake", "ninja") if not shutil.which(name)]:
        pytest.skip(f"the machine has no {missing[0]}")


@pytest.fixture
def namespaces():
    if obstacle := sandbox.obstacle():
        pytest.skip(f"no sandbox: {obstacle}")
