"""The built-in recipes. They use the public API alone, as anybody's recipe would."""

from pathlib import Path

OTHER_PLATFORMS = ("linux-aarch64", "osx-64", "osx-arm64", "win-64")
"""Those besides x86-64 Linux."""


def patch_folder(recipe: str) -> Path:
    """A wheel carries the patches inside the package; a checkout keeps them at its top."""
    package = Path(__file__).parents[1]
    return (package if (package / "patches").is_dir() else package.parents[1]) / "patches" / recipe
