"""One project for each build system, with every kind of input that a work tree could get wrong.

Each input ends up in the binary as a token such as <main:3>. step.sh leaves half a file when it is made to fail or
hang, and like Make it takes a file that is there for done. It finds its orders in the one folder that outlives a build.
"""

# ruff: noqa: E501
from client import cmake

_COMMON = {
    "main.c": '#include "near.h"\n#include <far.h>\nconst char *mine[] = {"<main:0>", NEAR, FAR};\nint main(void) { return 0; }\n',
    "near.h": '#define NEAR "<near:0>"\n',
    "second/far.h": '#define FAR "<far:0>"\n',
    "first/other.h": "",
    "made.c": """\
#include "value.h"
#include "patched.h"
#define TEXT(x) #x
#define OF(x) TEXT(x)
const char *made[] = {VALUE, PATCHED, "<size:" OF(SIZE) ">", "<flag:" OF(FLAG) ">"};
""",
    "value.h.in": '#define VALUE "<value:0>"\n',
    "patched.h.in": '#define PATCHED "<patched:0>"\n',
    "blob.bin": "",
    "assembled.c": r'__asm__(".pushsection .rodata\n.include \"word.inc\"\n.popsection");' + "\n",
    "word.inc": '.asciz "<assembled:0>"\n',
    "step.sh": """\
[ ! -e "$2" ] || exit 0
echo half >"$2"
[ ! -e "$CCACHE_DIR/fail-$1" ] || exit 1
[ ! -e "$CCACHE_DIR/hang-$1" ] || { touch "$CCACHE_DIR/hanging"; sleep 600; }
echo whole >>"$2"
""",
    "spoil.sh": """\
for file in $(find . -name 'main.*o' -o -name '*.txt' -o -name value.h | grep -v 'CMake[LC]\\|/venv/'); do echo spoilt >"$file"; done
[ -z "$1" ] || { mkdir -p "$1/var" && echo spoilt >"$1/var/left"; }
echo the test has run
""",
}
_SHIPPED = {"value.h": _COMMON["value.h.in"], "patched.h": _COMMON["patched.h.in"]}
_FLAGS = "-I. -Ifirst -Isecond"
_RULES = """
value.h: value.h.in
\tcp value.h.in $@
patched.h: patched.h.in
\tcp patched.h.in $@
built.txt:
\tsh step.sh build $@
installed.txt:
\tsh step.sh install $@
"""

