"""A secret stays on this machine, wherever the user wrote it."""

import shutil
import tomllib

import pytest
from client import cmake, data_project, output_of, tarball

from sourcekiln import UsageError, api
from sourcekiln.redaction import secrets_in


def holders(word, *folders):
    return [path for each in folders for path in each.rglob("*") if path.is_file() and word in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "text", "secrets"),
    [
        ("DB_PASSWORD", "two words", {"two words"}),
        ("CFLAGS", '-O2 -DAPI_KEY=\\"open\\"', {"open"}),
        ("", "get --token sesame -H 'Authorization: Bearer please'", {"sesame", "please"}),
        ("INDEX", "https://me:sesame@host.org/x?sig=please&ref=main", {"sesame", "please"}),
        ("HEADER", "Authorization: Basic Ym9iOnB3", {"Ym9iOnB3"}),
        ("LICENCE", "q7Zk2mPx91ab", {"q7Zk2mPx91ab"}),
        ("GIT_SHA", "3fa2bc9d0e1f2a3b", set()),
        ("KEY", "/etc/a3bcXyz1key", set()),
        ("USE_TOKEN", "true", set()),
        ("TOKENIZER", "sentencepiece", set()),
        ("FLAGS", "-march=skylake-avx512 x86_64-linux-gnu core,xfeatures2d lib/python3.12/site-packages", set()),
    ],
)
def test_what_is_taken_for_a_secret(name, text, secrets):
    assert secrets_in(name, text) == secrets


@pytest.mark.slow
def test_no_setting_reaches_a_record_and_the_checks_still_run(project, colleague, tmp_path):
    body = 'message("${PLAIN} ${API_KEY} $ENV{TOKEN}")\ninstall(PROGRAMS check DESTINATION bin)'
    project.demo(
        data_project("a", body) | {"check": '#!/bin/sh\necho "given $*"\ntest "${#2}" = 11\n'},
        {"binary-cache": str(tmp_path / "cache")},
        env={"TOKEN": "SECRET-env", "NICKNAME": "HIDDEN env"},
        smoke=["bin/check", "--password", "SECRET-test"],
        suites=[{"command": ["bin/check", "--token", "SECRET-also"]}],
        **{"before-configure": [["echo", "HIDDEN", "--secret=SECRET-step"]]},
    )
    typed = ("-D", "API_KEY=SECRET-define", "-D", "PLAIN=HIDDEN")
    summary = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": tmp_path / "summary"}
    shown = project.kiln("install", "plan", "smoke", "--verbose", "--junit", "out/junit.xml", *typed, **summary).text
    assert "SECRET" not in shown + (tmp_path / "summary").read_text() and "given --password ***" in shown
    assert not holders(b"SECRET", project.root / "out", *project.home.glob("work/*/*/logs"))
    assert {"API_KEY": "***", "PLAIN": "HIDDEN"}.items() <= project.json("plan", *typed)["defines"].items()
    assert project.json("reproduce")["different"] == {}

    (package,) = project.json("package")["files"]
    shutil.unpack_archive(package, tmp_path / "unpacked")
    assert list(tmp_path.glob("cache/.recent/*"))
    for word in (b"SECRET", b"HIDDEN"):
        assert not holders(word, tmp_path / "unpacked", tmp_path / "cache/.recent", project.prefix())
    assert "not run, since an argument is secret" in output_of("sh", *tmp_path.glob("unpacked/*/verify.sh"))

    other = colleague()
    checks = other.json("verify", "--prefix", package)["checks"]
    assert [check["status"] for check in checks if check["name"] == "bin/check"] == ["passed", "passed"]
    against = next(tmp_path.glob("unpacked/*"))
    assert "-D API_KEY" in other.kiln("reproduce", "--against", against, status=1).stderr
    assert "binary cache" in other.json("install", *typed)["ran"]
    (other.root / "kiln.toml").unlink()
    assert other.checks("verify", "--prefix", package, KILN_HOME=tmp_path / "new")["bin/check"]["status"] == "not-run"


