"""All the free text in a target's settings, what of it is secret, and how it enters a record."""

import shlex
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from sourcekiln import redaction, user_files
from sourcekiln.model.recipe import Build, Recipe, Smoke, Suite, Value, Variant, as_text
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session
from sourcekiln.settings.toml_recipe import CommandStep
from sourcekiln.withheld import Secret

_LARGEST_FILE_OF_SECRETS = 100_000


class UsersText:
    def __init__(
        self,
        session: Session,
        recipe: Recipe,
        variant: Variant,
        build: Build,
        defines: Mapping[str, Value],
        private: Iterable[Path] = (),
    ) -> None:
        self._withheld, self._not_secret = session.withheld, session.settings.file.not_secret
        is_ours = session.registry.is_built_in(recipe.name)
        ours = {name for name in defines if name not in variant.defines and (is_ours or name not in build.defines)}
        self._ours = {f"define {name}" for name in ours}
        self._ours |= {f"option {name}" for name, option in recipe.options.items() if is_ours or option.choices}
        self._settings = dict(_settings(variant, build, defines))
        checks: list[Smoke | Suite] = [*build.smoke, *build.suites]
        travelling = " ".join(word for each in checks for word in each.command)
        travelling += " ".join(map(str, build.smoke_defines.values()))
        self.secrets = {
            word: Secret(setting, self._withheld.mark("a command", word) if word in travelling else "")
            for setting, text in (*_commands(build), *_contents(private), *self._settings.items())
            if not self._is_public(setting)
            for word in sorted(redaction.secrets_in(setting.rpartition(" ")[2], text))
            if word not in self._not_secret
        }
        redaction.mask_from_now_on(self.secrets)

    def _is_public(self, setting: str) -> bool:
        return setting in self._ours or setting.partition(" ")[2] in self._not_secret

    def recorded(self, setting: str, value: object) -> str:
        """The one way for a setting into a key, and so into all that travels."""
        text = str(value)
        is_shown = self._is_public(setting) or redaction.is_plain(text)
        has_secret = any(word in text for word in self.secrets) or redaction.has_credentials(text)
        return text if is_shown and not has_secret else self._withheld.mark(setting, text)

    def recorded_settings(self) -> dict[str, str]:
        return {setting: self.recorded(setting, text) for setting, text in self._settings.items()}


def _settings(variant: Variant, build: Build, defines: Mapping[str, Value]) -> Iterator[tuple[str, str]]:
    for kind, table in (("option", variant.options), ("define", defines), ("env", build.env)):
        yield from ((f"{kind} {name}", str(as_text(table[name]))) for name in sorted(table))
    if build.configure_args:
        yield "configure arguments", shlex.join(build.configure_args)


def _commands(build: Build) -> Iterator[tuple[str, str]]:
    steps = (*build.before_configure, *build.after_install)
    commands: dict[str, Sequence[Sequence[str]]] = {
        "the smoke project's definitions": [[f"{name}={value}"] for name, value in build.smoke_defines.items()],
        "a step's command": [step.command for step in steps if isinstance(step, CommandStep)],
        "a smoke command": [smoke.command[1:] for smoke in build.smoke],
        "a suite's command": [suite.command[1:] for suite in build.suites],
    }
    for setting, listed in commands.items():
        yield from ((setting, shlex.join(map(str, words))) for words in listed)


def _contents(private: Iterable[Path]) -> Iterator[tuple[str, str]]:
    for path in private:
        if path.stat().st_size <= _LARGEST_FILE_OF_SECRETS:
            yield f"the private file {path.name}", path.read_text(errors="replace")


def private_files(plan: Plan) -> dict[str, Path]:
    """By hash, the source files that their owner has closed to others.

    Where that is most of them, it was a strict umask and no choice.
    """
    found: dict[str, Path] = {}
    for folder in plan.folders.values():
        regular = {name: sha256 for name, (kind, sha256) in folder.listing.items() if kind != "link"}
        closed = {name for name in regular if user_files.is_private(f"{folder.path}/{name}")}
        holders = map(PurePosixPath, {name.rpartition("/")[0] for name in regular})
        parents = {str(each) for holder in holders for each in (holder, *holder.parents)}
        shut = tuple(f"{name}/" for name in parents - {"."} if not (folder.path / name).stat().st_mode & stat.S_IXOTH)
        closed |= {name for name in regular if name.startswith(shut)}
        if 2 * len(closed) <= len(regular):
            public = {sha256 for name, sha256 in regular.items() if name not in closed} if closed else set()
            found |= {regular[name]: folder.path / name for name in sorted(closed) if regular[name] not in public}
    return found
