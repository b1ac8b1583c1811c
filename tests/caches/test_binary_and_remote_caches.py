import shutil
import socket
import subprocess
import time

import pytest
from client import DEMO, FIX, cmake, data_project, tarball

from sourcekiln.commands.profile import step_seconds

NGINX_AS_A_CACHE = "dav_methods PUT DELETE; create_full_put_path on; client_max_body_size 0;"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(port, child):
    while child.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise AssertionError("the server ended")


@pytest.fixture
def redis(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("the machine has no redis-server")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        wait_for(port, child)
        yield f"redis://127.0.0.1:{port}"
        child.terminate()


@pytest.fixture
def nginx(tmp_path):
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if not program:
        pytest.skip("the machine has no nginx")
    port, folder = free_port(), tmp_path / "nginx"
    folder.mkdir()
    scratch = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid pid; error_log stderr; events {{}}
        http {{ access_log off; {scratch} server {{ listen 127.0.0.1:{port}; root files; {NGINX_AS_A_CACHE} }} }}
    """)
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as child:
        wait_for(port, child)
        yield f"http://127.0.0.1:{port}"
        child.terminate()


@pytest.fixture
def http(server):
    return server.url


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["folder", "http", "nginx"])
def test_a_hit_is_installed_and_proven_with_no_source_and_no_compile(
    project, colleague, server, tmp_path, kind, request
):
    cache = str(tmp_path / "team cache") if kind == "folder" else f"{request.getfixturevalue(kind)}/cache"
    project.demo(source=server.publish(tarball(DEMO)), top={"binary-cache": cache})
    assert "stored in the binary cache" in project.kiln("install").stderr
    del server.files["/demo-1.0.tar.gz"]
    other = colleague()
    for _ in range(2):
        done = other.run("invoke", "fetch", "build", "install")
        assert other.says() == "plain 41" and not list(other.home.glob("work/*/*/src"))
    assert "install is up to date" in done.stderr
    assert "no smoke check failed" in colleague("third").kiln("install").stderr


@pytest.mark.slow
def test_only_what_passed_is_stored_and_never_when_read_only(project, tmp_path):
    cache = tmp_path / "cache"
    project.demo(top={"binary-cache": str(cache)}, smoke=["bin/tool", "fail"])
    assert "failed 1 of its checks" in project.kiln("install", status=1).stderr
    project.demo(top={"binary-cache": str(cache)})
    project.kiln("install", "smoke", "--cache-read-only")
    assert not cache.exists()
    project.kiln("smoke")
    assert [path.suffixes for path in cache.glob("demo-cpu/*")] == [[".tar", ".zst"]]


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["cut short", "another build", "a changed file"])
def test_a_damaged_entry_is_refused_rebuilt_and_replaced(project, colleague, tmp_path, damage):
    project.demo(top={"binary-cache": str(tmp_path / "cache")})
    project.write({"fix.patch": FIX})
    project.kiln("install")
    (entry,) = tmp_path.glob("cache/demo-cpu/*")
    whole = entry.read_bytes()
    if damage == "cut short":
        entry.write_bytes(whole[: len(whole) // 2])
    elif damage == "another build":
        project.kiln("install", "--patch", "fix.patch")
        next(path for path in entry.parent.iterdir() if path != entry).replace(entry)
    else:
        (project.prefix() / "bin/tool").write_text("#!/bin/sh\n")
        shutil.move(shutil.make_archive(tmp_path / "forged", "tar", project.prefix().parent, "demo-cpu"), entry)
    other = colleague()
    assert "is not taken from the binary cache" in other.kiln("install").stderr
    assert other.says() == "plain 41" and entry.read_bytes() == whole


@pytest.mark.slow
def test_a_cache_that_does_not_answer_costs_only_a_note_and_shows_no_password(project):
    dead = f"user:hunter2@127.0.0.1:{free_port()}"
    project.demo(top={"binary-cache": f"http://{dead}/", "remote-ccache": f"http://{dead}/"})
    said = project.kiln("install").stderr
    assert "is not stored in the binary cache" in said and "the remote cache failed to answer" in said
    assert "hunter2" not in said and project.says() == "plain 41"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["http", "nginx", "redis"])
def test_compiled_files_are_shared_between_machines(project, colleague, kind, request, namespaces):
    url = request.getfixturevalue(kind)
    project.demo(top={"remote-ccache": url.replace("127.0.0.1", "localhost")})
    assert "0 of 2 compiles" in colleague("reader").kiln("build", "--cache-read-only").stderr
    assert "0 of 2 compiles" in project.kiln("build").stderr
    assert "2 of 2 compiles from the cache, 100%, 2 of them remote" in colleague().kiln("build").stderr


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_checkouts_and_backends_share_the_local_cache(project, colleague, sandbox):
    project.demo(top={"sandbox": sandbox}, backends={"cpu": {}, "opencl": {"defines": {"DEMO_FAST": True}}})
    project.kiln("build")
    other = colleague()
    other.env["KILN_HOME"] = str(project.home)
    assert "2 of 2 compiles from the cache" in other.kiln("build", "demo-opencl").stderr


@pytest.mark.slow
def test_a_precompiled_header_never_comes_from_another_configuration(project, colleague, namespaces):
    rules = "configure_file(word.h.in word.h)\nadd_executable(tool tool.c)\ninstall(TARGETS tool)\n"
    source = {
        "CMakeLists.txt": cmake(rules + "target_precompile_headers(tool PRIVATE ${CMAKE_BINARY_DIR}/word.h)"),
        "word.h.in": '#include <stdio.h>\n#define WORD "@WORD@"\n',
        "tool.c": "int main(void) { return puts(WORD) < 0; }\n",
    }
    project.demo(source)
    for word in ("first", "second"):
        project.kiln("install", "-D", f"WORD={word}")
        assert project.says() == word
    other = colleague()
    other.env["KILN_HOME"] = str(project.home)
    assert "2 of 2 compiles from the cache" in other.kiln("install", "-D", "WORD=first").stderr
    assert other.says() == "first"


@pytest.mark.slow
def test_clangs_precompiled_header_is_shared_by_trees_with_other_files(project, namespaces):
    rules = "add_executable(tool tool.c)\ninstall(TARGETS tool)\ninclude_directories(first second)\n"
    source = {
        "CMakeLists.txt": cmake(rules + "target_precompile_headers(tool PRIVATE <stdio.h>)"),
        "second/word.h": '#define WORD "second"\n',
        "first/README": "",
        "tool.c": "#include <word.h>\nint main(void) { return puts(WORD) < 0; }\n",
    }
    defines = {"CMAKE_C_COMPILER": "/kiln/toolchain/bin/clang", "CMAKE_C_FLAGS": "-Xclang -fno-pch-timestamp"}
    project.demo(source, packages=["clang 18.1.8.* default*"], defines=defines)
    project.kiln("install", "--network", "mirrors")
    project.write({"demo/unused.h": ""})
    assert "1 of 2 compiles from the cache" in project.kiln("clean", "install").stderr
    project.write({"demo/first/word.h": '#define WORD "first"\n'})
    project.kiln("clean", "install")
    assert project.says() == "first"


def test_several_targets_download_their_source_once(project, server):
    project.demo(source=server.publish(tarball(DEMO)), backends={"cpu": {}, "opencl": {}})
    project.kiln("patch", "demo-cpu", "demo-opencl")
    assert len(server.requests) == 1


def test_ninjas_log_gives_the_time_of_each_step():
    log = ["# ninja log v7", "10\t7010\t1\tsrc/slow.cpp.o\tab", "0\t20\t1\tquick.c.o\tcd", "30\t4"]
    assert step_seconds(log) == {"src/slow.cpp.o": 7.0, "quick.c.o": 0.02}


@pytest.fixture
def worker(project, colleague):
    if not shutil.which("distccd"):
        pytest.skip("the machine has no distcc")
    project.demo()
    machine, port = colleague("worker"), free_port()
    command = [machine.programs / "kiln", "worker", "--listen", f":{port}"]
    with subprocess.Popen(command, cwd=machine.root, env=machine.env) as child:
        wait_for(port, child)
        yield f"127.0.0.1:{port}"
        child.terminate()


@pytest.mark.slow
def test_a_worker_gives_the_same_bytes_and_a_dead_one_falls_back(project, colleague, worker, namespaces):
    assert "2 on workers" in project.kiln("install", "--workers", worker).stderr
    alone = colleague()
    assert "0 on workers" in alone.kiln("install", "--workers", f"127.0.0.1:{free_port()}").stderr
    for name in ("bin/tool", "lib/libdemo.so"):
        assert (alone.prefix() / name).read_bytes() == (project.prefix() / name).read_bytes()
    assert project.json("reproduce", "--workers", f"127.0.0.1:{free_port()}", "--deadline", "2m")["different"] == {}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["worker", "--listen", "192.0.2.1"], "needs --allow"),
        (["worker", "--listen", "some where"], "cannot read --listen"),
        (["build", "--workers", "one;two"], "cannot read the worker"),
        (["build", "--remote-ccache", "ftp://127.0.0.1/"], "redis://HOST:PORT"),
        (["install", "--binary-cache", "nonsense://place"], "cannot use the binary cache"),
    ],
)
def test_wrong_addresses_are_refused(project, arguments, expected):
    project.demo()
    assert expected in project.kiln(*arguments, status=2).stderr


@pytest.mark.slow
def test_an_upload_counts_only_if_the_server_keeps_it_and_a_dead_cache_is_asked_once(project, server, monkeypatch):
    project.recipes(a={"files": data_project("a")}, b={"files": data_project("b"), "depends": ["a"]})
    server.files["/login"] = b"<html>"
    for answer in (lambda handler: handler.send(302, Location="/login"), lambda handler: handler.send(200)):

        def put(handler, answer=answer):
            handler.rfile.read(int(handler.headers["Content-Length"]))
            answer(handler)

        monkeypatch.setattr(server.RequestHandlerClass, "do_PUT", put)
        said = project.kiln("install", "smoke", "a-cpu", "--binary-cache", server.url).stderr
        assert "it may want a login" in said and ": stored in" not in said
    server.requests.clear()
    server.faults = [lambda handler, _: handler.send(503)] * 100
    project.kiln("clean", "install", "--binary-cache", server.url)
    assert len({path for path, _ in server.requests}) == 1
