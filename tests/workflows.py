"""Runs our reusable workflow under act, from another repository.

The actions that act would download have stand-ins, which keep the caches and artifacts in a folder.
"""

import re
import subprocess

import yaml
from client import CHECKOUT, Repository, write_tree

STAND_INS = {
    "actions/checkout": (
        ["repository", "ref", "path", "submodules", "persist-credentials"],
        """mkdir -p "$IN_PATH"
        from=$([ "$IN_PATH" = sourcekiln ] && echo "$SOURCEKILN" || echo "$CALLER")
        git -C "$from" ls-files -z --cached --others --exclude-standard |
          tar -C "$from" --null --ignore-failed-read -cT - | tar -xC "$IN_PATH"
        """,
    ),
    "actions/cache/restore": (
        ["path", "key", "restore-keys"],
        """for key in $IN_RESTORE_KEYS; do
          found=$(ls -t "$STAND_INS/cache/$key"* 2>/dev/null | head -1) || true
          [ -z "$found" ] || exec tar -xf "$found" -C "$RUNNER_TEMP"
        done""",
    ),
    "actions/cache/save": (
        ["path", "key"],
        """mkdir -p "$STAND_INS/cache"
        printf '%s\\n' "${IN_PATH//"$RUNNER_TEMP/"/}" |
          tar -cf "$STAND_INS/cache/$IN_KEY-$RANDOM" -C "$RUNNER_TEMP" -T -""",
    ),
    "actions/upload-artifact": (
        ["name", "path", "compression-level", "retention-days", "if-no-files-found"],
        """[ -n "$(ls "$IN_PATH")" ] || [ "$IN_IF_NO_FILES_FOUND" != ignore ] || exit 0
        mkdir -p "$STAND_INS/artifacts" && mkdir "$STAND_INS/artifacts/$IN_NAME" && cp -r "$IN_PATH"/* "$_"
        """,
    ),
    "actions/download-artifact": (
        ["name", "pattern", "merge-multiple", "path"],
        """mkdir -p "$IN_PATH"
        for each in "$STAND_INS"/artifacts/$IN_NAME$IN_PATTERN; do cp -r "$each"/* "$IN_PATH"; done""",
    ),
    "actions/attest-build-provenance": (["subject-path"], 'sha256sum $IN_SUBJECT_PATH >"$STAND_INS/attested"'),
}


def _stand_in(inputs, script):
    variables = {f"IN_{name.upper().replace('-', '_')}": f"${{{{ inputs.{name} }}}}" for name in inputs}
    step = {"shell": "bash", "env": variables, "run": script}
    action = {"name": "stand-in", "description": "", "inputs": {name: {"description": ""} for name in inputs}}
    return yaml.safe_dump({**action, "runs": {"using": "composite", "steps": [step]}})


def caller(folder, files, **inputs):
    job = {"uses": "team/sourcekiln/.github/workflows/build.yml@v1", "with": inputs}
    return Repository(
        folder, {**files, ".github/workflows/ci.yml": yaml.safe_dump({"on": "push", "jobs": {"it": job}})}
    )


def run_workflow(act, repository, kept, environment):
    """Returns what it said. `kept` gets the folders `cache` and `artifacts`."""
    write_tree(kept / "actions", {f"{name}/action.yml": _stand_in(*each) for name, each in STAND_INS.items()})
    ours = "".join(file.read_text() for file in (CHECKOUT / ".github").rglob("*.yml"))
    used = set(re.findall(r"uses: (actions/[\w-]+)[/\w]*(@\w+)", ours))
    places = [f"team/sourcekiln@v1={CHECKOUT}", *(f"{name}{ref}={kept / 'actions' / name}" for name, ref in used)]
    variables = {"STAND_INS": kept, "SOURCEKILN": CHECKOUT, "CALLER": repository.folder}
    command = [
        *(act, "push", "-P", "ubuntu-24.04=-self-hosted", "--no-skip-checkout", "--no-cache-server"),
        *("--action-offline-mode", "--action-cache-path", kept / "act", "--container-daemon-socket", "-"),
        *("--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1"),
        *(word for place in places for word in ("--local-repository", place)),
        *(word for name, value in variables.items() for word in ("--env", f"{name}={value}")),
    ]
    quiet = {"ACT_DISABLE_VERSION_CHECK": "1", "XDG_CONFIG_HOME": str(kept / "config")}
    done = subprocess.run(command, cwd=repository.folder, env=environment | quiet, capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert done.returncode == 0, said[: said.find("❌")][-6000:]
    return done.stdout
