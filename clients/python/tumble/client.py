"""A connection: commands and their results, snapshots and events."""
import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, cast

from .commands import Commands
from .connection import refusal
from .errors import BatchRefused, Disconnected, Refused, Timeout, TumbleError, WorldDestroyed
from .follower import Command, Follower
from .membership import VIEW_METHODS, Membership, named_world
from .mirror import Mirror
from .route import Route
from .schema import Event, HelloResult
from .values import ExactState, Ids, read_state

Call = tuple[str, Mapping[str, Any]]

MAX_EVENTS = 1 << 20
MAX_REFUSALS = 1024
MAX_OTHER_WORLDS = 256


def _calls_in(method: str, params: Mapping[str, Any]) -> Iterable[Call]:
    return params.get("calls", ()) if method == "batch" else [(method, params)]


class Pending:
    """A command that has been sent. One world's commands are applied in the order that they were sent."""

    def __init__(self, client: "Client", method: str) -> None:
        self._client, self._method = client, method
        self._outcome: dict[str, Any] | TumbleError | None = None

    def result(self) -> dict[str, Any]:
        """Waits for its result, or raises `Refused`."""
        deadline = self._client._deadline()
        while self._outcome is None and self._client._follower.advance(deadline) and time.monotonic() <= deadline:
            pass
        if self._outcome is None:
            raise Timeout(f"{self._method}: no response in {self._client.timeout} s")
        if isinstance(self._outcome, TumbleError):
            raise self._outcome
        return dict(self._outcome)

    def _finish(self, outcome: dict[str, Any] | TumbleError) -> None:
        self._outcome = outcome


