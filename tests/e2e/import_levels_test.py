"""`tumble import` of a designer's model, and `tumble-cli --scene`."""
import base64
import itertools
import json
import math
import random
import struct

from harness import SPACE, STILL, Case, main, sphere, tumble
from models_test import BINARY_STL
from relay import run_tool

CORNERS = list(itertools.product((-1, 1), repeat=3))
QUADS = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]  # -x, +x, -y, +y, -z, +z
WEDGE = [(0, 0, 0), (1, 0, 0), (0, 2, 0), (0, 0, 3)]
WEDGE_FACES = [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]


def sides(*quads):
    """Triangles of a cube from -1 to 1, as points."""
    return [CORNERS[quad[i]] for quad in quads for i in (0, 1, 2, 0, 2, 3)]


CUBE = sides(*QUADS)
TETRAHEDRON = [WEDGE[i] for face in WEDGE_FACES for i in face]


class Model:
    """A glTF document. Its mesh 0 is a cube and its mesh 1 a tetrahedron."""

    def __init__(self, *nodes, **more):
        self.buffer = b""
        children = {child for node in nodes for child in node.get("children", ())}
        self.root = {"asset": {"version": "2.0"}, "nodes": nodes, "meshes": [], "accessors": [], "bufferViews": [],
                     "scenes": [{"nodes": [i for i in range(len(nodes)) if i not in children]}], **more}
        self.add_mesh("Cube", CUBE)
        self.add_mesh("Wedge", TETRAHEDRON)

    def accessor(self, points):
        data = b"".join(struct.pack("<3f", *point) for point in points)
        self.root["bufferViews"].append({"buffer": 0, "byteOffset": len(self.buffer), "byteLength": len(data)})
        self.root["accessors"].append({"bufferView": len(self.root["accessors"]), "componentType": 5126,
                                       "count": len(points), "type": "VEC3"})
        self.buffer += data
        return len(self.root["accessors"]) - 1

    def add_mesh(self, name, *primitives):
        """Each primitive has the material of its number."""
        self.root["meshes"].append({"name": name, "primitives": [
            {"attributes": {"POSITION": self.accessor(points)}, "material": i} for i, points in enumerate(primitives)]})
        return self

    def gltf(self):
        uri = "data:application/octet-stream;base64," + base64.b64encode(self.buffer).decode()
        return json.dumps({**self.root, "buffers": [{"byteLength": len(self.buffer), "uri": uri}]}).encode()

    def glb(self):
        text = json.dumps({**self.root, "buffers": [{"byteLength": len(self.buffer)}]}).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(self.buffer), b"BIN")
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks) + len(self.buffer)) + chunks + self.buffer


def cube(name, keys=None, **more):
    return {"name": name, "mesh": 0, **({} if keys is None else {"extras": {"tumble": keys}}), **more}


def cross(a, b):
    return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]


def transform(node, point):
    point = [p * s for p, s in zip(point, node["scale"])]
    *axis, w = node["rotation"]
    twice = [2 * c for c in cross(axis, point)]
    return [p + w * t + c + move for p, t, c, move in zip(point, twice, cross(axis, twice), node["translation"])]


