"""tumble-cli, and through it the C client, against the real server."""
import json
import socket
import ssl
import subprocess

from harness import BIN, BRICK, PATIENCE, SPACE, Case, crowd, main, token
from relay import Relay, run_tool


def cli(server, *arguments, **options):
    return run_tool("tumble-cli", "--connect", f"127.0.0.1:{server.port}", *arguments, **options)


class Calls(Case):
    def setUp(self):
        self.server = self.serve({"settings": SPACE, "bodies": [{**BRICK, "angular_velocity": [1, 2, 3]}]})
        self.client = self.server.connect()

    def result(self, *arguments, **options):
        done = cli(self.server, *arguments, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return json.loads(done.stdout)

    def test_values_go_in_and_come_out_exactly(self):
        data = {"text": "é\"\\\n\x1b😀%s", "numbers": [0.1, 1 / 3, -2**53 + 1, 1e-300], "flags": [True, False, None]}
        self.result("body.set", json.dumps({"body": 1, "position": [0.1, 1e6 / 3, -7], "data": data}))
        self.assertEqual(self.client.call("body.info", body=1)["data"], data)
        self.assertEqual(self.result("body.info", '{"body": 1}'), self.client.call("body.info", body=1))

    def test_a_saved_world_can_be_put_back(self):
        saved, before = cli(self.server, "world.save").stdout, self.client.hash()
        self.client.step(5)
        self.result("world.reset", "-", input=saved)
        self.assertEqual(self.client.hash(), before)

    def test_a_file_from_windows_is_read_or_explained(self):
        path, text = self.scratch() / "params.JSON", '{\r\n  "ticks": 3\r\n}\r\n'
        path.write_bytes(text.encode("utf-8-sig"))
        self.assertEqual(self.result("world.step", f"@{path}")["tick"], 3)
        path.write_bytes(text.encode("utf-16"))
        self.assertIn("save it as UTF-8", cli(self.server, "world.step", f"@{path}").stderr)

    def test_a_missing_world_never_falls_back_to_main(self):
        done = cli(self.server, "--world", "typo", "world.reset")
        self.assertEqual(done.returncode, 1)
        self.assertIn("not_found", done.stderr)
        self.assertEqual(self.client.call("world.info")["bodies"], 1)

    def test_failures_have_a_status_and_a_cause_and_print_no_result(self):
        for status, cause, *arguments in [
            (1, "not_found", "body.info", '{"body": 9}'),
            (1, "unknown_method", "body.gte"),
            (2, "line 1, column 5", "body.info", "{body: 1}"),
            (2, "duplicate", "body.info", '{"body": 1, "body": 2}'),
            (2, "object", "body.info", "[1]"),
            (2, "base64", "world.reset", '{"state": {"$base64": "abc"}}'),
            (2, "deep", "ping", '{"a": ' + "[" * 40 + "]" * 40 + "}"),
            (2, "name a method"),
            (2, "--count", "watch", "--count", "1.5"),
            (2, "No such file", "ping", "--token-file", self.scratch() / "none"),
            (2, "HOST:PORT", "ping", "--connect", "localhost"),
        ]:
            with self.subTest(cause):
                done = cli(self.server, *arguments)
                self.assertEqual((done.returncode, done.stdout), (status, ""))
                self.assertIn(cause, done.stderr)

    def test_a_server_that_is_absent_or_silent_is_reported(self):
        with socket.socket() as held:
            held.bind(("127.0.0.1", 0))
            flags = ["ping", "--connect", f"127.0.0.1:{held.getsockname()[1]}"]
            self.assertIn("Connection refused", run_tool("tumble-cli", *flags).stderr)
            held.listen()
            self.assertIn("timeout", run_tool("tumble-cli", *flags, "--timeout", 0.05).stderr)

    def test_a_token_is_sent_without_what_an_editor_adds(self):
        path = self.scratch() / "token"
        path.write_bytes("a.b.c\r\n".encode("utf-8-sig"))
        with Relay(self.server) as relay:
            self.assertIn("forbidden", cli(relay, "ping", "--token-file", path).stderr)
        self.assertIn(b"\xa5token\xa5a.b.c", relay.sent)


class Watch(Case):
    def test_both_formats_show_the_true_motion_through_a_window(self):
        server = self.serve(crowd(50))
        start = server.connect().state(1)
        for form, tolerance in ("plain", 1e-5), ("packed", 1 / 1024 + 1e-5):
            done = cli(server, "watch", json.dumps({"format": form, "rate": 60, "window": 1}), "--count", 6)
            snapshots = [json.loads(line) for line in done.stdout.splitlines()]
            self.assertEqual([s["number"] for s in snapshots], [1, 2, 3, 4, 5, 6])
            for snapshot in snapshots:
                columns = snapshot.get("packed", snapshot)
                self.near(columns["position"][3 * columns["ids"].index(1)],
                          start["position"][0] + (snapshot["tick"] - start["tick"]) / 60, tolerance)

    def test_it_ends_when_its_world_does(self):
        server = self.serve(crowd(50))
        with subprocess.Popen([BIN / "tumble-cli", "watch", "--connect", f"127.0.0.1:{server.port}"],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watcher:
            self.assertTrue(watcher.stdout.readline())
            server.connect().call("world.destroy", name="main")
            self.assertIn("destroyed", watcher.communicate(timeout=PATIENCE)[1])
        self.assertEqual(watcher.returncode, 1)


class Tls(Case):
    """Mostly against Python's TLS, in front of the server."""

    def setUp(self):
        self.server = self.serve(crowd(2000, paused=True))

    def certify(self, names):
        """A relay with a self-signed certificate for these names, and that certificate."""
        folder = self.scratch()
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-days", "1",
                        "-addext", f"subjectAltName={names}", "-keyout", folder / "key", "-out", folder / "cert"],
                       check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "cert", folder / "key")
        return self.enterContext(Relay(self.server, context)), folder / "cert"

    def test_a_trusted_certificate_carries_large_messages_both_ways(self):
        relay, certificate = self.certify("DNS:localhost,IP:127.0.0.1")
        ids = list(range(1, 2001)) * 10
        for host in "localhost", "127.0.0.1":
            done = run_tool("tumble-cli", "--connect", f"tls://{host}:{relay.port}", "--ca-file", certificate,
                            "body.get", "-", input=json.dumps({"bodies": ids}))
            self.assertEqual(json.loads(done.stdout), self.server.connect().call("body.get", bodies=ids))

    def test_nothing_is_sent_to_a_server_that_is_not_verified(self):
        relay, certificate = self.certify("DNS:elsewhere.example")
        _, another = self.certify("DNS:localhost")
        for host, cause, *flags in [("localhost", "self-signed"), ("localhost", "refused", "--ca-file", another),
                                    ("localhost", "hostname mismatch", "--ca-file", certificate),
                                    ("127.0.0.1", "IP address mismatch", "--ca-file", certificate),
                                    ("localhost", "No such file", "--ca-file", self.scratch() / "none")]:
            done = run_tool("tumble-cli", "ping", "--connect", f"tls://{host}:{relay.port}", *flags)
            self.assertEqual(done.returncode, 1)
            self.assertIn(cause, done.stderr)
        self.assertEqual(relay.sent, b"")

    def test_a_disagreement_about_tls_is_explained(self):
        relay, certificate = self.certify("DNS:localhost")
        self.assertIn("tls://", cli(relay, "ping", "--timeout", 0.2).stderr)
        self.assertIn("tls://", cli(self.server, "ping", "--ca-file", certificate).stderr)
        self.assertIn("use TLS", cli(self.server, "ping", "--connect", f"tls://127.0.0.1:{self.server.port}").stderr)

    def test_players_with_a_token_load_the_servers_own_tls(self):
        _, certificate = self.certify("DNS:localhost")
        server = self.serve_with_tokens(crowd(50, avatar=BRICK, spawn_points=[[0, 9, 0]]), "--tls-cert", certificate,
                                        "--tls-key", certificate.with_name("key"))
        certificate.with_name("token").write_text(token(sub="ada", role="player"), encoding="utf-8")
        done = run_tool("tumble-load", "--connect", f"tls://localhost:{server.port}", "--ca-file", certificate,
                        "--token-file", certificate.with_name("token"), "--clients", 5, "--seconds", 0.2, "--json")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertGreaterEqual(json.loads(done.stdout)["verified"], 4 * 50)


if __name__ == "__main__":
    main()