PROJECTS = {
    "cmake": _COMMON
    | {
        "CMakeLists.txt": cmake("""\
execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/step.sh configure ${CMAKE_BINARY_DIR}/configured.txt COMMAND_ERROR_IS_FATAL ANY)
file(SIZE ${CMAKE_SOURCE_DIR}/blob.bin size)
configure_file(value.h.in value.h)
add_custom_command(OUTPUT patched.h COMMAND cp ${CMAKE_SOURCE_DIR}/patched.h.in patched.h DEPENDS patched.h.in)
add_custom_command(OUTPUT built.txt COMMAND sh ${CMAKE_SOURCE_DIR}/step.sh build built.txt)
add_executable(tool main.c made.c assembled.c patched.h built.txt)
target_include_directories(tool PRIVATE ${CMAKE_BINARY_DIR} . first second)
set_source_files_properties(made.c PROPERTIES COMPILE_DEFINITIONS SIZE=${size})
install(TARGETS tool)
install(CODE "execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/step.sh install ${CMAKE_BINARY_DIR}/installed.txt COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${CMAKE_BINARY_DIR}/configured.txt ${CMAKE_BINARY_DIR}/built.txt ${CMAKE_BINARY_DIR}/installed.txt TYPE DATA)
enable_testing()
add_test(spoil sh ${CMAKE_SOURCE_DIR}/spoil.sh ${CMAKE_INSTALL_PREFIX})""")
    },
    "meson": _COMMON
    | {
        "meson.build": """\
project('tool', 'c')
step = files('step.sh')
run_command('sh', step, 'configure', meson.current_build_dir() / 'configured.txt', check: true)
configure_file(input: 'value.h.in', output: 'value.h', copy: true)
patched = custom_target(input: 'patched.h.in', output: 'patched.h', command: ['cp', '@INPUT@', '@OUTPUT@'])
custom_target(output: 'built.txt', command: ['sh', step, 'build', '@OUTPUT@'], install: true, install_dir: 'share')
folders = include_directories('first', 'second')
size = import('fs').size('blob.bin')
made = static_library('made', 'made.c', patched, c_args: f'-DSIZE=@size@')
executable('tool', 'main.c', 'assembled.c', link_whole: made, include_directories: folders, install: true)
meson.add_install_script('sh', step, 'install', 'installed.txt')
meson.add_install_script('sh', '-c', 'cp configured.txt installed.txt "$MESON_INSTALL_DESTDIR_PREFIX/share"')
test('spoil', find_program('sh'), args: [files('spoil.sh'), get_option('prefix')])
"""
    },
    "make": _COMMON
    | _SHIPPED
    | {
        "Makefile": f"""\
CFLAGS = {_FLAGS} -DSIZE=$(shell wc -c <blob.bin)
tool: main.o made.o assembled.o built.txt
\t$(CC) -o $@ main.o made.o assembled.o
made.o: value.h patched.h
{_RULES}
install: tool installed.txt
\tinstall -D -t $(DESTDIR)$(PREFIX)/bin tool
\tinstall -D -m 644 -t $(DESTDIR)$(PREFIX)/share configured.txt built.txt installed.txt
check:
\tsh spoil.sh $(PREFIX)
"""
    },
    "autotools": _COMMON
    | _SHIPPED
    | {
        "configure.ac": """\
AC_INIT([tool], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
sh step.sh configure configured.txt || exit 1
AC_SUBST([SIZE], [$(wc -c <blob.bin)])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
""",
        "Makefile.am": f"""\
bin_PROGRAMS = tool
tool_SOURCES = main.c made.c assembled.c
AM_CFLAGS = {_FLAGS} -DSIZE=$(SIZE)
BUILT_SOURCES = value.h patched.h built.txt
{_RULES}
install-data-local: installed.txt
\tinstall -D -m 644 -t $(DESTDIR)$(datadir) configured.txt built.txt installed.txt
check-local:
\tsh spoil.sh $(prefix)
""",
    },
    "python": _COMMON
    | _SHIPPED
    | {
        "words.py": "WORD = '<words:0>'\n",
        "module.c": '#include <Python.h>\nstatic struct PyModuleDef m = {PyModuleDef_HEAD_INIT, "tool"};\n'
        "PyMODINIT_FUNC PyInit_tool(void) { return PyModule_Create(&m); }\n",
        "test_tool.py": "import os\ndef test_spoil():\n    assert not os.system('cd ..; sh source/spoil.sh')\n",
        "setup.py": """\
import os, shutil, subprocess, sys
from setuptools import Extension, setup
stage = "build" if "bdist_wheel" in sys.argv else "configure"
subprocess.run(["sh", "step.sh", stage, {"build": "built.txt", "configure": "configured.txt"}[stage]], check=True)
for made, origin in (("value.h", "value.h.in"), ("patched.h", "patched.h.in")):
    if os.path.getmtime(origin) > os.path.getmtime(made):
        shutil.copyfile(origin, made)
sources, size = ["module.c", "main.c", "made.c", "assembled.c"], str(os.path.getsize("blob.bin"))
tool = Extension("tool", sources, [".", "first", "second"], [("SIZE", size)])
data = [("share", ["configured.txt", "built.txt"])] if stage == "build" else []
setup(name="tool", version="1", py_modules=["words"], ext_modules=[tool], data_files=data)
""",
    },
}
SETTINGS = {
    "make": {"before-configure": [["sh", "step.sh", "configure", "configured.txt"]]},
    "python": {
        "build-requires": ["pytest"],
        "after-install": [
            ["sh", "/kiln/src/step.sh", "install", "installed.txt"],
            ["cp", "installed.txt", "/kiln/prefix/installed.txt"],
        ],
    },
}
