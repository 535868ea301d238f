"""How well robots that others wrote hold a pose, or stand, for ten seconds at 240 Hz.

    /usr/bin/python3 tests/bench/robot_poses.py PREFIX [ROBOT...]

PREFIX is an environment with conda-forge's `pybullet`, whose URDFs are imported as they are. Each hinge and slider that
no gear leads becomes a servo, with the file's `effort` as its cap. A robot that stands is let go just above a floor.
The figures are the worst of every tick after the first second, in which it settles.
"""
import json
import math
import pathlib
import subprocess
import sys
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import BIN, Server  # noqa: E402

RATE, SETTLING, SECONDS = 240, 1, 10
DAMPING_TIME = 0.02  # s: each servo's damping over its stiffness


class Robot(NamedTuple):
    file: str
    stiffness: float  # N m/rad or N/m
    pose: list  # in the file's order; the joints after these keep their starting values
    height: float = 0  # m: of its root above the floor, or 0 if that is fixed


ROBOTS = {
    "a1": Robot("a1/a1.urdf", 500, [0, 0.8, -1.6] * 4, 0.3),
    "laikago": Robot("laikago/laikago_toes_zup.urdf", 1000, [0, 0, -0.7] * 4, 0.48),
    "cheetah": Robot("mini_cheetah/mini_cheetah.urdf", 500, [0, -0.8, 1.6] * 4, 0.3),
    "nao": Robot("humanoid/nao.urdf", 100, [0, 0, 0, *[0, -0.4, 0.8, -0.4, 0] * 2, 1.4, 0.3, -1.2, -0.5, 0, 0.5,
                                            1.4, -0.3, 1.2, 0.5, 0, 0.5], 0.325),
    "panda": Robot("franka_panda/panda.urdf", 5000, [0.3, 0.4, 0, -1.6, 0, 2, 0.8, 0.02]),
    "iiwa": Robot("kuka_iiwa/model.urdf", 5000, [0.3, 0.9, 0, -1, 0.2, 0.8, 0]),
    "xarm": Robot("xarm/xarm6_with_gripper.urdf", 5000, [0.3, 0.3, -1.2, 0, 0.9, 0, 0.4]),
}


def load(client, prefix, robot):
    """Returns the names of the driven joints and of the root, and the joints' targets."""
    path = min(prefix.glob(f"**/*data/{robot.file}"))
    command = [BIN / "tumble", "import", path, *([] if robot.height else ["--fixed-base"])]
    scene = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    if robot.height:
        scene["bodies"].append({"shape": {"type": "plane"}, "motion": "static", "position": [0, -robot.height, 0]})
    client.call("world.reset", **{**scene, "settings": {"paused": True, "sleep": False, "tick_rate": RATE}})

    followers = {joint["joint_a"] for joint in scene["joints"] if joint["type"] == "gear"}
    joints = [joint["name"] for joint in scene["joints"]
              if joint["type"] in ("hinge", "slider") and joint["name"] not in followers]
    targets = robot.pose + client.call("joint.get", joints=joints)["value"][len(robot.pose):]
    client.call("joint.place", joints=joints, value=targets)
    for joint, target in zip(joints, targets):
        client.call("joint.set", joint=joint,
                    spring={"stiffness": robot.stiffness, "damping": DAMPING_TIME * robot.stiffness, "target": target})
    return joints, scene["bodies"][0]["name"], np.array(targets)


def measure(client, prefix, name):
    robot = ROBOTS[name]
    joints, root, targets = load(client, prefix, robot)
    client.step(SETTLING * RATE)
    values, places = [], []
    for _ in range(SECONDS * RATE):
        client.step()
        values.append(client.call("joint.get", joints=joints)["value"])
        places.append(client.state(root)["position"])
    errors, drift = np.array(values) - targets, np.abs(np.array(places) - places[0]).max(axis=0) * 1000
    # At rest, a servo is off its target by its load over its stiffness.
    unexplained = errors[-1] + np.array(client.call("joint.get", joints=joints)["effort"]) / robot.stiffness
    print(f"{name}: {len(joints)} servos; off target by {np.abs(errors).max() * 1000:.2f} mrad, of which "
          f"{np.abs(unexplained).max() * 1000:.3f} is not its load; "
          f"moves {np.ptp(errors, axis=0).max() * 1000:.3f} mrad")
    if robot.height:
        print(f"    its root has come down {-places[0][1] * 1000:.1f} mm, and then drifts {drift[1]:.3f} mm in height "
              f"and {math.hypot(drift[0], drift[2]):.3f} mm across", flush=True)


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    server = Server({"settings": {"paused": True}})
    try:
        client = server.connect()
        for name in sys.argv[2:] or ROBOTS:
            measure(client, pathlib.Path(sys.argv[1]), name)
    finally:
        server.stop()


if __name__ == "__main__":
    main()