def test_an_install_that_holds_a_secret_is_not_shared(project, tmp_path):
    body = """file(READ .env lines)
file(WRITE ${CMAKE_BINARY_DIR}/about.txt "${API_KEY}")
file(WRITE ${CMAKE_BINARY_DIR}/more.txt "with ${lines}")
install(FILES .env ${CMAKE_BINARY_DIR}/about.txt ${CMAKE_BINARY_DIR}/more.txt DESTINATION share)"""
    recipe = {"files": data_project("a", body) | {".env": "TOKEN=please\n"}, "defines": {"API_KEY": "sesame"}}
    project.recipes({"binary-cache": str(tmp_path / "cache")}, demo=recipe)
    (project.root / "demo/.env").chmod(0o600)
    said = project.kiln("install", "package", status=1).stderr
    for name, origin in (("about.txt", "define API_KEY"), (".env", "the private"), ("more.txt", "the private")):
        assert f"share/{name} (from {origin}" in said
    assert not list(tmp_path.glob("cache/*/*")) and not list(project.root.glob("dist/*"))
    assert (project.prefix() / "share/.env").stat().st_mode & 0o077 == 0

    project.recipes({"binary-cache": str(tmp_path / "cache"), "not-secret": ["API_KEY"]}, demo=recipe)
    (project.root / "demo/.env").chmod(0o644)
    assert "stored in the binary cache" in project.kiln("install", "package").stderr


def test_add_and_import_put_no_credential_in_the_settings(bare_project, server, monkeypatch):
    monkeypatch.setenv("KILN_HOME", str(bare_project.home))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    url = server.publish(tarball(data_project("a")))["url"]
    typed = url.replace("//", "//me:SECRET@")
    server.faults = [lambda handler, content: handler.send(200, content), lambda handler, _: handler.send(401)]
    with pytest.raises(UsageError, match="needs its credentials"):
        api.add(typed, recipe="demo", project=bare_project.root, network="all")
    assert not list(bare_project.root.glob("kiln.*"))

    added = api.add(f"{typed}?t=SECRET", recipe="demo", project=bare_project.root, network="all")
    assert added.text == added.file.read_text()
    assert tomllib.loads(added.text)["recipes"]["demo"]["source"] == {"url": url}
    assert not holders(b"SECRET", bare_project.root)

    line = f"TOKEN=SECRET cmake -DINDEX={typed} -DAPI_KEY=SECRET -DFAST=ON .."
    imported = bare_project.kiln("import", "-", "--recipe", "demo", given=line)
    assert "SECRET" not in imported.text
    assert tomllib.loads(imported.stdout)["recipes"]["demo"]["defines"] == {"FAST": True}


def test_a_callers_debug_log_gets_no_url_with_its_token(bare_project, server, monkeypatch, caplog):
    monkeypatch.setenv("KILN_HOME", str(bare_project.home))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    bare_project.demo(source={"url": server.publish(tarball(data_project("a")))["url"] + "?token=SECRET"})
    with caplog.at_level("DEBUG"):
        api.plan(project=bare_project.root, network="all", toolchain="system", sandbox="off")
    assert server.requests and "SECRET" not in caplog.text


def test_a_secret_is_found_in_pieces_in_a_folders_name_and_in_a_closed_folder(project):
    body = 'add_compile_definitions(T="${TOKEN}")\nadd_executable(tool main.c)\ninstall(TARGETS tool)\n'
    body += "install(DIRECTORY DESTINATION ${TOKEN})\ninstall(FILES keys/mine DESTINATION .)"
    source = "#include <stdio.h>\nint main(void) { char word[] = T; puts(word); }"
    own = {"CMakeLists.txt": cmake(body), "main.c": source, "keys/mine": "words"}
    project.recipes(demo={"files": own, "defines": {"TOKEN": "Zq8fK2mXv91L"}})
    (project.root / "demo/keys").chmod(0o700)
    said = project.kiln("package", status=1).stderr
    assert all(part in said for part in ("bin/tool (from", " *** (from", "mine (from the private file"))
