import json

import pytest
from client import DEMO, tarball

from sourcekiln.model.lock import Package
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import conda


@pytest.mark.slow
def test_it_lists_what_is_newer_and_changes_nothing(project, index, repository, host_compiler):
    index.upload("a-1.0.tar.gz", tarball(DEMO))
    sources = {
        "a": {"pypi": "a"},
        "tag": repository.source(),
        "branch": repository.source("main"),
        "url": index.server.publish(tarball(DEMO)),
    }
    recipes = {name: {"version": "1.0", "source": source} for name, source in sources.items()}
    project.settings({"toolchain": "system", "network": "all", "recipes": recipes})
    project.kiln("lock", "--network", "all")
    assert project.json("outdated")["newer"] == []
    lock = (project.root / "kiln.lock").read_bytes()
    for name in ("a-1.10.tar.gz", "a-2.0rc1.tar.gz"):
        index.upload(name, b"")
    tip = repository.commit({"new": ""})
    for name in ("v1.9", "v1.10", "v2.0-rc1"):
        repository.git("tag", name)
    found = project.json("outdated")
    assert {each["name"]: each["newest"] for each in found["newer"]} == {
        "a": "1.10",
        "tag": "v1.10",
        "branch": tip[:12],
    }
    assert list(found["unknown"]) == ["url"] and (project.root / "kiln.lock").read_bytes() == lock


def test_a_packages_later_release_is_found(tmp_path, server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    about = {"name": "z", "build": "0", "build_number": 0, "depends": [], "subdir": "linux-64"}
    records = {f"z-{version}-0.conda": {**about, "version": version} for version in ("1.2", "1.10", "1.9", "2.0rc1")}
    server.files["/forge/linux-64/repodata.json"] = json.dumps({"packages.conda": records}).encode()
    server.faults.append(lambda handler, _: handler.send(503))
    store = Store(tmp_path, tmp_path, conda_mirror=f"{server.url}/forge")
    assert conda.newer_versions(store, [Package("conda-forge/linux-64/z-1.2-0.conda", "", ())]) == {"z": "1.10"}
