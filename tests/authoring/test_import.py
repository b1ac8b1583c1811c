"""A pasted cmake line, and its definitions on the ordinary command line."""

import shlex
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sourcekiln import UsageError, api
from sourcekiln.authoring.cmake_line import LONGEST, read_cmake_line
from sourcekiln.frontend.arguments import parse
from sourcekiln.model.machine import Machine
from sourcekiln.planning.resolve import resolve
from sourcekiln.planning.session import Session


def defines(text):
    line = read_cmake_line(text if isinstance(text, bytes) else text.encode())
    return {name: None if word.from_shell else word.text for name, word in line.defines.items()}


@pytest.mark.parametrize(
    "text",
    [
        "cmake -DA=ON -D B='x y' ..",
        '$ sudo /opt/bin/cmake -D A:BOOL=ON \\\n  "-DB:STRING=x y" \\\n ..\n$ make -DC=1',
        '\ufeffcmake \\\r\n -D A=ON \\  \r\n -D B="x y" ..\r\n',
        'cmake -D A=ON \\ -D B="x y" \\',
        'cmake\n-D A=ON\n\n-D B="x y"\n..',
        "cmake -D A=ON \\ # it's needed\n # -D C=1 \\\n `# why` -D B=x\\ y .. | tee log",
        "cmake \u2013D\xa0A=ON \u2013D B=\u201cx y\u201d ..",
        "cmake -D{A,B}=ON -DB='x y'",
        'cmake -D A = ON -D B="x y" ..',
        '"C:\\Program Files\\CMake\\bin\\cmake.exe" -G "Visual Studio 17 2022" ^\r\n -DA=ON ^\r\n -DB="x y" ..\\src',
        'PS C:\\b> cmake -D A=ON `\n  -D B="x y" `\n  ..',
        'set "word=x y"\ncmake -DA=ON ^\n -DB="%word%"',
        'WORD="x y"\ncmake -DA=${UNSET:-ON} -DB="$WORD" .. 2>&1',
        'RUN apt-get install -y cmake git && cd b && \\\n cmake -DA=ON -DB="x y" .. && cmake --build . && make',
        "Now run cmake as it's shown:\n```sh\ncmake -DA=OFF -DA=ON -DB=\"x y\" ..\n```\nThat's all.",
        '# cmake -DC=1 ..\n-D A=ON\n-D B="x y"\n',
    ],
)
def test_every_way_of_pasting_reads_the_same(text):
    assert defines(text) == {"A": "ON", "B": "x y"}


def test_what_only_a_shell_knows_is_marked_and_the_rest_is_kept():
    text = (
        """cmake -DA=$(python -c "print(f('a)'))") -DB=`id -u` -DC=$X/y -DD='$X' -DE=7.5;8.6 -DF=<your card> -DG= .."""
    )
    assert defines(text) == {"A": None, "B": None, "C": None, "D": "$X", "E": "7.5;8.6", "F": None, "G": ""}


@given(st.text("ab $`\"'\\;#&()=-", min_size=1))
def test_a_quoted_value_stays_as_it_is(value):
    assert defines(f"cmake -D A={shlex.quote(value)} -D B=1 ..") == {"A": value, "B": "1"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("make install", "no cmake line"),
        ('cmake -DA=1 \\\n -DB="x ..', "quote in line 2 is never closed"),
        ("cmake -DA=$(id ..", "never closed"),
        ("cmake -DA=1 ..\ncmake -DA=2 ..", "lines 1 and 2"),
        ("cmake -DA=\0", "not text"),
        ("cmake -DA=1".encode("utf-16"), "not UTF-8"),
        ("x" * (LONGEST + 1), "past the limit"),
    ],
    ids=range(7),
)
def test_bad_text_is_refused_with_its_cause(text, expected):
    with pytest.raises(UsageError, match=expected):
        defines(text)


def wanted(folder, target=None, **options):
    session = Session(folder, options, folder, Machine("linux-64"))
    return resolve(session, session.registry.target(target or session.default_target()), session.given, session.machine)


