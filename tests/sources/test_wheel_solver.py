"""Pinning the wheels that a build runs."""

import random

import pytest
from client import write_tree
from package_index import PackageIndex, made_up

from sourcekiln import KilnError
from sourcekiln.sources.wheels import pin_wheels
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins


@pytest.fixture
def index(server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("PIP_INDEX_URL", (index := PackageIndex(server)).url)
    return index


@pytest.fixture
def pin(tmp_path):
    def pinned(*requires, python="3.11", inputs="0", mode="use", network="mirrors"):
        store, pins = Store(tmp_path / "home", tmp_path, network), Pins(tmp_path, tmp_path / "home", mode)
        tools = pin_wheels(store, pins, "demo", python, "linux-64", inputs * 64, lambda: list(requires))
        return [tool.part.name.removesuffix(".whl").removesuffix("-py3-none-any") for tool in tools]

    return pinned


def test_markers_tags_and_ranges_are_those_of_the_builds_python(index, pin):
    index.upload_made_up("a", "1", ['old; python_version < "3.10"', 'b<2; extra == "more"', 'no; extra == "other"'])
    index.upload_made_up("a", "2rc1")
    index.upload_made_up("old", "1")
    for version, python in (("1", ""), ("2", ""), ("3", ">=3.10")):
        index.upload_made_up("b", version, python=python)
    for version, tag in (("1", "cp39-abi3-manylinux2014_x86_64"), ("2", "cp311-cp311-manylinux_2_34_x86_64")):
        index.upload_made_up("c", version, tag=tag)
    assert pin("B", "a", "c", python="3.9") == ["a-1", "b-2", "c-1-cp39-abi3-manylinux2014_x86_64", "old-1"]
    assert pin("b", "a[more]", "c") == ["a-1", "b-1", "c-1-cp39-abi3-manylinux2014_x86_64"]


def test_a_newer_wheel_gives_way_where_its_requirements_cannot_be_met(index, pin):
    index.upload_made_up("a", "1", ["c<2"])
    index.upload_made_up("a", "2", ["c>=2"])
    index.upload_made_up("b", "1", ["c<2"])
    for version in "12":
        index.upload_made_up("c", version)
    assert pin("a", "b") == ["a-1", "b-1", "c-1"]
    with pytest.raises(KilnError, match=r"no wheel of c.* asked for by a 2, b 1"):
        pin("a==2", "b", inputs="1")


def test_pins_move_only_for_other_requirements_or_an_update(index, pin):
    index.upload_made_up("a", "1")
    assert pin("a") == ["a-1"]
    index.upload_made_up("a", "2")
    assert pin("a", network="off") == pin("a", inputs="1", network="off") == ["a-1"]
    assert pin("a", inputs="1", mode="update") == ["a-2"]
    assert pin("a<2", inputs="2") == ["a-1"]


@pytest.mark.parametrize(
    ("requirement", "said"),
    [("a>1", "no wheel of a>1 for Python 3.11; its latest are 1"), ("a b", "cannot read"), ("a @ file:///a", "a URL")],
)
def test_what_cannot_be_pinned_is_named(index, pin, tmp_path, requirement, said):
    index.upload_made_up("a", "1")
    with pytest.raises(KilnError, match=f"build requirements of demo: .*{said}"):
        pin(requirement)
    assert not (tmp_path / "kiln.lock").exists()


def test_wheels_come_from_wherever_pip_takes_them(index, pin, tmp_path, monkeypatch):
    for version in "12":
        index.upload_made_up("a", version, ["b", "c"])
    write_tree(tmp_path / "links", dict([made_up("b", "1+cpu")]))
    name, content = made_up("c", "3")
    index.server.files |= {"/more/c/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": content}
    write_tree(
        tmp_path,
        {"limits.txt": "\ufeff# ours\r\n-c more.txt\r\n", "more.txt": "a<2  # why\n", **dict([made_up("d", "4")])},
    )
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "links"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{index.server.url}/more")
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "limits.txt"))
    assert pin("a", "d-4-py3-none-any.whl") == ["a-1", "b-1+cpu", "c-3", "d-4"]


def test_a_large_wheel_is_solved_from_its_metadata_alone(index, pin):
    index.upload_made_up("a", "1", ["b"], {"a/weights": random.Random(0).randbytes(4 << 20)})
    index.upload_made_up("b", "1")
    assert pin("a") == ["a-1", "b-1"]
    spans = [headers["Range"][6:].split("-") for path, headers in index.server.requests if path.startswith("/a-1")]
    assert sum(int(end) - int(start) for start, end in spans) < 2 << 20


def test_a_constraint_may_name_a_wheel(index, pin, tmp_path, monkeypatch):
    index.upload_made_up("a", "2")
    name, content = made_up("a", "1")
    write_tree(tmp_path, {name: content, "limits.txt": f"a @ {(tmp_path / name).as_uri()}"})
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "limits.txt"))
    assert pin("a") == ["a-1"]
