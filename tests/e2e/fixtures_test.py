"""Every version opens, whole, the saved states and data directories that earlier ones left in tests/fixtures.

A later version may step otherwise and report more keys, so where steps are run again, only what they can't change
is compared.
"""
import json
import re
import shutil

from harness import BRICK, ROOT, Case, main, sphere

FIXTURES = sorted(path.parent for path in (ROOT / "tests/fixtures").glob("*/world.state"))
JOURNALLED = "journal / ü"
GAME, GAME_JOURNALLED = "game", "game in a journal"
MOVING = {"position", "rotation", "velocity", "angular_velocity", "world_inertia", "grounded", "asleep", "awake",
          "contacts", "value", "force", "torque", "anchor", "anchor_b", "axis"}


def describe(client, unused_shapes=("drum", "wedge", "gem")):
    """All that a client can read of its world."""
    info = client.call("world.info")
    bodies = [client.call("body.info", body=body) for body in client.call("body.get")["ids"]]
    names = sorted({body["shape"] for body in bodies} | set(unused_shapes))
    return {"info": info, "states": client.call("body.get"), "bodies": bodies,
            "joints": [client.call("joint.info", joint=joint + 1) for joint in range(info["joints"])],
            "shapes": {name: client.call("shape.get", name=name) for name in names}}


def describe_game(client):
    return {**describe(client, ()), "group": client.call("group.info", name="red")}


