# Written by generate_python.py from docs/commands.json. Do not edit.
"""The maps that commands take and return."""
from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from .values import Id, Numbers


class Limits(TypedDict):
    max_message_bytes: int
    max_message_values: int
    max_message_depth: int
    max_connections: int
    max_address_connections: int
    max_player_connections: int
    max_memory_mib: int
    max_worlds: int
    max_copies: int
    max_bodies: int
    max_joints: int
    max_shapes: int
    max_forces: int
    max_player_forces: int
    max_commands: int
    max_query_work: int
    max_batch_reply_kib: int
    max_batch_read_ms: int
    max_cooking_ms: int
    max_unsent_mib: int
    max_step_events: int
    first_message_seconds: int
    hello_seconds: int
    dead_peer_seconds: int
    avatar_seconds: int


class NodeAddress(TypedDict):
    address: str
    http: NotRequired[str]


class Settings(TypedDict):
    gravity: NotRequired[Numbers]
    tick_rate: NotRequired[float]
    substeps: NotRequired[int]
    sleep: NotRequired[bool]
    paused: NotRequired[bool]
    mutual_gravity: NotRequired[float]
    history: NotRequired[float]
    position_step: NotRequired[float]
    rotation_bits: NotRequired[int]
    view_radius: NotRequired[float]
    spawn_points: NotRequired[Sequence[Numbers]]
    avatar: NotRequired[AvatarKeys]
    data: NotRequired[Any]


class Shape(TypedDict):
    type: Literal["sphere", "capsule", "box", "cylinder", "hull", "plane", "mesh", "heightfield", "compound"]
    radius: NotRequired[float]
    height: NotRequired[float]
    size: NotRequired[Numbers]
    points: NotRequired[Numbers | bytes]
    vertices: NotRequired[Numbers | bytes]
    triangles: NotRequired[Numbers | bytes]
    file: NotRequired[str]
    scale: NotRequired[float | Numbers]
    heights: NotRequired[Numbers | bytes]
    count: NotRequired[Sequence[int]]
    spacing: NotRequired[float | Numbers]
    parts: NotRequired[Sequence[Part]]
    materials: NotRequired[Sequence[Material]]
    material_of: NotRequired[Numbers | bytes]


class Prefab(TypedDict):
    bodies: Sequence[Body]
    joints: NotRequired[Sequence[Joint]]


class Body(TypedDict):
    repeat: NotRequired[Repeat]
    shape: str | Shape
    motion: NotRequired[Literal["dynamic", "static", "kinematic", "character"]]
    name: NotRequired[str]
    owner: NotRequired[str]
    data: NotRequired[Any]
    position: NotRequired[Numbers]
    rotation: NotRequired[Numbers]
    velocity: NotRequired[Numbers]
    angular_velocity: NotRequired[Numbers]
    density: NotRequired[float]
    mass: NotRequired[float]
    center_of_mass: NotRequired[Numbers]
    inertia: NotRequired[Numbers]
    lock: NotRequired[Sequence[Literal["x", "y", "z", "rx", "ry", "rz"]]]
    layer: NotRequired[int]
    mask: NotRequired[int]
    sensor: NotRequired[bool]
    report_contacts: NotRequired[bool]
    vehicle: NotRequired[Vehicle]
    scale: NotRequired[float | Numbers]
    surface_velocity: NotRequired[Numbers]
    path: NotRequired[BodyPath]
    fluid: NotRequired[Fluid]
    friction: NotRequired[float]
    restitution: NotRequired[float]
    linear_damping: NotRequired[float]
    angular_damping: NotRequired[float]
    rolling_resistance: NotRequired[float]
    gravity_scale: NotRequired[float]
    max_force: NotRequired[float]
    max_impulse: NotRequired[float]
    step_height: NotRequired[float]
    max_slope: NotRequired[float]
    max_speed: NotRequired[float]
    max_jump: NotRequired[float]


class Group(TypedDict):
    prefab: str
    name: NotRequired[str]
    position: NotRequired[Numbers]
    rotation: NotRequired[Numbers]
    velocity: NotRequired[Numbers]
    angular_velocity: NotRequired[Numbers]
    owner: NotRequired[str]
    self_collide: NotRequired[bool]


