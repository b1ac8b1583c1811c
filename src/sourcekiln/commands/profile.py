"""How a build went, from the logs of ccache, distcc and Ninja."""

import re
from pathlib import Path, PurePosixPath

from sourcekiln.model.recipe import BUILD
from sourcekiln.model.workspace import LOGS, Workspace

CCACHE_LOG = LOGS / "ccache.log"
DISTCC_LOG = LOGS / "distcc.log"
_SLOW_SECONDS = 5
_SLOWEST_SHOWN = 3


def _lines(log: Path) -> list[str]:
    return log.read_text(errors="replace").splitlines() if log.exists() else []


def step_seconds(ninja_log: list[str]) -> dict[str, float]:
    rows = (line.split("\t") for line in ninja_log if line[:1].isdigit())
    return {row[3]: (int(row[1]) - int(row[0])) / 1000 for row in rows if len(row) == 5}


class Profile:
    """Make it before the build, so that configure's probes and earlier runs do not count."""

    def __init__(self, space: Workspace) -> None:
        self._ccache, self._distcc, self._ninja = map(space.real, (CCACHE_LOG, DISTCC_LOG, BUILD / ".ninja_log"))
        self._ccache.unlink(missing_ok=True)
        self._distcc.unlink(missing_ok=True)
        self._earlier_steps = set(_lines(self._ninja))

    def summary(self) -> str:
        return "; ".join(filter(None, [self._cache(), self._workers(), self._slowest()]))

    def _cache(self) -> str:
        results = _lines(self._ccache)
        hits = results.count("direct_cache_hit") + results.count("preprocessed_cache_hit")
        total = hits + results.count("cache_miss")
        if not total:
            return ""
        remarks = [f"{hits} of {total} compiles from the cache", f"{hits * 100 // total}%"]
        if remote := results.count("remote_storage_hit"):
            remarks.append(f"{remote} of them remote")
        if "remote_storage_error" in results or "remote_storage_timeout" in results:
            remarks.append("the remote cache failed to answer")
        return ", ".join(remarks)

    def _workers(self) -> str:
        if not self._distcc.exists():
            return ""
        text = self._distcc.read_text(errors="replace")
        remote = len(re.findall(r" on (?!localhost\b)\S+ completed ok", text))
        fell_back = len(re.findall(r"running locally instead|retrying locally", text))
        return f"{remote} on workers" + (f", {fell_back} fell back to this machine" if fell_back else "")

    def _slowest(self) -> str:
        steps = step_seconds([line for line in _lines(self._ninja) if line not in self._earlier_steps])
        objects = {name: seconds for name, seconds in steps.items() if name.endswith((".o", ".obj"))}
        slowest = sorted(objects, key=objects.__getitem__, reverse=True)[:_SLOWEST_SHOWN]
        shown = [f"{PurePosixPath(name).stem} {steps[name]:.0f} s" for name in slowest if steps[name] >= _SLOW_SECONDS]
        return f"slowest: {', '.join(shown)}" if shown else ""
