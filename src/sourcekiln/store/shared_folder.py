"""A folder that a team shares: on this machine, or wherever fsspec reaches."""

import secrets
from pathlib import Path
from typing import Any

from sourcekiln import report
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.store.blobs import is_remote

_SILENCE_SECONDS = 60


class SharedFolder:
    def __init__(self, location: str) -> None:
        self.name = report.without_secrets(location)
        self._location = location.rstrip("/")
        self._is_http = is_remote(location)

    def _open(self, name: str) -> tuple[Any, str]:
        import fsspec

        options: dict[str, Any] = {}
        if self._is_http:
            from aiohttp import ClientTimeout

            timeout = ClientTimeout(sock_connect=_SILENCE_SECONDS / 6, sock_read=_SILENCE_SECONDS)
            options["client_kwargs"] = {"trust_env": True, "timeout": timeout}
        try:
            system, path = fsspec.url_to_fs(f"{self._location}/{name}", **options)
        except (ImportError, ValueError) as error:
            raise UsageError(f"cannot use the binary cache {self.name}: {error}") from None
        return system, path

    def get(self, name: str, destination: Path) -> bool:
        """Returns whether the file is there."""
        system, path = self._open(name)
        try:
            system.get_file(path, str(destination))
        except FileNotFoundError:
            return False
        except Exception as error:  # each of fsspec's back ends has errors of its own
            raise self._failure(error) from None
        return True

    def holds(self, name: str) -> bool:
        system, path = self._open(name)
        try:
            return bool(system.exists(path))
        except Exception as error:  # as above
            raise self._failure(error) from None

    def put(self, file: Path, name: str) -> None:
        """A reader sees all of it or nothing. Over HTTP it is one PUT of a stated length."""
        system, path = self._open(name)
        try:
            if self._is_http:
                system.put_file(str(file), path, method="put", headers={"Content-Length": str(file.stat().st_size)})
                return
            arriving = f"{path}.{secrets.token_hex(8)}.tmp"
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
            system.put_file(str(file), arriving)
            system.mv(arriving, path)
        except Exception as error:  # as above
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> KilnError:
        return KilnError(report.without_secrets(str(error) or type(error).__name__))
