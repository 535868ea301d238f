"""What the client raises."""
from typing import Any


class TumbleError(Exception):
    """The base of the others."""


class Refused(TumbleError):
    """The server refused a command, which changed nothing. `code` is one of the protocol's, such as `not_found`."""

    address: str | None = None  # with the code `moved`: where the world is

    def __init__(self, method: str, code: str, message: str, seq: int | None = None) -> None:
        super().__init__(method, code, message, seq)
        self.method, self.code, self.message, self.seq = method, code, message, seq

    def __str__(self) -> str:
        return f"{self.method}: {self.code}: {self.message}"


class BatchRefused(Refused):
    """The first refusal in a batch. The other calls still ran: `results` has a result or a `Refused` for each."""

    results: list[dict[str, Any] | Refused]


class WorldDestroyed(Refused):
    """Another client destroyed the world that this one was subscribed to. It is still connected, in no world."""


class Disconnected(TumbleError, ConnectionError):
    """The connection could not be made, or has ended. On a cluster, a client may go on through another."""


class ProtocolError(Disconnected):
    """The server's bytes were damaged, so the connection has been closed."""


class Kicked(Disconnected):
    """An admin has closed the connection. Its text is the reason."""


class Timeout(TumbleError, TimeoutError):
    """The wait ran out. The connection is still good, and a command may yet be applied."""
