"""Pages, the checks of Host and Origin, metrics, health and the log."""
import json
import re
import shutil
import socket
import subprocess
import time
import unittest

from harness import BRICK, ROOT, SPACE, Case, crowd, eventually, main, token, tumble
from prometheus_client.parser import text_string_to_metric_families
from transports import UPGRADE, OverTcp, WebServer, is_closed

AWKWARD = 'a"b\\c\n2026 error: forged\r\x1b[2J\u2028\x85é%'


class Pages(OverTcp, Case):
    def test_the_viewer_and_all_that_it_links_to_are_served(self):
        server = self.serve()
        page = server.get("/?world=main")
        self.assertEqual((page.status, page.headers.get_content_type()), (200, "text/html"))
        self.assertIn("default-src 'self'", page.headers["Content-Security-Policy"])
        self.assertEqual(page.headers["X-Content-Type-Options"], "nosniff")
        for name in re.findall(r'(?:src|href)="(?:\./)?([\w.-]+)"', page.text):
            file = server.get("/" + name)
            self.assertEqual(file.status, 200)
            self.assertNotEqual(file.headers.get_content_type(), "application/octet-stream")
        head = server.get("/", "HEAD")
        self.assertEqual(int(head.headers["Content-Length"]), len(page.text.encode()))

    def test_other_paths_and_methods_are_refused(self):
        server = self.serve()
        for path in ("/absent", "/../../etc/passwd", "/%2e%2e/%2e%2e/etc/passwd", "/<script>", "/metrics/x"):
            response = server.get(path)
            self.assertEqual((response.status, response.text), (404, "There is no such page.\n"))
        self.assertEqual([server.get("/healthz", method).status for method in ("POST", "DELETE")], [405, 405])
        self.assertEqual(server.get("/ws").status, 426)
        self.assertEqual(server.get("/absent", **UPGRADE).status, 404)
        self.assertEqual(server.get("/healthz", Connection="Upgrade", Upgrade="h2c").text, "ok\n")

    def test_malformed_requests_are_closed_and_reach_no_world(self):
        server, start = self.serve(), b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
        for request in (b"\x94\x00\x01\xa4ping\x90\r\n\r\n",
                        b"CONNECT localhost:1 HTTP/1.1\r\n\r\n\x93\x02\xa4ping\x90",
                        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", start + b"X: " + b"x" * 20000 + b"\r\n\r\n",
                        start + b"Upgrade: other\r\n\r\n", start + b"Content-Length: 99999999999\r\n\r\nx",
                        start + b"Content-Length: -1\r\n\r\n", (start + b"\r\n") * 3):
            with self.subTest(request=request[-30:]):
                connection = server.raw()
                connection.sendall(request)
                self.assertTrue(is_closed(connection))
        self.assertEqual(server.metrics()["tumble_received_bytes_total"], 0)

    def test_a_load_balancers_check_needs_no_host(self):
        server = self.serve()
        for line, body in (("GET /healthz HTTP/1.0", "ok\n"), ("GET /healthz HTTP/1.1", "ok\n"),
                           ("GET /healthz HTTP/1.1\r\nHost:", "ok\n"), ("HEAD /healthz HTTP/1.0", ""),
                           ("OPTIONS /healthz HTTP/1.0", ""), ("OPTIONS / HTTP/1.0", ""), ("OPTIONS * HTTP/1.1", ""),
                           ("HEAD / HTTP/1.0", ""), ("GET http://127.0.0.1/healthz?a HTTP/1.0", "ok\n"),
                           ("GET //%68ealthz HTTP/1.0\r\nContent-Length: 0", "ok\n")):
            for line_end in ("\r\n", "\n"):
                self.assertEqual(server.ask((line + 2 * line_end).encode())[::2], (200, body), line)
        for path in (b"/metrics", b"/ws"):
            self.assertEqual(server.ask(b"GET %s HTTP/1.0\r\n\r\n" % path)[::2],
                             (403, "This page needs a Host header.\n"))
        self.assertEqual(server.get("/healthz", Host="site.invalid").status, 403)

    def test_a_client_that_shuts_its_sending_side_gets_the_whole_page(self):
        server = self.serve()
        for name in re.findall(r'src="(?:\./)?([\w.-]+)"', server.get("/").text) + [""]:
            connection = server.raw()
            connection.sendall(f"GET /{name} HTTP/1.0\r\n\r\n".encode())
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as response:
                self.assertEqual(response.read().partition(b"\r\n\r\n")[2].decode(), server.get("/" + name).text)

    def test_large_cookies_pass_up_to_the_limit_and_then_get_an_answer(self):
        secure = WebServer(tls=True)
        self.addCleanup(secure.stop)
        for server in (self.serve(), secure):
            for size in (8 << 10, 64 << 10, 250 << 10):
                self.assertEqual(server.get("/healthz", Cookie="a=" + "b" * size).text, "ok\n")
                self.assertEqual(server.get("/ws", Cookie="a=" + "b" * size, **UPGRADE).status, 101)
            for headers in ({"Cookie": "b" * (256 << 10)}, {"Cookie": "b" * (4 << 20)}, {"Origin": "b" * (16 << 10)}):
                response = server.get("/", **headers)
                self.assertEqual(response.status, 431)
                self.assertIn("256 KiB", response.text)
            self.assertEqual([server.get(path).status for path in ("/?" + "a" * (256 << 10), "/" + "a" * (16 << 10))],
                             [414, 414])

    def test_the_limit_on_a_requests_head_is_exact(self):
        server, start = self.serve(), b"GET /healthz HTTP/1.0\r\n" + b"X: y\r\n" * 10000 + b"Cookie: "
        self.assertEqual([server.ask(start.ljust(size - 4, b"a") + b"\r\n\r\n")[0]
                          for size in (256 << 10, (256 << 10) + 1)], [200, 431])

    def test_no_query_changes_the_answer(self):
        server = self.serve()
        page = server.get("/").text
        for query in ("world=a%0Ab", "world=a%0D%0AHost:%20x", "%00", "%", "%zz", "a=%ff", "é", "a=/../..", "", "?",
                      "=", "a;b#c", "&a" * 1000, "a=" + "b" * 100000, "a=[{|}]"):
            self.assertEqual(server.ask(f"GET /?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())[::2],
                             (200, page), query[:40])
        for path in ("/a%0Ab", "/healthz%00", "/healthz%3F", "/%", "/%zz", "/" + "a" * 5000):
            self.assertEqual(server.get(path).status, 404, path[:40])
        for request in (b"GET /a b HTTP/1.1\r\n\r\n", b"GET /\0 HTTP/1.1\r\n\r\n", b"\x94\x00\x01\xa4ping\x90",
                        b"GET / HTTP/1.1\r\nHost: local\0host\r\n\r\n"):
            self.assertEqual(server.ask(request)[0], 400, request)
        self.assertEqual(server.metrics()['tumble_http_refusals_total{header="host"}'], 0)

    def test_a_faulty_handshake_is_told_why(self):
        server = self.serve()
        for header, value, status in (("Sec-WebSocket-Version", "8", 426), ("Sec-WebSocket-Key", "", 400)):
            response = server.get("/ws", **{**UPGRADE, header: value})
            self.assertEqual(response.status, status)
            self.assertIn(header, response.text)
        self.assertEqual(server.get("/ws", **{**UPGRADE, "Connection": "keep-alive, Upgrade"}).status, 101)

    def test_sockets_that_say_nothing_cannot_keep_others_out(self):
        server = self.serve(None, "--max-connections", 4, "--first-message-seconds", 3600)
        idlers = [server.raw() for _ in range(100)]
        self.assertEqual(server.get("/healthz").status, 200)
        self.assertTrue(all(map(is_closed, idlers[:60])))

    def test_addresses(self):
        server = self.serve(None, "--metrics", "127.0.0.1:0")
        port = server.announced_port("http")
        self.assertEqual([server.get(path).status for path in ("/", "/metrics", "/healthz")], [200, 404, 404])
        self.assertEqual([server.get(path, port=port).status for path in ("/", "/metrics", "/healthz")],
                         [404, 200, 200])
        self.assertEqual(server.get("/ws", port=port, **UPGRADE).status, 404)
        taken = tumble("serve", "--guest", "admin", "--listen", "127.0.0.1:0", "--http", f"127.0.0.1:{port}")
        self.assertEqual((taken.returncode, taken.stdout), (1, ""))
        self.assertIn("address already in use; --http", taken.stderr)

    def test_metrics_of_a_server_with_tls_are_plain_at_their_own_address(self):
        server = WebServer(None, "--metrics", "127.0.0.1:0", tls=True)
        self.addCleanup(server.stop)
        self.assertEqual(server.get("/healthz", port=server.announced_port("http")).text, "ok\n")
        self.assertEqual(server.get("/").status, 200)


class Browsers(OverTcp, Case):
    def test_the_host_must_be_an_address_localhost_or_allowed(self):
        server = self.serve(TUMBLE_ALLOW_HOST="game.test, other.test:8443")
        for host in ("127.0.0.1", "192.0.2.7:80", "[::1]:7421", "LocalHost:1", "GAME.test:443", "other.test"):
            self.assertEqual((server.get("/", Host=host).status, server.get("/ws", Host=host, **UPGRADE).status),
                             (200, 101), host)
        refused = ("site.invalid", "localhost.site.invalid", "127.0.0.1.site.invalid", "a.game.test", "game.tes", "",
                   "localhost@site.invalid", "localhost:1@site.invalid", "[site.invalid]", "localhost" * 100)
        for host in refused:
            for path, headers in (("/metrics", {}), ("/ws", UPGRADE)):
                self.assertIn("--allow-host", server.get(path, Host=host, **headers).text, host)
        self.assertEqual(server.metrics()['tumble_http_refusals_total{header="host"}'], 2 * len(refused))
        self.assertIn('Host "site.invalid"; --allow-host', server.log())

    def test_the_origin_must_be_its_own_or_allowed(self):
        server = self.serve(None, "--allow-origin", "https://Game.test/", "--allow-origin", "http://localhost:5173",
                            "--allow-host", "proxy.test")
        own = f"127.0.0.1:{server.http_port}"
        for origin in (f"http://{own}", "https://game.test", "https://game.test:443", "http://localhost:5173"):
            self.assertEqual(server.get("/ws", Origin=origin, **UPGRADE).status, 101, origin)
        self.assertEqual(server.get("/ws", Origin="https://proxy.test", Host="proxy.test", **UPGRADE).status, 101)
        for origin in ("null", "http://127.0.0.1:1", "http://127.0.0.1", f"http://{own}.site.invalid", own,
                       "http://game.test", "https://game.test:444", "https://game.test.site.invalid",
                       "https://proxy.test", "http://localhost:517", "https://" + "x" * 600):
            response = server.get("/ws", Origin=origin, **UPGRADE)
            self.assertEqual(response.status, 403, origin)
            self.assertIn("--allow-origin", response.text)

    def test_a_pattern_that_could_never_match_is_refused(self):
        for flag, value in (("--allow-origin", "game.test"), ("--allow-origin", "https://game.test/play"),
                            ("--allow-host", "https://game.test"), ("--allow-host", "*.game.test")):
            result = tumble("serve", "--guest", "admin", "--listen", "127.0.0.1:0", "--http", "off", flag, value)
            self.assertEqual(result.returncode, 2)
            self.assertIn(f'{flag}: got "{value}"', result.stderr)


class Monitoring(OverTcp, Case):
    def test_health_fails_while_a_running_world_has_stalled(self):
        server = self.serve(crowd(20000))
        self.assertEqual(server.get("/healthz").status, 200)
        server.connect().send("batch", calls=[["world.info", {"hash": True}]] * 100000)  # no tick comes between them
        eventually(lambda: time.sleep(0.1) or server.get("/healthz").status == 503)
        self.assertEqual(server.ask(b"OPTIONS /healthz HTTP/1.0\r\n\r\n")[0], 503)
        self.assertEqual(server.metrics()['tumble_world_stalled{world="main"}'], 1)
        server.connect().call("world.destroy", name="main")
        self.assertEqual(server.get("/healthz").status, 200)

    def test_where_guests_have_no_role_metrics_need_the_token_of_an_admin_of_every_world(self):
        server = self.serve_with_tokens()
        admin = token(role="admin")
        for sent, status, cause in ((None, 401, "--metrics"), (f"Basic {admin}", 401, "Bearer"),
                                    ("Bearer", 401, "Bearer"),
                                    (f"Bearer {token('other', role='admin')}", 401, "secret"),
                                    (f"Bearer {token(role='admin', exp=1)}", 401, "expired"),
                                    (f"Bearer {token(role='spectator')}", 403, "admin"),
                                    (f"Bearer {token(role='player', sub='ann')}", 403, "admin"),
                                    (f"Bearer {token(role='admin', world='arena')}", 403, "names none")):
            response = server.get("/metrics", **{"Authorization": sent} if sent else {})
            self.assertEqual((response.status, response.headers["WWW-Authenticate"][:6]), (status, "Bearer"))
            self.assertIn(cause, response.text)
            self.assertNotIn("main", response.text)
        self.assertEqual([server.get(path, method).status for path, method in
                          (("/metrics", "HEAD"), ("//%6detrics", "GET"), ("/healthz", "GET"))], [401, 401, 200])
        for sent in (f"Bearer {admin}", f"bearer  {admin} ", f"Bearer {token(role='admin', groups='g' * 8000)}"):
            self.assertEqual(server.metrics(Authorization=sent)['tumble_world_clients{world="main"}'], 0)

    def test_metrics_need_no_token_at_their_own_address_or_where_guests_have_a_role(self):
        self.assertEqual(self.serve_with_tokens(TUMBLE_GUEST="spectator").metrics()["tumble_worlds"], 1)
        server = self.serve_with_tokens(None, "--metrics", "127.0.0.1:0")
        self.assertIn('world="main"', server.get("/metrics", port=server.announced_port("http")).text)

    def test_metrics_count_what_a_client_did(self):
        server = self.serve({"settings": SPACE, "bodies": [BRICK]})
        c = server.connect()
        requests = c.request("world.step", ticks=7) + c.request("body.info", body=9) + c.request("nonsense")
        c.socket.sendall(requests)
        received = b""
        while b"nonsense" not in received:
            received += c.socket.recv(4096)
        metrics = server.metrics()
        wanted = {"tick_seconds_count": 7, 'tick_seconds_bucket{le="+Inf"}': 7, "clients": 1, "worlds": 1,
                  'world_bodies{world="main"}': 1, 'world_clients{world="main"}': 1, 'world_tick{world="main"}': 7,
                  "received_bytes_total": len(requests), "sent_bytes_total": len(received), "overruns_total": 0,
                  'refusals_total{code="not_found"}': 1, 'refusals_total{code="unknown_method"}': 1,
                  'refusals_total{code="limit"}': 0, "snapshots_total": 0}
        self.assertEqual({name: metrics["tumble_" + name] for name in wanted}, wanted)
        self.assertGreater(metrics["tumble_tick_seconds_sum"], 0)

    def test_a_long_response_waits_for_its_reader_and_only_a_few_may(self):
        server = self.serve()
        c = server.connect()
        for i in range(200):
            c.call("world.create", name=f"{i:%>128}", settings=SPACE)
        readers = [server.raw() for _ in range(16)]
        for reader in readers:
            reader.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
            reader.recv(1)
        self.assertEqual((server.get("/metrics").status, server.get("/healthz").status), (503, 200))
        with readers[0].makefile("rb") as rest:
            head, _, body = rest.read().partition(b"\r\n\r\n")
        self.assertIn(b"Content-Length: %d\r\n" % len(body), head)
        self.assertEqual(server.metrics()["tumble_worlds"], 201)

    def test_a_stalled_reader_shows_as_skipped_snapshots(self):
        server = self.serve(crowd(2000))
        server.connect().call("subscribe", rate=60)
        # All in one scrape. A slow network loop has snapshots skipped too, and may then leave nothing unsent.
        names = "tumble_skipped_snapshots_total", "tumble_snapshots_total", "tumble_unsent_bytes"
        eventually(lambda: min(map(server.metrics().get, names)) > 0)

    def metrics_of_awkward_worlds(self):
        server = self.serve()
        c = server.connect()
        for name in (AWKWARD, "\x01", "%01", "\x01" * 128):
            c.call("world.create", name=name)
        return server.get("/metrics").text

    def test_labels_stay_apart_whatever_worlds_are_called_and_the_manual_lists_every_metric(self):
        text = self.metrics_of_awkward_worlds()
        bodies, = (family for family in text_string_to_metric_families(text) if family.name == "tumble_world_bodies")
        self.assertEqual([sample.labels["world"] for sample in bodies.samples],
                         ["main", 'a"b\\c\n2026 error: forged%0D%1B[2J\u2028\x85é%25', "%01", "%2501", "%01" * 128])
        table = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8").partition("| To see")[0]
        self.assertEqual(set(re.findall(r"# TYPE (\w+)", text)), set(re.findall(r"`(tumble_\w+)", table)))

    # Debian 12 has it only in the package of the Prometheus server, which starts a daemon, so ./dev doesn't install it.
    @unittest.skipUnless(shutil.which("promtool"), "promtool is not installed")
    def test_promtool_finds_no_fault(self):
        text = self.metrics_of_awkward_worlds()
        check = subprocess.run(["promtool", "check", "metrics"], input=text.encode(), capture_output=True, check=False)
        self.assertEqual((check.returncode, check.stdout + check.stderr), (0, b""))

    def test_a_log_entry_is_one_line_in_either_format(self):
        for form in ("text", "json"):
            server = self.serve(None, "--log-format", form)
            server.connect().call("world.create", name=AWKWARD, settings=SPACE)  # a late tick would be logged too
            lines = server.log().splitlines()
            self.assertTrue(all(line.isprintable() for line in lines), lines)
            entries = [json.loads(line) if form == "json" else
                       re.fullmatch(r"(?P<time>\S+Z) (?P<level>\w+): (?P<message>.*)", line) for line in lines]
            created, = (entry for entry in entries if "forged" in entry["message"])
            self.assertEqual(created["level"], "info")
            self.assertRegex(created["message"], r'^world "a.*é%" was created$')


if __name__ == "__main__":
    main()