class Client(Commands):
    """A blocking connection, for one thread at a time.

    `address` is HOST:PORT or tls://HOST:PORT. TLS verifies the server's certificate and name, against `ca_file` or
    else the system's authorities. `timeout` bounds each wait, in seconds; None waits for ever. A server that
    is silent for `silence_timeout` seconds, at least 2, is taken for dead. One that is busy with a command is not.

    On a cluster, `address` may be any node's. The client follows its world from node to node whenever it is used.
    """

    def __init__(self, address: str = "127.0.0.1:7420", *, token: str | None = None, world: str | None = None,
                 ca_file: str | os.PathLike[str] | None = None, timeout: float | None = 60,
                 silence_timeout: float | None = 10) -> None:
        self.timeout = timeout
        self.mirror = Mirror()
        self._events: list[Event] = []
        self._refusals: deque[Refused] = deque()
        self._snapshots = self._resets = 0
        self._resets_due = 0  # from subscriptions; any other means that the world was reset
        self._is_subscribed = self._acknowledges = self._has_notified = False
        self._destroyed_world: str | None = None
        self._others: dict[str, Client] = {}  # the one that was used last comes last
        self._membership = Membership(None if token is None else token.strip(), world)
        route = self._route_to(address)
        self._follower = Follower(route, self._membership, ca_file, silence_timeout, self._take_notice)
        self._follower.open(timeout)
        self.session = cast(HelloResult, self._follower.welcome)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def avatar(self) -> int | None:
        """The id that the last `world_join` gave. It changes on `avatar.spawn`, or if it expired during a move."""
        return self._membership.avatar

    def close(self) -> None:
        """First waits for the server to take any notifications, since a close can discard them."""
        try:
            while self._others:
                self._others.popitem()[1].close()
            with contextlib.suppress(TumbleError):
                if self._has_notified:
                    self.ping()
        finally:
            self._follower.end(Disconnected("the client is closed"))

    def call(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Sends a command and returns its result, or raises `Refused`."""
        return self.submit(method, **params).result()

    def submit(self, method: str, /, **params: Any) -> Pending:
        """Sends a command without waiting for its result, so that many can share a round trip."""
        client = self._other_client(method, params) or self
        pending = Pending(client, method)
        client._submit(method, params, pending._finish, client._deadline())
        return pending

    def notify(self, method: str, /, **params: Any) -> None:
        """Sends a command without waiting. If it is refused, a later `poll` or `wait_until` raises that."""
        try:
            other = self._other_client(method, params)
        except Refused as refused:
            self._keep_refusal(refused)
            return
        if other:
            other.notify(method, **params)
            return
        self._submit(method, params, None, self._deadline())
        self._has_notified = True

    def batch(self, calls: Iterable[Call], *, world: str | None = None) -> list[dict[str, Any]]:
        """Makes the calls in one round trip, with no other client between them. Returns their results."""
        calls = list(calls)
        replies = self.call("batch", calls=calls, world=world)["results"]
        results = [refusal(method, error) if error else result for (method, _), (error, result) in zip(calls, replies)]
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
        number, start = self._snapshots, time.monotonic()
        self._wait(lambda: self._snapshots != number, start + timeout)
        # A stream that comes faster than it is decoded must not keep the caller here.
        stop = time.monotonic() + 0.1
        while time.monotonic() < stop and self._follower.advance(0):
            pass
        for other in self._others.values():
            with contextlib.suppress(Disconnected):
                while time.monotonic() < stop and other._follower.advance(0):
                    pass
        self._raise_refusal()
        return self._snapshots != number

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

    def _route_to(self, address: str) -> Route:
        return Route(address)

    def _other_client(self, method: str, params: Mapping[str, Any]) -> "Client | None":
        """On a cluster, a world that an admin names may be on any node. So each gets a client, which follows it."""
        if not self._follower.route.is_cluster or not self._membership.is_admin:
            return None
        world = named_world(method, params)
        if world is None or world == self._membership.world_name:
            return None
        self._follower.check_open()
        other = self._others.pop(world, None)
        if other and not other._is_in_its_world():
            other.close()
            other = None
        try:
            self._others[world] = other = other or _OtherClient(self, world)
        except Refused as refused:
            raise Refused(method, refused.code, refused.message, params.get("seq")) from None
        if len(self._others) > MAX_OTHER_WORLDS:
            self._others.pop(next(iter(self._others))).close()
        other.timeout = self.timeout
        return other

    def _is_in_its_world(self) -> bool:
        try:
            while self._follower.connection and self._follower.advance(0):
                pass
        except Disconnected:
            return False
        return not self._membership.is_in_no_world

    def _submit(self, method: str, params: Mapping[str, Any],
                take_outcome: Callable[[dict[str, Any] | TumbleError], None] | None, deadline: float) -> None:
        """With no `take_outcome`, as a notification."""
        resets = self._resets

        def finish(outcome: dict[str, Any] | TumbleError) -> None:
            if not isinstance(outcome, TumbleError):
                self._note_applied(command, method, command.params, outcome, self._resets != resets)
            elif method == "subscribe":
                self._resets_due = max(self._resets_due - 1, 0)
            if take_outcome:
                take_outcome(outcome)
            elif isinstance(outcome, Refused):
                self._keep_refusal(outcome)

        given = {key: value for key, value in params.items() if value is not None}
        command = Command(method, given, finish, is_notification=take_outcome is None)
        subscriptions = [inner for name, inner in _calls_in(method, given) if name == "subscribe"]
        self._acknowledges |= any(inner.get("window") for inner in subscriptions)
        if method == "world.destroy":
            self._destroyed_world = params.get("name")
        self._follower.submit(command, deadline)
        self._resets_due += bool(subscriptions)

    def _note_applied(self, command: Command, method: str, params: Mapping[str, Any], result: Mapping[str, Any],
                      saw_reset: bool) -> None:
        if method == "batch":
            calls = params.get("calls", ())
            for (name, inner), (error, inner_result) in zip(calls, result.get("results", [(None, {})] * len(calls))):
                if not error:
                    self._note_applied(command, name, inner, inner_result, saw_reset)
                elif command.is_notification:
                    self._keep_refusal(refusal(name, {**error, "seq": params.get("seq")}))
            return
        self._membership.note(method, params, result)
        if method in VIEW_METHODS and not command.is_notification:
            # Snapshots can precede the response to `subscribe`, if that waits for the disk or the rest of a batch.
            self.mirror.complete &= saw_reset
            self._is_subscribed = method == "subscribe"
            self._destroyed_world = None
            for stale in [each for each in self._refusals if isinstance(each, WorldDestroyed)]:
                self._refusals.remove(stale)

    def _keep_refusal(self, refused: Refused) -> None:
        if len(self._refusals) < MAX_REFUSALS:
            self._refusals.append(refused)

    def _raise_refusal(self) -> None:
        if self._refusals:
            raise self._refusals.popleft()

    def _wait(self, condition: Callable[[], object], deadline: float) -> bool:
        self._raise_refusal()
        while not condition():
            if time.monotonic() > deadline or not self._follower.advance(deadline):
                return False
            self._raise_refusal()
        return True

    def _take_notice(self, method: str, params: Any) -> None:
        if method == "snapshot":
            self._take_snapshot(params)
        elif method == "left":
            self._leave_world(params["world"])
        elif method == "error" and params["method"] != "ack":
            self._keep_refusal(refusal(params["method"], params))
        elif method == "away":
            self.mirror.complete = False
        elif method == "subscribing":
            self._resets_due += 1
        elif method == "unsubscribed":
            self._membership.subscription = None
            self._is_subscribed = False
            self.mirror.clear()

    def _leave_world(self, name: str) -> None:
        self.mirror.clear()
        self._membership.leave_world()
        if self._is_subscribed and name != self._destroyed_world:
            self._refusals.append(WorldDestroyed("subscribe", "not_found", f"the world {name!r} was destroyed"))
        self._is_subscribed = False
        self._destroyed_world = None

    def _take_snapshot(self, snapshot: Mapping[str, Any]) -> None:
        seq = self.mirror.seq
        try:
            self.mirror.apply(snapshot)
        except KeyboardInterrupt:
            self._follower.end(Disconnected("a snapshot was interrupted while it was being applied"))
            raise
        self.mirror.seq = max(self.mirror.seq, seq)  # it starts again with each connection to a cluster
        self._is_subscribed = True
        self._snapshots += 1
        if snapshot.get("reset"):
            if not self._resets_due:
                self._membership.held.clear()
            self._resets_due = max(self._resets_due - 1, 0)
            self._resets += 1
        for event in snapshot.get("events", ()):
            if event["type"] == "avatar_spawn":
                self._membership.replace_avatar(event["avatar"], [])
            self._events.append(event)
        if len(self._events) > MAX_EVENTS:
            raise self._follower.end(Disconnected(f"more than {MAX_EVENTS} events are waiting for take_events"))
        if self._acknowledges and self._follower.connection:
            self._follower.connection.notify("ack", {"number": self.mirror.number}, self._deadline())


class _OtherClient(Client):
    """Acts for an admin's client on a world that it has not joined."""

    def __init__(self, owner: Client, world: str) -> None:
        self._owner = owner
        follower = owner._follower
        super().__init__(follower.route.first, token=owner._membership.token, world=world, ca_file=follower.ca_file,
                         timeout=owner.timeout, silence_timeout=follower.silence_s)
        self._refusals = owner._refusals

    def _route_to(self, address: str) -> Route:
        route, known = Route(address), self._owner._follower.route
        route.address, route.others, route.is_cluster = known.address, known.others, True
        return route

    def _other_client(self, method: str, params: Mapping[str, Any]) -> None:
        return None
