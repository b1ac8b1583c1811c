"""What sourcekiln itself costs, on projects where the compiler has little to do."""

import os
import shutil
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measuring import CHECKOUT, KILN, Figures, cost_of, ratios, run, side_by_side, work_tree

_ONE_FILE = {
    "source/CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(one C)\n"
    "add_executable(one one.c)\ninstall(TARGETS one)\n",
    "source/one.c": "int main(void) { return 0; }\n",
    "kiln.toml": '[recipes.one]\nsource = { path = "source" }\n',
    "conanfile.py": """\
from conan import ConanFile
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout

class One(ConanFile):
    name, version, exports_sources = "one", "1.0", "source/*"
    settings = "os", "arch", "compiler", "build_type"

    def layout(self):
        cmake_layout(self, generator="Ninja", src_folder="source")

    def generate(self):
        CMakeToolchain(self, generator="Ninja").generate()

    def build(self):
        CMake(self).configure()
        CMake(self).build()

    def package(self):
        CMake(self).install()
""",
    # In a folder of its own, since rattler-build packs whatever lies beside a recipe.
    "rattler/recipe.yaml": """\
package: {name: one, version: "1"}
source: {path: ../source}
build:
  script: cmake -G Ninja -B b -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=$PREFIX && cmake --build b -t install
""",
}
_REPORTING_MEMORY = """\
import sys
from sourcekiln.cli import main
status = main()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])  # ru_maxrss would include the parent's
sys.exit(status)
"""


def _write(folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def idle(folder: Path) -> Figures:
    _write(folder, _ONE_FILE)
    base = 'python -c "import invoke"'
    actions = {
        base: partial(run, sys.executable, "-c", "import invoke", cwd=folder),
        "kiln install, one file": partial(run, KILN, "install", cwd=folder),
        "kiln install opencv-cpu": partial(run, KILN, "install", "opencv-cpu", cwd=CHECKOUT),
        "invoke install, opencv-cpu": partial(run, KILN.with_name("invoke"), "install", cwd=CHECKOUT),
    }
    figures = ratios(side_by_side(actions, 15), base)
    run(KILN, "clean", cwd=folder)
    return figures


def one_file(folder: Path) -> Figures:
    """All use the machine's compiler, CMake and Ninja, and start with nothing built or cached."""
    _write(folder, _ONE_FILE)
    home = folder / "home"
    environment = os.environ | {"KILN_HOME": str(home), "CONAN_HOME": str(folder / "conan")}

    def fresh() -> Path:
        return Path(tempfile.mkdtemp(dir=folder))

    def plain() -> None:
        build = fresh()
        run("cmake", "-G", "Ninja", "-S", "source", "-B", build, "-DCMAKE_BUILD_TYPE=Release", cwd=folder)
        run("cmake", "--build", build, cwd=folder)
        run("cmake", "--install", build, "--prefix", fresh(), cwd=folder)

    def kiln() -> None:
        for cached in filter(Path.exists, (home / "work", home / "ccache")):
            cached.rename(fresh() / "old")
        run(KILN, "install", "--toolchain", "system", "--prefix", fresh(), cwd=folder, env=environment)

    def rattler() -> None:
        arguments = ("--recipe", "rattler", "--channel", fresh().as_uri(), "--test", "skip")
        run("rattler-build", "build", *arguments, "--output-dir", fresh(), cwd=folder)

    actions: dict[str, Callable[[], object]] = {"CMake and Ninja": plain, "kiln": kiln}
    if shutil.which("conan"):
        run("conan", "profile", "detect", cwd=folder, env=environment)
        run("conan", "remote", "remove", "*", cwd=folder, env=environment)
        actions["Conan"] = partial(run, "conan", "create", ".", "--no-remote", cwd=folder, env=environment)
    if shutil.which("rattler-build"):
        actions["rattler-build"] = rattler
    missing = {peer: "not run: it is not on PATH" for peer in ("Conan", "rattler-build") if peer not in actions}
    return ratios(side_by_side(actions, 9), "CMake and Ninja") | missing


def one_edit(folder: Path) -> Figures:
    """The one-file project as a folder source, with 20,000 headers that it only installs."""
    _write(folder, _ONE_FILE | {f"source/include/{n // 100}/{n}.h": f"int value_{n};\n" * 100 for n in range(20_000)})
    with (folder / "source/CMakeLists.txt").open("a") as rules:
        rules.write("install(DIRECTORY include DESTINATION .)\n")
    toolchain = folder / "small"  # `fetch` in the project itself would also read its files
    _write(toolchain, _ONE_FILE)
    run(KILN, "fetch", cwd=toolchain)
    install = partial(run, KILN, "install", cwd=folder)

    def edit() -> None:
        (folder / "source/one.c").write_text(f"long stamp = {time.time_ns()};\nint main(void) {{ return 0; }}\n")
        install()

    seconds = {"first install": cost_of(install).wall, **side_by_side({"one edit": edit, "nothing to do": install}, 5)}
    for project in (folder, toolchain):
        run(KILN, "clean", cwd=project)
    return ratios(seconds, "first install")


def chain(folder: Path) -> Figures:
    """Recipes of 40 headers, each of which depends on the one before."""
    figures = {}
    rules = "cmake_minimum_required(VERSION 3.16)\nproject(link NONE)\ninstall(DIRECTORY include DESTINATION .)\n"
    for count in (50, 100):
        project, tables = folder / str(count), []
        for n in range(count):
            _write(project, {f"r{n}/include/{n}/{k}.h": "" for k in range(40)} | {f"r{n}/CMakeLists.txt": rules})
            tables.append(f'[recipes.r{n}]\nsource = {{ path = "r{n}" }}\ndepends = {[f"r{n - 1}"] if n else []}\n')
        _write(project, {"kiln.toml": f'default = "r{count - 1}-cpu"\n' + "".join(tables)})
        cost = cost_of(partial(run, KILN, "install", cwd=project))
        trees = work_tree(project).parent
        figures[f"{count} recipes"] = f"{sum(len(names) for _, _, names in os.walk(trees)):,} files, {cost.wall:.0f} s"
        run(KILN, "clean", cwd=project)
    return figures


def scale(folder: Path) -> Figures:
    """An archive of headers, all of which are installed."""
    figures = {}
    for count in (3_000, 30_000):
        project = folder / str(count)
        rules = "cmake_minimum_required(VERSION 3.16)\nproject(many NONE)\ninstall(DIRECTORY include DESTINATION .)\n"
        headers = {f"many/include/{n // 100}/{n}.h": f"int value_{n};\n" * 100 for n in range(count)}
        settings = '[recipes.many]\nsource = { url = "many.tar" }\n'
        _write(project, headers | {"many/CMakeLists.txt": rules, "kiln.toml": settings})
        with tarfile.open(project / "many.tar", "w") as tar:
            tar.add(project / "many", "many")
        run(KILN, "fetch", cwd=project)
        for label in ("first install", "idle install"):
            cost = cost_of(partial(run, sys.executable, "-c", _REPORTING_MEMORY, "install", cwd=project))
            figures[f"{label}, {count} files"] = f"{cost.cpu:.2f} s of CPU, {int(cost.said.split()[-1]) // 1000} MB"
        run(KILN, "clean", cwd=project)
    return figures