class ImportCase(Case):
    def run_import(self, content, *flags, name="level.gltf"):
        path = self.scratch() / name
        path.write_bytes(content.gltf() if isinstance(content, Model) else content)
        return tumble("import", path, *flags)

    def imported(self, content, *flags, **options):
        done = self.run_import(content, *flags, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.notes, self.scene = done.stderr, json.loads(done.stdout)
        return {body.get("name"): body for body in self.scene["bodies"]}

    def load(self, settings=None):
        return self.serve({**self.scene, "settings": settings or SPACE}).connect()

    @staticmethod
    def cast(client, origin, direction):
        return client.call("query.ray", rays=[{"origin": origin, "direction": direction}])["hits"][0]


class Geometry(ImportCase):
    def test_bodies_are_where_nested_mirrored_and_sheared_nodes_put_them(self):
        rng = random.Random(16)
        nodes, chains = [], []
        for i in range(60):
            chain = []
            for depth in range(1 + i % 3):
                turn = [rng.gauss(0, 1) for _ in range(4)]
                size = [rng.uniform(0.5, 2) for _ in range(3)] if i % 2 or depth == i % 3 else [1.5] * 3
                chain.append({"rotation": [q / math.hypot(*turn) for q in turn],
                              "scale": [s * rng.choice((1, 1, -1)) for s in size],
                              "translation": [rng.uniform(-2, 2) + 100 * i * (depth == 0), 1, -2]})
            for node in chain[:-1]:
                nodes.append({**node, "children": [len(nodes) + 1]})
            motion = ("static", "static", "dynamic", "kinematic", "static")[i % 5]
            nodes.append({**chain[-1], "name": f"n{i}", "mesh": 1, "extras": {"tumble": {"motion": motion}}})
            chains.append(chain)
        bodies = self.imported(Model(*nodes))
        client = self.load()
        for i, chain in enumerate(chains):
            points = WEDGE
            for node in reversed(chain):
                points = [transform(node, point) for point in points]
            if i % 2 == 0:  # no parent stretches it
                self.assertEqual(bodies[f"n{i}"]["shape"], bodies["n0"]["shape"])
            center = [sum(axis) / 4 for axis in zip(*points)]
            for face in WEDGE_FACES:
                target = [sum(points[k][axis] * share for k, share in zip(face, (0.6, 0.3, 0.1))) for axis in range(3)]
                inward = [c - t for c, t in zip(center, target)]
                self.near(self.cast(client, [t - d for t, d in zip(target, inward)], inward)["point"], target, 2e-4)

    def test_a_scaled_crate_has_its_mass_and_lands_on_a_flattened_floor(self):
        bodies = self.imported(Model(cube("floor", scale=[20, 0, 20], translation=[0, 1, 0]),
                                     cube("crate", {"motion": "dynamic"}, scale=[0.5, -0.25, 1], translation=[0, 2, 0]),
                                     cube("hidden", scale=[0, 0, 0]), cube("wire", scale=[0, 1, 0])).glb(),
                               name="LEVEL.GLB")
        self.assertEqual((list(bodies), bodies["crate"]["scale"]), (["floor", "crate"], [0.5, -0.25, 1]))
        self.assertIn('left out, as under 1 mm across: "hidden"', self.notes)
        self.assertIn('left out, as only points or lines: "wire"', self.notes)
        client = self.load(STILL)
        client.step(120)
        self.near(client.call("body.info", body="crate")["mass"], 1000, 0.01)
        self.near(client.state("crate")["position"], [0, 1.25, 0], 0.005)

    def test_instances_share_a_shape(self):
        model = Model(cube("tree", translation=[0, 5, 0]))
        places = model.accessor([(10 * i, 0, 0) for i in range(3)])
        model.root["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": places}}}
        self.assertEqual({name: (body["shape"], body["position"]) for name, body in self.imported(model).items()},
                         {"tree": ("Cube", [0, 5, 0]), "tree_2": ("Cube", [10, 5, 0]), "tree_3": ("Cube", [20, 5, 0])})

    def test_an_obj_in_millimetres_with_z_up_has_a_body_for_each_object(self):
        text = "".join(f"{heading}\r\n" + "".join(f"v {1000 * x + left} {1000 * y} {1000 * z}\r\n" for x, y, z in WEDGE)
                       + "".join("f %d %d %d\r\n" % tuple(i - 4 for i in face) for face in WEDGE_FACES)
                       for heading, left in (("o Left ramp\r\ng a", 0), ("o Rampe \xe0 droite\r\ng b", 9000)))
        bodies = self.imported(text.encode("latin-1"), "--scale", "0.001", "--z-up", name="level.obj")
        self.assertEqual(list(bodies), ["Left ramp", "Rampe _ droite"])
        hit = self.cast(self.load(), [9.25, 9, -0.5], [0, -1, 0])
        self.near([hit["body"], *hit["point"]], [2, 9.25, 1.5, -0.5])

    def test_materials_come_from_primitives(self):
        materials = [{"name": "Stone"}, {"name": "Ice", "extras": {"tumble.friction": "0.02"}}]
        model = Model({"mesh": 2}, cube("plain", translation=[9, 0, 0]), materials=materials)
        self.imported(model.add_mesh("Rink", sides(*QUADS[:3], *QUADS[4:]), sides(QUADS[3])))
        self.assertEqual(self.scene["shapes"]["Rink"]["materials"],
                         [{"name": "Stone"}, {"name": "Ice", "friction": 0.02}])
        self.assertNotIn("materials", self.scene["shapes"]["Cube"])
        client = self.load()
        self.assertEqual([self.cast(client, [0.1, y, 0.3], [0, -y, 0])["material"] for y in (5, -5)], ["Ice", "Stone"])


