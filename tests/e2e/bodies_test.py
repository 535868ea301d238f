"""Shapes, bodies and pushes, held against closed-form answers."""
import math
import struct

from harness import BRICK, GROUND, SPACE, STILL, Case, box, eventually, main, sphere

CORNERS = [0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3]
FACES = [0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 3]
TETRAHEDRON = {"type": "mesh", "vertices": CORNERS, "triangles": FACES}


class Shapes(Case):
    def test_lists_and_bins_weigh_the_same(self):
        c = self.admin()
        packed = {"type": "mesh", "vertices": struct.pack("<12f", *CORNERS), "triangles": struct.pack("<12I", *FACES)}
        for name, shape in {"list": TETRAHEDRON, "bin": packed, "hull": {"type": "hull", "points": CORNERS}}.items():
            got = c.call("shape.define", name=name, shape=shape)
            self.near([got["volume"], got["mass"], *got["center_of_mass"]], [1, 1000, 0.25, 0.5, 0.75])
            self.near(got["inertia"], [487.5, 25, 37.5, 25, 375, 75, 37.5, 75, 187.5], 0.01)
            self.assertEqual(got["repairs"], {})

    def test_every_shape_reads_back_as_one_that_weighs_the_same(self):
        c = self.admin(SPACE, shapes={
            "pair": {"type": "compound", "parts": [{"shape": "ball", "position": [3, 0, 0]}, {"shape": box(1, 1, 1)}]},
            "ball": sphere(0.5)})
        shapes = [{"type": "capsule", "radius": 0.25, "height": 2}, {"type": "cylinder", "radius": 1, "height": 2},
                  {**TETRAHEDRON, "scale": [-1, 2, 1]}, {"type": "hull", "points": CORNERS, "scale": 2},
                  {"type": "plane"},
                  {"type": "heightfield", "heights": [0, 1, 2, 3, 4, 5], "count": [3, 2], "spacing": 2},
                  {"type": "compound", "parts": [{"shape": "pair", "rotation": [0, 1, 0, 1]}]}]
        for i, shape in enumerate(shapes):
            first = c.call("shape.define", name=f"a{i}", shape=shape)
            again = c.call("shape.define", name=f"b{i}", shape=c.call("shape.get", name=f"a{i}")["shape"])
            self.near(again["inertia"] + again["center_of_mass"], first["inertia"] + first["center_of_mass"], 0.01)
        self.assertEqual(c.call("shape.get", name="a5")["shape"], shapes[5])

    def test_a_large_shape_reads_back_whole(self):
        field = {"type": "heightfield", "heights": [i % 7 for i in range(256 * 256)], "count": [256, 256], "spacing": 1}
        self.assertEqual(self.admin(shapes={"land": field}).call("shape.get", name="land")["shape"], field)

    def test_a_name_never_changes_meaning(self):
        c = self.admin(SPACE, {"shape": "ball"}, BRICK, shapes={"ball": sphere(1)})
        c.call("shape.define", name="ball", shape=sphere(1))
        c.refused("exists", "shape.define", name="ball", shape=sphere(2))
        c.refused("bad_request", "shape.define", name="#1", shape=sphere(2))
        c.refused("bad_request", "shape.remove", name="ball")
        inline = c.call("body.info", body=2)["shape"]
        self.assertEqual((inline[0], c.call("shape.get", name=inline)["shape"]), ("#", BRICK["shape"]))
        c.call("body.remove", bodies=[1, 2])
        c.call("shape.remove", name="ball")
        for name in ("ball", inline):
            c.refused("not_found", "shape.get", name=name)
        c.refused("exists", "shape.define", name="ball", shape=sphere(2))

    def test_a_batch_cannot_build_on_a_part_that_it_removed(self):
        c = self.admin(shapes={"ball": sphere(1)})
        body = {"shape": {"type": "compound", "parts": [{"shape": "ball"}]}}
        results = c.call("batch", calls=[["shape.remove", {"name": "ball"}], ["body.create", {"bodies": [body]}]])
        self.assertEqual(results["results"][1][0]["code"], "not_found")


