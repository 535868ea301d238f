"""`tumble import` of URDF, against closed forms; Collada; and the example of an arm that picks up a box."""
import json
import math
import os
import re
import subprocess
import sys

from harness import PATIENCE, ROOT, STILL, Case, main, tumble
from models_test import BINARY_STL, CENTER, FACES, OBJ, POINTS, SAMPLES, ModelCase

GRAVITY, TICK_RATE = 9.81, 240
BOX = '<box size="0.2 0.2 0.2"/>'


def link(name, mass=None, shape=None, at="0 0 0", moments=(0.1, 0.1, 0.1), rpy="0 0 0"):
    inertial = (f'<inertial><origin xyz="{at}" rpy="{rpy}"/><mass value="{mass}"/>'
                '<inertia ixx="%s" iyy="%s" izz="%s" ixy="0" ixz="0" iyz="0"/></inertial>' % moments)
    collision = f'<collision><origin xyz="{at}" rpy="{rpy}"/><geometry>{shape}</geometry></collision>'
    return f'<link name="{name}">{"" if mass is None else inertial}{collision if shape else ""}</link>'


def joint(name, kind, parent, child, more="", at="0 0 0", axis="0 1 0", rpy="0 0 0"):
    return (f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
            f'<origin xyz="{at}" rpy="{rpy}"/><axis xyz="{axis}"/>{more}</joint>')


def limit(lower, upper, effort=0):
    return f'<limit lower="{lower}" upper="{upper}" effort="{effort}" velocity="1"/>'


def robot(*parts):
    """The first part is on line 3."""
    return "\n".join(['<?xml version="1.0"?>', '<robot name="r">', *parts, "</robot>\n"])


def collada(primitive=None, asset="", node='<node><instance_geometry url="#g"/></node>', library=""):
    primitive = primitive or "<triangles>%%s<p>%s</p></triangles>" % " ".join(f"9 {i}" for face in FACES for i in face)
    inputs = '<input semantic="NORMAL" offset="0"/><input semantic="VERTEX" source="#v" offset="1"/>'
    return (f'<COLLADA><asset>{asset}</asset><library_geometries><geometry id="g"><mesh>\n'
            f'<source id="p"><float_array>{" ".join(str(x) for point in POINTS for x in point)}</float_array>'
            '<technique_common><accessor count="4" stride="3"/></technique_common></source>'
            f'<vertices id="v"><input semantic="POSITION" source="#p"/></vertices>\n{primitive % inputs}\n'
            f'</mesh></geometry></library_geometries><library_nodes>{library}</library_nodes>'
            f'<library_visual_scenes><visual_scene id="s">{node}</visual_scene></library_visual_scenes>'
            '<scene><instance_visual_scene url="#s"/></scene></COLLADA>')


