import subprocess

from invoke import Context, task

from sourcekiln import api
from sourcekiln.invoke import collection

ns = collection(targets=["greeter-*", "checksum-*"])


@task(pre=[ns["install"]])
def greet(context: Context) -> None:
    """A task of this project's own: build what is stale, then run the result."""
    subprocess.run([api.plan().prefix / "bin/greet"], check=True)


ns.add_task(greet)
