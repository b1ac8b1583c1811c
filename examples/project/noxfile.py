import nox

from sourcekiln.nox import install, register_sessions

register_sessions(targets=["greeter-*", "checksum-*"])


@nox.session(python=["3.11", "3.12"])
def tests(session: nox.Session) -> None:
    install(session, "checksum-cpu")
    session.install("pytest")
    session.run("pytest", "tests")