class Joint(TypedDict):
    type: Literal["ball", "hinge", "slider", "fixed", "distance", "gear"]
    a: NotRequired[Id]
    b: NotRequired[Id]
    anchor: NotRequired[Numbers]
    anchor_b: NotRequired[Numbers]
    local_anchor_a: NotRequired[Numbers]
    local_anchor_b: NotRequired[Numbers]
    axis: NotRequired[Numbers]
    start_value: NotRequired[float]
    joint_a: NotRequired[Id]
    joint_b: NotRequired[Id]
    ratio: NotRequired[float]
    offset: NotRequired[float]
    name: NotRequired[str]
    owner: NotRequired[str]
    limits: NotRequired[Numbers]
    swing_limit: NotRequired[float]
    motor: NotRequired[Motor]
    spring: NotRequired[Spring]
    break_force: NotRequired[float]
    break_torque: NotRequired[float]
    collide: NotRequired[bool]


class WorldSummary(TypedDict):
    name: str
    tick: int
    bodies: int
    clients: int
    node: NotRequired[str]


class AvatarKeys(TypedDict):
    prefab: NotRequired[str]
    self_collide: NotRequired[bool]
    dismissible: NotRequired[bool]
    shape: NotRequired[str | Shape]
    motion: NotRequired[Literal["dynamic", "static", "kinematic", "character"]]
    name: NotRequired[str]
    owner: NotRequired[str]
    data: NotRequired[Any]
    position: NotRequired[Numbers]
    rotation: NotRequired[Numbers]
    velocity: NotRequired[Numbers]
    angular_velocity: NotRequired[Numbers]
    density: NotRequired[float]
    mass: NotRequired[float]
    center_of_mass: NotRequired[Numbers]
    inertia: NotRequired[Numbers]
    lock: NotRequired[Sequence[Literal["x", "y", "z", "rx", "ry", "rz"]]]
    layer: NotRequired[int]
    mask: NotRequired[int]
    sensor: NotRequired[bool]
    report_contacts: NotRequired[bool]
    vehicle: NotRequired[Vehicle]
    scale: NotRequired[float | Numbers]
    surface_velocity: NotRequired[Numbers]
    path: NotRequired[BodyPath]
    fluid: NotRequired[Fluid]
    friction: NotRequired[float]
    restitution: NotRequired[float]
    linear_damping: NotRequired[float]
    angular_damping: NotRequired[float]
    rolling_resistance: NotRequired[float]
    gravity_scale: NotRequired[float]
    max_force: NotRequired[float]
    max_impulse: NotRequired[float]
    step_height: NotRequired[float]
    max_slope: NotRequired[float]
    max_speed: NotRequired[float]
    max_jump: NotRequired[float]


class Event(TypedDict):
    tick: int
    type: str
    a: NotRequired[int]
    b: NotRequired[int]
    joint: NotRequired[int]
    point: NotRequired[list[float]]
    normal: NotRequired[list[float]]
    impulse: NotRequired[float]
    material: NotRequired[str]
    client: NotRequired[int]
    player: NotRequired[str]
    role: NotRequired[str]
    avatar: NotRequired[int]
    data: NotRequired[Any]


class Repairs(TypedDict):
    welded_vertices: NotRequired[int]
    degenerate_triangles: NotRequired[int]
    duplicate_triangles: NotRequired[int]
    flipped_triangles: NotRequired[int]
    capped_holes: NotRequired[int]
    overlapping_shells: NotRequired[int]


class Vehicle(TypedDict):
    wheels: Sequence[Wheel]
    power: NotRequired[float]
    max_speed: NotRequired[float]
    stability: NotRequired[float]


class BodyPath(TypedDict):
    keys: Sequence[PathKey]
    loop: NotRequired[Literal["once", "repeat", "bounce"]]


class Fluid(TypedDict):
    density: NotRequired[float]
    drag: NotRequired[float]
    flow: NotRequired[Numbers]


class WheelState(TypedDict):
    grounded: bool
    compression: float
    angle: float
    spin: float
    slip: float
    load: float


class PointSpring(TypedDict):
    target: Numbers
    hertz: NotRequired[float]
    max_stretch: NotRequired[float]


class Motor(TypedDict):
    speed: NotRequired[float]
    max_force: NotRequired[float]
    max_torque: NotRequired[float]


