"""Scale, materials, conveyors, paths and fluids, as a client meets them."""
import json
import math

from harness import ROOT, Case, main

PAUSED = {"paused": True}
CUBE = {"type": "box", "size": [1, 1, 1]}
BALL = {"type": "sphere", "radius": 0.5}
FIELD = {"type": "heightfield", "count": [3, 2], "spacing": 50, "heights": [0] * 6, "material_of": [0, 1],
         "materials": [{"name": "ice", "friction": 0.01}, {"name": "mud", "friction": 0.9, "restitution": 0}]}
SEA = {"shape": CUBE, "scale": [50, 10, 50], "position": [0, -5, 0], "motion": "static", "sensor": True, "fluid": {}}
LIFT = {"shape": CUBE, "motion": "kinematic", "path": {"keys": [{"time": 2, "position": [0, 4, 0]}]}}
CAR = {"shape": {"type": "box", "size": [1.8, 0.6, 4]}, "mass": 1200, "vehicle": {"wheels": [
    {"position": [x, -0.35, z], "radius": 0.35, "drive": True} for x in (-0.8, 0.8) for z in (-1.3, 1.3)]}}


class Levels(Case):
    def test_a_bad_definition_is_refused_by_its_key_and_changes_nothing(self):
        c = self.admin(PAUSED, {"shape": BALL}, LIFT)
        before = c.hash()
        sheet = {"type": "mesh", "vertices": [0, 0, 0, 1, 0, 0, 0, 0, 1], "triangles": [0, 1, 2]}
        for body, words in [
                ({"shape": BALL, "scale": [1, 2, 1]}, "scale: [1, 2, 1] doesn't suit its shape"),
                ({"shape": CUBE, "scale": 0}, "scale: got 0"),
                ({"shape": CUBE, "scale": 1e6}, "scale"),
                ({"shape": FIELD, "motion": "static", "scale": [-1, 1, 1]}, "can't be mirrored"),
                ({"shape": CUBE, "fluid": {}}, "fluid: its body must be a sensor"),
                ({**SEA, "shape": sheet}, "fluid: its shape"),
                ({**SEA, "fluid": {"drag": -1}}, "fluid.drag"),
                ({**LIFT, "motion": "static"}, "path: its body must be"),
                ({**LIFT, "path": {"keys": [{"time": 1}, {"time": 1}]}}, "path.keys[1].time"),
                ({**LIFT, "path": {"keys": [{"time": 0}]}}, "path.keys"),
                ({"shape": {**CUBE, "materials": []}}, "shape.materials"),
                ({"shape": {**FIELD, "material_of": [0, 2]}, "motion": "static"}, "material_of[1]"),
                ({"shape": {**FIELD, "material_of": [0]}, "motion": "static"}, "one for each cell"),
                ({"shape": {**FIELD, "material_of": None}, "motion": "static"}, "material_of")]:
            self.assertIn(words, c.refused("bad_request", "body.create", bodies=[{"shape": CUBE}, body]))
        self.assertIn("scale", c.refused("bad_request", "body.set", body=1, scale=[1, 1, 3]))
        self.assertIn("path", c.refused("bad_request", "body.move", body=2, position=[1, 1, 1], ticks=5))
        self.assertEqual(c.hash(), before)

    def test_what_is_read_can_be_sent_back_and_cleared(self):
        belt = {"shape": CUBE, "scale": [0.1, 2, -3], "surface_velocity": [0.3, 0, 0]}
        c = self.admin(PAUSED, belt, SEA, LIFT, shapes={"field": FIELD})
        self.assertEqual(c.call("shape.get", name="field")["shape"], FIELD)
        self.near(c.call("body.info", body=1)["mass"], 600, 1e-3)
        for body in (1, 2, 3):
            keys = {k: v for k, v in c.call("body.info", body=body).items() if k not in ("id", "world_inertia")}
            again = c.call("body.info", body=c.call("body.create", bodies=[keys])["ids"][0])
            self.assertEqual({key: again[key] for key in keys}, keys)
            c.call("body.set", body=body, clear=["scale", "surface_velocity", "path", "fluid"])
            self.assertFalse({"scale", "surface_velocity", "path", "fluid"} & set(c.call("body.info", body=body)))
        self.assertEqual(c.call("body.info", body=5)["fluid"], {"density": 1000, "drag": 2, "flow": [0, 0, 0]})

    def test_entries_say_how_to_draw_them(self):
        c = self.admin(PAUSED, {"shape": CUBE}, {"shape": CUBE, "scale": 2, "position": [5, 0, 0]}, SEA)
        c.call("subscribe")
        entries = {entry["id"]: entry for entry in c.snapshot()["enter"]}
        self.assertEqual([entries[i].get("scale") for i in (1, 2, 3)], [None, [2, 2, 2], [50, 10, 50]])
        self.assertIs(entries[3]["fluid"], True)
        c.call("body.set", body=2, clear=["scale"], surface_velocity=[1, 0, 0])
        c.step()
        entry = c.snapshot(lambda snapshot: snapshot.get("enter"))["enter"][0]
        self.assertEqual((entry.get("scale"), entry["surface_velocity"]), (None, [1, 0, 0]))

    def test_hits_and_events_name_the_material(self):
        c = self.admin(PAUSED, {"shape": FIELD, "motion": "static"},
                       {"shape": BALL, "position": [-3, 1, 0], "report_contacts": True})
        self.assertEqual([event["material"] for event in c.step(60)], ["ice"])
        hit = c.call("query.sweep", shape=BALL, position=[3, 5, 0], direction=[0, -1, 0], distance=9)["hit"]
        self.assertEqual(hit["material"], "mud")

    def test_each_copy_takes_the_path_with_it(self):
        c = self.admin(PAUSED, {**LIFT, "repeat": {"count": [2, 1, 1], "step": [5, 0, 0]}},
                       prefabs={"lift": {"bodies": [LIFT]}})
        half = math.sqrt(0.5)
        c.call("prefab.spawn", prefab="lift", name="sideways", position=[0, 0, 9], rotation=[0, 0, -half, half])
        c.step(60)
        self.near(c.call("body.get")["position"], [0, 2, 0, 5, 2, 0, 2, 0, 9])

    def test_wheels_are_carried_by_a_belt_and_spin_on_ice(self):
        c = self.admin(PAUSED, {"shape": FIELD, "motion": "static"}, {**CAR, "position": [-25, 0.7, 20]},
                       {**CAR, "position": [25, 0.7, 20]}, {**CAR, "position": [0, 10.7, 0]},
                       {"shape": CUBE, "scale": [40, 1, 40], "position": [0, 9.5, 0], "motion": "static",
                        "surface_velocity": [1, 0, 0]})
        for car in (2, 3):
            c.call("vehicle.drive", body=car, throttle=1)
        c.step(120)
        on_ice, on_mud, carried = (c.state(car)["velocity"] for car in (2, 3, 4))
        self.assertTrue(0 < -on_ice[2] < 2 * 9.81 * math.sqrt(0.01) * 1.05 and -on_mud[2] > 6, (on_ice, on_mud))
        self.near(carried[0], 1, 0.02)

    def test_the_harbour_settles_and_a_saved_copy_goes_on_alike(self):
        scene = json.loads((ROOT / "docs/examples/harbour.json").read_text(encoding="utf-8"))
        scene["settings"]["paused"] = True
        c = self.serve(scene).connect()
        c.step(200)
        c.call("world.create", name="copy", state=c.call("world.save")["state"])
        c.call("world.step", ticks=1300, world="copy")
        c.step(1300)
        self.assertEqual(c.hash(world="copy"), c.hash())
        x, _, z, _ = c.state("boat")["rotation"]
        self.assertLess(math.hypot(x, z), 0.05)  # it has righted itself
        for crate in range(8, 12):  # the belt has tipped them all in
            self.assertLess(abs(c.state(crate)["position"][1]), 0.2)


if __name__ == "__main__":
    main()
