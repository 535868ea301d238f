"""Carries a client's commands to its world: over one connection to a lone server, or from node to node of a cluster."""
import dataclasses
import functools
import math
import os
import ssl
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from .connection import Connection, Fault, refusal
from .errors import Disconnected, Kicked, ProtocolError, Refused, Timeout, TumbleError
from .membership import CLUSTER_METHODS, Membership, Params, is_passing_force, named_world, plain_copy
from .route import MAX_REDIRECTS, PATIENCE_S, Route, may_carry_token

_ELSEWHERE = ("moved", "unavailable")  # such a refusal has changed nothing, so the command can go again
_FINAL = (ProtocolError, Kicked)  # after these, the client tries no other node
_MAX_WAITING = 1 << 16
_CATCH_UP_S = 1  # a stream that comes faster than it is decoded must not keep a command from being sent


@dataclasses.dataclass(eq=False)
class Command:
    """One of the program's. `finish` is called once, with its result or with why there is none."""

    method: str
    params: Params
    finish: Callable[[dict[str, Any] | TumbleError], None]
    is_notification: bool = False
    redirects: int = 0
    first_refused_s: float = math.inf


class Listener(Protocol):
    def __call__(self, method: str, params: Any) -> None:
        """Takes a notification. The follower adds `away`, `subscribing` and `unsubscribed`, for its own doings."""


