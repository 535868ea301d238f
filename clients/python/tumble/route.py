"""Where a client connects next on a cluster, and when."""
import ipaddress
import random
import re
import time
import urllib.parse
from collections.abc import Mapping
from typing import Any

from .errors import Disconnected

MAX_REDIRECTS = 10  # in a row
PATIENCE_S = 60  # for the world to be back
_PROMPT_REDIRECTS = 2  # so many in a row are followed without a pause
_MAX_NODES = 16
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.025, 1.0
_HELLO_TIMEOUT_S = 2  # a frozen node still accepts connections
_CALM_S = 2  # after this long on one node, the pauses start afresh
_HOST_AND_PORT = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5})", re.ASCII)
_jitter = random.Random()  # so that a program's seeded sequence is left alone


def _is_loopback(address: str) -> bool:
    host = urllib.parse.urlsplit("//" + address.rpartition("://")[2]).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def may_carry_token(first: str, address: str) -> bool:
    """False if `first` is plain and on loopback, so that no secret was to leave this machine, and `address` is not."""
    return first.lower().startswith("tls://") or not _is_loopback(first) or _is_loopback(address)


def node_address(first: str, has_token: bool, advertised: object) -> str:
    """An address to dial, from one that a node gave.

    It keeps the scheme of `first`, so TLS never becomes plain. And a token that was only to be sent in the clear over
    loopback is not sent in the clear anywhere else.
    """
    parts = _HOST_AND_PORT.fullmatch(str(advertised))
    if not parts or not 0 < int(parts[2]) < 1 << 16:
        raise Disconnected(f"the world is at {advertised!r}, which is not HOST:PORT")
    advertised = parts[0]
    if first.lower().startswith("tls://"):
        return "tls://" + advertised
    if has_token and not may_carry_token(first, advertised):
        raise Disconnected(f"the world is at {advertised}, and the token would leave this machine unencrypted; "
                           "use tls://, or connect to that address yourself")
    return advertised


class Route:
    """`address` is that of the present connection, or of the next attempt, which is due at `due_s`."""

    def __init__(self, first: str) -> None:
        self.first = self.address = first
        self.is_cluster = False
        self.due_s = 0.0
        self.cause = ""
        self.others: list[str] = []
        self._turn = _jitter.randrange(1 << 16)  # so that the clients of a node that dies don't all turn to one other
        self._redirects = self._attempts = 0
        self._settled_s: float | None = None
        self._away_since_s = time.monotonic()
        self.hello_timeout_s = _HELLO_TIMEOUT_S

    @property
    def was_redirected(self) -> bool:
        return self._redirects > 0

    def learn(self, welcome: Mapping[str, Any], has_token: bool) -> None:
        nodes = welcome.get("nodes")
        if not isinstance(nodes, list):
            return
        self.is_cluster = True
        usable = []
        for node in nodes[:_MAX_NODES]:
            try:
                usable.append(node_address(self.first, has_token, node["address"]))
            except (Disconnected, ValueError, TypeError, KeyError):
                continue
        if usable:
            self.others = [address for address in usable if address != self.first]

    def settle(self) -> None:
        self._redirects = 0
        self.hello_timeout_s = _HELLO_TIMEOUT_S
        self._settled_s = time.monotonic()

    def allow_longer(self) -> None:
        """A node that didn't answer in time may only be slow."""
        self.hello_timeout_s += _HELLO_TIMEOUT_S

    def advance(self, cause: str, redirect: object, has_token: bool) -> None:
        """Chooses the next attempt. Raises `Disconnected` if the world is not to be reached."""
        now_s = time.monotonic()
        if self._settled_s is not None:
            self._away_since_s = now_s
            if now_s - self._settled_s >= _CALM_S:
                self._attempts = 0
        self._settled_s, self.cause = None, cause
        self._redirects = 0 if redirect is None else self._redirects + 1
        if self._redirects > MAX_REDIRECTS:
            raise Disconnected(f"gave up after {MAX_REDIRECTS} redirects in a row, the last to {redirect}")
        if now_s - self._away_since_s > PATIENCE_S:
            raise Disconnected(f"no node has served the world for {PATIENCE_S} s: {cause}")

        if redirect is None:
            # The first stays among them, since it may be a load balancer that outlives all the rest.
            known = [*self.others, self.first]
            self._turn += 1
            self.address = known[self._turn % len(known)]
        else:
            self.address = node_address(self.first, has_token, redirect)
        self.due_s = now_s
        if redirect is None or self._redirects > _PROMPT_REDIRECTS:
            self.due_s += min(_FIRST_PAUSE_S * 2 ** min(self._attempts, 16), _LONGEST_PAUSE_S) * _jitter.uniform(0.5, 1)
            self._attempts += 1