class Names(ImportCase):
    def test_every_body_gets_a_name_of_its_own(self):
        long = "壁" * 50
        names = ["wall", "wall", "wall_2", "", long, long, "Tür 😀", "a\"b\n", "#1"]
        model = Model(*map(cube, names), {"mesh": 2}, cube("door", {"name": "Tür 😀"})).add_mesh(None, CUBE)
        model.root["meshes"][0]["name"] = "#cube"
        self.assertEqual(list(self.imported(model)), ["wall", "wall_3", "wall_2", "#cube", long[:42], long[:42] + "_2",
                                                      "Tür 😀_2", "a\"b\n", "#1", "node9", "Tür 😀"])
        self.assertIn('renamed, since a name is unique and at most 128 bytes: ', self.notes)
        self.assertEqual(self.load().call("body.info", body="wall_3")["id"], 2)

    def test_a_model_of_one_nameless_node_is_named_after_its_file(self):
        self.assertEqual(list(self.imported(BINARY_STL, name="ramp.v2.STL")), ["ramp.v2"])


class Extras(ImportCase):
    def test_the_forms_that_editors_write(self):
        want = {"motion": "dynamic", "friction": 0.1, "report_contacts": True, "sensor": False, "lock": ["rx"],
                "layer": 4, "data": {"hp": 3, "note": "1"}}
        loose = {**want, "motion": "Dynamic", "friction": "0.1", "report_contacts": 1, "sensor": "False",
                 "lock": '["rx"]'}
        dotted = {f"tumble.{key}": value for key, value in loose.items() if key != "data"}
        forms = [{"tumble": want}, {"tumble": json.dumps(want)}, json.dumps({"tumble": want}), {"tumble": loose},
                 {**dotted, "tumble.data.hp": 3, "tumble.data.note": "1", "other": 1}]
        bodies = self.imported(Model(*(cube(str(i), extras=form) for i, form in enumerate(forms))))
        self.assertEqual([json.dumps(body, sort_keys=True) for body in bodies.values()],
                         [json.dumps({"name": str(i), "shape": "Cube", **want}, sort_keys=True) for i in range(5)])

    def test_a_node_overrides_its_mesh_and_the_scene_gives_settings(self):
        model = Model(cube("a"), cube("b", {"friction": 0.9}))
        model.root["meshes"][0]["extras"] = {"tumble": {"friction": 0.2, "restitution": 0.5}}
        model.root["scenes"][0]["extras"] = {"tumble.tick_rate": 120, "tumble.sleep": 0}
        self.assertEqual([(body["friction"], body["restitution"]) for body in self.imported(model).values()],
                         [(0.2, 0.5), (0.9, 0.5)])
        self.assertEqual(self.scene["settings"], {"tick_rate": 120, "sleep": False})

    def test_empty_nodes(self):
        bodies = self.imported(Model(
            {"name": "Spawn.001", "translation": [1, 2, 3]}, {"name": "spawner"}, {"name": "Camera"},
            cube("marker", {"spawn_point": 1}, translation=[4, 5, 6]),
            {"name": "bush", "children": [5], "extras": {"tumble.ignore": True}}, cube("leaves"),
            {"name": "dumbbell", "children": [7, 8], "translation": [0, 9, 0], "extras": {"tumble.motion": "dynamic"}},
            cube("left", translation=[-2, 0, 0]), cube("right", translation=[5, 0, 0], scale=[-1, 1, 1]),
            {"name": "goal", "scale": [2, 2, 2], "extras": {"tumble": {"shape": sphere(1), "sensor": 1}}}))
        self.assertEqual(self.scene["settings"], {"spawn_points": [[1, 2, 3], [4, 5, 6]]})
        self.assertEqual((list(bodies), bodies["goal"]["scale"]), (["dumbbell", "goal"], 2))
        info = self.load().call("body.info", body="dumbbell")
        self.near([info["mass"], *info["center_of_mass"], *info["position"]], [16000, 1.5, 0, 0, 0, 9, 0])

    def test_a_sensor_has_an_inside_and_a_mesh_can_be_fitted(self):
        bodies = self.imported(Model(cube("zone", {"sensor": True}, scale=[5, 5, 5]),
                                     cube("line", {"sensor": True}, scale=[1, 1, 1e-4], translation=[99, 0, 0]),
                                     cube("ball", {"shape": "sphere", "motion": "dynamic"}, scale=[0.5] * 3),
                                     {**cube("crate", {"shape": "box"}, scale=[2, 1, -1]), "mesh": 1}))
        self.assertEqual([self.scene["shapes"][bodies[name]["shape"]]["type"] for name in ("zone", "line")],
                         ["hull", "mesh"])
        self.near(bodies["ball"]["shape"]["radius"], math.sqrt(0.75))
        self.assertEqual(bodies["crate"]["shape"]["parts"],
                         [{"shape": {"type": "box", "size": [2, 2, 3]}, "position": [1, 1, -1.5]}])
        self.assertIn("sensor_enter", [event["type"] for event in self.load().step()])

    def test_water_a_lift_and_a_mirrored_conveyor_work(self):
        keys = [{"time": 0, "position": [20, 0, 0]}, {"time": 2, "position": [20, 4, 0]}]
        self.imported(Model(cube("pool", extras={"tumble.fluid.density": 1000}, scale=[5, 5, 5],
                                 translation=[0, -5, 0]),
                            cube("raft", {"motion": "dynamic", "density": 250}, scale=[1, 0.2, 1]),
                            cube("lift", extras={"tumble.path": json.dumps({"keys": keys})}, translation=[20, 0, 0]),
                            cube("belt", {"surface_velocity": [1, 0, 0]}, scale=[-20, 1, 2], translation=[0, 0, 20]),
                            cube("parcel", {"motion": "dynamic"}, translation=[0, 2, 20])))
        client = self.load(STILL)
        client.step(60)
        self.near(client.state("lift")["position"], [20, 2, 0], 0.001)
        client.step(840)
        self.near(client.state("raft")["position"][1], 0.1, 0.01)
        self.near(client.state("parcel")["velocity"], [-1, 0, 0], 0.01)

    def test_a_mistake_names_the_node_and_the_key(self):
        flat = {"scale": [1, 0, 1]}
        for node, words in [
            (cube("crate", {"fricton": 1}),
             'node "crate": extras.tumble.fricton: unknown key; the nearest is "friction"'),
            (cube("crate", {"friction": "high"}), 'node "crate": extras.tumble.friction: got "high"; want a number'),
            (cube("", {"sensor": 2}), "nodes[1]: extras.tumble.sensor: got 2"),
            (cube("crate", "{'mass': 1}"), 'node "crate": extras.tumble: its text is not JSON'),
            (cube("crate", 5), 'node "crate": extras.tumble: want an object'),
            (cube("crate", {"shape": "cone"}), 'extras.tumble.shape: got "cone"; want "mesh", "hull"'),
            (cube("crate", {"lock": ["q"]}), 'node "crate": extras.tumble.lock[0]: got "q"'),
            (cube("sheet", {"motion": "dynamic"}, **flat), 'node "sheet": extras.tumble.shape: '),
            (cube("far", translation=[1e9, 0, 0]), 'node "far": position'),
            ({"name": "zone", "extras": {"tumble.sensor": 1}}, 'node "zone": extras.tumble.shape: missing'),
        ]:
            with self.subTest(words=words):
                done = self.run_import(Model(cube("floor"), node))
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertIn(words, done.stderr)


