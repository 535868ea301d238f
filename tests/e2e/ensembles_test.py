"""Ensembles, over the wire. tests/clients/ensemble_test.py has Python's class and the example."""
import math
import random
import struct

from harness import (BRICK, GROUND, PATIENCE, SANITIZED, SPACE, STILL, Case, box, crowd, eventually, main, sphere,
                     token)
from nodes import ClusterCase

# An arm on a sliding base, which knocks a brick about.
ARM = {"settings": STILL,
       "bodies": [GROUND, {"name": "base", "shape": box(0.4, 0.2, 0.4), "position": [0, 1.2, 0]},
                  {"name": "arm", "shape": box(1.2, 0.1, 0.1), "position": [0.6, 1.2, 0]},
                  {"name": "brick", "shape": box(0.4, 0.4, 0.4), "position": [0.4, 0.2, 0]}],
       "joints": [{"type": "slider", "a": "base", "axis": [1, 0, 0], "motor": {"max_force": 50}},
                  {"name": "elbow", "type": "hinge", "a": "arm", "b": "base", "anchor": [0, 1.2, 0], "axis": [0, 0, 1],
                   "motor": {"max_torque": 1}}]}
PUCK = {"settings": SPACE, "bodies": [{"shape": sphere(1), "mass": 2}, {**GROUND, "position": [0, -50, 0]}],
        "joints": [{"type": "slider", "a": 1, "axis": [1, 0, 0], "limits": [-20, 20]}]}


def floats(numbers):
    return struct.pack(f"<{len(numbers)}f", *numbers)


def column(result, key):
    return list(struct.unpack(f"<{len(result[key]) // 8}d", result[key]))


