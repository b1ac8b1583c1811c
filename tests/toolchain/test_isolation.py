"""What a build can see, with the sandbox and without."""

import pytest
from client import DEMO, write_tree


def with_cmake(lines):
    return DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"] + lines + "\n"}


def test_configure_has_no_network_and_sees_nothing_of_the_host(project, server, namespaces):
    server.files["/data"] = b"unpinned"
    probe = f"""
        file(DOWNLOAD {server.url}/data data STATUS status)
        if(EXISTS /usr/include OR EXISTS /usr/lib OR DEFINED ENV{{CONDA_PREFIX}} OR status MATCHES "^0;")
          message(FATAL_ERROR "not isolated")
        endif()"""
    project.demo(with_cmake(probe))
    project.kiln("configure", "--sandbox", "require", CONDA_PREFIX="/somewhere", CXXFLAGS="--bad", CC="false")
    assert server.requests == []


def test_without_namespaces_auto_says_so_and_require_refuses(project, tmp_path, namespaces):
    refusing = tmp_path / "bin/kiln"
    # The limit holds only inside this new namespace, as in a container that allows no more of them.
    inside = 'echo 0 | tee /proc/sys/user/max_user_namespaces >/proc/sys/user/max_mnt_namespaces && exec "$@"'
    write_tree(
        tmp_path, {"bin/kiln": f"#!/bin/sh\nexec unshare -Ur sh -c '{inside}' - {project.programs}/kiln \"$@\"\n"}
    )
    refusing.chmod(0o755)
    project.programs = refusing.parent
    project.demo()
    assert "refuses user namespaces" in project.kiln("plan", "--sandbox", "require", status=1).stderr
    assert project.kiln("build", "install", "smoke").stderr.count("no sandbox") == 1
    assert '"sandbox": "off"' in (project.prefix() / "share/kiln/demo.json").read_text()
    assert str(project.home).encode() not in (project.prefix() / "bin/tool").read_bytes()


def test_the_sandbox_is_tried_with_bubblewrap_and_not_with_unshare(project, tmp_path, namespaces):
    (write_tree(tmp_path, {"bin/unshare": "#!/bin/sh\nexit 1\n"}) / "bin/unshare").chmod(0o755)
    project.demo()
    assert project.json("configure", "plan", PATH=f"{tmp_path}/bin:{project.env['PATH']}")["sandbox"]


@pytest.mark.slow
def test_the_system_toolchain_needs_no_download(bare_project, host_compiler):
    bare_project.demo(top={"toolchain": "system", "network": "off"})
    assert bare_project.checks("smoke")["libraries"]["status"] == "passed"
    assert bare_project.says(bare_project.prefix().rename(bare_project.root / "moved")) == "plain 41"
    assert "needs no-such-cc" in bare_project.kiln("plan", status=1, CC="no-such-cc").stderr


@pytest.mark.slow
def test_the_system_toolchain_has_no_network_either(project, server, host_compiler, namespaces):
    project.demo(with_cmake(f"file(DOWNLOAD {server.url}/data data STATUS status)"))
    project.kiln("smoke", "--toolchain", "system")
    assert server.requests == []
