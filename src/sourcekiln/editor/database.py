"""The entries of compile_commands.json: a build's commands, as clangd can follow them outside the build."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TypedDict

from sourcekiln import files, process
from sourcekiln.commands.ninja import Step
from sourcekiln.commands.user_paths import UserPaths
from sourcekiln.editor.flags import FOLDER_FLAGS, PATH_FLAGS, for_parsing
from sourcekiln.editor.generated import copies_folder
from sourcekiln.editor.source_files import source_files
from sourcekiln.model.recipe import BUILD, SOURCE

_LANGUAGES = {".c": "c", **dict.fromkeys((".cc", ".cp", ".cpp", ".cxx", ".c++", ".C"), "c++")}
_COMPILERS_OWN = re.compile(r"/lib(64)?/(gcc|clang)/(?!.*\+\+).*/include(-fixed)?$")
_COMPILES = re.compile(r"^(?!cd ).* -c ")
_UNITY = re.compile(r"/Unity/unity_\w+\.\w+$|-unity\d+\.\w+$")


class Entry(TypedDict):
    directory: str
    file: str
    arguments: list[str]


class Database:
    """Of one member of a stack, once its generated files are copied."""

    def __init__(self, paths: UserPaths, steps: Sequence[Step]) -> None:
        compiles = [step for step in steps if step.output.endswith((".o", ".gch")) and _COMPILES.search(step.command)]
        self._paths, self._space, self._compiles = paths, paths.space, compiles
        self._copies = copies_folder(paths)
        self._precompiled = {each.output[:-4]: each.file for each in compiles if each.output.endswith(".gch")}
        self._has_additions = bool(paths.own_folders) and any(
            (own := paths.own(path)) and not own.exists() for path in source_files(paths.space, SOURCE)
        )
        self._of_devices = {each.language.lower(): each for each in paths.space.device_compilers}
        self._endings = {f".{ending}": name for name, each in self._of_devices.items() for ending in each.endings}
        self._device_flags = cache(self._ask_device)
        # Most files share their flags.
        self._places, self._searched = cache(self._find_places), cache(self._ask_compiler)

    def entries(self) -> Iterator[Entry]:
        for step in self._compiles:
            language = (_LANGUAGES | self._endings).get(PurePosixPath(step.file).suffix)
            words = shlex.split(step.command)
            words = words[1:] if words[0] in (self._space.ccache, self._space.launcher) else words
            flags = list(for_parsing(words[1:]))
            stated = dict(flags).get("-x", "")
            if not language or stated.endswith("-header") or step.output.endswith(".gch"):
                continue
            language = stated if stated in ("c", "c++") else self._endings.get(f".{stated}", language)
            arguments = self._arguments(words[0], language, flags)
            for seen in self._members(step.file):
                file, *_ = self._places(seen)
                beside = self._places(posixpath.dirname(seen))[1:] if self._has_additions else []
                yield Entry(
                    directory=str(self._space.real(BUILD)),
                    file=file,
                    arguments=[*arguments, *(f"-iquote{folder}" for folder in beside), "-c", file],
                )

    def _members(self, seen: str) -> list[str]:
        """A unity build compiles several files as one."""
        path = self._paths.fixed(seen)
        if not (path and _UNITY.search(seen) and self._space.real(path).is_file()):
            return [seen]
        included = re.findall(r'#include ?["<](.*)[">]', files.text_of(self._space.real(path).read_bytes()))
        return [str(name) for name in included]

    def _find_places(self, seen: str) -> list[str]:
        """What stands for a file or folder of the build's, in the order in which to look there."""
        path = self._paths.fixed(seen)
        if not path:
            return [seen]
        real = self._space.real(path)
        if path.is_relative_to(BUILD) and (copy := self._copies / path.relative_to(BUILD)).exists():
            return [str(copy), str(real)]
        if (own := self._paths.own(path)) and own.exists():
            return [str(own), str(real)] if self._has_additions else [str(own)]
        return [str(self._paths.of(path))]

    def _forced(self, name: str, flags: Sequence[tuple[str, str]]) -> str:
        """Meson names a precompiled header, of which only the result is on the search path."""
        for folder in (value for flag, value in flags if flag == "-I"):
            name = self._precompiled.get(posixpath.join(folder, name), name)
        place = self._places(name)[0]
        return place if Path(place).exists() else self._paths.in_text(name)

    def _arguments(self, named: str, language: str, flags: Sequence[tuple[str, str]]) -> list[str]:
        usual = self._space.environment["CC" if language == "c" else "CXX"]
        # A bare name is one of our wrappers.
        compiler = named if "/" in named and language not in self._of_devices else usual
        arguments = [self._paths.in_text(compiler), "-x", language]
        for flag, value in flags:
            if flag in FOLDER_FLAGS:
                arguments += [flag + place for place in self._places(value)]
            elif flag in ("-include", "-imacros"):
                arguments += [flag, self._forced(value, flags)]
            elif flag in (*PATH_FLAGS, "-target"):
                arguments += [flag, self._paths.in_text(value)]
            elif flag != "-x":
                arguments.append(flag + self._paths.in_text(value))
        searched = self._searched(compiler, "c" if language == "c" else "c++", ("-fopenmp", "") in flags)
        if language in self._of_devices:  # Clang's wrappers for it must come before the C++ library
            searched = [*self._device_flags(language), *(re.sub("^-isystem", "-idirafter", flag) for flag in searched)]
        return [*arguments, *searched, "-Wno-unknown-warning-option"]

    def _ask_compiler(self, compiler: str, language: str, with_openmp: bool) -> list[str]:
        """Its own search path, with clangd's built-in headers in place of its own, which only it can read."""
        space = self._space
        command = space.command([compiler, "-E", "-v", "-dM", "-x", language, "-"])
        answer = process.capture(command, cwd=space.real(BUILD), env=space.environment)
        listed = files.text_of(answer.stderr).partition("<...> search starts here:")[2].partition("End of search")[0]
        folders = [posixpath.normpath(line.strip()) for line in listed.splitlines() if line.startswith(" ")]
        own = [folder for folder in folders if _COMPILERS_OWN.search(folder)]
        if not own or any(folder.endswith("(framework directory)") for folder in folders):
            return []
        before, after = folders[: folders.index(own[0])], folders[folders.index(own[0]) :]
        after = [*(folder for folder in after if folder not in own), *(own[:1] if with_openmp else [])]
        return [
            "-nostdlibinc",
            *(f"-isystem{self._places(folder)[0]}" for folder in before),
            *(f"-idirafter{self._places(folder)[0]}" for folder in after),
        ]

    def _ask_device(self, language: str) -> list[str]:
        compiler = self._of_devices[language]
        program = Path(self._places(compiler.program)[0]) if compiler.program else None
        return compiler.flags_for_clang(self._space, program, self._copies / f".{language}")