class Bodies(Case):
    def test_repeat_runs_x_fastest(self):
        c = self.admin()
        grid = {**BRICK, "position": [1, 0, 0], "repeat": {"count": [2, 2, 2], "step": [10, 20, 30]}}
        self.assertEqual(c.call("body.create", bodies=[grid, BRICK])["ids"], list(range(1, 10)))
        got = c.call("body.get", bodies=[8, 2, 3, 5])
        self.assertEqual((got["ids"], got["position"]), ([8, 2, 3, 5], [11, 20, 30, 11, 0, 0, 1, 20, 0, 1, 0, 30]))

    def test_set_keeps_omitted_keys_and_clear_restores_defaults(self):
        keys = {"name": "brick", "owner": "ann", "data": {"hp": [1, 2.5, "é", b"\0", None]}, "friction": 0.3,
                "lock": ["x", "ry"], "layer": 4, "mask": 6, "report_contacts": True, "max_force": 7}
        c = self.admin()
        c.call("body.create", bodies=[{**BRICK, **keys, "rotation": [0, 2, 0, 2]}])
        c.call("body.set", body="brick", restitution=1.0, layer=4.0, friction=None)
        info = c.call("body.info", body=1.0)
        self.assertEqual({key: info[key] for key in [*keys, "restitution"]}, {**keys, "restitution": 1})
        self.near(info["rotation"], [0, math.sqrt(0.5), 0, math.sqrt(0.5)])
        self.near(info["world_inertia"], [5, 0, 0, 0, 10, 0, 0, 0, 13])
        c.call("body.set", body=1, clear=[*keys, "mass"])
        info = c.call("body.info", body=1)
        self.assertEqual([info.get(key) for key in keys], [None, None, None, 0.6, [], 1, 2**32 - 1, False, 300000])
        c.refused("not_found", "body.info", body="brick")

    def test_set_changes_mass_and_shape(self):
        c = self.admin(SPACE, BRICK)
        c.call("body.set", body=1, density=10)
        self.near(c.call("body.info", body=1)["mass"], 60)
        c.call("body.set", body=1, shape=TETRAHEDRON, inertia=[2, 3, 4])
        info = c.call("body.info", body=1)
        self.near([info["mass"], *info["inertia"]], [10, 2, 0, 0, 0, 3, 0, 0, 0, 4])

    def test_what_info_gives_can_be_sent_back(self):
        sheet = {"type": "mesh", "vertices": CORNERS, "triangles": FACES[:3]}
        bodies = [BRICK, {"shape": TETRAHEDRON, "density": 7.3, "velocity": [1, 2, 3], "lock": ["ry"], "data": [1]},
                  {"shape": {"type": "capsule", "radius": 0.3, "height": 2}, "motion": "character"},
                  {"shape": {"type": "plane"}, "motion": "static"}, {"shape": sheet, "motion": "kinematic"},
                  {"shape": sphere(1e5), "motion": "static"}, {**BRICK, "motion": "static", "inertia": [2, 3, 4]}]
        c = self.admin(SPACE, *bodies)

        def keys_of(body):
            return {key: value for key, value in c.call("body.info", body=body).items()
                    if key not in ("id", "world_inertia", "grounded")}
        for body in range(1, len(bodies) + 1):
            keys = keys_of(body)
            copy, = c.call("body.create", bodies=[keys])["ids"]
            c.call("body.set", body=body, **keys)
            self.assertEqual([keys_of(copy), keys_of(body)], [keys, keys])
        self.near([keys_of(2)["density"], keys_of(2)["mass"], keys_of(7)["mass"]], [7.3, 7.3, 12])
        self.assertIn("7.3 kg, and mass is 7.31", c.refused("bad_request", "body.set", body=2, density=7.3, mass=7.31))

    def test_a_refusal_names_the_path_and_changes_nothing(self):
        c = self.admin(SPACE, {**BRICK, "name": "brick"})
        before = c.hash()
        repeat = {"count": [2, 1, 1], "step": [1e7, 0, 0]}
        for code, keys, words in [
            ("bad_request", {"shape": sphere(-1)}, "bodies[1].shape.radius: got -1; want a number from 0.001 to"),
            ("bad_request", {"shape": {"type": "sphere"}}, "bodies[1].shape.radius: missing"),
            ("bad_request", {"shape": {"type": "box", "radius": 1}}, "it has type, size"),
            ("bad_request", {"shape": {"type": "shpere"}}, '"sphere"?'),
            ("bad_request", {"shape": {"type": "mesh", "file": "cube.obj"}}, "bodies[1].shape.file"),
            ("bad_request", {"shape": {**TETRAHEDRON, "triangles": [0, 1, 9]}}, "bodies[1].shape.triangles"),
            ("bad_request", {"shape": {**TETRAHEDRON, "vertices": [math.nan] * 12}}, "bodies[1].shape.vertices[0]"),
            ("bad_request", {"shape": {"type": "plane"}}, "bodies[1]"),
            ("not_found", {"shape": "crate"}, 'bodies[1].shape: there is no shape "crate"'),
            ("bad_request", {"postion": [0, 0, 0]}, 'bodies[1].postion: unknown key; the nearest is "position"'),
            ("bad_request", {"position": [0, math.inf, 0]}, "got [0, inf, 0]"),
            ("bad_request", {"velocity": [9e3, 9e3, 0]}, "bodies[1].velocity"),
            ("bad_request", {"rotation": [0, 0, 0, 0]}, "bodies[1].rotation"),
            ("bad_request", {"density": 5}, "not both"),
            ("bad_request", {"inertia": [1, -1, 1]}, "bodies[1].inertia"),
            ("bad_request", {"layer": 1.5}, "an integer"),
            ("bad_request", {"sensor": 1}, "true or false"),
            ("bad_request", {"lock": ["w"]}, "bodies[1].lock[0]"),
            ("bad_request", {"name": "a\0b"}, "bodies[1].name"),
            ("bad_request", {"data": {1: 2}}, "bodies[1].data"),
            ("bad_request", {"position": [1, 0, 0], "repeat": repeat}, "the last copy"),
            ("limit", {"data": "x" * 1025}, "the limit is 1024"),
            ("limit", {"repeat": {"count": [10**7] * 3, "step": [0, 0, 0]}}, "bodies[1].repeat"),
            ("exists", {"name": "brick"}, "bodies[1].name"),
            ("exists", {"name": "new"}, "bodies[1].name"),
        ]:
            with self.subTest(keys=keys):
                bodies = [{**BRICK, "name": "new"}, {**BRICK, **keys}]
                self.assertIn(words, c.refused(code, "body.create", bodies=bodies))
        c.refused("not_found", "body.remove", bodies=[1, 99])
        c.refused("bad_request", "body.set", body=1, position=[0, 1, 0], friction=-1)
        c.refused("bad_request", "body.set", body=1, friction=1, clear=["friction"])
        c.refused("bad_request", "body.set", body=1, clear=["shape"])
        self.assertEqual(c.hash(), before)
        self.assertEqual(c.call("body.create", bodies=[BRICK])["ids"], [2])

    def test_the_limit_on_bodies_counts_the_whole_command(self):
        c = self.serve({"settings": SPACE, "bodies": [BRICK]}, "--max-bodies", 3).connect()
        c.refused("limit", "body.create", bodies=[BRICK] * 3)
        self.assertEqual(c.call("body.create", bodies=[BRICK] * 2)["ids"], [2, 3])

    def test_a_body_falls_when_its_support_goes(self):
        c = self.admin(STILL, GROUND, {"shape": box(1, 1, 1), "position": [0, 0.5, 0]})
        c.step(120)
        self.assertEqual(c.state(2)["asleep"], [True])
        c.call("body.remove", bodies=[1, 1])
        c.step(30)
        self.near(c.state(2)["velocity"][1], -4.905, 0.2)