@pytest.fixture
def imported(tmp_path):
    """Imports a line, saves the result, and resolves it."""

    def run(flags, recipe="opencv"):
        (tmp_path / "line").write_text(f"cmake {flags} ..")
        result = api.import_line(tmp_path / "line", recipe=recipe, project=tmp_path)
        (tmp_path / "kiln.toml").write_text(result.text)
        return wanted(tmp_path), {part.partition("=")[0]: why for part, why in result.dropped.items()}

    return run


def test_a_tutorials_line_becomes_a_target_with_options(imported):
    found, dropped = imported(
        "-D CMAKE_BUILD_TYPE=DEBUG -D CMAKE_INSTALL_PREFIX=/usr/local -D WITH_CUDA=ON -DWITH_CUDNN=1 -DWITH_OPENCL=ON "
        "-D CUDA_ARCH_BIN='3.0 7.5 8.6' -D CUDA_ARCH_PTX=8.6 -D WITH_TBB=ON -D WITH_OPENMP=ON -D WITH_OPENGL=ON "
        "-D OPENCV_EXTRA_MODULES_PATH=$HOME/contrib -D CUDNN_LIBRARY=/usr/lib/libcudnn.so -D WITH_LIBV4L=ON "
        "-D BUILD_opencv_gapi=ON -D WITH_TYPO=ON -D BUILD_opencv_ml=OFF -D WITH_V4L=OFF -G Ninja"
    )
    variant = found.variant
    assert (found.target.name, variant.build_type) == ("opencv-cudnn", "Debug")
    assert variant.cuda.architectures.spelled() == ["7.5", "8.6+PTX"]
    assert variant.options["tbb"] and variant.options["gui"] and "libglu" in found.specs[0]
    assert variant.defines == {"WITH_OPENGL": True, "BUILD_opencv_ml": False, "WITH_V4L": False}
    modules = set(found.build.summary["modules"].split())
    assert "ximgproc" in modules and not modules & {"ml", "text", "quality"}
    assert set(dropped) == {
        *("CMAKE_INSTALL_PREFIX", "WITH_OPENCL", "3.0 in CUDA_ARCH_BIN", "WITH_OPENMP", "OPENCV_EXTRA_MODULES_PATH"),
        *("CUDNN_LIBRARY", "WITH_LIBV4L", "BUILD_opencv_gapi", "WITH_TYPO", "-G Ninja"),
    }
    assert "downloads ADE" in dropped["BUILD_opencv_gapi"]


@pytest.mark.parametrize(
    ("recipe", "flags", "target"),
    [
        ("opencv", "", "opencv-cpu"),
        ("opencv", "-DWITH_OPENCL=ON", "opencv-opencl"),
        ("opencv", "-DWITH_CUDA=OFF -DWITH_CUDNN=ON -DWITH_CUBLAS=ON -DCUDA_ARCH_BIN=8.6", "opencv-cpu"),
        ("opencv", "-DWITH_CUDA=ON -DBUILD_LIST=core,python3,gapi,cudawarping", "opencv-cuda"),
        ("caffe", "-DBLAS=open", "caffe-cuda"),
        ("caffe", "-DCPU_ONLY=1 -DUSE_CUDNN=ON -DUSE_NCCL=ON -Dpython_version=3", "caffe-cpu"),
        ("eddl", "-DBUILD_TARGET=GPU -DBUILD_HPC=ON -DBUILD_TESTS=ON", "eddl-cuda"),
        ("libtorch", "-DUSE_CUDA=1 -DTORCH_CUDA_ARCH_LIST=8.6+PTX -DUSE_XNNPACK=ON", "libtorch-cuda"),
    ],
)
def test_the_line_decides_the_backend(imported, recipe, flags, target):
    assert imported(flags, recipe)[0].target.name == target


