"""Our reader of ELF files, against pyelftools."""

import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from sourcekiln.binaries import elf

PROGRAM = Path("/bin/sh").resolve()


def test_it_agrees_with_pyelftools_on_what_this_process_has_loaded():
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if ".so" in line}
    for path in {PROGRAM, Path(sys.executable).resolve(), *filter(Path.is_file, map(Path, mapped))}:
        with path.open("rb") as stream:
            section = ELFFile(stream).get_section_by_name(".dynamic")
            tags = list(section.iter_tags()) if section else []
        needed, soname, rpath, runpath = (
            [getattr(tag, name) for tag in tags if hasattr(tag, name)]
            for name in ("needed", "soname", "rpath", "runpath")
        )
        run_path = [entry for text in runpath or rpath for entry in text.split(":") if entry]
        assert elf.read_dynamic(path) == ((needed, run_path, next(iter(soname), None)) if needed or soname else None)


@given(st.binary(min_size=1, max_size=24), st.one_of(st.integers(4, 64), st.integers(-2000, -30)), st.booleans())
def test_a_damaged_file_is_no_crash(tmp_path_factory, noise, at, is_cut):
    content = PROGRAM.read_bytes()
    path = tmp_path_factory.mktemp("elf") / "damaged"
    path.write_bytes(content[:at] + noise + (b"" if is_cut else content[at + len(noise) :]))
    found = elf.read_dynamic(path)
    assert found is None or found.needed or found.soname is not None
    assert isinstance(elf.constant_data(path), bytes)