class Pushes(Case):
    def test_a_force_at_a_point_also_turns(self):
        c = self.admin(SPACE, {**BRICK, "position": [5, 0, 0]})
        c.call("body.force", body=1, force=[0, 720, 0], point=[5.5, 0, 0])
        c.step(2)
        self.near(c.state(1)["velocity"] + c.state(1)["angular_velocity"], [0, 1, 0, 0, 0, 1.2], 0.01)
        c.refused("bad_request", "body.force", body=1, point=[0, 0, 0], local_point=[0, 0, 0])

    def test_an_impulse_waits_for_its_tick(self):
        c = self.admin(SPACE, BRICK)
        c.call("body.impulse", body=1, impulse=[12, 0, 0], at_tick=31)
        c.refused("bad_request", "body.impulse", body=1, impulse=[12, 0, 0], at_tick=200)
        c.step(60)
        self.near(c.state(1)["position"], [0.5, 0, 0])

    def test_a_kinematic_body_arrives_and_stops(self):
        c = self.admin(SPACE, {"shape": box(1, 1, 1), "motion": "kinematic"})
        c.call("body.move", body=1, position=[3, 0, 0], ticks=30)
        c.step(40)
        self.near(c.state(1)["position"] + c.state(1)["velocity"], [3, 0, 0, 0, 0, 0])

    def test_lasting_forces_end_when_their_connection_leaves_or_closes(self):
        scene = {"settings": SPACE, "bodies": [BRICK]}
        server = self.serve(scene)
        c, leaver, visitor = server.connect(), server.connect(), server.connect()
        c.call("world.create", name="away", **scene)
        visitor.call("world.join", name="away")
        leaver.call("body.force", body=1, force=[99, 0, 0], ticks=0, key="jet")
        leaver.call("body.force", body=1, force=[12, 0, 0], ticks=0, key="jet")
        visitor.call("body.force", world="main", body=1, force=[0, 12, 0], ticks=0, key="jet")
        c.step(60)
        leaver.call("world.join", name="away")
        c.step(60)
        self.near(c.state(1)["velocity"], [1, 2, 0], 1e-3)
        visitor.close()

        def has_stopped_gaining():
            before = c.state(1)["velocity"]
            c.step()
            return c.state(1)["velocity"] == before
        eventually(has_stopped_gaining)


if __name__ == "__main__":
    main()
