"""Compiles the C# client, its checks and the manual's samples with Mono, and runs them against servers and mocks."""
import json
import os
import re
import signal
import subprocess

import msgpack

from sdk_support import DAMAGED_STREAMS, FIRST_PIECE, LAST_PIECE, ROOT, SOUND_STREAM, address, play, samples
from harness import BRICK, GROUND, STILL, Case, Server, main, sphere, token
from transports import certificate
import generate_csharp

PRELUDE = "using System; using System.Threading; using Tumble;\n"


class CSharp(Case):
    @classmethod
    def setUpClass(cls):
        settings = {**STILL, "avatar": {"shape": sphere(0.5)}, "spawn_points": [[9, 1, 0]]}
        cls.manual_server = Server({"settings": settings,
                                    "bodies": [GROUND, {**BRICK, "motion": "static", "position": [0, 1, 3]}]})
        cls.addClassCleanup(cls.manual_server.stop)
        cls.folder = cls.manual_server.log_path.parent
        cls.samples = samples("csharp.md", "csharp", cls.manual_server)
        for index, code in enumerate(cls.samples):
            wrapped = f"{PRELUDE}static partial class Checks {{ static void Sample{index}() {{\n{code}}} }}"
            (cls.folder / f"Sample{index}.cs").write_text(code if "class " in code else wrapped)
        sources = [*ROOT.glob("clients/csharp/Tumble/*.cs"), *ROOT.glob("tests/clients/csharp/*.cs"),
                   *cls.folder.glob("*.cs")]
        subprocess.run(["mcs", "-warn:4", "-warnaserror", "-checked", "-debug", "-define:UNITY_5_3_OR_NEWER",
                        f"-out:{cls.folder}/checks.exe", *sources], check=True)

    def check(self, *arguments, **environment):
        done = subprocess.run(["mono", "--debug", self.folder / "checks.exe", *arguments], capture_output=True,
                              text=True, timeout=120, env={**os.environ, **environment})
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.splitlines()

    def test_the_generated_methods_are_current(self):
        for path, source in generate_csharp.sources().items():
            self.assertTrue(path.read_text() == source, "run clients/csharp/generate_csharp.py")

    def test_the_shared_vectors(self):
        vectors = json.loads((ROOT / "tests/vectors/packed.json").read_text())
        streams = [[[bytes.fromhex(each["hex"]), each["poses"]] for each in stream["bins"]]
                   for stream in vectors["streams"]]
        path = self.scratch() / "vectors"
        damaged = [list(map(bytes.fromhex, each["bins"])) for each in vectors["damaged"]]
        path.write_bytes(msgpack.packb([streams, damaged]))
        self.check("Vectors", path)

    def test_which_addresses_of_nodes_may_be_dialled(self):
        rows = json.loads((ROOT / "tests/vectors/node_addresses.json").read_text())
        asked = ",".join(f"{row['first']} {row['token']} {row['given']}" for row in rows)
        self.assertEqual(self.check("NodeAddresses", asked), [row.get("dials", "moved") for row in rows])

    def test_its_messagepack_agrees_with_the_stock_library(self):
        edges = [sign * 2 ** power + nudge for power in (0, 5, 7, 8, 15, 16, 31, 32, 62) for sign in (1, -1)
                 for nudge in (-1, 0)]
        sized = [[b"x" * size, "é" * size, [None] * size, {str(key): key for key in range(size)}]
                 for size in (0, 15, 16, 200, 70000)]
        values, path = [edges, sized, True, False, -1.5, {"a": None}], self.scratch() / "values"
        path.write_bytes(msgpack.packb(values, use_single_float=True))
        self.check("Recode", path)
        self.assertTrue(msgpack.unpackb(path.read_bytes()) == values)

    def test_a_damaged_stream_is_an_error(self):
        self.check("Damaged", ",".join(play(self, stream) for stream in DAMAGED_STREAMS.values()))
        self.check("CutShort", play(self, SOUND_STREAM + SOUND_STREAM[:-5]))

    def test_a_stalled_server_does_not_hold_up_frames(self):
        self.check("Stalled", play(self))

    def test_the_mirror_knows_when_it_is_complete(self):
        self.check("Pieces", play(self, FIRST_PIECE + LAST_PIECE))
        self.check("Resubscribes", address(self.serve()))

    def test_a_long_step_outlasts_the_timeout_until_the_server_freezes(self):
        server = self.serve({"settings": STILL})
        command = ["mono", "--debug", self.folder / "checks.exe", "StepsUntilFrozen", address(server)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as check:
            self.assertEqual(check.stdout.readline(), "still waiting\n")
            server.process.send_signal(signal.SIGSTOP)
            self.addCleanup(server.process.send_signal, signal.SIGCONT)
        self.assertEqual(check.returncode, 0)

    def test_the_clock_is_smooth_through_jitter(self):
        self.check("Clock")

    def test_against_the_server(self):
        for name, *more in (["Calls"], ["Mirrors", "plain"], ["Mirrors", "packed"], ["Interpolates"], ["HandlerThrows"],
                            ["Handedness"]):
            with self.subTest(name):
                self.check(name, address(self.serve()), *more)

    def test_tokens_and_tls(self):
        cert, key = certificate()
        server = self.serve_with_tokens(None, "--tls-cert", cert, "--tls-key", key)
        self.check("Tls", f"tls://{address(server)}", token(sub="ada", role="player"), cert, certificate("stranger")[0])

    def test_tls_takes_a_trusted_certificate_by_its_own_name_only(self):
        home = self.scratch()
        cert, key, trusted = home / "cert", home / "key", home / ".mono/new-certs/Trust"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                        "-subj", "/CN=localhost", "-out", cert, "-keyout", key], check=True, capture_output=True)
        trusted.mkdir(parents=True)
        (trusted / "cert.pem").write_bytes(cert.read_bytes())
        subprocess.run(["openssl", "rehash", "-compat", trusted], check=True)
        server = self.serve(None, "--tls-cert", cert, "--tls-key", key)
        self.check("Trusted", f"tls://localhost:{server.port}", f"tls://{address(server)}", XDG_CONFIG_HOME=str(home))

    def test_the_manual(self):
        self.assertEqual(len(self.samples), 3)
        self.check("UnitySample")
        self.assertRegex("\n".join(self.check("Sample0")), r"body 3 is a #[\s\S]*\(9, ")
        self.assertEqual(self.check("Sample2"), re.findall(r"// (.*)", self.samples[2]))


if __name__ == "__main__":
    main()
