"""One connection to one server: requests, their responses, and telling a dead server from a busy one."""
import contextlib
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from .errors import Disconnected, Kicked, ProtocolError, Refused, Timeout
from .link import Link, encode

Fault = Mapping[str, Any]
Answer = Callable[[Fault | None, dict[str, Any]], None]


def refusal(method: str, fault: Fault) -> Refused:
    refused = Refused(method, fault["code"], fault["message"], fault.get("seq"))
    refused.address = fault.get("address") if fault["code"] == "moved" else None
    return refused


class Connection:
    """`take_notice` is given each notification, but for those that say why the server is closing."""

    def __init__(self, address: str, ca_file: str | os.PathLike[str] | None, timeout_s: float | None,
                 silence_s: float | None, take_notice: Callable[[str, Any], None]) -> None:
        self.has_heartbeat = False
        self.last_id = 0
        self.ending: Disconnected | None = None
        self._take_notice = take_notice
        self._answers: dict[int, Answer] = {}
        self._answered_id = 0
        self._quick_id = 1  # of the last request that can't take long: `hello`, or a ping of the client's own
        self._farewell = ""
        self._is_broken = False  # for writing
        self.link = Link(address, ca_file, timeout_s, silence_s, self._may_be_busy)

    def end(self, reason: Disconnected) -> Disconnected:
        if self.ending is None:
            self.ending = type(reason)(f"{reason}: {self._farewell}") if self._farewell else reason
            self.link.close()
        return self.ending

    def request(self, method: str, params: Mapping[str, Any], answer: Answer | None, deadline: float) -> None:
        request_id = self.last_id % 0xFFFFFFFF + 1
        data = encode([0, request_id, method, [params]])
        self.last_id = request_id
        if answer:
            self._answers[request_id] = answer
        self._write(data, deadline)

    def notify(self, method: str, params: Mapping[str, Any], deadline: float) -> None:
        self._write(encode([2, method, [params]]), deadline)

    def ask(self, method: str, params: Mapping[str, Any], timeout_s: float) -> dict[str, Any]:
        """Sends a request of the client's own, and waits for its result."""
        deadline = time.monotonic() + timeout_s
        answers: list[tuple[Fault | None, dict[str, Any]]] = []
        given = {key: value for key, value in params.items() if value is not None}
        self.request(method, given, lambda fault, result: answers.append((fault, result)), deadline)
        while not answers:
            if time.monotonic() > deadline:
                raise Timeout(f"{method}: no response in {timeout_s:g} s")
            self.receive(deadline)
        fault, result = answers[0]
        if fault:
            raise refusal(method, fault)
        return result

    def receive(self, deadline: float) -> bool:
        """Acts on the next message, if one comes by the deadline. Pings a quiet server meanwhile."""
        while not self._take_message(deadline):
            if self.link.is_quiet and self._answered_id == self.last_id:
                self.request("ping", {}, None, float("inf"))
                self._quick_id = self.last_id
            if time.monotonic() >= deadline:
                return False
        return True

    def _may_be_busy(self) -> bool:
        """Whether a long call may explain silence: a server without heartbeats sends nothing while it runs one."""
        return not self.has_heartbeat and self.last_id not in (self._answered_id, self._quick_id)

    def _write(self, data: bytes, deadline: float) -> None:
        if self._is_broken:
            return
        try:
            self.link.send(data, deadline)
        except Disconnected as error:
            # A server says why before it closes, so read on to find the reason.
            self._is_broken = True
            with contextlib.suppress(Disconnected):
                while self._take_message(0):
                    pass
            raise self.end(error) from error.__cause__
        except BaseException:
            self.end(Disconnected("a command was interrupted while it was being sent"))
            raise

    def _take_message(self, deadline: float) -> bool:
        if self.ending:
            raise self.ending
        try:
            message = self.link.receive(deadline)
            if message is not None:
                self._handle(message)
            return message is not None
        except Disconnected as error:
            raise self.end(error) from error.__cause__
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise self.end(ProtocolError(f"the server sent a damaged message: {error!r}")) from error

    def _handle(self, message: list[Any]) -> None:
        match message:
            case [1, int(), None, dict()] | [1, int(), {"code": str(), "message": str()}, _]:
                self._answered_id = message[1]
                if answer := self._answers.pop(message[1], None):
                    answer(message[2], message[3])
            case [2, "closing", list()] if message[2][0].get("code") == "forbidden":
                raise Kicked(message[2][0]["message"])
            case [2, "error" | "closing", list()] if not message[2][0].get("method"):
                self._farewell = "{code}: {message}".format_map(message[2][0])
            case [2, str(), list()]:
                self._take_notice(message[1], message[2][0] if message[2] else None)
            case _:
                raise ProtocolError("the server sent what is neither a response nor a notification")
