"""`tumble run`, scene files, options and the generated reference."""
import csv
import json
import socket

from harness import BRICK, GROUND, ROOT, Case, main, sphere, tumble

SCENE = {"joints": [], "bodies": [GROUND, {"shape": "ball", "position": [0.1, 50, 1e6], "name": "é"}],
         "shapes": {"ball": sphere(0.5)}}
MODEL = "v 0 0 0\nv 1 0 0\nv 0 2 0\nv 0 0 3\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


class Run(Case):
    def scene_file(self, content):
        path = self.scratch() / "scene.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    def summary(self, content, *flags):
        done = tumble("run", self.scene_file(content), "--json", "--ticks", 30, *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def test_the_trace_and_hash_are_those_of_the_served_world(self):
        scene, trace = {**SCENE, "settings": {"paused": True}}, self.scratch() / "trace.csv"
        summary = self.summary(scene, "--trace", trace, "--every", 20, "--threads", 3, "--simd", "baseline")
        self.assertEqual([summary[key] for key in ("ticks", "bodies", "threads", "simd")], [30, 2, 3, "baseline"])
        times = summary["step_ms"]
        self.assertTrue(0 < times["p50"] <= times["p99"] <= times["max"] >= times["mean"] and summary["phase_ms"])
        header, *rows = csv.reader(trace.read_text().splitlines())
        self.assertEqual(",".join(header), "tick,id,x,y,z,qx,qy,qz,qw,vx,vy,vz,wx,wy,wz,asleep")
        self.assertEqual([row[:2] for row in rows], [[tick, body] for tick in ("0", "20", "30") for body in "12"])
        self.near(float(rows[-1][3]), 50 - 9.81 / 8)
        c = self.serve(scene).connect()
        c.step(30)
        state = c.state(2)
        columns = ("position", "rotation", "velocity", "angular_velocity", "asleep")
        self.assertEqual([float(x) for x in rows[-1][2:]], [x for key in columns for x in state[key]])
        self.assertEqual(c.hash(), summary["hash"])

    def test_a_scene_means_the_same_however_it_was_saved(self):
        clean = self.summary(SCENE)["hash"]
        spread = json.dumps(SCENE, indent="\t", sort_keys=True, ensure_ascii=False)
        self.assertEqual(self.summary(b"\xef\xbb\xbf" + spread.replace("\n", "\r\n").encode() + b"\r\n")["hash"], clean)
        self.assertEqual(self.summary({**SCENE, "format": 1.0, "settings": None, "joints": None})["hash"], clean)
        self.assertEqual(self.summary({})["bodies"], 0)

    def test_an_error_names_the_file_the_place_and_the_cause(self):
        brick = json.dumps(BRICK).encode()
        for content, words in [
            (b'{"bodies": [\n' + brick + b',\n  {"shape": {"type": "sphere", "radius": 0}}]}',
             ":3: bodies[1].shape.radius: got 0"),
            (b'{"bodies": [\n' + brick + b",\n]}", ":3:1: "),
            (b'{"bodies": [], "bodies": []}', "duplicate"),
            (b'{"bodies": [{"mass": 1, "mass": 2}]}', "duplicate"),
            (b'{"bodies": []} x', ":1:16: "),
            (b'{"bodies": {}}', "bodies: got a map"),
            (b'{"boddies": []}', '"bodies"'),
            (b'{"format": 2}', "format: got 2"),
            (b'{"settings": {"tickrate": 2}}', 'settings.tickrate: unknown key; the nearest is "tick_rate"'),
            (b'{"shapes": {"a": {"type": "compound", "parts": [{"shape": "a"}]}}}', "shapes.a.parts[0].shape"),
            (b'{"shapes": {"a": {"type": "mesh", "file": "gone.obj"}}}', "gone.obj"),
            (b'{"joints": [{"type": "ball", "a": 1}]}', "joints[0].a: there is no body 1"),
            (b'{"bodies": [' + b"[" * 100 + b"]" * 100 + b"]}", "32 deep"),
            ("{}".encode("utf-16"), "UTF-16"),
            (b"[]", "one JSON object"),
            (b"", ":1:0: "),
        ]:
            with self.subTest(content=content[:60]):
                path = self.scene_file(content)
                done = tumble("run", path, "--ticks", 1)
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertIn(str(path), done.stderr)
                self.assertIn(words, done.stderr)

    def test_a_model_is_found_beside_the_scene(self):
        model = {"type": "mesh", "file": "models/rock.obj", "scale": 2}
        path = self.scene_file({"settings": {"avatar": {"shape": {**model, "type": "hull"}}},
                                "bodies": [{"shape": model}]})
        (path.parent / "models").mkdir()
        (path.parent / model["file"]).write_text(MODEL)
        c = self.serve(path).connect()
        self.near(c.call("body.info", body=1)["mass"], 8000, 0.01)
        avatar = c.call("world.info")["settings"]["avatar"]
        self.near(c.call("shape.define", name="again", shape=avatar["shape"])["volume"], 8)

    def test_a_trace_that_cannot_be_written_is_a_failure(self):
        path = self.scene_file(SCENE)
        for trace, status in ((path.parent / "no/trace.csv", 1), ("/dev/full", 1), (path, 2)):
            self.assertEqual(tumble("run", path, "--ticks", 1, "--trace", trace).returncode, status)
        self.assertEqual(json.loads(path.read_text()), SCENE)


class Options(Case):
    def test_help_and_version(self):
        for command in ([], ["run"], ["serve"]):
            self.assertIn("Usage: tumble", tumble(*command, "--help").stdout)
            self.assertRegex(tumble(*command, "--version").stdout, r"^tumble \d+\.\d+\.\d+\n$")

    def test_bad_usage_is_status_2(self):
        for arguments, words in [
            ("", "Usage"), ("rnu", "nearest is run"), ("run", "SCENE"), ("run a.json", "--ticks"),
            ("run a.json --tikcs 1", "nearest is --ticks"), ("run a.json --ticks -1", "an integer"),
            ("run a.json --ticks 1 --simd neon", "auto|baseline|avx2"), ("run a b --ticks 1", '"b"'),
            ("run gone.json --ticks 1", "gone.json"), ("serve --guest admin --listen 7420", "HOST:PORT"),
            ("serve", "--guest admin"), ("serve", "--secret-file"),
        ]:
            done = tumble(*arguments.split())
            self.assertEqual(done.returncode, 2, arguments)
            self.assertIn(words, done.stderr)

    def test_a_flag_wins_over_the_environment(self):
        server = self.serve(None, "--max-worlds", 5, TUMBLE_MAX_WORLDS="6", TUMBLE_MAX_BODIES="7")
        hello = server.connect().call("hello")
        self.assertEqual((hello["limits"]["max_worlds"], hello["limits"]["max_bodies"]), (5, 7))

    def test_a_port_in_use_is_status_1(self):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            address = f"127.0.0.1:{taken.getsockname()[1]}"
            done = tumble("serve", "--guest", "admin", "--listen", address, env={"TUMBLE_HTTP": "off"})
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn(address, done.stderr)


class Reference(Case):
    def test_the_manual_is_current(self):
        for flags, page in (([], "commands.md"), (["--json"], "commands.json")):
            self.assertTrue(tumble("reference", *flags).stdout == (ROOT / "docs" / page).read_text(encoding="utf-8"),
                            f"run: build/bin/tumble reference {' '.join(flags)} > docs/{page}")

    def test_every_limit_is_in_the_manual_with_its_default(self):
        page = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
        for name, value in self.serve().connect().call("hello")["limits"].items():
            if not name.startswith("max_message") and name != "max_connections":  # which the system may lower
                self.assertIn(f"| `--{name.replace('_', '-')}` | {value:,} |", page)

    def test_results_and_defaults_are_as_the_reference_says(self):
        reference = json.loads(tumble("reference", "--json").stdout)
        methods = {method["name"]: method for method in reference["methods"]}
        walker = {"shape": {"type": "capsule", "radius": 0.3, "height": 2}, "motion": "character"}
        c = self.admin({"paused": True}, BRICK, walker)
        for name, params in {"hello": {}, "ping": {}, "world.list": {}, "world.info": {"hash": True}, "world.step": {},
                             "world.join": {"name": "main"}, "world.save": {}, "body.get": {}, "body.info": {"body": 2},
                             "shape.define": {"name": "a", "shape": sphere(1)}, "shape.get": {"name": "a"}}.items():
            fields, result = methods[name]["result"], c.call(name, **params)
            self.assertLessEqual({f["name"] for f in fields if f.get("required")}, set(result), name)
            self.assertLessEqual(set(result), {f["name"] for f in fields}, name)
        c.call("world.reset", settings={"paused": True}, bodies=[{"shape": sphere(1)}])
        settings = {**c.call("world.info")["settings"], "paused": False}
        for schema, got in (("Settings", settings), ("Body", c.call("body.info", body=1))):
            fields = reference["schemas"][schema]
            defaults = {f["name"]: f["default"] for f in fields if "default" in f and f["name"] in got}
            self.assertEqual({name: got[name] for name in defaults}, defaults)


if __name__ == "__main__":
    main()
