"""A connection: commands and their results, snapshots and events."""
import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from .commands import Commands
from .errors import BatchRefused, Disconnected, ProtocolError, Refused, Timeout, TumbleError, WorldDestroyed
from .link import Link, encode
from .mirror import Mirror
from .schema import Event
from .values import ExactState, Ids, read_state

Call = tuple[str, Mapping[str, Any]]

MAX_EVENTS = 1 << 20
MAX_REFUSALS = 1024


def _refusal(method: str, error: Mapping[str, Any]) -> Refused:
    return Refused(method, error["code"], error["message"], error.get("seq"))


class Client(Commands):
    """A blocking connection, for one thread at a time.

    `address` is HOST:PORT or tls://HOST:PORT. TLS verifies the server's certificate and name, against `ca_file` or
    else the system's authorities. `timeout` bounds each wait, in seconds; None waits for ever. A server that
    is silent for `silence_timeout` seconds, at least 2, is taken for dead. One that is busy with a command is not.
    """

    def __init__(self, address: str = "127.0.0.1:7420", *, token: str | None = None, world: str | None = None,
                 ca_file: str | os.PathLike[str] | None = None, timeout: float | None = 60,
                 silence_timeout: float | None = 10) -> None:
        self.timeout = timeout
        self.mirror = Mirror()
        self._events: list[Event] = []
        self._refusals: deque[Refused] = deque()
        self._last_id = self._answered_id = self._resets = 0
        self._quick_id = 1  # of the last request that can't take long: `hello`, or a ping of the client's own
        self._has_heartbeat = self._is_subscribed = False
        self._destroyed_world: str | None = None
        self._acknowledges = self._has_notified = False
        self._farewell = ""
        self._ending: Disconnected | None = None
        self._link = Link(address, ca_file, timeout, silence_timeout, self._may_be_busy)
        try:
            self.session = self.hello(protocol=1, token=None if token is None else token.strip())
            if self.session.get("heartbeat"):
                self._send([2], "ping", {"heartbeat": True})
                self._has_heartbeat = True
            if world is not None:
                self.world_join(name=world)
        except BaseException:
            self._end(Disconnected("the client is closed"))
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """First waits for the server to take any notifications, since a close can discard them."""
        try:
            with contextlib.suppress(TumbleError):
                if self._has_notified:
                    self.ping()
        finally:
            self._end(Disconnected("the client is closed"))

    def call(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Sends a command and returns its result, or raises `Refused`."""
        deadline = self._deadline()
        resets = self._resets
        request_id = self._request(method, params)
        while (message := self._receive(deadline)) is not None:
            # A response with another id is to a call that timed out or was interrupted, or to the client's own ping.
            if message[:2] == [1, request_id]:
                if message[2] is not None:
                    raise _refusal(method, message[2])
                self._note_applied(method, params, message[3], self._resets != resets)
                return dict(message[3])
            if time.monotonic() > deadline:
                break
        raise Timeout(f"{method}: no response in {self.timeout} s")

    def notify(self, method: str, /, **params: Any) -> None:
        """Sends a command without waiting. If it is refused, a later `poll` or `wait_until` raises that."""
        self._send([2], method, params)
        self._has_notified = True

    def batch(self, calls: Iterable[Call], *, world: str | None = None) -> list[dict[str, Any]]:
        """Makes the calls in one round trip, with no other client between them. Returns their results."""
        calls = list(calls)
        replies = self.call("batch", calls=calls, world=world)["results"]
        results = [_refusal(method, error) if error else result for (method, _), (error, result) in zip(calls, replies)]
        for result in results:
            if isinstance(result, Refused):
                refused = BatchRefused(*result.args)
                refused.results = results
                raise refused
        return [result for _, result in replies]

    def state(self, bodies: Ids | None = None, *, world: str | None = None) -> ExactState:
        """Reads these bodies, or all, as arrays."""
        return read_state(self.body_get(bodies=bodies, world=world))

    def poll(self, timeout: float = 0) -> bool:
        """Applies the snapshots that have come, after waiting up to `timeout` seconds for one. True if any had."""
        number, start = self.mirror.number, time.monotonic()
        self._wait(lambda: self.mirror.number != number, start + timeout)
        # A stream that comes faster than it is decoded must not keep the caller here.
        stop = time.monotonic() + 0.1
        while time.monotonic() < stop and self._receive(0) is not None:
            pass
        self._raise_refusal()
        return self.mirror.number != number

    def wait_until(self, condition: Callable[[Mirror], object]) -> None:
        """Applies snapshots until the condition holds of the mirror."""
        if not self._wait(lambda: condition(self.mirror), self._deadline()):
            raise Timeout(f"the condition didn't hold in {self.timeout} s")

    def take_events(self) -> list[Event]:
        """The events of the snapshots applied since the last time, oldest first."""
        events, self._events = self._events, []
        return events

    def _deadline(self) -> float:
        return math.inf if self.timeout is None else time.monotonic() + self.timeout

    def _request(self, method: str, params: Mapping[str, Any]) -> int:
        request_id = self._last_id % 0xFFFFFFFF + 1
        data = self._encode([0, request_id], method, params)
        self._last_id = request_id
        self._write(data)
        return request_id

    def _note_applied(self, method: str, params: Mapping[str, Any], result: Mapping[str, Any], saw_reset: bool) -> None:
        if method == "batch":
            for (name, inner_params), (error, inner_result) in zip(params["calls"], result["results"]):
                if not error:
                    self._note_applied(name, inner_params, inner_result, saw_reset)
        elif method in ("subscribe", "unsubscribe", "world.join"):
            # Snapshots can precede the response to `subscribe`, if that waits for the disk or the rest of a batch.
            self.mirror.complete &= saw_reset
            self._is_subscribed = method == "subscribe"
            self._destroyed_world = None
            self._refusals = deque(each for each in self._refusals if not isinstance(each, WorldDestroyed))

    def _may_be_busy(self) -> bool:
        """Whether a long call may explain silence: a server without heartbeats sends nothing while it runs one."""
        return not self._has_heartbeat and self._last_id not in (self._answered_id, self._quick_id)

    def _raise_refusal(self) -> None:
        if self._refusals:
            raise self._refusals.popleft()

    def _wait(self, condition: Callable[[], object], deadline: float) -> bool:
        self._raise_refusal()
        while not condition():
            if time.monotonic() > deadline or self._receive(deadline) is None:
                return False
            self._raise_refusal()
        return True

    def _end(self, reason: Disconnected) -> Disconnected:
        if self._ending is None:
            self._ending = type(reason)(f"{reason}: {self._farewell}") if self._farewell else reason
            self._link.close()
        return self._ending

    def _check_open(self) -> None:
        if self._ending:
            raise type(self._ending)(*self._ending.args)

    def _send(self, head: list[int], method: str, params: Mapping[str, Any]) -> None:
        self._write(self._encode(head, method, params))

    def _encode(self, head: list[int], method: str, params: Mapping[str, Any]) -> bytes:
        self._check_open()
        data = encode([*head, method, [{key: value for key, value in params.items() if value is not None}]])
        calls = params.get("calls", ()) if method == "batch" else [(method, params)]
        self._acknowledges |= any(name == "subscribe" and given.get("window") for name, given in calls)
        if method == "world.destroy":
            self._destroyed_world = params.get("name")
        return data

    def _write(self, data: bytes) -> None:
        try:
            self._link.send(data, self._deadline())
        except Disconnected as error:
            self._read_farewell()
            raise self._end(error) from error.__cause__
        except BaseException:
            self._end(Disconnected("a command was interrupted while it was being sent"))
            raise

    def _read_farewell(self) -> None:
        """A server says why before it closes, so after a failed send this reads on to find the reason."""
        self._acknowledges = False
        with contextlib.suppress(Disconnected):
            while self._take_message(0) is not None:
                pass

    def _receive(self, deadline: float) -> list[Any] | None:
        """The next message, which has been acted on if it is a notification. Pings a quiet server meanwhile."""
        while (message := self._take_message(deadline)) is None:
            if self._link.is_quiet and self._answered_id == self._last_id:
                self._quick_id = self._request("ping", {})
            if time.monotonic() >= deadline:
                break
        return message

    def _take_message(self, deadline: float) -> list[Any] | None:
        self._check_open()
        try:
            message = self._link.receive(deadline)
            if message is not None:
                self._handle(message)
            return message
        except Disconnected as error:
            raise self._end(error) from error.__cause__
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise self._end(ProtocolError(f"the server sent a damaged message: {error!r}")) from error

    def _handle(self, message: list[Any]) -> None:
        match message:
            case [1, int(), None, dict()] | [1, int(), {"code": str(), "message": str()}, _]:
                self._answered_id = message[1]
            case [2, str(), list()]:
                self._take_notice(message[1], message[2])
            case _:
                raise ProtocolError("the server sent what is neither a response nor a notification")

    def _take_notice(self, method: str, params: list[Any]) -> None:
        if method == "snapshot":
            self._take_snapshot(params[0])
        elif method == "left":
            self._leave_world(params[0]["world"])
        elif method == "error" and params[0].get("method"):
            if params[0]["method"] != "ack" and len(self._refusals) < MAX_REFUSALS:
                self._refusals.append(_refusal(params[0]["method"], params[0]))
        elif method in ("error", "closing"):
            self._farewell = f"{params[0]['code']}: {params[0]['message']}"

    def _leave_world(self, name: str) -> None:
        self.mirror.clear()
        if self._is_subscribed and name != self._destroyed_world:
            self._refusals.append(WorldDestroyed("subscribe", "not_found", f"the world {name!r} was destroyed"))
        self._is_subscribed = False
        self._destroyed_world = None

    def _take_snapshot(self, snapshot: Mapping[str, Any]) -> None:
        try:
            self.mirror.apply(snapshot)
        except KeyboardInterrupt:
            self._end(Disconnected("a snapshot was interrupted while it was being applied"))
            raise
        self._is_subscribed = True
        self._resets += bool(snapshot.get("reset"))
        self._events += snapshot.get("events", ())
        if len(self._events) > MAX_EVENTS:
            raise Disconnected(f"more than {MAX_EVENTS} events are waiting for take_events")
        if self._acknowledges:
            self._send([2], "ack", {"number": self.mirror.number})