class Spring(TypedDict):
    hertz: NotRequired[float]
    damping_ratio: NotRequired[float]
    target: NotRequired[float]
    stiffness: NotRequired[float]
    damping: NotRequired[float]
    max_force: NotRequired[float]
    max_torque: NotRequired[float]


class Hit(TypedDict):
    body: int
    distance: float
    point: list[float]
    normal: list[float]
    material: NotRequired[str]


class Ray(TypedDict):
    origin: Numbers
    direction: Numbers
    distance: NotRequired[float]


class Area(TypedDict):
    center: NotRequired[Numbers]
    follow: NotRequired[Id]
    radius: float


class Predict(TypedDict):
    radius: NotRequired[float]
    max_bodies: NotRequired[int]


class ClientSummary(TypedDict):
    client: int
    player: str
    role: Literal["none", "spectator", "player", "admin"]
    world: NotRequired[str]
    address: str
    round_trip_ms: float
    node: NotRequired[str]


class NodeSummary(TypedDict):
    address: str
    http: NotRequired[str]
    worlds: int
    load: float
    memory: float
    draining: bool
    version: str


class Entry(TypedDict):
    id: int
    shape: str
    motion: str
    name: NotRequired[str]
    owner: NotRequired[str]
    data: NotRequired[Any]
    scale: NotRequired[list[float]]
    surface_velocity: NotRequired[list[float]]
    fluid: NotRequired[bool]
    wheels: NotRequired[list[WheelOutline]]
    joints: NotRequired[list[JointOutline]]


class PredictionState(TypedDict):
    state: bytes
    applied: int
    capped: NotRequired[bool]
    paused: NotRequired[bool]
    early: NotRequired[int]
    early_seq: NotRequired[int]


class Part(TypedDict):
    shape: str | Shape
    position: NotRequired[Numbers]
    rotation: NotRequired[Numbers]


class Material(TypedDict):
    name: str
    friction: NotRequired[float]
    restitution: NotRequired[float]


class Repeat(TypedDict):
    count: Sequence[int]
    step: Numbers


class Wheel(TypedDict):
    position: Numbers
    radius: float
    width: NotRequired[float]
    travel: NotRequired[float]
    hertz: NotRequired[float]
    damping_ratio: NotRequired[float]
    friction: NotRequired[float]
    rolling_resistance: NotRequired[float]
    steer: NotRequired[float]
    drive: NotRequired[bool]
    handbrake: NotRequired[bool]


class PathKey(TypedDict):
    time: float
    position: NotRequired[Numbers]
    rotation: NotRequired[Numbers]


class WheelOutline(TypedDict):
    position: Numbers
    radius: float
    width: float
    travel: float


class JointOutline(TypedDict):
    id: int
    type: Literal["ball", "hinge", "slider", "fixed", "distance"]
    b: NotRequired[int]
    local_anchor_a: Numbers
    local_anchor_b: Numbers
    local_axis: NotRequired[Numbers]


class HelloResult(TypedDict):
    protocol: int
    server: str
    role: str
    player: str
    client: int
    heartbeat: NotRequired[bool]
    limits: Limits
    ticket: NotRequired[str]
    nodes: NotRequired[list[NodeAddress]]


class PingResult(TypedDict):
    tick: int
    time: float
    step_ms: float


class WorldJoinResult(TypedDict):
    tick: int
    settings: Settings
    avatar: NotRequired[int]


class WorldListResult(TypedDict):
    worlds: list[WorldSummary]


class WorldInfoResult(TypedDict):
    tick: int
    settings: Settings
    bodies: int
    awake: int
    joints: int
    contacts: int
    dropped_pairs: int
    held: NotRequired[bool]
    hash: NotRequired[str]


class WorldStepResult(TypedDict):
    tick: int
    events: list[Event]


class WorldSaveResult(TypedDict):
    state: bytes


class ShapeDefineResult(TypedDict):
    volume: float
    mass: float
    center_of_mass: list[float]
    inertia: list[float]
    principal_moments: list[float]
    principal_axes: list[float]
    repairs: Repairs


class ShapeGetResult(TypedDict):
    shape: Shape


class ShapeCookedResult(TypedDict):
    cooked: bytes


class BodyCreateResult(TypedDict):
    ids: list[int]