def test_nothing_in_the_line_is_run(bare_project):
    root = bare_project.root
    bare_project.write({"env/pyvenv.cfg": "", "env/bin/python": f"#!/bin/sh\ntouch {root}/ran\n"})
    (root / "env/bin/python").chmod(0o755)
    line = "cmake -DWITH_TBB=$(touch ran) -DA=`touch ran` -DPYTHON3_EXECUTABLE=env/bin/python ..; touch ran"
    done = bare_project.kiln("import", "-", "--recipe", "opencv", given=line)
    assert tomllib.loads(done.stdout)["recipes"]["opencv"]["python"] == "env/bin/python"
    assert "WITH_TBB=$(touch ran)" in done.stdout and "dropped WITH_TBB, A" in done.stderr
    assert not (root / "ran").exists() and not bare_project.home.exists()


@pytest.mark.slow
def test_a_line_for_ones_own_recipe_keeps_the_settings_and_builds(project):
    project.demo(backends={"cpu": {}, "opencl": {"defines": {"DEMO_FAST": True}}})
    line = "cmake -DDEMO_FAST=1 -DDEMO_WORD='a $b c' -DCMAKE_C_COMPILER=gcc-8 '-DX=/a\ndefault=1' .."
    done = project.run("invoke", "import", "--recipe", "demo", "--", "-", given=line)
    project.write({"kiln.toml": done.stdout})
    project.kiln("install")
    assert project.says(project.prefix("demo-opencl")) == "a $b c 41"


def test_definitions_that_mean_an_option_give_the_same_build(tmp_path):
    spelled = {"CMAKE_BUILD_TYPE:STRING": "DEBUG", "WITH_CUDA": "1", "WITH_TBB": "YES", "CUDA_ARCH_BIN": "8.6"}
    usual = wanted(tmp_path, "opencv-cuda", build_type="debug", options={"tbb": "on"}, cuda_arch="8.6").variant
    assert wanted(tmp_path, "opencv-cuda", defines=spelled).variant == usual
    (tmp_path / "kiln.toml").write_text(
        "[recipes.opencv.defines]\n" + "".join(f'"{name}" = "{value}"\n' for name, value in spelled.items())
    )
    assert wanted(tmp_path, "opencv-cuda").variant == usual
    assert not wanted(tmp_path, "opencv-cuda", options={"tbb": "off"}).variant.options["tbb"]


def test_the_install_prefix_is_taken(project):
    project.demo()
    project.kiln("install", "-D", "CMAKE_INSTALL_PREFIX=here")
    assert project.says(project.root / "here") == "plain 41"


def test_one_run_names_all_that_must_change_and_its_advice_works(bare_project):
    wrong = ["WITH_CUDNN=ON", "OPENCV_EXTRA_MODULES_PATH=x", "BUILD_opencv_gapi=ON", "CUDA_ARCH_BIN=3.0", "WITH_TBB=ON"]
    flags = [f"-D{each}" for each in (*wrong, "BUILD_opencv_viz=ON", "WITH_VTK=ON", "CMAKE_CXX_FLAGS=-O1 -g")]
    error = bare_project.kiln("plan", "opencv-cuda", "-o", "tbb=off", *flags, status=2).stderr
    problems, _, advice = error.partition("help:")
    assert [line.split()[1].rstrip(":") for line in problems.splitlines()[1:]] == wrong
    typed = parse(shlex.split(advice.partition("use these arguments:")[2]), bare_project.root)
    found = wanted(bare_project.root, *typed.targets, **typed.options)
    assert found.target.name == "opencv-cudnn" and found.defines["CMAKE_CXX_FLAGS"] == "-O1 -g"


def test_definitions_in_the_file_are_refused_together(tmp_path):
    (tmp_path / "kiln.toml").write_text(
        '[targets.mine]\nrecipe = "caffe"\ndefines = { USE_CUDNN = true, BUILD_python = true, CUDA_ARCH_BIN = "20" }'
    )
    with pytest.raises(UsageError) as raised:
        wanted(tmp_path, "mine")
    assert raised.value.remedy.splitlines() == [
        "take BUILD_python, CUDA_ARCH_BIN out of `defines` in kiln.toml",
        'put backend = "cudnn" under [targets.mine] in kiln.toml',
    ]
