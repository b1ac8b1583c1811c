"""clean: free disk space in KILN_HOME. Installs, edits and vendor/ are never touched."""

from pathlib import Path

from sourcekiln import files, report
from sourcekiln.tasks.call import Call, Outcome

# store/trees stays: it may hold the last copy of a pull request.
_CACHES = ("toolchains/*", "store/archives", "store/conda", "store/partial", "ccache", "git", "repodata")


def clean(call: Call) -> Outcome:
    home = call.session.settings.home
    if call.flags.all:
        folders = [folder for pattern in ("work/" + "[0-9a-f]" * 12 + "/*", *_CACHES) for folder in home.glob(pattern)]
    elif call.named:
        call.resolve()
        folders = list(call.session.work_root.glob(f"{call.target}"))
    else:
        folders = list(call.session.work_root.glob("*"))
    freed = {}
    for folder in sorted(filter(Path.is_dir, folders)):
        with files.locked(home, folder):
            statuses = [path.lstat() for path in files.walk_files(folder)]
            freed[str(folder)] = sum(status.st_size for status in statuses if status.st_nlink == 1)
            # Gone in one step, so that an interrupt cannot leave half a tree that looks whole.
            doomed = files.fresh_folder(folder.with_name(f"{folder.name}.removing"))
            folder.rename(doomed / folder.name)
            files.remove_tree(doomed)
    lines = [f"{report.size(size):>9}  {folder}" for folder, size in freed.items()]
    return Outcome({"freed": freed}, [*lines, f"freed {report.size(sum(freed.values()))}"])