class Fixtures(Case):
    def holds(self, got, want, ignored, path="world"):
        if isinstance(want, dict):
            for key in want.keys() - ignored:
                self.assertIn(key, got, path)
                self.holds(got[key], want[key], () if key == "shapes" else ignored, f"{path}.{key}")
        elif isinstance(want, list):
            self.assertEqual(len(got), len(want), path)
            for index, item in enumerate(want):
                self.holds(got[index], item, ignored, f"{path}[{index}]")
        elif isinstance(want, float):
            self.assertAlmostEqual(got, want, delta=1e-5 * (1 + abs(want)), msg=path)
        else:
            self.assertEqual(got, want, path)

    def check(self, server, world, fixture, ignored=(), knee_speed=-1):
        c = server.connect(sub="operator", role="admin", world=world)
        want = json.loads((fixture / "contents.json").read_text(encoding="utf-8"))
        want["joints"][1]["motor"]["speed"] = knee_speed
        self.holds(describe(c), want, ignored)
        # And what no read shows: whose avatar is whose, used names and ids, and an impulse that is yet to act.
        bob = server.connect(sub="bob", role="player", world=world)
        self.assertEqual(bob.call("world.join", name=world, avatar=True)["avatar"], 22)
        c.refused("exists", "shape.define", name="spare", shape=sphere(3))
        self.assertEqual(c.call("body.create", bodies=[{**BRICK, "position": [0, -50, 90], "layer": 0}])["ids"], [23])
        self.assertEqual(c.call("joint.create", joints=[{"type": "ball", "a": 23, "anchor": [0, -50, 90]}])["ids"], [8])
        c.step(4)
        self.near(c.state("probe")["velocity"], [0, 0, 0])
        c.step(1)
        self.near(c.state("probe")["velocity"], [3, 0, 0])
        return c

    def start(self, *flags):
        return self.serve_with_tokens(None, "--avatar-seconds", 600, *flags, TUMBLE_GUEST="admin")

    def test_there_are_some(self):
        self.assertTrue(FIXTURES)

    def test_saved_states_open(self):
        for fixture in FIXTURES:
            with self.subTest(fixture.name):
                server = self.start()
                server.connect().call("world.reset", state=(fixture / "world.state").read_bytes())
                c = self.check(server, "main", fixture)
                c.step(100)
                self.near(c.state("lift")["position"], [-10, 9, 0], 1e-3)  # the move was under way

    def test_data_directories_open(self):
        for fixture in FIXTURES:
            with self.subTest(fixture.name):
                server = self.start("--data", shutil.copytree(fixture / "data", self.scratch() / "data"))
                self.assertNotRegex(server.log(), "no longer apply|torn|error")
                self.assertGreater(int(re.search(JOURNALLED + r".* and (\d+) commands", server.log())[1]), 20)
                # Moves end with their senders. So does a player's motor speed, except in what 0.1.0 stored.
                knee_speed = -1 if fixture.name == "0.1.0" else 1
                self.check(server, "main", fixture, {"velocity", "angular_velocity"}, knee_speed)
                self.check(server, JOURNALLED, fixture, MOVING, knee_speed)

    def check_game(self, server, world, fixture, ignored=()):
        c = server.connect(sub="operator", role="admin", world=world)
        self.holds(describe_game(c), json.loads((fixture / "game.json").read_text(encoding="utf-8")), ignored)
        # And what no read shows: prefabs, an avatar that was removed, and how far along its path the lift is.
        self.assertEqual(len(c.call("prefab.spawn", prefab="buoy", position=[0, 50, 0])["ids"]), 1)
        bob = server.connect(sub="bob", role="player", world=world)
        self.assertIsNone(bob.call("world.join", name=world, avatar=True)["avatar"])
        c.step(90)
        self.near(c.state("lift")["position"], [30, 5, 0], 1e-3)
        servo, rail = c.call("joint.get", joints=["servo", "rail"])["value"]
        self.near([servo, rail], [1, 0.25], 0.01)
        return c

    def test_what_format_2_added_opens(self):
        for fixture in FIXTURES[1:]:
            with self.subTest(fixture.name):
                server = self.start()
                server.connect().call("world.reset", state=(fixture / "game.state").read_bytes())
                c = self.check_game(server, "main", fixture)
                self.assertGreater(c.call("body.info", body="car")["wheels"][0]["angle"], 0.05)  # the drive went on
                server = self.start("--data", shutil.copytree(fixture / "data", self.scratch() / "data"))
                self.check_game(server, GAME, fixture, {"speed"})  # a player's motor speed ends with its connection
                self.check_game(server, GAME_JOURNALLED, fixture, MOVING | {"speed", "effort", "wheels"})

    def test_joint_commands_in_an_old_journal_keep_their_meaning(self):
        """Version 0.1.0 was killed after these. The expected values are what it reported."""
        stored = ROOT / "tests/fixtures/0.1.0-joint-commands"
        c = self.start("--data", shutil.copytree(stored, self.scratch() / "data")).connect()
        # A distance spring's `target: 0`, in joint.create and in joint.set, was the length as made.
        for joint, length in (("made", 3), ("set", 4)):
            self.assertAlmostEqual(c.call("joint.info", joint=joint)["value"], length, delta=1e-3)
        # An admin's `motor: {max_torque: 7}` and `spring: {hertz: 4}` reset their other keys.
        info = c.call("joint.info", joint="replaced")
        self.assertEqual(info["motor"], {"speed": 0, "max_torque": 7})
        self.assertEqual(info["spring"], {"hertz": 4, "damping_ratio": 0, "target": 0})

    def test_a_body_that_was_stored_out_of_range_opens_frozen(self):
        """Each of these has a sound body called "bystander" beside those that version 0.1.0 took out of range."""
        for name, frozen in {"dense_stars": [1, 2], "fallen_character": [1]}.items():
            with self.subTest(name):
                stored = ROOT / "tests/fixtures/0.1.0-out-of-range" / name
                c = self.start("--data", shutil.copytree(stored, self.scratch() / name)).connect()
                before = c.call("body.get", bodies=frozen)
                self.assertTrue(all(before["asleep"]))
                self.assertLessEqual(max(map(abs, before["position"])), 1e7)
                c.call("world.set", gravity=[0, 0, 0], mutual_gravity=0, tick_rate=60)
                c.call("body.set", body="bystander", position=[50, 0, 0], velocity=[6, 0, 0])
                c.step(10)
                self.assertEqual(c.call("body.get", bodies=frozen)["position"], before["position"])
                self.near(c.state("bystander")["position"], [51, 0, 0])
                c.call("body.set", body=1, position=[0, 9, 0], velocity=[0, 0, 0])
                self.assertEqual(c.state(1)["asleep"], [False])


if __name__ == "__main__":
    main()
