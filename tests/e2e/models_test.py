"""Mesh files, `tumble measure`, and the examples that use models."""
import base64
import json
import math
import pathlib
import struct

from harness import ROOT, Case, main, tumble

EXAMPLES = ROOT / "docs/examples"
SAMPLES = pathlib.Path("/usr/share/assimp/models")

# A tetrahedron of volume 1.
POINTS = [(0, 0, 0), (1, 0, 0), (0, 2, 0), (0, 0, 3)]
FACES = [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]
CENTER = [0.25, 0.5, 0.75]
INERTIA = [487.5, 25, 37.5, 25, 375, 75, 37.5, 75, 187.5]

VERTEX_LINES = "".join("%g %g %g\n" % point for point in POINTS)
OBJ = "".join("v %g %g %g\n" % p for p in POINTS) + "".join(f"f {a + 1} {b + 1} {c + 1}\n" for a, b, c in FACES)
PLY_HEADER = ("ply\nformat %s 1.0\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
              "element face 4\nproperty list uchar int vertex_indices\nend_header\n")
PLY = PLY_HEADER % "ascii" + VERTEX_LINES + "".join("3 %d %d %d\n" % face for face in FACES)
STL = "solid t\n" + "".join(
    "facet normal 0 0 0\nouter loop\n" + "".join("vertex %g %g %g\n" % POINTS[i] for i in face) + "endloop\nendfacet\n"
    for face in FACES) + "endsolid t\n"
PACKED_POINTS = b"".join(struct.pack("<3f", *point) for point in POINTS)
BINARY_STL = bytes(80) + struct.pack("<I", 4) + b"".join(
    bytes(12) + b"".join(struct.pack("<3f", *POINTS[i]) for i in face) + bytes(2) for face in FACES)
BINARY_PLY = ((PLY_HEADER % "binary_little_endian").encode() + PACKED_POINTS
              + b"".join(struct.pack("<B3i", 3, *face) for face in FACES))
BUFFER = PACKED_POINTS + b"".join(struct.pack("<3I", *face) for face in FACES)
EMBEDDED = "data:application/octet-stream;base64," + base64.b64encode(BUFFER).decode()


def gltf(nodes=({"mesh": 0},), **buffer):
    return json.dumps({
        "asset": {"version": "2.0"}, "scene": 0, "scenes": [{"nodes": [0]}], "nodes": nodes,
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3"},
                      {"bufferView": 1, "componentType": 5125, "count": 12, "type": "SCALAR"}],
        "bufferViews": [{"buffer": 0, "byteOffset": at, "byteLength": 48} for at in (0, 48)],
        "buffers": [{"byteLength": 96, **buffer}]}, indent=1)


def glb():
    text = gltf().encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(BUFFER), b"BIN") + BUFFER
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


