"""An install is self-contained, and never costs anybody a file."""

import json
import shutil

import pytest
from client import DEMO, cmake, output_of, sha256, write_tree

CXX_LIBRARY = {
    "CMakeLists.txt": cmake(
        """
        find_library(ZLIB z REQUIRED)
        add_library(greet SHARED greet.cpp)
        target_link_libraries(greet PUBLIC ${ZLIB})
        target_include_directories(greet INTERFACE ${CMAKE_INSTALL_PREFIX}/include)
        install(TARGETS greet EXPORT greet)
        install(EXPORT greet DESTINATION lib/cmake/greet FILE greet-config.cmake)
        file(WRITE ${CMAKE_BINARY_DIR}/greet.pc
             "Name: g\\nDescription: g\\nVersion: 1\\nLibs: -L${CMAKE_INSTALL_PREFIX}/lib")
        install(FILES ${CMAKE_BINARY_DIR}/greet.pc DESTINATION lib/pkgconfig)
        """,
        "CXX",
    ),
    # With GCC 13, <iostream> needs a symbol that older C++ runtimes lack.
    "greet.cpp": '#include <iostream>\n#include <zlib.h>\nvoid greet() { std::cout << "crc " << crc32(0, 0, 0); }\n',
}


def data_recipe(project, name, files):
    source = write_tree(project.root / name, files)
    write_tree(source, {"CMakeLists.txt": cmake("install(DIRECTORY share DESTINATION .)", "NONE")})
    return {"source": {"path": name}, "prefix": "common"}


