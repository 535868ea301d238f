# Written by generate_python.py from docs/commands.json. Do not edit.
"""A method for each of the server's commands."""
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

from .schema import (
    Area, AvatarKeys, AvatarSpawnResult, Body, BodyCreateResult, BodyGetResult, BodyInfoResult, BodyPath,
    ClientKickResult, ClientListResult, EnsembleCreateResult, EnsembleStepResult, Fluid, Group, GroupInfoResult,
    HelloResult, Joint, JointCreateResult, JointGetResult, JointInfoResult, MessageSendResult, Motor, NodeDrainResult,
    NodeListResult, PingResult, PointSpring, Predict, Prefab, PrefabSpawnResult, QueryOverlapResult, QueryRayResult,
    QuerySweepResult, Ray, Settings, Shape, ShapeCookedResult, ShapeDefineResult, ShapeGetResult, Spring, Vehicle,
    WorldInfoResult, WorldJoinResult, WorldListResult, WorldSaveResult, WorldStepResult)
from .values import Id, Ids, Numbers


class Commands(ABC):
    @abstractmethod
    def call(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Sends a command and returns its result."""

    def hello(
        self, *, protocol: int | None = None, token: str | None = None, ticket: str | None = None,
        seq: int | None = None, world: str | None = None
    ) -> HelloResult:
        """Agrees on the protocol and presents a token. A guest need not send it."""
        return cast(HelloResult, self.call(
            "hello", protocol=protocol, token=token, ticket=ticket, seq=seq, world=world))

    def ping(
        self, *, heartbeat: bool | None = None, seq: int | None = None, world: str | None = None
    ) -> PingResult:
        """Gives the world's tick and the server's time."""
        return cast(PingResult, self.call(
            "ping", heartbeat=heartbeat, seq=seq, world=world))

    def world_create(
        self, name: str, *, from_: str | None = None, state: bytes | None = None, format: int | None = None,
        settings: Settings | None = None, shapes: Mapping[str, Shape] | None = None,
        prefabs: Mapping[str, Prefab] | None = None, bodies: Sequence[Body] | None = None,
        groups: Sequence[Group] | None = None, joints: Sequence[Joint] | None = None, seq: int | None = None,
        world: str | None = None
    ) -> None:
        """Makes a world from a scene, a saved state or another world. The client doesn't join it."""
        self.call(
            "world.create", name=name, **{"from": from_}, state=state, format=format, settings=settings,
            shapes=shapes, prefabs=prefabs, bodies=bodies, groups=groups, joints=joints, seq=seq, world=world)

    def world_reset(
        self, *, from_: str | None = None, state: bytes | None = None, format: int | None = None,
        settings: Settings | None = None, shapes: Mapping[str, Shape] | None = None,
        prefabs: Mapping[str, Prefab] | None = None, bodies: Sequence[Body] | None = None,
        groups: Sequence[Group] | None = None, joints: Sequence[Joint] | None = None, seq: int | None = None,
        world: str | None = None
    ) -> None:
        """Replaces the world's contents, settings, ids and tick, and keeps its clients."""
        self.call(
            "world.reset", **{"from": from_}, state=state, format=format, settings=settings, shapes=shapes,
            prefabs=prefabs, bodies=bodies, groups=groups, joints=joints, seq=seq, world=world)

    def world_join(
        self, *, name: str | None = None, avatar: bool | None = None, seq: int | None = None, world: str | None = None
    ) -> WorldJoinResult:
        """Moves the connection to a world, and ends any subscription."""
        return cast(WorldJoinResult, self.call(
            "world.join", name=name, avatar=avatar, seq=seq, world=world))

    def world_list(
        self, *, seq: int | None = None, world: str | None = None
    ) -> WorldListResult:
        """Lists the worlds that the client may see, oldest first."""
        return cast(WorldListResult, self.call(
            "world.list", seq=seq, world=world))

    def world_destroy(
        self, name: str, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Destroys a world. Its clients get `left`, and stay connected."""
        self.call(
            "world.destroy", name=name, seq=seq, world=world)

    def world_move(
        self, name: str, node: str, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Moves a world to another node of the cluster. Answers when it runs there."""
        self.call(
            "world.move", name=name, node=node, seq=seq, world=world)

    def world_set(
        self, *, clear: Sequence[str] | None = None, gravity: Numbers | None = None, tick_rate: float | None = None,
        substeps: int | None = None, sleep: bool | None = None, paused: bool | None = None,
        mutual_gravity: float | None = None, history: float | None = None, position_step: float | None = None,
        rotation_bits: int | None = None, view_radius: float | None = None,
        spawn_points: Sequence[Numbers] | None = None, avatar: AvatarKeys | None = None, data: Any | None = None,
        seq: int | None = None, world: str | None = None
    ) -> None:
        """Changes the settings that are given; the others stay."""
        self.call(
            "world.set", clear=clear, gravity=gravity, tick_rate=tick_rate, substeps=substeps, sleep=sleep,
            paused=paused, mutual_gravity=mutual_gravity, history=history, position_step=position_step,
            rotation_bits=rotation_bits, view_radius=view_radius, spawn_points=spawn_points, avatar=avatar, data=data,
            seq=seq, world=world)

    def world_info(
        self, *, hash: bool | None = None, seq: int | None = None, world: str | None = None
    ) -> WorldInfoResult:
        """Gives a world's settings and counts."""
        return cast(WorldInfoResult, self.call(
            "world.info", hash=hash, seq=seq, world=world))

    def world_step(
        self, *, ticks: int | None = None, seq: int | None = None, world: str | None = None
    ) -> WorldStepResult:
        """Steps a paused world. Other clients are served between its ticks, and it stops if its client disconnects."""
        return cast(WorldStepResult, self.call(
            "world.step", ticks=ticks, seq=seq, world=world))

    def world_save(
        self, *, seq: int | None = None, world: str | None = None
    ) -> WorldSaveResult:
        """Saves the world. The same version continues from it bit for bit, and later versions load all of it."""
        return cast(WorldSaveResult, self.call(
            "world.save", seq=seq, world=world))

    def world_explode(
        self, position: Numbers, radius: float, impulse: float, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Pushes bodies away from a point, through walls."""
        self.call(
            "world.explode", position=position, radius=radius, impulse=impulse, seq=seq, world=world)

    def shape_define(
        self, name: str, shape: Shape, *, seq: int | None = None, world: str | None = None
    ) -> ShapeDefineResult:
        """Names a shape and gives its mass properties. A name never changes meaning in a world; defining it again as
        the same shape is no error."""
        return cast(ShapeDefineResult, self.call(
            "shape.define", name=name, shape=shape, seq=seq, world=world))

    def shape_get(
        self, name: str, *, seq: int | None = None, world: str | None = None
    ) -> ShapeGetResult:
        """Gives a shape's definition, with its scale applied and its geometry in place of any file."""
        return cast(ShapeGetResult, self.call(
            "shape.get", name=name, seq=seq, world=world))

    def shape_cooked(
        self, name: str, *, seq: int | None = None, world: str | None = None
    ) -> ShapeCookedResult:
        """Gives a shape as a saved state holds it, with its hulls and convex pieces, for a client that predicts."""
        return cast(ShapeCookedResult, self.call(
            "shape.cooked", name=name, seq=seq, world=world))

    def shape_remove(
        self, name: str, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Frees a named shape that no body or prefab uses."""
        self.call(
            "shape.remove", name=name, seq=seq, world=world)

    def body_create(
        self, bodies: Sequence[Body], *, seq: int | None = None, world: str | None = None
    ) -> BodyCreateResult:
        """Makes all of the bodies, or none."""
        return cast(BodyCreateResult, self.call(
            "body.create", bodies=bodies, seq=seq, world=world))

    def body_remove(
        self, bodies: Ids, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Removes all of the bodies and their joints, or none."""
        self.call(
            "body.remove", bodies=bodies, seq=seq, world=world)

    def body_set(
        self, body: Id, *, clear: Sequence[str] | None = None, shape: str | Shape | None = None,
        motion: Literal["dynamic", "static", "kinematic", "character"] | None = None, name: str | None = None,
        owner: str | None = None, data: Any | None = None, position: Numbers | None = None,
        rotation: Numbers | None = None, velocity: Numbers | None = None, angular_velocity: Numbers | None = None,
        density: float | None = None, mass: float | None = None, center_of_mass: Numbers | None = None,
        inertia: Numbers | None = None, lock: Sequence[Literal["x", "y", "z", "rx", "ry", "rz"]] | None = None,
        layer: int | None = None, mask: int | None = None, sensor: bool | None = None,
        report_contacts: bool | None = None, vehicle: Vehicle | None = None, scale: float | Numbers | None = None,
        surface_velocity: Numbers | None = None, path: BodyPath | None = None, fluid: Fluid | None = None,
        friction: float | None = None, restitution: float | None = None, linear_damping: float | None = None,
        angular_damping: float | None = None, rolling_resistance: float | None = None,
        gravity_scale: float | None = None, max_force: float | None = None, max_impulse: float | None = None,
        step_height: float | None = None, max_slope: float | None = None, max_speed: float | None = None,
        max_jump: float | None = None, seq: int | None = None, world: str | None = None
    ) -> None:
        """Changes the keys that are given; the others stay. A new position or rotation is a teleport."""
        self.call(
            "body.set", body=body, clear=clear, shape=shape, motion=motion, name=name, owner=owner, data=data,
            position=position, rotation=rotation, velocity=velocity, angular_velocity=angular_velocity,
            density=density, mass=mass, center_of_mass=center_of_mass, inertia=inertia, lock=lock, layer=layer,
            mask=mask, sensor=sensor, report_contacts=report_contacts, vehicle=vehicle, scale=scale,
            surface_velocity=surface_velocity, path=path, fluid=fluid, friction=friction, restitution=restitution,
            linear_damping=linear_damping, angular_damping=angular_damping, rolling_resistance=rolling_resistance,
            gravity_scale=gravity_scale, max_force=max_force, max_impulse=max_impulse, step_height=step_height,
            max_slope=max_slope, max_speed=max_speed, max_jump=max_jump, seq=seq, world=world)

    def body_get(
        self, *, bodies: Ids | None = None, contact_force: bool | None = None, seq: int | None = None,
        world: str | None = None
    ) -> BodyGetResult:
        """Reads the state of bodies as flat columns at full precision, in the order asked."""
        return cast(BodyGetResult, self.call(
            "body.get", bodies=bodies, contact_force=contact_force, seq=seq, world=world))

    def body_info(
        self, body: Id, *, seq: int | None = None, world: str | None = None
    ) -> BodyInfoResult:
        """Gives a body's keys as they are now, which `body.create` and `body.set` accept once `id`, `world_inertia`,
        `grounded` and `wheels` are removed. `center_of_mass` and the `max_` keys are the values in effect, as are
        `mass` and `inertia` unless it is static or kinematic."""
        return cast(BodyInfoResult, self.call(
            "body.info", body=body, seq=seq, world=world))

    def body_force(
        self, body: Id, *, at_tick: int | None = None, force: Numbers | None = None, torque: Numbers | None = None,
        point: Numbers | None = None, local_point: Numbers | None = None,
        frame: Literal["world", "local"] | None = None, ticks: int | None = None, key: str | None = None,
        spring: PointSpring | None = None, predicted_tick: int | None = None, seq: int | None = None,
        world: str | None = None
    ) -> None:
        """Applies a force and a torque. Forces add up. One that spans several ticks ends when the connection that last
        set it closes or leaves the world."""
        self.call(
            "body.force", body=body, at_tick=at_tick, force=force, torque=torque, point=point,
            local_point=local_point, frame=frame, ticks=ticks, key=key, spring=spring, predicted_tick=predicted_tick,
            seq=seq, world=world)

    def body_impulse(
        self, body: Id, *, at_tick: int | None = None, impulse: Numbers | None = None,
        angular_impulse: Numbers | None = None, point: Numbers | None = None, local_point: Numbers | None = None,
        frame: Literal["world", "local"] | None = None, predicted_tick: int | None = None, seq: int | None = None,
        world: str | None = None
    ) -> None:
        """Changes a body's momentum, at once unless it has `at_tick`."""
        self.call(
            "body.impulse", body=body, at_tick=at_tick, impulse=impulse, angular_impulse=angular_impulse, point=point,
            local_point=local_point, frame=frame, predicted_tick=predicted_tick, seq=seq, world=world)

    def body_move(
        self, body: Id, *, at_tick: int | None = None, position: Numbers | None = None,
        rotation: Numbers | None = None, ticks: int | None = None, seq: int | None = None, world: str | None = None
    ) -> None:
        """Moves a kinematic body to a pose at constant velocity, then stops it."""
        self.call(
            "body.move", body=body, at_tick=at_tick, position=position, rotation=rotation, ticks=ticks, seq=seq,
            world=world)

    def character_move(
        self, body: Id, *, at_tick: int | None = None, velocity: Numbers | None = None, yaw: float | None = None,
        jump: float | None = None, ticks: int | None = None, predicted_tick: int | None = None,
        seq: int | None = None, world: str | None = None
    ) -> None:
        """Walks, turns and jumps a character."""
        self.call(
            "character.move", body=body, at_tick=at_tick, velocity=velocity, yaw=yaw, jump=jump, ticks=ticks,
            predicted_tick=predicted_tick, seq=seq, world=world)

    def vehicle_drive(
        self, body: Id, *, at_tick: int | None = None, throttle: float | None = None, brake: float | None = None,
        steer: float | None = None, handbrake: bool | float | None = None, ticks: int | None = None,
        predicted_tick: int | None = None, seq: int | None = None, world: str | None = None
    ) -> None:
        """Sets all of a vehicle's controls. They hold until the next drive, or until the connection that last set them
        closes or leaves the world."""
        self.call(
            "vehicle.drive", body=body, at_tick=at_tick, throttle=throttle, brake=brake, steer=steer,
            handbrake=handbrake, ticks=ticks, predicted_tick=predicted_tick, seq=seq, world=world)

    def joint_create(
        self, joints: Sequence[Joint], *, seq: int | None = None, world: str | None = None
    ) -> JointCreateResult:
        """Makes all of the joints, or none."""
        return cast(JointCreateResult, self.call(
            "joint.create", joints=joints, seq=seq, world=world))

    def joint_remove(
        self, joints: Ids, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Removes all of the joints and their gears, or none."""
        self.call(
            "joint.remove", joints=joints, seq=seq, world=world)

    def joint_set(
        self, joint: Id, *, clear: Sequence[str] | None = None, name: str | None = None, owner: str | None = None,
        limits: Numbers | None = None, swing_limit: float | None = None, motor: Motor | None = None,
        spring: Spring | None = None, break_force: float | None = None, break_torque: float | None = None,
        collide: bool | None = None, seq: int | None = None, world: str | None = None
    ) -> None:
        """Changes the keys that are given; the others stay, within `motor` and `spring` too. A player may give only the
        `speed` of the `motor` and the `target` of the `spring` of a joint that it owns. A player's speed lasts until
        the connection that last set it closes or leaves the world."""
        self.call(
            "joint.set", joint=joint, clear=clear, name=name, owner=owner, limits=limits, swing_limit=swing_limit,
            motor=motor, spring=spring, break_force=break_force, break_torque=break_torque, collide=collide, seq=seq,
            world=world)

    def joint_info(
        self, joint: Id, *, seq: int | None = None, world: str | None = None
    ) -> JointInfoResult:
        """Gives a joint's keys as they are now, its coordinate and its load, which can be read while it sleeps."""
        return cast(JointInfoResult, self.call(
            "joint.info", joint=joint, seq=seq, world=world))

    def joint_get(
        self, *, joints: Ids | None = None, seq: int | None = None, world: str | None = None
    ) -> JointGetResult:
        """Reads joints' coordinates as columns, in the order asked."""
        return cast(JointGetResult, self.call(
            "joint.get", joints=joints, seq=seq, world=world))

    def joint_drive(
        self, joints: Ids, *, effort: Numbers | None = None, speed: Numbers | None = None,
        target: Numbers | None = None, ticks: int | None = None, at_tick: int | None = None,
        predicted_tick: int | None = None, seq: int | None = None, world: str | None = None
    ) -> None:
        """Drives all of the joints, or none. Each list has one number for each joint. A player must own them, and gets
        no more than the force cap that their motor or spring was given."""
        self.call(
            "joint.drive", joints=joints, effort=effort, speed=speed, target=target, ticks=ticks, at_tick=at_tick,
            predicted_tick=predicted_tick, seq=seq, world=world)

    def joint_place(
        self, joints: Ids, *, value: Numbers | None = None, speed: Numbers | None = None, seq: int | None = None,
        world: str | None = None
    ) -> None:
        """Sets joints' coordinates at once, by moving `a` and all that hangs from it. Joints that are geared to them
        follow. Each list has one number for each joint; what is left out stays as it is."""
        self.call(
            "joint.place", joints=joints, value=value, speed=speed, seq=seq, world=world)

    def prefab_define(
        self, name: str, bodies: Sequence[Body], *, joints: Sequence[Joint] | None = None, seq: int | None = None,
        world: str | None = None
    ) -> None:
        """Names an assembly of bodies and joints. Sending the same definition again is no error; to change one, remove
        it first."""
        self.call(
            "prefab.define", name=name, bodies=bodies, joints=joints, seq=seq, world=world)

    def prefab_remove(
        self, name: str, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Forgets a prefab. Groups that were spawned from it stay."""
        self.call(
            "prefab.remove", name=name, seq=seq, world=world)

    def prefab_spawn(
        self, prefab: str, *, name: str | None = None, position: Numbers | None = None,
        rotation: Numbers | None = None, velocity: Numbers | None = None, angular_velocity: Numbers | None = None,
        owner: str | None = None, self_collide: bool | None = None, seq: int | None = None, world: str | None = None
    ) -> PrefabSpawnResult:
        """Makes a copy of a prefab, which is called a group: all of it, or none."""
        return cast(PrefabSpawnResult, self.call(
            "prefab.spawn", prefab=prefab, name=name, position=position, rotation=rotation, velocity=velocity,
            angular_velocity=angular_velocity, owner=owner, self_collide=self_collide, seq=seq, world=world))

    def group_set(
        self, name: Id, *, position: Numbers | None = None, rotation: Numbers | None = None,
        velocity: Numbers | None = None, angular_velocity: Numbers | None = None, owner: str | None = None,
        clear: Sequence[str] | None = None, seq: int | None = None, world: str | None = None
    ) -> None:
        """Moves or hands over all of a group's bodies and joints as one. What is not given stays."""
        self.call(
            "group.set", name=name, position=position, rotation=rotation, velocity=velocity,
            angular_velocity=angular_velocity, owner=owner, clear=clear, seq=seq, world=world)

    def group_remove(
        self, name: Id, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Removes all of a group's bodies, and their joints."""
        self.call(
            "group.remove", name=name, seq=seq, world=world)

    def group_info(
        self, name: Id, *, seq: int | None = None, world: str | None = None
    ) -> GroupInfoResult:
        """Gives where a group is, and which of its bodies and joints remain."""
        return cast(GroupInfoResult, self.call(
            "group.info", name=name, seq=seq, world=world))

    def avatar_spawn(
        self, player: str, *, position: Numbers | None = None, rotation: Numbers | None = None,
        seq: int | None = None, world: str | None = None
    ) -> AvatarSpawnResult:
        """Makes a player's avatar, unless it has one. This is how one that an admin has removed comes back."""
        return cast(AvatarSpawnResult, self.call(
            "avatar.spawn", player=player, position=position, rotation=rotation, seq=seq, world=world))

    def avatar_dismiss(
        self, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Removes the sender's own avatar at once. Joining again gives a new one. A player may do so only if the
        world's `avatar` is `dismissible`."""
        self.call(
            "avatar.dismiss", seq=seq, world=world)

    def query_ray(
        self, rays: Sequence[Ray], *, mask: int | None = None, ignore: Ids | None = None, sensors: bool | None = None,
        past_tick: float | None = None, seq: int | None = None, world: str | None = None
    ) -> QueryRayResult:
        """Finds the first body along each ray. Queries see every command sent before them."""
        return cast(QueryRayResult, self.call(
            "query.ray", rays=rays, mask=mask, ignore=ignore, sensors=sensors, past_tick=past_tick, seq=seq,
            world=world))

    def query_sweep(
        self, shape: str | Shape, direction: Numbers, *, position: Numbers | None = None,
        rotation: Numbers | None = None, distance: float | None = None, mask: int | None = None,
        ignore: Ids | None = None, sensors: bool | None = None, past_tick: float | None = None,
        seq: int | None = None, world: str | None = None
    ) -> QuerySweepResult:
        """Finds the first body that a moving shape would touch."""
        return cast(QuerySweepResult, self.call(
            "query.sweep", shape=shape, direction=direction, position=position, rotation=rotation, distance=distance,
            mask=mask, ignore=ignore, sensors=sensors, past_tick=past_tick, seq=seq, world=world))

    def query_overlap(
        self, shape: str | Shape, *, position: Numbers | None = None, rotation: Numbers | None = None,
        mask: int | None = None, ignore: Ids | None = None, sensors: bool | None = None,
        past_tick: float | None = None, seq: int | None = None, world: str | None = None
    ) -> QueryOverlapResult:
        """Finds the bodies that a shape overlaps."""
        return cast(QueryOverlapResult, self.call(
            "query.overlap", shape=shape, position=position, rotation=rotation, mask=mask, ignore=ignore,
            sensors=sensors, past_tick=past_tick, seq=seq, world=world))

    def ensemble_create(
        self, count: int, *, joints: Ids | None = None, bodies: Ids | None = None, seq: int | None = None,
        world: str | None = None
    ) -> EnsembleCreateResult:
        """Makes paused copies of the world, to be stepped together. They aren't stored, and go with the connection."""
        return cast(EnsembleCreateResult, self.call(
            "ensemble.create", count=count, joints=joints, bodies=bodies, seq=seq, world=world))

    def ensemble_step(
        self, ensemble: int, *, copy_from: Numbers | bytes | None = None, copy_to: Numbers | bytes | None = None,
        reset: Numbers | bytes | None = None, reset_value: Numbers | bytes | None = None,
        reset_speed: Numbers | bytes | None = None, effort: Numbers | bytes | None = None,
        speed: Numbers | bytes | None = None, target: Numbers | bytes | None = None,
        force: Numbers | bytes | None = None, torque: Numbers | bytes | None = None, ticks: int | None = None,
        hash: bool | None = None, seq: int | None = None, world: str | None = None
    ) -> EnsembleStepResult:
        """Copies and resets some of an ensemble's copies, and then drives, steps and reads them all. Each column of the
        result is little-endian float64, copy by copy. A joint that has broken gives NaN."""
        return cast(EnsembleStepResult, self.call(
            "ensemble.step", ensemble=ensemble, copy_from=copy_from, copy_to=copy_to, reset=reset,
            reset_value=reset_value, reset_speed=reset_speed, effort=effort, speed=speed, target=target, force=force,
            torque=torque, ticks=ticks, hash=hash, seq=seq, world=world))

    def ensemble_destroy(
        self, ensemble: int, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Frees an ensemble's copies."""
        self.call(
            "ensemble.destroy", ensemble=ensemble, seq=seq, world=world)

    def subscribe(
        self, *, rate: float | None = None, format: Literal["plain", "packed"] | None = None,
        area: Area | None = None, budget: float | None = None, window: int | None = None, precise: Ids | None = None,
        bodies: bool | None = None, events_since: int | None = None, predict: Predict | None = None,
        seq: int | None = None, world: str | None = None
    ) -> None:
        """Starts snapshots of the client's world, in place of any earlier subscription."""
        self.call(
            "subscribe", rate=rate, format=format, area=area, budget=budget, window=window, precise=precise,
            bodies=bodies, events_since=events_since, predict=predict, seq=seq, world=world)

    def unsubscribe(
        self, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Ends snapshots."""
        self.call(
            "unsubscribe", seq=seq, world=world)

    def ack(
        self, number: int, *, seq: int | None = None, world: str | None = None
    ) -> None:
        """Acknowledges snapshots, for a subscription with a `window`."""
        self.call(
            "ack", number=number, seq=seq, world=world)

    def message_send(
        self, data: Any, *, to: str | None = None, seq: int | None = None, world: str | None = None
    ) -> MessageSendResult:
        """Sends a `message` event: from a player to the world's admins, or from an admin to the world's clients. A
        player may send 60 a second."""
        return cast(MessageSendResult, self.call(
            "message.send", data=data, to=to, seq=seq, world=world))

    def client_list(
        self, *, seq: int | None = None, world: str | None = None
    ) -> ClientListResult:
        """Lists the connections to the server, or to every node of a cluster. With `world`, or a token for one world,
        only that world's."""
        return cast(ClientListResult, self.call(
            "client.list", seq=seq, world=world))

    def client_kick(
        self, *, player: str | None = None, client: int | None = None, reason: str | None = None,
        seconds: float | None = None, seq: int | None = None, world: str | None = None
    ) -> ClientKickResult:
        """Sends `closing` to a connection or to all of a player's, and closes them. With `world`, or a token for one
        world, it kicks and bans only from that world."""
        return cast(ClientKickResult, self.call(
            "client.kick", player=player, client=client, reason=reason, seconds=seconds, seq=seq, world=world))

    def node_list(
        self, *, seq: int | None = None, world: str | None = None
    ) -> NodeListResult:
        """Lists a cluster's live nodes, by address."""
        return cast(NodeListResult, self.call(
            "node.list", seq=seq, world=world))

    def node_drain(
        self, node: str, *, undo: bool | None = None, seq: int | None = None, world: str | None = None
    ) -> NodeDrainResult:
        """Moves a node's worlds to the others, and gives it no more. Answers when no more can be moved."""
        return cast(NodeDrainResult, self.call(
            "node.drain", node=node, undo=undo, seq=seq, world=world))
