"""`kiln doctor --python`: the native packages of anybody's environment. None of their code runs."""