class Ensembles(Case):
    def test_each_copy_has_the_bits_of_a_world_alone(self):
        count, rng = 5, random.Random(1)
        c = self.serve(ARM, TUMBLE_THREADS="3").connect()
        c.step(3)
        made = c.call("ensemble.create", count=count, bodies=["brick"])
        self.assertEqual((made["joints"], made["bodies"]), ([1, 2], [4]))
        names = list(map(str, range(count)))
        for name in names:
            c.call("world.create", name=name, **{"from": "main"})

        for turn in range(12):
            effort, speed, force = ([rng.randint(-size, size) / 4 for _ in range(width * count)]
                                    for size, width in ((200, 2), (8, 2), (2000, 3)))
            changes = {}
            if turn == 5:
                changes = {"copy_from": [1, 0], "copy_to": [0, 1], "reset": [4], "reset_value": [0.5, 1]}
                first, second = (c.call("world.save", world=name)["state"] for name in "01")
                c.call("world.reset", world="0", state=second)
                c.call("world.reset", world="1", state=first)
                c.call("world.reset", world="4", **{"from": "main"})
                c.call("joint.place", world="4", joints=[1, 2], value=[0.5, 1])
            result = c.call("ensemble.step", ensemble=made["ensemble"], effort=floats(effort), speed=speed,
                            force=floats(force), ticks=6, hash=True, **changes)

            alone = []
            for i, name in enumerate(names):
                calls = [["joint.drive", {"joints": [1, 2], "effort": effort[2 * i:2 * i + 2],
                                          "speed": speed[2 * i:2 * i + 2], "ticks": 6}],
                         ["body.force", {"body": 4, "force": force[3 * i:3 * i + 3], "ticks": 6}],
                         ["world.step", {"ticks": 6}], ["joint.get", {}],
                         ["body.get", {"bodies": [4], "contact_force": True}], ["world.info", {"hash": True}]]
                *_, (_, joints), (_, bodies), (_, info) = c.call("batch", world=name, calls=calls)["results"]
                alone.append({**joints, **bodies, "tick": [info["tick"]], "hash": info["hash"]})
            self.assertEqual(result.pop("hash"), [each["hash"] for each in alone])
            for key in result:
                self.assertEqual(column(result, key), [number for each in alone for number in each[key]], key)
        self.assertEqual(c.call("world.info")["tick"], 3)

    def test_efforts_obey_newton_and_held_inputs_stay_behind(self):
        c = self.serve(PUCK).connect()
        c.call("body.force", body=1, force=[100, 0, 0], ticks=0)
        ensemble = c.call("ensemble.create", count=3)["ensemble"]
        c.call("world.destroy", name="main")
        c.notify("ensemble.step", ensemble=ensemble, effort=[0, 2, -6], ticks=60)
        result = c.call("ensemble.step", ensemble=ensemble, ticks=60)
        self.near(column(result, "speed") + column(result, "tick"), [0, 1, -3, 120, 120, 120], 1e-3)

    def test_a_broken_joint_gives_nan_and_the_others_are_still_driven(self):
        sliders = [{"type": "slider", "a": body, "axis": [1, 0, 0], "break_force": 50} for body in (1, 2)]
        c = self.admin(SPACE, BRICK, {**BRICK, "position": [0, 9, 0]}, joints=sliders)
        ensemble = c.call("ensemble.create", count=1, bodies=[1])["ensemble"]
        c.call("ensemble.step", ensemble=ensemble, force=[0, 1000, 0], ticks=3)
        gone, speed = column(c.call("ensemble.step", ensemble=ensemble, effort=[12, 12], ticks=60), "speed")
        self.assertTrue(math.isnan(gone))
        self.near(speed, 1, 1e-3)

    def test_a_refusal_names_its_key_and_changes_nothing(self):
        c = self.serve(PUCK).connect()
        for code, start, params in (("not_found", "joints[0]:", {"joints": ["none"]}),
                                    ("bad_request", "joints[1]:", {"joints": [1, 1]}),
                                    ("not_found", "bodies[0]:", {"bodies": [9]}),
                                    ("limit", "count:", {"count": 1 << 50})):
            self.assertTrue(c.refused(code, "ensemble.create", **{"count": 2, **params}).startswith(start), params)
        ensemble = c.call("ensemble.create", count=2, bodies=[1, 2])["ensemble"]
        before = c.call("ensemble.step", ensemble=ensemble, effort=[1, 2], hash=True)["hash"]
        for start, params in (("effort:", {"effort": [1]}), ("effort[1]:", {"effort": floats([0, math.nan])}),
                              ("effort:", {"effort": [1, 1], "ticks": 0}), ("speed:", {"speed": [1, 1]}),
                              ("target:", {"target": [1, 1]}), ("force[3]:", {"force": [1] * 12}),
                              ("reset[0]:", {"reset": [2]}), ("reset_value:", {"reset_value": [1]}),
                              ("reset:", {"reset": [0], "copy_from": [1], "copy_to": [0]}),
                              ("copy_from:", {"copy_to": [0]})):
            message = c.refused("bad_request", "ensemble.step", ensemble=ensemble, **params)
            self.assertTrue(message.startswith(start), message)
        self.assertEqual(c.call("ensemble.step", ensemble=ensemble, ticks=0, hash=True)["hash"], before)

        # Placing is refused only once the new copies are made.
        c.call("joint.create", joints=[{"type": "slider", "a": 2, "axis": [1, 0, 0]}])
        ensemble = c.call("ensemble.create", count=2)["ensemble"]
        before = c.call("ensemble.step", ensemble=ensemble, effort=[1, 0, 2, 0], hash=True)["hash"]
        c.refused("bad_request", "ensemble.step", ensemble=ensemble, copy_from=[0], copy_to=[1], reset=[0],
                  reset_value=[1, 1])
        self.assertEqual(c.call("ensemble.step", ensemble=ensemble, ticks=0, hash=True)["hash"], before)

    def test_copies_count_against_limits_and_go_with_their_connection(self):
        data = self.scratch()
        server = self.serve_with_tokens(PUCK, "--max-copies", 10, "--max-bodies", 16, "--data", data)
        first, second = (server.connect(role="admin", sub=sub) for sub in "ab")
        self.assertIn("--max-bodies", first.refused("limit", "ensemble.create", count=9))
        ensemble = first.call("ensemble.create", count=8)["ensemble"]
        second.refused("not_found", "ensemble.step", ensemble=ensemble)
        self.assertIn("--max-copies", second.refused("limit", "ensemble.create", count=3))
        self.assertEqual((len(second.call("world.list")["worlds"]), len(list(data.glob("*.world")))), (1, 1))
        stranger = server.connect(role="admin", sub="c", world="other")
        stranger.refused("forbidden", "ensemble.create", world="main", count=1)

        # A step that would never end holds up nobody, and ends with its connection.
        first.send("ensemble.step", ensemble=ensemble, ticks=4_000_000_000)
        second.step(5)
        first.close()

        def create():
            second.send("ensemble.create", count=8)
            return second.response()[3]
        ensemble = eventually(create)["ensemble"]
        second.call("hello", token=token(role="admin", sub="d"))
        second.refused("not_found", "ensemble.destroy", ensemble=ensemble)
        second.call("ensemble.destroy", ensemble=second.call("ensemble.create", count=8)["ensemble"])
        second.call("ensemble.create", count=8)

    def test_copies_that_would_not_fit_in_memory_are_refused(self):
        if SANITIZED:
            self.skipTest("a sanitizer's memory is not the server's")
        server = self.serve(crowd(100, paused=True), "--max-memory-mib", 200)
        c = server.connect()
        self.assertIn("memory", c.refused("limit", "ensemble.create", count=10000))
        ensemble = c.call("ensemble.create", count=150)["ensemble"]
        c.call("ensemble.step", ensemble=ensemble)
        self.assertLess(server.megabytes("VmHWM"), 100)

    def test_the_server_stops_in_the_middle_of_a_step(self):
        server = self.serve(PUCK, TUMBLE_THREADS="1")
        c = server.connect()
        c.send("ensemble.step", ensemble=c.call("ensemble.create", count=200)["ensemble"], ticks=4_000_000_000)
        server.connect().step(5)
        server.process.terminate()
        self.assertEqual(server.process.wait(PATIENCE), 0)


class InACluster(ClusterCase):
    def test_copies_are_made_on_their_worlds_node(self):
        cluster = self.cluster(2)
        first, second = cluster.nodes
        cluster.put("lab", first, **PUCK)
        second.connect().refused("moved", "ensemble.create", world="lab", count=2)
        c = first.connect()
        ensemble = c.call("ensemble.create", world="lab", count=2)["ensemble"]
        second.call("world.move", name="lab", node=second.address)
        self.near(column(c.call("ensemble.step", ensemble=ensemble, effort=[2, 4], ticks=60), "speed"), [1, 2], 1e-3)


if __name__ == "__main__":
    main()