class BodyGetResult(TypedDict):
    tick: int
    ids: list[int]
    position: list[float]
    rotation: list[float]
    velocity: list[float]
    angular_velocity: list[float]
    asleep: list[bool]
    contact_force: NotRequired[list[float]]


class BodyInfoResult(TypedDict):
    id: int
    world_inertia: list[float]
    grounded: NotRequired[bool]
    wheels: NotRequired[list[WheelState]]
    shape: str | Shape
    motion: NotRequired[str]
    name: NotRequired[str]
    owner: NotRequired[str]
    data: NotRequired[Any]
    position: NotRequired[list[float]]
    rotation: NotRequired[list[float]]
    velocity: NotRequired[list[float]]
    angular_velocity: NotRequired[list[float]]
    density: NotRequired[float]
    mass: NotRequired[float]
    center_of_mass: NotRequired[list[float]]
    inertia: NotRequired[list[float]]
    lock: NotRequired[list[str]]
    layer: NotRequired[int]
    mask: NotRequired[int]
    sensor: NotRequired[bool]
    report_contacts: NotRequired[bool]
    vehicle: NotRequired[Vehicle]
    scale: NotRequired[float | list[float]]
    surface_velocity: NotRequired[list[float]]
    path: NotRequired[BodyPath]
    fluid: NotRequired[Fluid]
    friction: NotRequired[float]
    restitution: NotRequired[float]
    linear_damping: NotRequired[float]
    angular_damping: NotRequired[float]
    rolling_resistance: NotRequired[float]
    gravity_scale: NotRequired[float]
    max_force: NotRequired[float]
    max_impulse: NotRequired[float]
    step_height: NotRequired[float]
    max_slope: NotRequired[float]
    max_speed: NotRequired[float]
    max_jump: NotRequired[float]


class JointCreateResult(TypedDict):
    ids: list[int]


class JointInfoResult(TypedDict):
    id: int
    value: float
    force: list[float]
    torque: list[float]
    type: str
    a: NotRequired[Id]
    b: NotRequired[Id]
    anchor: NotRequired[list[float]]
    anchor_b: NotRequired[list[float]]
    local_anchor_a: NotRequired[list[float]]
    local_anchor_b: NotRequired[list[float]]
    axis: NotRequired[list[float]]
    start_value: NotRequired[float]
    joint_a: NotRequired[Id]
    joint_b: NotRequired[Id]
    ratio: NotRequired[float]
    offset: NotRequired[float]
    name: NotRequired[str]
    owner: NotRequired[str]
    limits: NotRequired[list[float]]
    swing_limit: NotRequired[float]
    motor: NotRequired[Motor]
    spring: NotRequired[Spring]
    break_force: NotRequired[float]
    break_torque: NotRequired[float]
    collide: NotRequired[bool]


class JointGetResult(TypedDict):
    tick: int
    ids: list[int]
    value: list[float]
    speed: list[float]
    effort: list[float]


class PrefabSpawnResult(TypedDict):
    ids: list[int]
    joint_ids: list[int]


class GroupInfoResult(TypedDict):
    name: NotRequired[str]
    position: list[float]
    rotation: list[float]
    self_collide: bool
    ids: list[int]
    joint_ids: list[int]


class AvatarSpawnResult(TypedDict):
    avatar: int


class QueryRayResult(TypedDict):
    hits: list[Hit | None]


class QuerySweepResult(TypedDict):
    hit: NotRequired[Hit]


class QueryOverlapResult(TypedDict):
    ids: list[int]


class EnsembleCreateResult(TypedDict):
    ensemble: int
    joints: list[int]
    bodies: list[int]


class EnsembleStepResult(TypedDict):
    tick: bytes
    value: bytes
    speed: bytes
    effort: bytes
    position: bytes
    rotation: bytes
    velocity: bytes
    angular_velocity: bytes
    contact_force: bytes
    hash: NotRequired[list[str]]


class MessageSendResult(TypedDict):
    recipients: int


class ClientListResult(TypedDict):
    clients: list[ClientSummary]


class ClientKickResult(TypedDict):
    kicked: int


class NodeListResult(TypedDict):
    nodes: list[NodeSummary]


class NodeDrainResult(TypedDict):
    worlds: int
