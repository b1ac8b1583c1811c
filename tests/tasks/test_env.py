"""`kiln env` is all that a build without CMake needs."""

import shutil

import pytest
from client import PROGRAMS, cmake, output_of, write_tree

LIBRARY = {
    "CMakeLists.txt": cmake(
        """
        add_library(greet SHARED greet.cpp)
        configure_file(greet.pc.in greet.pc @ONLY)
        install(TARGETS greet)
        install(FILES greet.h DESTINATION include)
        install(FILES ${CMAKE_BINARY_DIR}/greet.pc DESTINATION lib/pkgconfig)
        """,
        "CXX",
    ),
    # Like most, it gives no run path.
    "greet.pc.in": "prefix=@CMAKE_INSTALL_PREFIX@\nName: greet\nDescription: g\nVersion: 1\n"
    "Cflags: -I${prefix}/include\nLibs: -L${prefix}/lib -lgreet\n",
    "greet.h": "void greet();\n",
    # With GCC 13, <iostream> needs a symbol that older C++ runtimes lack.
    "greet.cpp": '#include <iostream>\nvoid greet() { std::cout << "hello"; }\n',
}
CONSUMER = {
    "app.cpp": "#include <greet.h>\nint main() { greet(); }\n",
    "Makefile": "CXXFLAGS = $(shell pkg-config --cflags greet)\nLDLIBS = $(shell pkg-config --libs greet)\napp:\n",
    "meson.build": "project('app', 'cpp')\nexecutable('app', 'app.cpp', dependencies: dependency('greet'))\n",
}
BUILDS = {
    "bare": "c++ app.cpp -lgreet -o bare",
    "described": "c++ app.cpp $(pkg-config --cflags --libs greet) -o described",
    "app": "make",
    "build/app": '"$1/meson" setup build && ninja -C build',
}


@pytest.mark.slow
def test_make_meson_and_a_bare_compiler_line_give_programs_that_start(project, tmp_path, host_compiler):
    if missing := [name for name in ("make", "pkg-config") if not shutil.which(name)]:
        pytest.skip(f"the machine has no {missing[0]}")
    project.demo(LIBRARY)
    project.kiln("install", "--prefix", tmp_path / "prefix")
    consumer = write_tree(tmp_path / "consumer", CONSUMER)
    variables = project.kiln("env").stdout
    for program, command in BUILDS.items():
        output_of("sh", "-c", variables + command, "sh", PROGRAMS, cwd=consumer)
        assert output_of(consumer / program, env={}) == "hello"
