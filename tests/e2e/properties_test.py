"""Seeded calls made up from the reference, with values at and past the ends of their ranges."""
import json
import math
import os
import random

from harness import BRICK, GROUND, ROOT, STILL, Case, Refused, box, main, sphere

REFERENCE = json.loads((ROOT / "docs/commands.json").read_text(encoding="utf-8"))
LEFT_OUT = {"hello", "batch", "subscribe", "world.create", "world.destroy", "world.reset", "world.step", "world.save",
            "client.kick"}
METHODS = [method for method in REFERENCE["methods"] if method["name"] not in LEFT_OUT]
READS = ("info", "get", "list", "ping", "ray", "sweep", "overlap")
CORNERS = [0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3]
SHAPES = [sphere(0.5), sphere(1e-3), box(1, 2, 3), box(1e5, 1e-3, 1), {"type": "capsule", "radius": 0.3, "height": 1.8},
          {"type": "cylinder", "radius": 1, "height": 1}, {"type": "plane"}, {"type": "hull", "points": CORNERS},
          {"type": "mesh", "vertices": CORNERS, "triangles": [0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 3]},
          {"type": "heightfield", "heights": [0, 1, 0, 1], "count": [2, 2]},
          {"type": "compound", "parts": [{"shape": "a"}, {"shape": box(1, 1, 1), "position": [2, 0, 0]}]}]
JUNK = [math.nan, math.inf, -1, 2**63, "", "x" * 200, b"\xff", [], {}, [[]], True, 0.5]


class Maker:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def number(self, field):
        low, high = field.get("range", [0, 3])
        return self.rng.choice([low, high] + [min(max(self.rng.uniform(-3, 6), low), high)] * 12)

    def value(self, field):
        rng, kind = self.rng, field["type"]
        if rng.random() < 0.02:
            return rng.choice(JUNK)
        if field.get("schema") == "Shape" and rng.random() < 0.9:
            return rng.choice(SHAPES)
        lengths = {"count": 3, "inertia": 3, "limits": 2}
        return {
            "bool": lambda: rng.random() < 0.5, "number": lambda: self.number(field),
            "integer": lambda: int(self.number(field)), "id": lambda: rng.choice([rng.randint(1, 12), "a"]),
            "vector": lambda: [self.number(field) for _ in range(3)], "text": lambda: rng.choice("abc"),
            "rotation": lambda: [rng.uniform(-1, 1) for _ in range(4)], "choice": lambda: rng.choice(field["choices"]),
            "map": lambda: self.fields(REFERENCE["schemas"][field["schema"]]),
            "list": lambda: [self.value(field["item"]) for _ in range(lengths.get(field.get("name"), 2))],
            "either": lambda: self.value(rng.choice(field["forms"])),
        }.get(kind, lambda: rng.choice([CORNERS, {"any": [1]}]))()

    def fields(self, fields):
        return {field["name"]: self.value(field) for field in fields
                if field.get("required") or self.rng.random() < 2 / (3 + len(fields)) and field["name"] != "paused"}


class Properties(Case):
    def try_call(self, c, name, params):
        """Returns whether it was applied. A refusal or a read must leave the world as it was."""
        before = c.hash()
        try:
            c.call(name, **params)
        except Refused:
            self.assertEqual(c.hash(), before, f"refused: {name} {params}")
            return False
        if name.endswith(READS):
            self.assertEqual(c.hash(), before, f"read: {name} {params}")
        return True

    def test_any_calls_leave_a_finite_world_that_a_save_continues(self):
        # An absent player's avatar goes by the wall clock, which would change the hash between two calls.
        c = self.serve(None, "--max-bodies", 200, "--avatar-seconds", 86400).connect()
        c.call("world.create", name="copy")
        applied = set()
        first = int(os.environ.get("E2E_SEED", 0))
        for seed in range(first, first + int(os.environ.get("E2E_ROUNDS", 6))):
            maker = Maker(seed)
            pile = {**BRICK, "position": [0, 1, 0], "repeat": {"count": [2, 2, 1], "step": [1, 2, 0]}}
            c.call("world.reset", settings=STILL, shapes={"a": sphere(1)}, bodies=[GROUND, pile],
                   joints=[{"type": "hinge", "a": 2, "b": 3, "anchor": [0.5, 1, 0], "axis": [0, 1, 0]}])
            for _ in range(150):
                method = maker.rng.choice(METHODS)
                if self.try_call(c, method["name"], maker.fields(method["params"])):
                    applied.add(method["name"])
                c.step(maker.rng.choice([0, 0, 0, 2]))
            c.call("world.reset", world="copy", state=c.call("world.save")["state"])
            for world in ("main", "copy"):
                c.call("world.step", world=world, ticks=5)
            self.assertEqual(c.hash(), c.hash(world="copy"), f"seed {seed}")
            state = c.call("body.get")
            numbers = [x for key in ("position", "rotation", "velocity", "angular_velocity") for x in state[key]]
            self.assertTrue(all(map(math.isfinite, numbers)), f"seed {seed}")
        self.assertGreater(len(applied), 0.6 * len(METHODS))


if __name__ == "__main__":
    main()
