"""What a node keeps for a connection, and so what a client must say again on the next one."""
from collections.abc import Mapping
from typing import Any

import msgpack

from .link import encode

Params = dict[str, Any]

# Any node of a cluster answers these, whichever world the client is in.
CLUSTER_METHODS = {"hello", "world.list", "world.create", "world.destroy", "world.move", "node.list", "node.drain",
                   "client.list", "client.kick"}
VIEW_METHODS = {"subscribe", "unsubscribe", "world.join"}
_MAX_HELD_INPUTS = 4096
_NAMING_KEYS = ("body", "joint", "key")
_HOLDING_KEYS = ("force", "torque", "local_point", "spring", "frame", "velocity", "yaw", "motor", "ticks",
                 "throttle", "brake", "steer", "handbrake")
_BODY_INPUTS = ("body.force", "body.impulse", "character.move", "vehicle.drive")
_SUBSCRIPTION_KEYS = ("rate", "format", "area", "budget", "window", "precise", "bodies")


def plain_copy(params: Mapping[str, Any]) -> Params:
    """A copy that the program's later changes to its own arrays don't reach."""
    return dict(msgpack.unpackb(encode([params]), strict_map_key=False)[0])


def _pick(params: Mapping[str, Any], keys: tuple[str, ...]) -> Params:
    return plain_copy({key: params[key] for key in keys if params.get(key) is not None})


def _target(params: Mapping[str, Any]) -> Any:
    return params.get("body", params.get("joint"))


def named_world(method: str, params: Mapping[str, Any]) -> str | None:
    """The `world` that a command is to act on. A batch may instead name the same one in every call."""
    if method in CLUSTER_METHODS or method in VIEW_METHODS:
        return None
    world = params.get("world")
    if world is None and method == "batch" and params.get("calls"):
        world = params["calls"][0][1].get("world")
    return world if isinstance(world, str) else None


def is_passing_force(method: str, params: Mapping[str, Any]) -> bool:
    """Whether it would add up with the others like it, if they all waited for the world and came at once."""
    return method == "body.force" and params.get("key") is None and params.get("ticks") != 0


class Membership:
    """A client's token, world, avatar, subscription and held inputs. `world` is None for the server's default."""

    def __init__(self, token: str | None, world: str | None) -> None:
        self.token, self.world = token, world
        self.is_admin = self.wants_avatar = self.has_joined = self.is_in_no_world = False
        self.ticket: str | None = None  # by which a guest keeps its name, and so its avatar, from node to node
        self.avatar: int | None = None
        self.subscription: Params | None = None
        self.held: list[tuple[str, Params]] = []  # oldest first

    @property
    def world_name(self) -> str | None:
        return None if self.is_in_no_world else self.world or "main"

    def leave_world(self) -> None:
        self.is_in_no_world, self.has_joined = True, False
        self.avatar = self.subscription = None
        self.held.clear()

    def note(self, method: str, params: Mapping[str, Any], result: Mapping[str, Any]) -> None:
        """Takes note of a command that was applied."""
        if method == "body.force":
            # A `point` was where the body was then, so it would now be another spot on the body.
            self._note_input(method, params, params.get("ticks") == 0 and params.get("point") is None)
        elif method in ("character.move", "vehicle.drive"):
            self._note_input(method, params, not params.get("ticks"))
        elif method == "joint.set":
            motor = params.get("motor")
            # An admin's speed is part of the world.
            if not self.is_admin and isinstance(motor, Mapping) and motor.get("speed") is not None:
                self._note_input(method, params, True)
        elif method == "joint.drive":
            if params.get("effort") is not None:
                self._note_column(params, "effort", params.get("ticks") == 0)
            if params.get("speed") is not None and not self.is_admin:
                self._note_column(params, "speed", True)
        elif method == "world.reset":
            self.held.clear()
        elif method in ("subscribe", "unsubscribe"):
            self.subscription = _pick(params, _SUBSCRIPTION_KEYS) if method == "subscribe" else None
        elif method == "world.join":
            if self.is_in_no_world or params.get("name") not in (None, self.world_name):
                self.held.clear()
            self.world = params.get("name") or self.world
            self.wants_avatar, self.avatar = bool(params.get("avatar")), result.get("avatar")
            self.is_in_no_world, self.has_joined, self.subscription = False, True, None
        elif method == "hello" and result:
            self.token = params.get("token") or self.token
            self.ticket = result.get("ticket") or self.ticket
            self.is_admin = result.get("role") == "admin"

    def replace_avatar(self, new: int | None, waiting: list[tuple[str, Params]]) -> None:
        """Makes the subscription, the held inputs and these others name the avatar by its new id."""
        old, self.avatar = self.avatar, new
        if old is None or new is None:
            return
        for method, params in (*self.held, *waiting):
            if method in _BODY_INPUTS and params.get("body") == old:
                params["body"] = new
        subscription = self.subscription or {}
        if subscription.get("area", {}).get("follow") == old:
            subscription["area"]["follow"] = new
        if "precise" in subscription:
            subscription["precise"] = [new if body == old else body for body in subscription["precise"]]

    def _note_input(self, method: str, params: Mapping[str, Any], is_held: bool) -> None:
        target, key = _target(params), params.get("key")
        adds_up = method == "body.force" and key is None
        may_have_alias = False
        for index, (held_method, held) in reversed([] if adds_up else list(enumerate(self.held))):
            if held_method == method and held.get("key") == key:
                may_have_alias |= isinstance(_target(held), str) != isinstance(target, str)
                if _target(held) == target:
                    del self.held[index]
        # An input that isn't held still ends the one before it. If that gave a name where this gives an id, or the
        # reverse, it can't be found here. So a zero input is kept, to end it again after both have been sent.
        if is_held or may_have_alias:
            self.held.append((method, _pick(params, _NAMING_KEYS + (_HOLDING_KEYS if is_held else ()))))
            del self.held[:-_MAX_HELD_INPUTS]

    def _note_column(self, params: Mapping[str, Any], column: str, is_held: bool) -> None:
        """Holds one column of a `joint.drive`. Lists of joints that overlap come out right by being sent in order."""
        def is_alike(method: str, held: Params) -> bool:
            return method == "joint.drive" and column in held

        if not is_held and not any(is_alike(*each) for each in self.held):
            return  # a control loop's usual case, which so pays for no copy
        drive = _pick(params, ("joints", column))
        self.held[:] = [each for each in self.held if not is_alike(*each) or each[1]["joints"] != drive["joints"]]
        # An effort that isn't held still ends its joints' part of other lists, so zeros are kept to end it again.
        if is_held or any(is_alike(*each) for each in self.held):
            numbers = drive[column] if is_held else [0] * len(drive["joints"])
            self.held.append(("joint.drive", {**drive, column: numbers, "ticks": 0 if is_held else 1}))
            del self.held[:-_MAX_HELD_INPUTS]