class Follower:
    def __init__(self, route: Route, membership: Membership, ca_file: str | os.PathLike[str] | None,
                 silence_s: float | None, listener: Listener) -> None:
        self.route, self.membership = route, membership
        self.ca_file, self.silence_s = ca_file, silence_s
        self.welcome: dict[str, Any] = {}
        self.connection: Connection | None = None  # None between nodes
        self._listener = listener
        self._waiting: deque[Command] = deque()
        self._sent: deque[Command] = deque()
        self._refused: deque[Command] = deque()
        self._cause: Refused | None = None  # of leaving this node, once all that it was sent has been answered
        self._has_settled = False
        self._ending: Disconnected | None = None

    def open(self, timeout_s: float | None) -> None:
        deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        self._attempt(self.route.hello_timeout_s if self.route.is_cluster else timeout_s)
        while not self.connection:
            if not self._attempt_when_due(deadline):
                raise self.end(Disconnected(f"no node has served the world for {timeout_s} s: {self.route.cause}"))

    def end(self, reason: Disconnected) -> Disconnected:
        if self._ending is None:
            self._ending = self.connection.end(reason) if self.connection else reason
        return self._ending

    def check_open(self) -> None:
        if self._ending:
            raise type(self._ending)(*self._ending.args)

    def submit(self, command: Command, deadline: float) -> None:
        self.check_open()
        if self.route.is_cluster:
            command.params = plain_copy(command.params)
            # The world may have moved since the last read, and a command sent to a node that has closed is lost.
            stop = min(deadline, time.monotonic() + _CATCH_UP_S)
            while self.advance(0) and time.monotonic() < stop:
                pass
            while len(self._waiting) + len(self._sent) >= _MAX_WAITING and self.advance(deadline):
                pass
            if len(self._waiting) >= _MAX_WAITING:
                raise Timeout(f"{command.method}: {_MAX_WAITING} commands are waiting for the world")
        self._waiting.append(command)
        self._guard(lambda: self._send_waiting(deadline))

    def advance(self, deadline: float) -> bool:
        """Acts on one message, or makes one attempt to connect. Returns False if the deadline came first."""
        self.check_open()
        if not self.connection:
            return self._attempt_when_due(deadline)
        return self._guard(functools.partial(self._receive, self.connection, deadline))

    # ---- On a node

    def _guard(self, action: Callable[[], bool]) -> bool:
        """Runs something that uses the connection. On a cluster, the loss of that only means finding another."""
        try:
            return action()
        except Disconnected as error:
            if isinstance(error, _FINAL) or not self.route.is_cluster or self._ending:
                raise self.end(error) from error.__cause__
            self._leave(self._cause or error)
            return True
        except BaseException:
            if self.connection and self.connection.ending:
                self.end(self.connection.ending)
            raise

    def _receive(self, connection: Connection, deadline: float) -> bool:
        has_received = connection.receive(deadline)
        if self._cause and not self._sent:
            self._leave(self._cause)
        self._send_waiting(math.inf)
        return has_received

    def _send_waiting(self, deadline: float) -> bool:
        is_cluster = self.route.is_cluster
        while self.connection and self._waiting and not self._cause:
            # Commands wait behind a join, since on another node's refusal they would act on the old world.
            if is_cluster and self._sent and self._sent[-1].method == "world.join":
                break
            command = self._waiting.popleft()
            if is_cluster and self._is_misplaced(command):
                command.finish(Refused(command.method, "not_found", "this client is in no world: use world.join"))
            elif command.is_notification and not is_cluster:
                self.connection.notify(command.method, command.params, deadline)
                command.finish({})
            else:
                # On a cluster a notification goes as a request, so that its refusal can be told from the others'.
                self._request(self.connection, command, deadline)
        return True

    def _request(self, connection: Connection, command: Command, deadline: float) -> None:
        self._sent.append(command)
        try:
            connection.request(command.method, command.params, functools.partial(self._answer, command), deadline)
        except (TypeError, ValueError, OverflowError):  # its params can't be encoded
            self._sent.pop()
            raise

    def _is_misplaced(self, command: Command) -> bool:
        """A new connection starts in the default world, where a command from a client in no world must not act."""
        needs_no_world = command.method in (*CLUSTER_METHODS, "ping", "world.join")
        return self.membership.is_in_no_world and not needs_no_world and not named_world(command.method, command.params)

    def _answer(self, command: Command, fault: Fault | None, result: dict[str, Any]) -> None:
        self._sent.remove(command)
        if not fault:
            command.finish(result)
            return
        refused = refusal(command.method, fault)
        refused.seq = command.params.get("seq") if command.is_notification else refused.seq
        self.route.is_cluster |= refused.address is not None
        if self.route.is_cluster and refused.code in _ELSEWHERE and command.method not in CLUSTER_METHODS:
            if refused.address or not self._cause:
                self._cause = refused
            command.redirects += refused.code == "moved"
            command.first_refused_s = min(command.first_refused_s, time.monotonic())
            if command.redirects <= MAX_REDIRECTS and time.monotonic() - command.first_refused_s < PATIENCE_S:
                self._refused.append(command)
                return
        command.finish(refused)

    def _take_notice(self, method: str, params: Any) -> None:
        if method in ("moved", "suspended"):
            self.route.is_cluster = True
            self._cause = refusal(method, {**params, "code": "moved", "message": "the node no longer runs the world"})
        else:
            self._listener(method, params)

    # ---- From one node to the next

    def _leave(self, cause: TumbleError) -> None:
        if self.connection:
            self.connection.end(Disconnected("the client has left this node"))
        self.connection = self._cause = None
        while self._sent:
            command = self._sent.popleft()
            # Neither kind goes again. But a notification has probably acted, and if it is held it still should.
            lost = Disconnected(f"{command.method}: no response came, so it may or may not have been applied: {cause}")
            command.finish({} if command.is_notification else lost)
        self._listener("away", None)
        try:
            if self.route.was_redirected and isinstance(cause.__cause__, ssl.SSLCertVerificationError):
                raise Disconnected(str(cause))
            self.route.advance(str(cause), getattr(cause, "address", None), self.membership.token is not None)
        except (Disconnected, ValueError) as error:
            if not self._join_asked():
                raise self.end(Disconnected(str(error))) from None
            # It is a world that the program asked to join, so the client goes back to its own.
            self._refused.popleft().finish(Refused("world.join", "moved", str(error)))
            self.route.settle()
            self.route.advance(str(error), None, False)

    def _join_asked(self) -> Command | None:
        """The program's `world.join`, if the client is on its way to that world."""
        return self._refused[0] if self._refused and self._refused[0].method == "world.join" else None

    def _attempt_when_due(self, deadline: float) -> bool:
        time.sleep(max(min(self.route.due_s, deadline) - time.monotonic(), 0))
        if time.monotonic() < self.route.due_s:
            return False
        self._attempt(self.route.hello_timeout_s)
        return True

    def _attempt(self, timeout_s: float | None) -> None:
        try:
            connection = Connection(self.route.address, self.ca_file, timeout_s, self.silence_s, self._take_notice)
            self.connection = connection
            self._greet(connection, math.inf if timeout_s is None else timeout_s)
            self._join(connection)
            self._restore(connection)
        except TumbleError as error:
            self.route.is_cluster |= getattr(error, "address", None) is not None
            may_pass = error.code in _ELSEWHERE if isinstance(error, Refused) else not isinstance(error, _FINAL)
            if not self.route.is_cluster or not may_pass or self._ending:
                ending = self.end(error if isinstance(error, Disconnected) else Disconnected(str(error)))
                raise ending if self._has_settled else error
            if isinstance(error, Timeout) or isinstance(error.__cause__, TimeoutError):
                self.route.allow_longer()
            self._leave(error)
        except BaseException:
            self.end(Disconnected("the client was interrupted while it was connecting"))
            raise

    def _greet(self, connection: Connection, timeout_s: float) -> None:
        membership = self.membership
        ticket = membership.ticket if may_carry_token(self.route.first, self.route.address) else None
        self.welcome = connection.ask("hello", {"protocol": 1, "token": membership.token, "ticket": ticket}, timeout_s)
        membership.note("hello", {}, self.welcome)
        self.route.learn(self.welcome, membership.token is not None)
        if self.welcome.get("heartbeat"):
            connection.notify("ping", {"heartbeat": True}, math.inf)
            connection.has_heartbeat = True

    def _join(self, connection: Connection) -> None:
        if asked := self._join_asked():
            try:
                result = connection.ask(asked.method, asked.params, PATIENCE_S)
                self._refused.popleft().finish(result)
                return
            except Refused as refused:
                if refused.code in _ELSEWHERE:
                    raise
                self._refused.popleft().finish(refused)

        # On a cluster even the default world must be joined, since that is how a client finds its node.
        membership = self.membership
        if membership.is_in_no_world or not (membership.world is not None or self.route.is_cluster):
            return
        try:
            result = connection.ask("world.join", {"name": membership.world, "avatar": membership.wants_avatar},
                                    PATIENCE_S)
        except Refused as refused:
            if refused.code != "not_found" or (membership.world is not None and not self._has_settled):
                raise
            if membership.has_joined:  # it was destroyed while the client was away
                self._listener("left", {"world": membership.world_name})
            return
        membership.has_joined = True
        waiting = [(each.method, each.params) for each in (*self._refused, *self._waiting)]
        membership.replace_avatar(result.get("avatar"), waiting)

    def _restore(self, connection: Connection) -> None:
        membership = self.membership
        for method, params in [] if membership.is_in_no_world else membership.held:
            connection.request(method, params, None, math.inf)  # a refusal means only that its body is gone
        if membership.subscription is not None:
            self._listener("subscribing", None)
            try:
                connection.ask("subscribe", membership.subscription, PATIENCE_S)
            except Refused as refused:
                if refused.code in _ELSEWHERE:
                    raise
                self._listener("error", {"method": "subscribe", "code": refused.code, "message": refused.message})
                self._listener("unsubscribed", None)

        self._has_settled = True
        self.route.settle()
        commands = [*self._refused, *self._waiting]
        self._refused.clear()
        self._waiting = deque(each for each in commands
                              if not (each.is_notification and is_passing_force(each.method, each.params)))
        self._send_waiting(math.inf)