class RobotCase(Case):
    def run_import(self, text, *flags, files=(), name="arm/urdf/arm.urdf", **options):
        self.folder = self.scratch()
        for path, content in {name: text, **dict(files)}.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tumble("import", name, *flags, cwd=self.folder, **options)

    def imported(self, text, *flags, **options):
        done = self.run_import(text, *flags, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.notes, self.scene = done.stderr, json.loads(done.stdout)
        return {body["name"]: body for body in self.scene["bodies"]}

    def load(self, text, *flags, gravity=(0, -GRAVITY, 0), **options):
        self.bodies = self.imported(text, *flags, **options)
        settings = {**STILL, "sleep": False, "tick_rate": TICK_RATE, "gravity": gravity}
        return self.serve({**self.scene, "settings": settings}).connect()

    @staticmethod
    def read(client, column, *joints):
        return client.call("joint.get", joints=joints)[column]


class Dynamics(RobotCase):
    def assert_period(self, client, name, moment, torque):
        """Five quarters of a period after it is let go, a pendulum passes the bottom."""
        angle, frequency = 0.02, math.sqrt(torque / moment)
        ticks = round(TICK_RATE * math.pi / 2 / frequency)
        client.call("joint.place", joints=[name], value=[angle])
        client.step(5 * ticks)
        self.near(self.read(client, "value", name)[0] / angle, math.cos(frequency * 5 * ticks / TICK_RATE), 0.025)

    def test_an_inertia_is_turned_by_its_frame(self):
        # Yaw and then roll, about fixed axes, would put another moment about Y.
        roll, yaw, moments = 0.5, 1.0, (0.2, 0.9, 1.0)
        about_y = (moments[0] * math.sin(yaw) ** 2
                   + (moments[1] * math.cos(roll) ** 2 + moments[2] * math.sin(roll) ** 2) * math.cos(yaw) ** 2)
        client = self.load(robot(link("base"), link("bob", 2, None, "0 0 -0.5", moments, f"{roll} 0 {yaw}"),
                                 joint("j", "continuous", "base", "bob", at="0 0 2")), "--fixed-base")
        self.near(self.bodies["bob"]["position"], [0, 2, 0])
        self.assert_period(client, "j", about_y + 2 * 0.5 ** 2, 2 * GRAVITY * 0.5)

    def test_fixed_joints_and_links_with_no_mass(self):
        text = robot(link("world"), link("gimbal"), link("hub"), link("rod", 1, BOX, "0 0 -0.2"),
                     link("flange", 0, BOX),
                     link("weight", 3, BOX), link("tool"),
                     joint("sideways", "continuous", "world", "gimbal", axis="1 0 0"),
                     joint("j", "continuous", "gimbal", "hub"), joint("a", "fixed", "hub", "rod", at="0 0 -0.1"),
                     joint("b", "fixed", "rod", "flange", at="0 0 -0.3", rpy=f"{math.pi / 2} 0 0"),
                     joint("c", "fixed", "flange", "weight", at="0 -0.1 0"),
                     joint("d", "fixed", "weight", "tool", at="0 -1 0"))
        for flags, names in [((), "world gimbal rod weight"),
                             (["--keep-frames"], "world gimbal hub rod flange weight tool")]:
            for swung in ("j", "sideways"):
                client = self.load(text, *flags)
                self.assertEqual(list(self.bodies), names.split())
                self.assert_period(client, swung, 0.2 + 0.3 ** 2 + 3 * 0.5 ** 2, GRAVITY * (0.3 + 3 * 0.5))
        self.near(client.state("tool")["position"], [0, -1.5, 0], 0.002)

    def test_damping_friction_limits_and_effort(self):
        def slider(name, more, x):
            return link(name, 2) + joint(name, "prismatic", "base", name, more, f"{x} 0 0", "0 0 2")
        client = self.load(robot(link("base"), slider("damped", limit(-9, 9, 10) + '<dynamics damping="40"/>', 1),
                                 slider("rough", limit(-9, 9) + '<dynamics friction="15"/>', 2),
                                 slider("stopped", limit(-0.25, 1), 3), slider("weak", limit(-9, 9, 12), 4)),
                           "--fixed-base")
        client.call("joint.set", joint="weak", spring={"stiffness": 1e6})
        client.step(TICK_RATE)
        self.near(self.read(client, "speed", "damped", "rough", "stopped", "weak"),
                  [-2 * GRAVITY / 40, 7.5 - GRAVITY, 0, 6 - GRAVITY], 0.02)
        self.near(client.state("stopped")["position"], [3, -0.25, 0], 0.001)

    def test_a_joint_starts_within_its_limits_and_mimics_follow(self):
        def lever(name, more):
            return link(name, 1, None, "1 0 0") + joint(name, "revolute", "base", name, more, axis="0 0 1")
        client = self.load(robot(link("base"), lever("c", limit(0, 1) + '<mimic joint="b"/>'),
                                 lever("a", limit(0.5, 2)),
                                 lever("b", limit(-9, 9) + '<mimic joint="a" multiplier="-2" offset="0.25"/>')),
                           "--fixed-base")
        self.assertIn('would stop the joint that it mimics: "c"', self.notes)
        client.step(10)
        self.near(self.read(client, "value", "a", "b", "c") + self.read(client, "speed", "a"), [0.5, -0.75, -0.75, 0],
                  0.001)
        self.near(self.bodies["a"]["rotation"][1] / self.bodies["a"]["rotation"][3], math.tan(0.25))
        client.call("joint.set", joint="a", motor={"speed": 1})
        client.step(TICK_RATE)
        self.near(self.read(client, "value", "a", "b", "c"), [1.5, -2.75, -2.75], 0.01)

    def test_a_robot_as_a_prefab_keeps_its_coordinates(self):
        self.imported(robot(link("base", 1), link("a", 1), link("b", 1),
                            joint("turn", "revolute", "base", "a", limit(-9, -7)),
                            joint("slide", "prismatic", "a", "b", limit(0.5, 2))))
        client = self.serve({"settings": STILL, "shapes": self.scene["shapes"],
                             "prefabs": {"r": {key: self.scene[key] for key in ("bodies", "joints")}}}).connect()
        client.call("prefab.spawn", prefab="r", name="r", position=[1, 2, 3], rotation=[1, 2, 3, 4])
        client.step(2)
        self.near(self.read(client, "value", "r.turn", "r.slide"), [-7, 0.5])
        self.near(self.read(client, "speed", "r.turn", "r.slide"), [0, 0], 0.001)
        self.assertIn("start_value: only a hinge",
                      client.refused("bad_request", "joint.create",
                                     joints=[{"type": "fixed", "a": 1, "start_value": 1}]))

    def test_planar_and_floating_joints(self):
        client = self.load(robot(link("world"), link("puck", 1, BOX), link("ball", 1, BOX),
                                 joint("table", "planar", "world", "puck", axis="0 0 1"),
                                 joint("free", "floating", "world", "ball", at="0 5 0")), gravity=[1, -2, 3])
        client.step(TICK_RATE)
        self.near(client.state("puck")["velocity"] + client.state("ball")["velocity"], [1, 0, 3, 1, -2, 3], 0.002)
        self.near(self.read(client, "speed", "table_x", "table_y", "table"), [1, -3, 0], 0.002)

    def test_links_that_overlap_stay_still_and_others_collide(self):
        text = robot(link("base", 1, BOX), link("cover", 1, BOX), link("cross"), link("arm", 1, BOX),
                     link("hand", 1, BOX),
                     link("plunger", 1, BOX), joint("cover", "fixed", "base", "cover", at="0.05 0 0"),
                     joint("u1", "continuous", "cover", "cross"),
                     joint("u2", "continuous", "cross", "arm", at="0 0 0.1"),
                     joint("wrist", "continuous", "arm", "hand", at="0.03 0 0.05"),
                     joint("plunger", "prismatic", "hand", "plunger", limit(-2, 0), "0 1 0"))
        for flags, stop in [((), -0.8), (["--no-self-collision"], -1.5)]:
            client = self.load(text, *flags, gravity=[0, 0, 0])
            client.step(20)
            for name in self.bodies:
                self.near(client.state(name)["position"], self.bodies[name].get("position", [0, 0, 0]))
            for name in ("u1", "u2", "wrist"):
                client.call("joint.set", joint=name, motor={"speed": 0})
            client.call("joint.set", joint="plunger", motor={"speed": -1, "max_force": 20})
            client.step(TICK_RATE * 3 // 2)
            self.near(self.read(client, "value", "plunger"), stop, 0.04)

    def test_two_robots_of_overlapping_parts_collide(self):
        self.imported(robot(link("hull", 1, BOX), link("a", 1, BOX), link("b", 1, BOX),
                            joint("a", "fixed", "hull", "a", at="0 0.01 0"), joint("b", "fixed", "hull", "b")))
        client = self.serve({"settings": {**STILL, "gravity": [0, 0, 0]}, "shapes": self.scene["shapes"],
                             "prefabs": {"r": {key: self.scene[key] for key in ("bodies", "joints")}}}).connect()
        for name, x in (("left", -1), ("right", 1)):
            client.call("prefab.spawn", prefab="r", name=name, position=[x, 0, 0], velocity=[-x, 0, 0])
        client.step(120)
        self.near(client.state("left")["position"], [-0.1, 0, 0], 0.03)
        self.assertTrue(all(body.get("layer", 1) & body.get("mask", -1) for body in self.scene["bodies"]))

    def test_the_example_arm_puts_the_box_on_the_shelf(self):
        self.imported((ROOT / "docs/examples/arm.urdf").read_bytes(), "--fixed-base")
        (self.folder / "arm.json").write_text(json.dumps(self.scene))
        done = subprocess.run([sys.executable, "-B", ROOT / "clients/python/examples/pick_and_place.py",
                               self.folder / "arm.json",
                               "--connect", f"127.0.0.1:{self.serve().port}"], capture_output=True, text=True,
                              check=False,
                              timeout=4 * PATIENCE, env={**os.environ, "PYTHONPATH": str(ROOT / "clients/python")})
        self.assertEqual(done.returncode, 0, done.stderr)
        self.near([float(number) for number in re.findall(r"-?\d\.\d+", done.stdout)], [0, 0.17, -0.45], 0.005)


class Shapes(RobotCase):
    def test_primitives_lie_along_z(self):
        client = self.load(robot(link("base", 1, '<cylinder radius="0.1" length="2"/>'),
                                 link("tip", None, '<capsule radius="0.1" length="1"/>'),
                                 joint("j", "fixed", "base", "tip", at="0 3 0", rpy=f"0 {math.pi / 2} 0")))
        rays = [{"origin": [0, 9, 0], "direction": [0, -1, 0]}, {"origin": [9, 0, -3], "direction": [-1, 0, 0]}]
        hits = client.call("query.ray", rays=rays)["hits"]
        self.near(hits[0]["point"] + hits[1]["point"], [0, 1, 0, 0.6, 0, -3])

    def test_meshes_are_found_scaled_and_weighed(self):
        files = {"arm/meshes/t.STL": BINARY_STL, "other/t.obj": OBJ, "far/away/t.obj": OBJ,
                 "ros/share/tools/t.obj": OBJ,
                 "arm/meshes/t.dae": collada(asset='<unit meter="0.5"/><up_axis>Z_UP</up_axis>')}
        urls = {"package://arm/meshes/t.STL": 0.1, "package://renamed/meshes/t.STL": 0.1, "package://other/t.obj": 0.1,
                "package://given/t.obj": 0.1, "package://tools/t.obj": 0.1, "..\\meshes\\t.STL": 0.1,
                "file://../meshes/t.dae": 0.2}
        parts = [link(i, None, f'<mesh filename="{url}" scale="{-scale} {scale} {scale}"/>')
                 + joint(i, "floating", "world", i)
                 for i, (url, scale) in enumerate(urls.items())]
        client = self.load(robot(link("world"), *parts), "--package", "given=far/away", files=files,
                           env={**os.environ, "AMENT_PREFIX_PATH": "/nonexistent:ros"})
        for i in range(len(urls)):
            info = client.call("body.info", body=str(i))
            self.near([info["mass"], *info["center_of_mass"]], [1, -CENTER[0] / 10, CENTER[1] / 10, CENTER[2] / 10])

    def test_it_says_what_it_ignored_or_made_up(self):
        sheet = {"arm/urdf/sheet.obj": "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"}
        self.imported(robot('<link name="a"><visual/><inertial><origin xzy="1 0 0"/>'
                            '<mass value="1"/></inertial></link>',
                            link("b", 1, '<mesh filename="sheet.obj"/>', moments=(1, 1, 0)), "<gazebo><x/></gazebo>",
                            joint("j", "revolute", "a", "b", limit(0, -1) + "<safety_controller/>")), files=sheet)
        for words in ['ignored: "link/visual", "origin/@xzy", "robot/gazebo", "joint/safety_controller"',
                      '"limit/@velocity"',
                      'no <collision>: "a"', 'zero or impossible: "a"\n', 'missing or reversed: "j"',
                      'as a box, since it is flat']:
            self.assertIn(words, self.notes)


class Files(RobotCase):
    TEXT = robot(link("base", 1, BOX), link("épaule", 1, BOX), joint("j", "revolute", "base", "épaule", limit(-1, 1)))

    def test_as_people_save_it(self):
        want = self.run_import(self.TEXT).stdout
        self.assertIn("épaule", want)
        for name, content in [("R.URDF", "\ufeff" + self.TEXT.replace("\n", "\r\n")),
                              ("r.xml", "\n  " + self.TEXT + "\0"),
                              ("r.urdf", self.TEXT.encode("utf-16")),
                              ("r.urdf", self.TEXT.replace("?>", ' encoding="ISO-8859-1"?>').encode("latin-1"))]:
            self.assertEqual(self.run_import(content, name=name).stdout, want)

    def test_a_mistake_gets_the_line_and_the_cause(self):
        good, a, b = self.TEXT, link("a", 1), link("b", 1)
        for text, words in [
            ("\n" + good.replace("</link>", "", 1),
             "line 7, column 3: bad XML: mismatched tag: <link> from line 4 is not closed"),
            (good[:good.index("</joint>")], "bad XML: cut short: <joint> from line 5"),
            (good.encode("latin-1"), "line 4, column 13: bad XML: not well-formed (invalid token); save it as UTF-8"),
            ("", "line 1, column 1: bad XML: no element found"),
            ("<a>" * 999, "nested past the limit"),
            ("<sdf/>", "this is SDF, but not URDF"),
            (robot(a, '<xacro:include filename="x"/>'), "line 4: <xacro:include>: this is xacro"),
            (robot(link("a", "${m}")), "line 3: <mass>: value: this is xacro"),
            (robot(link("a", "1,5")), 'line 3: <mass>: value: got "1,5"; want a number, and no commas'),
            (robot(link("a", -1)), "value: got -1; want 0 or more"),
            (robot(link("a", 1e20)), 'line 3: link "a": mass: '),
            (robot(link("a", 1, at="1 2")), 'xyz: got "1 2"; want 3 numbers'),
            (robot(a, a), 'line 4: <link>: an earlier one has the name "a"'),
            (robot(a, b), 'line 4: no joint has the link "b" as its child'),
            (robot(a, joint("j", "fixed", "a", "c")), 'line 4: <child>: there is no link "c"'),
            (robot(a, b, joint("j", "hinge", "a", "b")), 'line 5: <joint>: type: got "hinge"'),
            (robot(a, b, joint("j", "continuous", "a", "b", axis="0 0 0")), "line 5: <axis>: xyz has no direction"),
            (robot(a, b, joint("j", "fixed", "a", "b"), joint("k", "fixed", "b", "a")), "is its own ancestor"),
            (robot(a, b, joint("j", "fixed", "a", "b"), joint("k", "fixed", "a", "b")),
             'already the child of the joint "j"'),
            (robot(a, b, joint("j", "continuous", "a", "b", '<mimic joint="j"/>')),
             'line 5: joint "j": it mimics itself'),
            (robot(link("a", 1, '<mesh filename="package://p/m.stl"/>')),
             "line 3: <mesh>: package://p/m.stl: not found; say "
             "where its package is with --package p=DIR"),
        ]:
            with self.subTest(words=words):
                done = self.run_import(text)
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertIn(words, done.stderr)


class Collada(ModelCase):
    def test_every_primitive(self):
        def lists(*faces):
            return "".join("<p>%s</p>" % " ".join(f"0 {i}" for i in face) for face in faces)
        self.assert_all_tetrahedra("t.dae", {
            "triangles": collada(), "UTF-16": collada().encode("utf-16"),
            "polylist": collada(f"<polylist>%s<vcount>3 3 3 3</vcount>{lists(sum(FACES, ()))}</polylist>"),
            "polygons": collada(f"<polygons>%s{lists(*FACES)}</polygons>"),
            "strips": collada(f"<tristrips>%s{lists((0, 2, 1, 3, 0, 2))}</tristrips>"),
            "fans": collada(f"<trifans>%s{lists((0, 2, 1, 3, 2), FACES[3])}</trifans>")})

    def test_units_axes_and_nodes(self):
        node = '<node><translate>10 0 0</translate><rotate>0 0 2 90</rotate><instance_node url="#n"/></node>'
        library = ('<node id="n"><matrix>1 0 0 0 0 1 0 0 0 0 1 4 0 0 0 1</matrix><scale>-2 1 1</scale>'
                   '<instance_geometry url="#g"/></node>')
        got = self.measure(self.file("t.DAE",
                                     collada(None, '<unit meter="0.5"/><up_axis>Z_UP</up_axis>', node, library)))
        self.near([got["volume"], *got["center_of_mass"]], [0.25, 9.5 / 2, 4.75 / 2, 0.5 / 2])

    def test_one_model_weighs_the_same_in_polygons_and_in_triangles(self):
        first, second = (self.measure(SAMPLES / "Collada" / name)["volume"]
                         for name in ("duck.dae", "duck_triangulate.dae"))
        self.assertGreater(first, 1)
        self.near(second, first, 0.01 * first)

    def test_a_refusal_names_the_cause(self):
        self.assert_all_refused("t.dae", [
            ("line 3: <p>: the index 7 is out of range", collada().replace("9 3", "9 7")),
            ("line 2: <source>: its 12 numbers don't make 5", collada().replace('count="4"', 'count="5"')),
            ('this file has no <geometry> "#h"', collada().replace('url="#g"', 'url="#h"')),
            ("it holds itself", collada(node='<node id="n"><instance_node url="#n"/></node>')),
            ("cut short", collada()[:-10]),
            ("not Collada: its root is <robot>", robot())])


if __name__ == "__main__":
    main()
