"""The lowest tick rate at which an arm of a given reach carries a cube truly at a given speed.

    /usr/bin/python3 tests/bench/robot_rates.py

A two-link arm swings a cube that two geared fingers hold by friction, with new servo targets at every tick. The figure
is the cube's greatest distance, as a share of the reach, from where it is at 960 Hz with 32 substeps.
"""
import math
import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import Server, box  # noqa: E402

REACHES = (0.2, 1, 5)  # m
SPEEDS = (0.5, 2, 8)  # m/s
RATES = (30, 60, 120, 240, 480)
FINEST = 960
SWING = 0.4  # rad, each way and at each joint
ALLOWED = 0.01


def swing_rate(reach, speed):
    return speed / (1.5 * SWING * reach)


def scene(reach, speed, settings):
    link, cube = 5 * reach**3, 0.5 * reach**3  # kg
    side = reach / 10
    rate = max(5 * swing_rate(reach, speed), 10 * math.sqrt(9.81 / reach))
    grip = 4 * cube * (9.81 + 2 * speed * swing_rate(reach, speed))

    def part(size, mass, x, z=0.0):
        return {"shape": box(*size), "mass": mass, "position": [x, 0, z], "friction": 1}

    def hinge(name, body, x, moment, **more):
        spring = {"stiffness": moment * rate**2, "damping": 2 * moment * rate}
        return {"name": name, "type": "hinge", "a": body, "anchor": [x, 0, 0], "axis": [0, 0, 1], "spring": spring,
                **more}

    finger = (2 * side, 1.5 * side, side / 3)
    bodies = [part((reach / 2, side / 2, side / 2), link, reach / 4),
              part((reach / 2 - side, side / 2, side / 2), link, 0.75 * reach - side / 2),
              part(finger, cube / 4, reach, side * 2 / 3), part(finger, cube / 4, reach, -side * 2 / 3),
              part((side, side, side), cube, reach)]
    joints = [hinge("shoulder", 1, 0, link * reach**2), hinge("elbow", 2, reach / 2, link * reach**2 / 8, b=1),
              {"type": "slider", "a": 3, "b": 2, "axis": [0, 0, 1], "motor": {"speed": -side, "max_force": 2 * grip}},
              {"type": "slider", "a": 4, "b": 2, "axis": [0, 0, 1]},
              {"type": "gear", "joint_a": 4, "joint_b": 3, "ratio": -1}]
    return {"settings": {"paused": True, "sleep": False, **settings}, "bodies": bodies, "joints": joints}


def path_of_cube(client, reach, speed, rate, substeps):
    client.call("world.reset", **scene(reach, speed, {"tick_rate": rate, "substeps": substeps}))
    turning = swing_rate(reach, speed)
    ticks = round(30 * min(max(2 * math.pi / turning, 0.5), 4)) * rate // 30
    calls = []
    for tick in range(ticks):
        target = SWING * (1 - math.cos(turning * (tick + 0.5) / rate))
        calls += [["joint.drive", {"joints": ["shoulder", "elbow"], "target": [target, target]}],
                  ["world.step", {}], ["body.get", {"bodies": [5]}]]
    path = []
    for first in range(0, len(calls), 300):
        for method, params in calls[first:first + 300]:
            client.send(method, **params)
        path += [client.response()[3] for _ in calls[first:first + 300]][2::3]
    return [state["position"] for state in path]


def main():
    server = Server({"settings": {"paused": True}})
    try:
        client = server.connect()
        for reach in REACHES:
            for speed in SPEEDS:
                true = path_of_cube(client, reach, speed, FINEST, 32)
                errors = {}
                for rate in RATES:
                    path = path_of_cube(client, reach, speed, rate, 4)
                    errors[rate] = max(map(math.dist, path, true[FINEST // rate - 1::FINEST // rate])) / reach
                good = [rate for rate in RATES if all(errors[faster] < ALLOWED for faster in RATES if faster >= rate)]
                print(f"{reach:4} m {speed:4} m/s: {good[0] if good else 'over 480'} Hz;",
                      " ".join(f"{100 * error:.2f}%" for error in errors.values()),
                      f"(the cube strays {max(math.hypot(*p) for p in true) / reach:.2f} reaches from the base)")
    finally:
        server.stop()


if __name__ == "__main__":
    main()
