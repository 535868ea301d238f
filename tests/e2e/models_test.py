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


class ModelCase(Case):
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

    def assert_all_refused(self, name, cases):
        for words, content in cases:
            with self.subTest(words=words):
                self.assert_refused(words, self.file(name, content))

    def assert_all_tetrahedra(self, name, cases):
        for quirk, content in cases.items():
            with self.subTest(quirk=quirk):
                self.assert_tetrahedron(self.file(name, content))

    def run_scene(self, text, **files):
        path = self.file("scene.json", text)
        for name, content in files.items():
            (path.parent / name).write_text(content)
        return tumble("run", path, "--ticks", 120, "--every", 120, "--trace", path.with_suffix(".csv")), path

    def resting_height(self, shape_type, model, x, z):
        """Where a ball of radius 0.1 is, two seconds after it is dropped on a static model."""
        bodies = [{"shape": {"type": "sphere", "radius": 0.1}, "position": [x, 2, z]},
                  {"shape": {"type": shape_type, "file": "model"}, "motion": "static"}]
        done, path = self.run_scene(json.dumps({"bodies": bodies}), model=model)
        self.assertEqual(done.returncode, 0, done.stderr)
        rows = [line.split(",") for line in path.with_suffix(".csv").read_text().splitlines()]
        return float([row for row in rows if row[1] == "1"][-1][3])


class Measuring(ModelCase):
    def test_every_format_as_people_save_it(self):
        for name, text in {"t.obj": OBJ, "t.ply": PLY, "t.stl": STL, "t.gltf": gltf(uri=EMBEDDED)}.items():
            for saved in (text, "\ufeff" + text.replace("\n", "\r\n").rstrip(), text.replace("\n", "\r")):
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


def prism(outline):
    """The points and faces of an outline in x and -z, from y = 0 to 1."""
    n = len(outline)
    sides = [(i, n + i, n + (i + 1) % n, (i + 1) % n) for i in range(n)
             if (outline[(i + 1) % n], outline[i]) not in zip(outline, outline[1:] + outline[:1])]
    return [(x, y, -z) for y in (1, 0) for x, z in outline], [range(n), range(2 * n - 1, n - 1, -1), *sides]


def obj_of(points, faces):
    lines = [("v", *point) for point in points] + [("f", *(i + 1 for i in face)) for face in faces]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def ply_of(points, faces):
    header = (PLY_HEADER % "ascii").replace("vertex 4", f"vertex {len(points)}").replace("face 4", f"face {len(faces)}")
    return header + "".join(" ".join(map(str, row)) + "\n" for row in [*points, *((len(f), *f) for f in faces)])


