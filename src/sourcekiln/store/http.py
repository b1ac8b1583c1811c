"""The one way to ask a web server: with the retries, time limits, proxy, certificates and logins."""

import os
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

import requests
import urllib3

from sourcekiln import process
from sourcekiln.errors import KilnError
from sourcekiln.redaction import escaped_url, without_secrets
from sourcekiln.store import stall
from sourcekiln.store.route import USUAL, Route

T = TypeVar("T")
ATTEMPTS = 5
"""In a row without progress."""
_MOST_ATTEMPTS = 100
_CONNECT_SECONDS = 15
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 120
_SLOWEST_UPLOAD = 20_000
"""Bytes a second."""
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504, 520, 522, 524, 527}


class PassingFault(Exception):
    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class _TrustingTheSystem(requests.adapters.HTTPAdapter):
    """Beside the usual authorities, since that is where a company puts its own."""

    def build_connection_pool_key_attributes(self, *arguments: Any, **named: Any) -> Any:
        import truststore

        host, pool = super().build_connection_pool_key_attributes(*arguments, **named)
        return host, {**pool, "ssl_context": truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def certificates() -> str | None:
    """A company's, where one of the usual variables names them."""
    named = (os.environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"))
    return next(filter(None, named), None)


@contextmanager
def asking(
    url: str, headers: Mapping[str, str] | None = None, route: Route = USUAL, put: IO[bytes] | None = None
) -> Iterator[requests.Response]:
    """One request, a GET unless there is something to `put`. What goes wrong while its body is read is covered too."""
    patience = 2 * stall.SECONDS + (os.fstat(put.fileno()).st_size / _SLOWEST_UPLOAD if put else 0)

    def ask() -> requests.Response:
        client = requests.Session()
        client.mount("https://", _TrustingTheSystem())
        return client.request(
            "PUT" if put else "GET",
            escaped_url(url),
            headers=headers,
            data=put,
            stream=True,
            timeout=(_CONNECT_SECONDS, stall.SECONDS),
            verify=route.ca_file or certificates(),
            proxies=dict.fromkeys(("http", "https"), route.proxy) if route.proxy else None,
        )

    try:
        with stall.answered(ask, patience) as response:
            wait = 0.0
            with suppress(urllib3.exceptions.InvalidHeader):
                wait = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
            if response.status_code in _PASSING_STATUSES or (response.status_code == 403 and wait):
                raise PassingFault(refusal(response).message, wait)
            yield response
    except requests.exceptions.SSLError as error:
        raise KilnError(f"TLS failed ({_cause_of(error, url)}); REQUESTS_CA_BUNDLE names a company's CA") from None
    except requests.exceptions.ProxyError as error:
        raise PassingFault(f"the proxy failed ({_cause_of(error, url)}); check HTTPS_PROXY and HTTP_PROXY") from None
    except (requests.ReadTimeout, urllib3.exceptions.ReadTimeoutError):
        raise stall.too_slow() from None
    except (urllib3.exceptions.LocationValueError, requests.exceptions.InvalidURL, UnicodeError):
        raise KilnError("it is not a valid URL; check its host and port") from None
    except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError) as error:
        raise PassingFault(f"the connection failed ({_cause_of(error, url)})") from None
    except (requests.RequestException, ValueError) as error:
        raise KilnError(_cause_of(error, url)) from None


def refusal(response: requests.Response) -> KilnError:
    needs_login = response.status_code in (401, 403) and "Retry-After" not in response.headers
    advice = "; credentials go in ~/.netrc" if needs_login else ""
    return KilnError(f"the server answered {response.status_code} {response.reason}{advice}")


def retried(attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
    """`progress` tells how many bytes have come so far."""
    fruitless = 0
    for _ in range(_MOST_ATTEMPTS):
        had = progress()
        try:
            return attempt()
        except stall.Stalled:
            if progress() - had < stall.FEWEST_BYTES:  # otherwise a connection that worked has died
                raise
        except PassingFault as fault:
            fruitless = 0 if progress() > had else fruitless + 1
            if fruitless == ATTEMPTS or fault.retry_after > _LONGEST_PAUSE:
                wait = f"; it asks for a wait of {fault.retry_after:.0f} s" if fault.retry_after else ""
                raise stall.Unreachable(f"{fault}{wait}") from None
            process.pause(max(fault.retry_after, _FIRST_PAUSE * (2**fruitless - 1)))
    raise stall.Unreachable(f"the connection broke {_MOST_ATTEMPTS} times")


def _cause_of(error: BaseException, url: str) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return without_secrets(str(error), url)
