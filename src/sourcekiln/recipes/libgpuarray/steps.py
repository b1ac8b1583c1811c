"""What libgpuarray needs before and after CMake."""

import re

from sourcekiln import BUILD, PREFIX, SOURCE, KilnError, StepContext

_GENERATOR = re.compile(r"(?m)^([^#\n]*\bCOMMAND) +(python3? (?:gen_types|head)\.py(?: [\w.]+)*)(?= *(?:\)|$))")


def generate_tracked_files(context: StepContext) -> None:
    """A build that rewrites its source is not shared. Ninja runs a new rule even for a fresh file, so each is emptied.

    A rule that is spelled otherwise stays, and runs in the build.
    """
    rules = context.source / "src/CMakeLists.txt"
    if rules.is_file():
        text = rules.read_text()
        for _, command in _GENERATOR.findall(text):
            context.run("cmake", "-E", "chdir", SOURCE / "src", *command.split())
        rules.write_text(_GENERATOR.sub(r"\1 ${CMAKE_COMMAND} -E true", text))


def open_the_drivers_real_name(context: StepContext) -> None:
    """The driver cannot be bundled, and containers have it only as libcuda.so.1."""
    loader = context.source / "src/loaders/libcuda.c"
    text = loader.read_text() if loader.is_file() else ""
    if '"libcuda.so' not in text:
        raise KilnError("cannot find where this version of libgpuarray opens libcuda.so")
    loader.write_text(text.replace('"libcuda.so"', '"libcuda.so.1"'))


def build_pygpu(context: StepContext) -> None:
    python = "python" if context.variant.locked else str(context.variant.interpreter)
    context.run(
        *("cmake", "-E", "chdir", SOURCE, python, "setup.py"),
        *("build", "--build-base", BUILD / "pygpu"),
        *("build_ext", "--include-dirs", PREFIX / "include", "--library-dirs", PREFIX / "lib"),
        *("install_lib", "--no-compile", "--install-dir", PREFIX / "python"),
    )