class Sending(Case):
    def test_a_scene_is_sent_with_its_models(self):
        folder = self.scratch()
        (folder / "models").mkdir()
        (folder / "models/wedge.glb").write_bytes(Model({"mesh": 1}).glb())
        side = range(40)
        (folder / "models/land.obj").write_text(
            "".join(f"v {x / 3 - 6} {math.sin(x + z) / 20} {z / 3 - 6}\n" for z in side for x in side)
            + "".join("f %d %d %d %d\n" % tuple(40 * z + x + k for k in (1, 41, 42, 2)) for z in side[:-1]
                      for x in side[:-1]))
        model = {"type": "mesh", "file": "models/wedge.glb", "scale": 0.5}
        scene = {"settings": {**STILL, "tick_rate": 50},
                 "shapes": {"data": {"type": "mesh", "file": "models/land.obj"}},
                 "bodies": [{"shape": "data", "motion": "static", "data": model},
                            {"shape": {"type": "compound", "parts": [{"shape": model}]}, "position": [0, 1, 0]},
                            {"shape": {**model, "type": "hull"}, "position": [2, 1, 0]}]}
        path = folder / "yard.json"
        path.write_text(json.dumps(scene), encoding="utf-8-sig")
        server = self.serve(path)
        send = ["tumble-cli", "--connect", f"127.0.0.1:{server.port}", "world.create", "--scene", path, "--name",
                "yard"]
        done = run_tool(*send, '{"settings": {"substeps": 4}}')
        self.assertEqual(done.returncode, 0, done.stderr)

        client = server.connect()
        for world in ("main", "yard"):
            client.call("world.step", world=world, ticks=60)
        self.assertEqual(client.hash(world="yard"), client.hash())
        self.assertEqual(client.call("body.info", world="yard", body=1)["data"], model)

        (folder / "models/wedge.glb").unlink()
        done = run_tool(*send)
        self.assertEqual(done.returncode, 2)
        self.assertIn('yard.json: file "models/wedge.glb": No such file', done.stderr)


if __name__ == "__main__":
    main()