@pytest.mark.slow
def test_the_machines_compiler_links_a_moved_prefix_with_no_kiln_home(project, tmp_path, host_compiler):
    project.write({f"demo/{name}": text for name, text in CXX_LIBRARY.items()})
    project.settings({"recipes": {"demo": {"source": {"path": "demo"}, "public-packages": ["zlib"]}}})
    project.kiln("install", "--network", "mirrors")
    assert "conda-forge/linux-64/zlib-" in (lock := (project.root / "kiln.lock").read_text()) and "://" not in lock
    prefix = project.prefix().rename(tmp_path / "moved here")
    shutil.rmtree(project.home)
    assert (prefix / "include/zlib.h").exists()
    assert not any("/kiln" in path.read_text() for pattern in ("*.cmake", "*.pc") for path in prefix.rglob(pattern))

    body = "find_package(greet REQUIRED)\nadd_executable(app app.cpp)\ntarget_link_libraries(app greet)"
    app = write_tree(
        tmp_path / "app", {"CMakeLists.txt": cmake(body, "CXX"), "app.cpp": "void greet();int main(){greet();}"}
    )
    output_of("cmake", "-S", app, "-B", app, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", app)
    assert output_of(app / "app", env={}) == "crc 0"


def test_the_manifest_has_every_input_and_every_file(project):
    project.demo()
    project.kiln("install", "-D", "DEMO_FAST=ON")
    manifest = json.loads((project.prefix() / "share/kiln/demo.json").read_text())
    on_disk = {
        path.relative_to(project.prefix()).as_posix(): sha256(path.read_bytes())
        for path in project.prefix().rglob("*")
        if path.is_file() and path.name != "demo.json"
    }
    assert {name: record["sha256"] for name, record in manifest["files"].items()} == on_disk
    assert (manifest["format"], manifest["inputs"]["define DEMO_FAST"]) == (1, "ON")
    assert any("gcc_impl" in package for package in manifest["packages"])


@pytest.mark.slow
def test_a_stray_library_cannot_win_and_a_damaged_one_is_restored(project, tmp_path):
    project.demo()
    project.kiln("install", "--prefix", tmp_path / "stray", "-D", "DEMO_WORD=stray")
    project.kiln("install")
    assert output_of(project.prefix() / "bin/tool", env={"LD_LIBRARY_PATH": f"{tmp_path}/stray/lib"}) == "plain 41"

    library = project.prefix() / "lib/libdemo.so"
    library.unlink()
    library.symlink_to(tmp_path / "stray/lib/libdemo.so")
    checks = project.checks("smoke", status=1)
    assert [name for name, check in checks.items() if check["status"] == "failed"] == ["files", "libraries"]
    project.kiln("install")
    assert project.says() == "plain 41" and library.with_name("libdemo.so.kiln-saved").is_symlink()


def test_a_file_that_is_not_ours_is_never_overwritten(project):
    project.demo()
    write_tree(project.prefix(), {"bin/tool": "mine"})
    assert "bin/tool" in project.kiln("install", status=1).stderr
    assert [path.read_text() for path in project.prefix().rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.slow
def test_a_failed_build_leaves_the_earlier_install(project):
    project.demo()
    project.kiln("install")
    project.write({"demo/demo.c": "broken"})
    project.kiln("install", status=1)
    assert project.checks("smoke")["bin/tool"]["detail"] == "plain 41"


def test_recipes_share_a_prefix_and_uninstall_takes_only_its_own(project):
    recipes = {
        "one": data_recipe(project, "one", {"share/same": "s", "share/one/a": "a", "share/one/b": "b"}),
        "two": data_recipe(project, "two", {"share/same": "s"}),
        "odd": data_recipe(project, "odd", {"share/same": "different"}),
    }
    project.settings({"recipes": recipes})
    project.kiln("install", "one-cpu", "two-cpu")
    assert "they differ in share/same" in project.kiln("install", "odd-cpu", status=1).stderr
    project.write({"common/share/one/b": "edited", "common/share/mine": "mine"})
    assert "share/one/b" in project.kiln("uninstall", "one-cpu").stderr
    left = sorted(path.name for path in (project.root / "common").rglob("*") if path.is_file())
    assert left == ["b", "mine", "same", "two.json"]


def test_files_of_an_earlier_configuration_go(project):
    project.settings({"recipes": {"one": data_recipe(project, "one", {"share/old/file": "x"})}})
    project.kiln("install")
    shutil.rmtree(project.root / "one/share/old")
    project.write({"one/share/old": "now a file"})
    project.kiln("install")
    assert (project.root / "common/share/old").read_text() == "now a file"


def test_nothing_is_bundled_into_a_system_prefix(project, tmp_path):
    source = "#include <string>\nint main(int n, char **a) { return std::string(a[0]).empty(); }"
    project.demo({"CMakeLists.txt": cmake("add_executable(tool a.cpp)\ninstall(TARGETS tool)", "CXX"), "a.cpp": source})
    done = project.kiln("install", "--prefix", "~/.local", HOME=tmp_path)
    assert "libstdc++.so.6" in done.stderr and not (tmp_path / ".local/lib").exists()


def test_an_install_outside_the_prefix_is_refused(project):
    project.demo(DEMO | {"CMakeLists.txt": cmake("install(FILES demo.c DESTINATION /etc/demo)", "NONE")})
    assert "outside its prefix: /etc/demo/demo.c" in project.kiln("install", status=1).stderr


def test_env_is_safe_to_evaluate(project):
    project.demo()
    prefix = project.root / "it's $(here)"
    project.kiln("install", "--prefix", prefix)
    script = project.kiln("env", "--prefix", prefix).stdout
    assert output_of("sh", "-c", script + 'tool; echo "$CMAKE_PREFIX_PATH"') == f"plain 41\n{prefix}"


def test_verify_needs_only_the_prefix(project, bare_project):
    project.demo()
    project.kiln("install")
    copy = shutil.copytree(project.prefix(), bare_project.root / "copy", copy_function=shutil.copy)
    checks = bare_project.checks("verify", "--prefix", copy, "--network", "off")
    assert [check["status"] for check in checks.values()] == ["passed"] * 4


@pytest.mark.slow
def test_verify_checks_an_install_made_elsewhere(project):
    project.demo()
    project.kiln("install")
    shutil.rmtree(project.prefix() / "share")
    assert project.checks("verify", "--prefix", project.prefix())["bin/tool"]["detail"] == "plain 41"
    (project.prefix() / "lib/libdemo.so").unlink()
    assert "libdemo.so" in project.checks("verify", "--prefix", project.prefix(), status=1)["bin/tool"]["detail"]


@pytest.mark.slow
def test_bundled_libraries_are_stripped_and_take_over_from_an_earlier_releases(project):
    def program(name):
        body = f"add_executable({name} main.cpp)\ninstall(TARGETS {name})"
        source = '#include <iostream>\nint main() { std::cout << "hello"; }'
        files = {"CMakeLists.txt": cmake(body, "CXX"), "main.cpp": source}
        return {"files": files, "prefix": "common", "smoke": [f"bin/{name}"]}

    project.recipes(one=program("one"), two=program("two"))
    project.kiln("install", "one-cpu")
    runtime, manifest = project.root / "common/lib/libstdc++.so.6", project.root / "common/share/kiln/one.json"
    stripped, written = runtime.read_bytes(), json.loads(manifest.read_text())
    record = written["files"]["lib/libstdc++.so.6"]
    originals = (path.read_bytes() for path in project.home.glob("toolchains/*/lib/libstdc++.so.6"))
    whole = next(content for content in originals if sha256(content) == record["unstripped"])
    assert b".debug_info" not in stripped and len(stripped) < len(whole) / 4

    record |= {"sha256": record.pop("unstripped"), "size": len(whole)}
    manifest.write_text(json.dumps(written))
    runtime.write_bytes(whole)
    assert "kiln-saved" not in project.kiln("install", "two-cpu").text and runtime.read_bytes() == stripped
    for target in ("one-cpu", "two-cpu"):
        assert {check["status"] for check in project.checks("verify", target).values()} == {"passed"}
