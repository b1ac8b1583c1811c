from sourcekiln.nox import register_sessions

register_sessions()
