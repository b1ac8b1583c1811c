"""Wheels, as tools that we did not write read them."""

import sys
import venv
import zipfile
from pathlib import Path

import pytest
from client import cmake, output_of, write_tree
from installer.sources import WheelFile
from packaging.metadata import Metadata
from packaging.utils import parse_wheel_filename

from sourcekiln.errors import UsageError
from sourcekiln.outputs.wheel_metadata import file_stem

FILES = {
    "CMakeLists.txt": cmake(
        """
        add_library(place SHARED place.c)
        target_compile_definitions(place PRIVATE PLACE="${CMAKE_INSTALL_PREFIX}")
        install(TARGETS place)
        add_library(inner SHARED inner.c)
        target_link_libraries(inner place gomp -Wl,--no-as-needed)
        install(TARGETS inner DESTINATION python/my_lib/inner)
        add_executable(tool tool.c)
        target_link_libraries(tool inner)
        install(TARGETS tool DESTINATION python/my_lib)
        configure_file(init.py __init__.py)
        install(FILES ${CMAKE_BINARY_DIR}/__init__.py "a,b.txt" DESTINATION python/my_lib)
        file(CREATE_LINK "a,b.txt" ${CMAKE_BINARY_DIR}/link.txt SYMBOLIC)
        install(FILES ${CMAKE_BINARY_DIR}/link.txt DESTINATION python/my_lib)
        """
    ),
    "place.c": "const char *place(void) { return PLACE; }",
    "inner.c": "const char *place(void); int omp_get_thread_num(void);\n"
    "int inner(void) { return *place() + omp_get_thread_num(); }",
    "tool.c": '#include <stdio.h>\nint inner(void);\nint main(void) { printf("%c", inner()); }',
    "init.py": "prefix = '@CMAKE_INSTALL_PREFIX@'\n",
    "a,b.txt": "comma",
    "LICENSE": "Do as you like.",
}
RECIPE = """
from sourcekiln import *
wheel = Wheel("My_Lib", "1.0-rc1", "python/my_lib", "3.9", abi3=True, stands_in_for=("My.Lib-Headless",))
recipe = Recipe(name="mine", version="1", build=lambda variant: Build(source=Folder("mine"), wheel=wheel))
"""


@pytest.mark.slow
def test_a_wheel_is_valid_and_the_same_from_any_prefix(project, tmp_path):
    write_tree(project.root / "mine", FILES)
    project.write({"mine.py": RECIPE})
    project.settings({"default": "mine-cpu", "recipe-files": ["mine.py"]})
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    project.kiln("install", "--python", python)
    assert project.json("install", "--python", python)["ran"] == []
    assert project.checks("smoke")["python package"]["status"] == "passed"
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    assert output_of(site / "my_lib/tool") == "/"
    assert (site / "my_lib/link.txt").read_text() == "comma"

    first = list(map(Path, project.json("package", "--wheel")["files"]))
    elsewhere = ["--prefix", tmp_path / "elsewhere", "--output", tmp_path / "second"]
    second = map(Path, project.json("install", "package", "--wheel", *elsewhere, SOURCE_DATE_EPOCH=10**9)["files"])
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]
    assert [path.name.partition("+")[0] for path in first] == ["my_lib-1.0rc1", "my_lib_headless-1.0rc1"]
    for path in reversed(first):
        with WheelFile.open(path) as source:
            source.validate_record()
            metadata = Metadata.from_email(source.read_dist_info("METADATA"))
        assert metadata.version == parse_wheel_filename(path.name)[1]
    assert metadata.name == "My_Lib"
    assert {name.partition("-")[0] for name in metadata.license_files} >= {"mine/mine/LICENSE", "libgomp"}
    with zipfile.ZipFile(first[0]) as archive:
        assert all(archive.read(f"{source.dist_info_dir}/licenses/{name}") for name in metadata.license_files)
        assert not any(bytes(tmp_path) in archive.read(name) for name in archive.namelist())

    project.kiln("uninstall")
    assert output_of(sys.executable, "-m", "pip", "--python", python, "freeze") == ""


@pytest.mark.parametrize(("name", "version", "said"), [("a b", "1", "cannot be named"), ("a", "x", "the version")])
def test_a_name_or_version_that_pip_would_refuse(name, version, said):
    with pytest.raises(UsageError, match=said):
        file_stem(name, version)
