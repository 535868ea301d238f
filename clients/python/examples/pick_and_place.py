"""Has the arm of arm.urdf pick up a box and put it on a shelf, in a world of its own."""
import argparse
import json
import math
import pathlib
import uuid

import numpy as np

import tumble
from tumble.values import Floats

JOINTS = ["waist", "shoulder", "elbow", "wrist", "grip"]
SHOULDER_HEIGHT, UPPER_ARM, FOREARM, HAND = 0.2, 0.35, 0.3, 0.125  # the last reaches to between the fingertips
OPEN, SHUT = 0.035, 0.0
TICK_RATE, TICKS_A_COMMAND = 240, 4
BOX_SIZE, SHELF_HEIGHT = 0.04, 0.15


def build(client: tumble.Client, world: str, scene: pathlib.Path) -> None:
    """The box is in front of the arm, and the shelf is a quarter turn to its left."""
    arm = json.loads(scene.read_text(encoding="utf-8"))
    client.world_create(
        world, settings={"paused": True, "tick_rate": TICK_RATE}, shapes=arm["shapes"], joints=arm["joints"],
        bodies=[*arm["bodies"],
                {"shape": {"type": "plane"}, "motion": "static"},
                {"shape": {"type": "box", "size": [0.2, SHELF_HEIGHT, 0.2]}, "motion": "static",
                 "position": [0, SHELF_HEIGHT / 2, -0.45]},
                {"name": "box", "shape": {"type": "box", "size": [BOX_SIZE] * 3}, "mass": 0.2,
                 "position": [0.4, BOX_SIZE / 2, 0]}])
    # A stiffness makes each joint's spring a servo. Its cap stays: the `effort` of the URDF.
    for joint in JOINTS:
        client.call("joint.set", world=world, joint=joint, spring={"stiffness": 3000, "damping": 60})


def coordinates(heading: float, reach: float, height: float, grip: float) -> list[float]:
    """Inverse kinematics, with the elbow up and the hand pointing down."""
    rise = height + HAND - SHOULDER_HEIGHT
    elbow = -math.acos((reach ** 2 + rise ** 2 - UPPER_ARM ** 2 - FOREARM ** 2) / (2 * UPPER_ARM * FOREARM))
    shoulder = math.atan2(rise, reach) - math.atan2(FOREARM * math.sin(elbow), UPPER_ARM + FOREARM * math.cos(elbow))
    return [heading, shoulder, elbow, -math.pi / 2 - shoulder - elbow, grip]


def follow(client: tumble.Client, world: str, waypoints: Floats) -> None:
    """Eases from each waypoint to the next in a second."""
    client.call("joint.place", world=world, joints=JOINTS, value=coordinates(*waypoints[0]))
    for start, end in zip(waypoints, waypoints[1:]):
        for share in (1 - np.cos(np.linspace(0, math.pi, TICK_RATE // TICKS_A_COMMAND))) / 2:
            client.call("joint.drive", world=world, joints=JOINTS, target=coordinates(*start + share * (end - start)))
            client.call("world.step", world=world, ticks=TICKS_A_COMMAND)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=pathlib.Path, help="what `tumble import arm.urdf --fixed-base` printed")
    parser.add_argument("--connect", default="127.0.0.1:7420", metavar="HOST:PORT")
    options = parser.parse_args()
    on_floor, on_shelf, left = BOX_SIZE / 2, SHELF_HEIGHT + BOX_SIZE / 2, math.pi / 2
    waypoints = np.array([[0, 0.4, 0.25, OPEN], [0, 0.4, on_floor, OPEN], [0, 0.4, on_floor, SHUT],
                          [0, 0.4, 0.25, SHUT], [left, 0.45, 0.25, SHUT], [left, 0.45, on_shelf, SHUT],
                          [left, 0.45, on_shelf, OPEN], [left, 0.45, 0.3, OPEN]])
    with tumble.Client(options.connect) as client:
        world = f"arm-{uuid.uuid4().hex[:8]}"
        build(client, world, options.scene)
        try:
            follow(client, world, waypoints)
            x, y, z = client.call("body.info", world=world, body="box")["position"]
        finally:
            client.world_destroy(world)
    print(f"the box ends at {x:.3f}, {y:.3f}, {z:.3f}")


if __name__ == "__main__":
    main()