class Faces(ModelCase):
    ELL = [(0, 0), (1, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
    KEYHOLE = [(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)]

    def test_a_notch_or_a_hole_stays_open_from_any_start(self):
        for outline, area in ((self.ELL, 3), (self.KEYHOLE, 8)):
            for start in range(len(outline)):
                model = (obj_of, ply_of)[start % 2](*prism(outline[start:] + outline[:start]))
                with self.subTest(area=area, start=start):
                    got = self.measure(self.file("model", model))
                    self.near(got["volume"], area)
                    self.assertEqual(got["repairs"], {})
                    self.assertLess(self.resting_height("mesh", model, 1.3, -1.3), -1)
        self.near(self.resting_height("mesh", obj_of(*prism(self.ELL)), 0.5, -0.5), 1.1, 0.01)

    def test_a_face_that_crosses_itself_is_refused(self):
        model = prism([(0, 0), (3, 2), (4, 1), (3, 0), (0, 2), (-1, 1)])
        self.assert_refused("line 13: the face crosses itself", self.file("t.obj", obj_of(*model)))
        self.assert_refused("face 1 crosses itself", self.file("t.ply", ply_of(*model)))


class Obj(ModelCase):
    def test_spellings(self):
        def with_vertices(pattern):
            return "".join(pattern % point for point in POINTS) + OBJ[OBJ.index("f"):]

        self.assert_all_tetrahedra("t.obj", {
            "no zero before the point": with_vertices("v .%de1 +.%dE+1 %d.\n"),
            "decimal commas": with_vertices("v 0,%de1 %d,0 %d,000\n"),
            "a weight": with_vertices("v %d %d %d 0.5\n"),
            "colours": with_vertices("v %d %d %d .5 .5 .5\n"),
            "colours and alpha": with_vertices("v %d %d %d 1 0 0 1\n"),
            "continued": with_vertices("v %d \\\r\n%d\\ \n %d\n").replace("f 1 3", "f 1 \\\n3"),
            "a comment that ends with a backslash": "# C:\\models\\\n" + OBJ,
            "negative indices": "".join(obj_of([POINTS[i] for i in face], []) + "f -3/1 -2//1 -1/1/1\n"
                                        for face in FACES),
            "faces first": OBJ[OBJ.index("f"):] + OBJ[:OBJ.index("f")],
        })

    def test_a_model_far_from_its_origin_keeps_its_size(self):
        far = obj_of([(x + 70000.001, y, z) for x, y, z in POINTS], FACES)
        self.near(self.measure(self.file("t.obj", far))["center_of_mass"][0], 70000.251, 1e-6)

    def test_only_a_vertex_that_is_used_counts_toward_a_hull(self):
        cube = obj_of(*prism([(0, 0), (1, 0), (1, 1), (0, 1)])) + "v 5 1 5\nv 5 1 -5\n"
        self.assertLess(self.resting_height("hull", cube, 3, 0), -1)
        self.near(self.resting_height("hull", cube + "l 9 10\n", 3, 0), 1.1, 0.01)

    def test_refusals(self):
        self.assert_all_refused("t.obj", [
            ("line 2 ends early", OBJ.replace("v 1 0 0", "v 1 0")),
            ('line 2: got "1.#INF"', OBJ.replace("v 1 0 0", "v 1 0 1.#INF")),
            ('line 2: got "1,"', OBJ.replace("v 1 0 0", "v 1, 0, 0")),
            ('line 2: got "v??1"', OBJ.replace("v 1 0 0", "v\u00a01 0 0")),
            ("line 2: a vertex is NaN", OBJ.replace("v 1 0 0", "v nan 0 0")),
            ("line 9: the index 5 is out of range", OBJ + "f 1 2 5\n"),
            ("line 9: the index -5 is out of range", OBJ + "f 1 2 -5\n"),
            ("counts from 1", OBJ + "f 0 1 2\n"),
            ("cut short", OBJ[:-3]),
            ("NUL bytes", OBJ.replace("v 1 0 0", "\0" * 7)),
            ("free-form", OBJ + "surf 0 1 0 1 1 2 3 4\n"),
            ("Git LFS", "version https://git-lfs.github.com/spec/v1\n"),
        ])
        self.assert_refused("not an OBJ, STL, PLY, glTF, GLB or Collada", SAMPLES / "FBX/box.fbx")


class Ply(ModelCase):
    STRIP = (0, 2, 1, 3, -1, 2, 0, 3, 1)

    def test_layouts(self):
        strips = PLY_HEADER.replace("face 4", "tristrips 1").replace("uchar", "int")
        other = (PLY_HEADER % "binary_big_endian").replace("float x", "list uchar short junk\nproperty double x")
        self.assert_all_tetrahedra("t.ply", {
            "text strips": strips % "ascii" + VERTEX_LINES + "9 " + " ".join(map(str, self.STRIP)),
            "binary strips": ((strips % "binary_little_endian").encode() + PACKED_POINTS
                              + struct.pack("<10i", 9, *self.STRIP)),
            "one strip": strips % "ascii" + VERTEX_LINES + "6 0 2 1 3 0 2\n",
            "big-endian": (other.encode() + b"".join(struct.pack(">Bhdff", 1, 7, *point) for point in POINTS)
                           + b"".join(struct.pack(">B3i", 3, *face) for face in FACES)),
            "CR, and then a byte of 10": BINARY_PLY.replace(b"\n", b"\r").replace(b"header\r\0", b"header\r\n"),
            "binary with CRLF": BINARY_PLY.replace(b"\n", b"\r\n"),
            "all on one line": PLY_HEADER % "ascii" + PLY.split("end_header\n")[1].replace("\n", " "),
            "comments": PLY.replace("element face", "comment end_header\nelement face").replace("_indices", "_index"),
        })

    def test_every_cut_is_refused(self):
        for whole in (BINARY_PLY, PLY.rstrip().encode()):
            self.assert_all_refused("t.ply", [("cut short", whole[:size]) for size in range(len(whole) - 1, 3, -7)])

    def test_refusals(self):
        self.assert_all_refused("t.ply", [
            ("more data than", PLY.replace("face 4", "face 3")),
            ("more data than", BINARY_PLY.replace(b"face 4", b"face 3")),
            ("line 11 has more values", PLY.replace("1 0 0\n", "1 0 0 9\n")),
            ("line 11 ends early", PLY.replace("1 0 0\n", "1 0\n")),
            ("no property z", PLY.replace("float z", "float w")),
            ("no property vertex_indices", PLY.replace("vertex_indices", "corners")),
            ("vertex 2 is NaN", PLY.replace("1 0 0\n", "nan 0 0\n")),
            ("limit", PLY.replace("vertex 4", "vertex 4000000000")),
        ])


class Stl(ModelCase):
    def test_a_binary_header_may_say_anything(self):
        starts = b"Plywood shelf", b"ply\nformat ascii 1.0\n", b"solid t\nfacet normal", b"glTF", b"{"
        for tail in (b"", b"\r\n"):
            self.assert_all_tetrahedra("t.stl", {start: start.ljust(80) + BINARY_STL[80:] + tail for start in starts})

    def test_text(self):
        self.assert_all_tetrahedra("t.stl", {
            "upper case": STL.upper(),
            "one line": STL.replace("\n", " "),
            "a name of keywords": STL.replace("solid t", "solid Ply vertex facet"),
            "two solids": STL.replace("endfacet\n", "endfacet\nendsolid t\nsolid u\n", 1),
            "a name padded with NULs": STL.replace("solid t", "solid t\0\0"),
            "spaced ends": STL.replace("end", "end "),
            "bad normals": STL.replace("normal 0 0 0", "normal -1.#IND nan 0"),
        })

    def test_every_cut_is_refused(self):
        at_a_facet = STL[:STL.rindex("facet normal")]
        binary = b"solid t".ljust(80) + BINARY_STL[80:]
        cuts = [at_a_facet, *(STL[:size] for size in range(STL.index("endsolid"), 8, -11)), binary[:-50], binary[:-1]]
        self.assert_all_refused("t.stl", [("cut short", cut) for cut in cuts + [BINARY_STL[:40]]])

    def test_refusals(self):
        self.assert_all_refused("t.stl", [
            ("counts 3 triangles, but there is data for 4", BINARY_STL.replace(b"\4", b"\3", 1)),
            ("has 2 vertices", STL.replace("vertex 0 0 0\n", "", 1)),
            ("NaN", BINARY_STL.replace(struct.pack("<f", 3), struct.pack("<f", math.nan))),
        ])


class GltfBuilder:
    """A glTF of the tetrahedron, to be changed and then written."""
    COMPONENT_TYPES = {"b": 5120, "B": 5121, "h": 5122, "H": 5123, "I": 5125, "f": 5126}

    def __init__(self, **top):
        self.data = b""
        self.root = {"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}], "nodes": [{"mesh": 0}], "accessors": [],
                     "bufferViews": [], **top}
        self.primitive = {"attributes": {"POSITION": self.accessor("f", POINTS)},
                          "indices": self.scalars(sum(FACES, ()))}
        self.root["meshes"] = [{"primitives": [self.primitive]}]
        self.node = self.root["nodes"][0]

    def view(self, code, rows, gap=0):
        packed = [bytes(gap) + struct.pack(f"<{len(row)}{code}", *row) for row in rows]
        view = {"buffer": 0, "byteOffset": len(self.data), "byteLength": sum(map(len, packed))}
        self.root["bufferViews"].append({**view, "byteStride": len(packed[0])} if gap else view)
        self.data += b"".join(packed)
        return {"bufferView": len(self.root["bufferViews"]) - 1, "byteOffset": gap}

    def accessor(self, code, rows, gap=0, **keys):
        self.root["accessors"].append({**self.view(code, rows, gap), "componentType": self.COMPONENT_TYPES[code],
                                       "count": len(rows), "type": f"VEC{len(rows[0])}", **keys})
        return len(self.root["accessors"]) - 1

    def scalars(self, values):
        return self.accessor("B", [(value,) for value in values], type="SCALAR")

    def text(self, uri=None):
        uri = uri or "data:application/gltf-buffer;base64," + base64.b64encode(self.data).decode()
        return json.dumps({**self.root, "buffers": [{"byteLength": len(self.data), "uri": uri}]})


class Gltf(ModelCase):
    def assert_solid(self, model, volume, center):
        got = self.measure(self.file("t.gltf", model.text()))
        self.near([got["volume"], *got["center_of_mass"]], [volume, *center])
        self.assertEqual(got["repairs"], {})

    def test_uris(self):
        model = GltfBuilder()
        names = {"my%20t%C3%A9.bin": "my t\u00e9.bin", "a+b 5%.bin": "a+b 5%.bin", "a%20b.bin": "a%20b.bin"}
        for uri, name in names.items():
            path = self.file("t.gltf", model.text(uri))
            (path.parent / name).write_bytes(model.data)
            self.assert_tetrahedron(path)
        model.data += b"\0"
        self.assert_tetrahedron(self.file("t.gltf", model.text().replace("=", "")))

    def test_quantized_positions(self):
        for code, unit in (("b", 127), ("B", 255), ("h", 32767), ("H", 65535)):
            for normalized in (False, True):
                with self.subTest(code=code, normalized=normalized):
                    model = GltfBuilder(extensionsRequired=["KHR_mesh_quantization"])
                    step = -40 if code.islower() else 80
                    points = [[step * x for x in point] for point in POINTS]
                    model.primitive["attributes"]["POSITION"] = model.accessor(code, points, 5, normalized=normalized)
                    model.primitive["indices"] = model.scalars(sum(FACES, ())[::1 if step > 0 else -1])
                    model.node["scale"] = [(unit if normalized else 1) / step] * 3
                    self.assert_solid(model, 1, CENTER)

    def test_a_skin_counts_only_where_it_holds_a_quantized_mesh_s_scale(self):
        nodes = [{"mesh": 0, "skin": 0, "scale": [2, 1, 1]}, {"translation": [4, 0, 0]}, {}]
        model = GltfBuilder(nodes=nodes, scenes=[{"nodes": [0, 1, 2]}])
        shrink = (1 / 64, 0, 0, 0, 0, 1 / 64, 0, 0, 0, 0, 1 / 64, 0, 0, 0, 0, 1)
        inverse_binds = model.accessor("f", [shrink] * 2, type="MAT4")
        model.root["skins"] = [{"joints": [2, 1], "inverseBindMatrices": inverse_binds}]
        attributes = model.primitive["attributes"]
        attributes["JOINTS_0"] = model.accessor("B", [(0, 1, 0, 0)] * 4)
        attributes["WEIGHTS_0"] = model.accessor("B", [(51, 204, 0, 0)] * 4, normalized=True)
        self.assert_solid(model, 2, [0.5, 0.5, 0.75])
        model.root["extensionsRequired"] = ["KHR_mesh_quantization"]
        attributes["POSITION"] = model.accessor("H", [[64 * x for x in point] for point in POINTS])
        self.assert_solid(model, 1, [0.25 + 0.8 * 4, 0.5, 0.75])

    def test_instances_are_placed_within_their_node(self):
        model = GltfBuilder(extensionsRequired=["EXT_mesh_gpu_instancing"])
        attributes = {"TRANSLATION": model.accessor("f", [(10, 0, 0), (0, 0, 10)]),
                      "ROTATION": model.accessor("b", [(0, 0, 90, 90), (0, 0, 0, 127)], normalized=True),
                      "SCALE": model.accessor("f", [(2, 1, 1), (1, -1, 1)])}
        model.node.update(scale=[1, 1, 2], extensions={"EXT_mesh_gpu_instancing": {"attributes": attributes}})
        self.assert_solid(model, 6, [(2 * 9.5 + 0.25) / 3, (2 * 0.5 - 0.5) / 3, (2 * 1.5 + 21.5) / 3])

    def test_sparse_accessors_and_morph_weights(self):
        model = GltfBuilder()
        taller = {"count": 1, "indices": {**model.view("H", [(3,)]), "componentType": 5123},
                  "values": model.view("f", [(0, 0, 6)])}
        model.root["accessors"][0]["sparse"] = taller
        self.assert_solid(model, 2, [0.25, 0.5, 1.5])
        model.root["accessors"].append({"componentType": 5126, "count": 4, "type": "VEC3", "sparse": taller})
        model.primitive["targets"] = [{"POSITION": 2}]
        model.root["meshes"][0]["weights"] = [0.5]
        self.assert_solid(model, 3, [0.25, 0.5, 2.25])
        model.node["weights"] = [-0.5]
        self.assert_solid(model, 1, CENTER)

    def test_strips_fans_and_unindexed_triangles(self):
        model = GltfBuilder()
        model.primitive.update(mode=5, indices=model.scalars([0, 2, 1, 3, 3, 2, 2, 0, 3, 1]))
        self.assert_solid(model, 1, CENTER)
        model.primitive.update(mode=6, indices=model.scalars([0, 2, 1, 3, 2]))
        model.root["meshes"][0]["primitives"].append({"attributes": {"POSITION": model.accessor("f", POINTS[1:])}})
        self.assert_solid(model, 1, CENTER)

    def test_only_the_default_scene_counts(self):
        shifted = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 5, 0, 0, 1]
        model = GltfBuilder(nodes=[{"mesh": 0}, {"matrix": shifted, "children": [2]}, {"mesh": 0}],
                            scenes=[{"nodes": [0]}, {"nodes": [1]}])
        self.assert_solid(model, 1, CENTER)
        model.root["scene"] = 1
        self.assert_solid(model, 1, [5.25, 0.5, 0.75])
        del model.root["scene"], model.root["scenes"]
        self.assert_solid(model, 2, [2.75, 0.5, 0.75])

    def test_what_only_colours_a_model_does_no_harm(self):
        required = ["KHR_materials_unlit", "KHR_texture_basisu", "EXT_texture_webp", "KHR_lights_punctual"]
        self.assert_solid(GltfBuilder(extensionsRequired=required, images=[{}], materials=7), 1, CENTER)

    def test_a_draco_model_weighs_what_its_original_does(self):
        original, compressed = (self.measure(SAMPLES / "glTF2" / name)["volume"] for name in
                                ("2CylinderEngine-glTF-Binary/2CylinderEngine.glb", "draco/2CylinderEngine.gltf"))
        self.near(compressed / original, 1, 0.02)

    def test_refusals(self):
        def changed(pick, **keys):
            model = GltfBuilder()
            pick(model.root).update(keys)
            return model.text()

        draco = {"KHR_draco_mesh_compression": {"bufferView": 0, "attributes": {"POSITION": 0}}}
        self.assert_all_refused("t.gltf", [
            *((name, GltfBuilder(extensionsRequired=["KHR_materials_ior", name]).text())
              for name in ("EXT_meshopt_compression", "KHR_node_visibility", "EXT_made_up")),
            ("glTF 1", GltfBuilder(asset={"version": "1.0"}).text()),
            ("own ancestor", GltfBuilder(nodes=[{"mesh": 0, "children": [0]}]).text()),
            ("nodes[0]: meshes[1] doesn't exist", GltfBuilder(nodes=[{"mesh": 1}]).text()),
            ("scale is not an array of 3 numbers", GltfBuilder(nodes=[{"mesh": 0, "scale": [2, "2", 2]}]).text()),
            ("no node of its default scene", GltfBuilder(nodes=[{}]).text()),
            ("accessors[0]: its 5 elements run past", changed(lambda root: root["accessors"][0], count=5)),
            ("no whole number of triangles", changed(lambda root: root["accessors"][1], count=11)),
            ("no bufferView", changed(lambda root: root["accessors"][0], bufferView=None)),
            ("bufferViews[0]: it runs past", changed(lambda root: root["bufferViews"][0], byteOffset=16)),
            ("Draco data is damaged", changed(lambda root: root["meshes"][0]["primitives"][0], extensions=draco)),
            ("buffers[0]: it is cut short", GltfBuilder().text("data:;base64,AAAA")),
            ("not valid base64", GltfBuilder().text("data:;base64,AA*A")),
            ("backslash", GltfBuilder().text("data\\t.bin")),
            ("cut short", GltfBuilder().text()[:-20]),
        ])
        self.assert_all_refused("t.glb", [("cut short", glb()[:size]) for size in (8, 16, 100, -1)])

    def test_too_many_instances_are_refused_before_they_are_made(self):
        model = GltfBuilder()
        model.root["accessors"].append({"componentType": 5126, "count": 2 ** 31 - 1, "type": "VEC3"})
        model.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 2}}}
        self.assert_refused("limit of 8000000 triangles", self.file("t.gltf", model.text()))


