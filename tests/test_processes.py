"""A program's leftovers end with it, and the program cannot tell that it is watched."""

import signal
import subprocess
import sys

import psutil
import pytest

from sourcekiln import KilnError, process

LEFTOVERS = """
sleep 600 & echo $!
env -i setsid sleep 600 >/dev/null 2>&1 </dev/null & echo $!
setsid sh -c 'sleep 600 & echo $!'
exit 3
"""


def printed_by_stream(command, **options):
    lines = []
    return process.stream(command, on_line=lines.append, **options), "\n".join(lines)


def printed_by_capture(command, **options):
    done = process.capture(command, **options)
    return done.returncode, done.stdout.decode().strip()


both = pytest.mark.parametrize("run", [printed_by_stream, printed_by_capture])


@both
def test_what_a_program_leaves_behind_is_ended(run):
    status, printed = run(["sh", "-c", LEFTOVERS], timeout=60)
    numbers = [int(word) for word in printed.split()]
    assert status == 3 and len(numbers) == 3 and not any(map(psutil.pid_exists, numbers))


@both
def test_the_program_gets_its_own_variables_signals_and_status(run):
    assert run(["/usr/bin/env"], env={"ONLY": "é"}) == (0, "ONLY=é")
    assert run(["sh", "-c", "kill -PIPE $$"])[0] == -signal.SIGPIPE
    assert run(["sh", "-c", "kill -KILL $$"])[0] == -signal.SIGKILL
    with pytest.raises(KilnError, match="cannot run no-such-program: No such file"):
        run(["no-such-program"])


def test_a_large_input_arrives_whole():
    assert process.capture(["wc", "-c"], given=bytes(10**6), silence=60).stdout.strip() == b"1000000"


def test_a_daemon_ends_when_the_work_is_stopped():
    numbers = []
    with pytest.raises(KilnError, match="enough"), process.scope() as work:

        def stop(line):
            numbers.append(int(line))
            work.stop(KilnError("enough"))

        process.stream(["sh", "-c", "setsid sh -c 'sleep 600 & echo $!'; sleep 600"], on_line=stop)
    assert not psutil.pid_exists(numbers[0])


def test_a_program_ends_when_sourcekiln_is_killed_outright():
    script = "from sourcekiln import process; process.stream(['sh', '-c', 'echo $$; exec sleep 600'], on_line=print)"
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE) as kiln:
        program = psutil.Process(int(kiln.stdout.readline()))
        kiln.kill()
    assert psutil.wait_procs([program], timeout=60)[1] == []
