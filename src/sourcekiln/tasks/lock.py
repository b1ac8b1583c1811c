"""lock: resolve moving names into kiln.lock."""

from dataclasses import replace

from sourcekiln import report
from sourcekiln.errors import UsageError
from sourcekiln.model.options import build_options
from sourcekiln.planning.planner import make_plan
from sourcekiln.store.pins import NotLocked
from sourcekiln.tasks.call import Call, Outcome


class Locked(Outcome, frozen=True):
    changes: list[str]

    def lines(self) -> list[str]:
        return [f"kiln.lock: {len(self.changes)} changed" if self.changes else "kiln.lock: up to date"]


def lock(call: Call) -> Locked:
    """Without a target it covers the default one, and every target of the project's own recipes."""
    flags = call.flags
    if flags.update and flags.check:
        raise UsageError("--update moves pins and --check leaves them, so choose one")
    session = replace(call.session, pin_mode="update" if flags.update else "check" if flags.check else "complete")
    whole_project = not call.named and not build_options(session.given)
    names = dict.fromkeys([*session.own_targets(), session.settings.default_target]) if whole_project else {}
    targets = list(map(session.target, filter(None, names))) if whole_project else [call.target]
    refusals = {}
    for target in targets:
        try:
            make_plan(session, target, session.given)
        except UsageError as error:
            # A recipe's settings need not suit a backend that the project does not name.
            is_named = target.name in (*session.settings.targets, session.settings.default_target)
            if is_named or not whole_project or isinstance(error, NotLocked):
                raise
            refusals[target.name] = error
    usable = {target.recipe.name for target in targets if target.name not in refusals}
    for target in (target for target in targets if target.name in refusals):
        if target.recipe.name not in usable:
            raise refusals[target.name]
        report.note(f"{target.name} is not locked: {refusals[target.name].message}")
    if whole_project and flags.update:
        session.pins.drop_unused({target.platform for target in targets})
    return Locked(session.pins.changes)