class Measuring(Case):
    def file(self, name, content):
        path = self.scratch() / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def measure(self, path, *flags):
        done = tumble("measure", path, "--json", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def assert_tetrahedron(self, path):
        got = self.measure(path)
        self.near([got["mass"], *got["center_of_mass"], *got["inertia"]], [1000, *CENTER, *INERTIA])
        self.assertEqual(got["repairs"], {})

    def assert_refused(self, words, *arguments):
        done = tumble("measure", *arguments)
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn(words, done.stderr)

    def test_every_format_as_people_save_it(self):
        for name, text in {"t.obj": OBJ, "t.ply": PLY, "t.stl": STL, "t.gltf": gltf(uri=EMBEDDED)}.items():
            for saved in (text, "\ufeff" + text.replace("\n", "\r\n").rstrip()):
                with self.subTest(name=name, start=saved[:3]):
                    self.assert_tetrahedron(self.file(name if saved is text else name.upper(), saved))
        for name, data in {"t.stl": BINARY_STL, "t.ply": BINARY_PLY, "t.glb": glb()}.items():
            with self.subTest(name=name):
                self.assert_tetrahedron(self.file(name, data))

    def test_exporters_quirks(self):
        self.assert_tetrahedron(self.file("t.obj", "mtllib gone.mtl\n" + OBJ.replace("f 1 4", "o b\nusemtl x\nf 1 4")))
        self.assert_tetrahedron(self.file("t.obj", "  " + OBJ.replace("\n", " # a note\n\t")))
        self.assert_tetrahedron(self.file("t.ply", BINARY_PLY.replace(b"end_header\n\0", b"end_header\n\n")))
        path = self.file("t.gltf", gltf(uri="t.bin"))
        path.with_suffix(".bin").write_bytes(BUFFER)
        self.assert_tetrahedron(path)

    def test_nodes_place_and_mirror_their_meshes(self):
        quarter_about_z = [0, 0, math.sqrt(0.5), math.sqrt(0.5)]
        nodes = [{"children": [1, 2], "translation": [10, 0, 0], "rotation": quarter_about_z},
                 {"mesh": 0, "scale": [2, 1, 1]}, {"mesh": 0, "translation": [0, 0, -4], "scale": [-1, 1, 1]}]
        got = self.measure(self.file("t.gltf", gltf(nodes, uri=EMBEDDED)))
        self.near([got["volume"], *got["center_of_mass"]], [3, 9.5, 0.25, 0.75 - 4 / 3])
        self.assertEqual(got["repairs"], {})

    def test_it_gives_what_shape_define_gives(self):
        mesh = {"type": "mesh", "vertices": sum(POINTS, ()), "triangles": sum(FACES[:3], ()), "scale": [-1, 2, 3]}
        defined = self.admin().call("shape.define", name="t", shape=mesh)
        got = self.measure(self.file("t.obj", OBJ[:OBJ.rindex("f")]), "--scale", "-1,2,3")
        self.assertEqual((got.keys(), got["repairs"]), (defined.keys(), {"capped_holes": 1}))
        self.assertEqual(got.pop("repairs"), defined["repairs"])
        for key, value in got.items():
            self.near(value, defined[key])

    def test_density_and_scale_show_in_the_table(self):
        done = tumble("measure", self.file("t.obj", OBJ), "--density", 7800, "--scale", 2)
        self.assertRegex(done.stdout, r"mass +kg +62400\n(.|\n)*repairs +none")

    def test_one_model_weighs_the_same_in_three_formats(self):
        names = "OBJ/WusonOBJ.obj", "PLY/Wuson.ply", "STL/Wuson.stl"
        first, *others = (self.measure(SAMPLES / name)["volume"] for name in names)
        self.assertGreater(first, 1)
        self.near(others, [first, first], 0.01 * first)

    def test_a_refusal_names_the_cause(self):
        for name, content, words in [
            ("t.obj", "", "no surface"),
            ("t.obj", OBJ[:OBJ.index("f")], "no surface"),
            ("t.obj", OBJ[:OBJ.index("f")] + "l 1 2\nl 2 3\n", "no surface"),
            ("t.obj", OBJ.encode("utf-16"), "UTF-16"),
            ("t.ply", PLY[:60], "end_header"),
            ("t.ply", PLY[:-16], "cut short"),
            ("t.ply", PLY.replace("3 1 2 3", "4 1 2 3 99999"), "out of range"),
            ("t.gltf", gltf(uri="gone.bin"), "gone.bin"),
        ]:
            with self.subTest(words=words):
                self.assert_refused(words, self.file(name, content))
        self.assert_refused("out of range", SAMPLES / "glTF2/IndexOutOfRange/IndexOutOfRange.gltf")
        self.assert_refused("No such file", "gone.obj")
        for flag, value in (("--scale", "1,2"), ("--scale", "0"), ("--density", "-1"), ("--density", "nan")):
            self.assert_refused(flag, self.file("t.obj", OBJ), flag, value)


class Examples(Case):
    def trace(self, name, ticks, every):
        """Rows of numbers: tick, id, position, rotation and so on."""
        path = self.scratch() / "trace.csv"
        done = tumble("run", EXAMPLES / name, "--ticks", ticks, "--every", every, "--trace", path)
        self.assertEqual(done.returncode, 0, done.stderr)
        return [[float(cell) for cell in line.split(",")] for line in path.read_text().splitlines()[1:]]

    def test_the_t_handle_weighs_as_two_bars_and_keeps_flipping(self):
        got = json.loads(tumble("measure", EXAMPLES / "models/t_handle.obj", "--json").stdout)
        self.near([got["mass"], *got["center_of_mass"]], [56 + 24, 0, (56 * 0.1 - 24 * 0.3) / 80, 0])
        stem_heights = [1 - 2 * (row[5] ** 2 + row[7] ** 2) for row in self.trace("t_handle.json", 1200, 3)]
        ends = [height > 0 for height in stem_heights if abs(height) > 0.99]
        self.assertGreaterEqual(sum(a != b for a, b in zip(ends, ends[1:])), 3)

    def test_the_rings_hang_linked_and_taut(self):
        rings = sorted((row[2:5] for row in self.trace("ring_chain.json", 900, 900)[-7:]), key=lambda at: -at[1])
        self.near([math.dist(a, b) for a, b in zip(rings, rings[1:])], [0.8] * 6, 0.05)
        self.assertLess(rings[-1][1], 7 - 4.3)


if __name__ == "__main__":
    main()