class SceneMistakes(ModelCase):
    def assert_scene_refused(self, words, text):
        with self.subTest(text=text):
            done, _ = self.run_scene(text)
            self.assertEqual((done.returncode, done.stderr.count("\n")), (2, 1), done.stderr)
            self.assertIn(words, done.stderr)

    def test_comments_and_trailing_commas_are_named_where_they_are(self):
        for words, text in [
            (":1:1: a comment", "// yard\n{}"),
            (":2:16: a comment", '{\n"bodies": [{}, /* "more */]}'),
            (":1:15: a comment", '{"\u00e9//": "#,]" # note\n}'),
            (":1:4: a comment", "{} // end"),
            (":2:1: a trailing comma", '{"bodies": [{},\r\n]}'),
            (":1:15: a trailing comma", '{"format": 1, }'),
            (":1:3: a trailing comma", "{},\n"),
            ("end of file", '{"format": 1,'),
            ("near '2'", '{"format": 1 2, // later\n}'),
            ("near '\"c\"'", '{"name": "a\\"b" "c"}'),
        ]:
            self.assert_scene_refused(words, text)

    def test_a_backslash_in_a_path_is_named(self):
        names = "cube", "tree", "new", "rock", "box", "fence", "unit", "\\cube", "Rock"
        for path in [f"models\\{name}.obj" for name in names] + ["models\\", "C:\\Users\\a.obj"]:
            for rest in ("", ', "scale": 2'):
                scene = '{"shapes": {"a": {"type": "mesh", "file": "%s"%s}}}' % (path, rest)
                self.assert_scene_refused("backslash", scene)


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
