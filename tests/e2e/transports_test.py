"""WebSocket and TLS carry the protocol as TCP does: the same order, limits, back-pressure and closing."""
import asyncio
import json
import subprocess
import time

import msgpack
import pressure_test
import websockets
import wire_test
from harness import BIN, BRICK, PATIENCE, SPACE, Case, Client, crowd, eventually, main, tumble
from transports import (BINARY, CLOSE, CONTINUATION, PING, TEXT, UPGRADE, OverSecureWebSocket, OverTls,
                        OverWebSocket, certificate, frame, is_closed, trusting)


class LikeTcp:
    test_a_large_message_keeps_its_place = wire_test.Framing.test_a_large_message_keeps_its_place
    test_bad_bytes_bring_an_error_and_a_close = wire_test.Framing.test_bad_bytes_bring_an_error_and_a_close
    test_only_an_admin_may_send_more_than_64_kib = wire_test.Framing.test_only_an_admin_may_send_more_than_64_kib
    test_shutdown_tells_clients = wire_test.Closing.test_shutdown_tells_clients_even_during_a_long_step
    test_connections_past_the_limit_are_told_so = wire_test.Closing.test_connections_past_the_limit_are_told_so
    test_one_address_has_a_limit = wire_test.Closing.test_one_address_has_a_limit_unless_it_is_exempt
    assert_grown_less = pressure_test.Pressure.assert_grown_less
    test_a_client_that_never_reads = pressure_test.Pressure.test_a_client_that_never_reads_is_no_longer_read
    test_a_stalled_subscriber_gets_no_backlog = pressure_test.Pressure.test_a_stalled_subscriber_gets_no_backlog
    test_a_long_step_stops = pressure_test.Pressure.test_a_long_step_lets_others_in_and_stops_when_its_client_goes

    def test_nothing_is_lost_or_reordered_when_reading_stops_and_starts(self):
        c = self.serve().connect()
        for first in range(0, 6000, 2000):
            numbers = range(first, first + 2000)
            c.socket.sendall(b"".join(msgpack.packb([0, i, "hello" if i % 97 == 1 else "ping", []]) for i in numbers))
            self.assertEqual([c.read()[:3] for _ in numbers], [[1, i, None] for i in numbers])

    def test_a_reply_of_many_megabytes_comes_whole(self):
        c = self.serve(crowd(60000, paused=True)).connect()
        self.assertEqual(c.call("body.get")["ids"], list(range(1, 60001)))

    def test_silent_and_dead_peers_are_closed_and_a_quiet_one_is_not(self):
        server = self.serve(crowd(2000, paused=True), "--first-message-seconds", 3, "--dead-peer-seconds", 2)
        quiet = server.connect()
        quiet.call("ping")
        silent, dead = server.connect(), server.connect()
        dead.socket.sendall(dead.request("body.get") * 200)
        self.assertTrue(is_closed(server.raw()))  # it never shakes hands
        self.assertIn("--first-message-seconds", silent.notice("error")["message"])
        self.assertIsNone(silent.read())
        silent.close()
        eventually(lambda: time.sleep(0.1) or server.metrics()["tumble_clients"] == 1)
        quiet.call("ping")


class WebSockets(OverWebSocket, LikeTcp, Case):
    def test_a_frame_that_is_not_a_message_brings_an_error_and_a_close(self):
        server, ping = self.serve(), msgpack.packb([0, 1, "ping", []])
        for sample, cause in ((frame(b"{}", TEXT), "text"), (frame(b""), "empty"), (frame(ping[:-1]), "inside")):
            c = server.connect()
            c.socket.inner.sendall(frame(ping) + sample + frame(ping))
            self.assertEqual(c.read()[:3], [1, 1, None])
            self.assertIn(cause, c.notice("error")["message"])
            self.assertEqual((c.read(), c.socket.status), (None, 1008))

    def test_a_frame_that_breaks_the_standard_is_named(self):
        server, ping = self.serve(), msgpack.packb([0, 1, "ping", []])
        for sample, cause in ((b"\x82\x01\x90", "no mask"), (frame(ping, 64 | BINARY), "reserved bit"),
                              (frame(ping, 3), "opcode"), (frame(ping, CONTINUATION), "continues no message"),
                              (frame(ping[:2], BINARY, False) + frame(ping), "inside another"),
                              (frame(bytes(126), PING), "length"), (frame(b"", PING, False), "fragments")):
            c = server.connect()
            c.socket.inner.sendall(frame(ping) + sample + frame(ping))
            self.assertEqual(c.read()[:3], [1, 1, None])
            self.assertIn(cause, c.notice("error")["message"])
            self.assertEqual((c.read(), c.socket.status), (None, 1002))

    def test_commands_between_a_hello_and_the_last_frame_are_answered(self):
        server = self.serve()
        for last, status in ((frame(b"", CLOSE), 1000), (frame((4321).to_bytes(2, "big"), CLOSE), 4321),
                             (frame((1005).to_bytes(2, "big"), CLOSE), 1002), (frame(b"{}", TEXT), 1008)):
            c = server.connect()
            c.socket.inner.sendall(frame(c.request("hello")) + frame(c.request("ping")) + last)
            self.assertEqual([message[1] for message in iter(c.read, None) if message[0] == 1], [1, 2])
            self.assertEqual(c.socket.status, status)

    def test_a_handshake_and_its_frames_may_be_split_anywhere_or_come_together(self):
        server = self.serve()
        headers = "".join(f"{name}: {value}\r\n" for name, value in
                          {**UPGRADE, "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="}.items())  # RFC 6455's sample
        sent = (f"GET /ws?a=b HTTP/1.1\r\nEmpty:\r\nHost: localhost \r\n{headers}\r\n".encode() + frame(b"hi", PING)
                + frame(msgpack.packb([0, 7, "ping", []])) + frame(b"", CLOSE))
        for size in (1, 7, len(sent)):
            connection = server.raw()
            for start in range(0, len(sent), size):
                connection.sendall(sent[start:start + size])
                time.sleep(0.001)
            with connection.makefile("rb") as response:
                head, _, rest = response.read().partition(b"\r\n\r\n")
            self.assertIn(b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", head)
            self.assertEqual((rest[:5], rest[-4:]), (b"\x8a\x02hi\x82", b"\x88\x02\x03\xe8"))
            self.assertEqual(msgpack.unpackb(rest[6:-4])[:3], [1, 7, None])

    def test_a_pong_never_falls_inside_a_frame(self):
        c = self.serve(crowd(20000, paused=True)).connect()
        c.send("body.get")
        c.socket.reader.peek()
        c.socket.inner.sendall(b"".join(frame(b"%d" % i, PING) for i in range(1000)))
        self.assertEqual(c.response()[3]["ids"], list(range(1, 20001)))
        eventually(lambda: c.call("ping") and c.socket.pongs[-1:] == [b"999"])

    def test_fragments_pings_and_the_clients_own_close(self):
        server = self.serve()
        c = server.connect()
        request = c.request("ping")
        c.socket.inner.sendall(frame(request[:3], BINARY, False) + frame(b"there?", PING)
                               + frame(request[3:], CONTINUATION))
        self.assertEqual(c.read()[:3], [1, 1, None])
        eventually(lambda: c.call("ping") and c.socket.pongs == [b"there?"])
        c.socket.inner.sendall(frame((1000).to_bytes(2, "big"), CLOSE))
        self.assertEqual((c.read(), c.socket.status), (None, 1000))
        eventually(lambda: server.metrics()["tumble_clients"] == 0)


class SecureWebSockets(OverSecureWebSocket, LikeTcp, Case):
    def test_a_stock_client_from_hello_to_shutdown(self):
        server = self.serve(crowd(2000))

        async def visit():
            async with websockets.connect(f"wss://localhost:{server.http_port}/ws", ssl=trusting(), max_size=None,
                                          origin=f"https://localhost:{server.http_port}") as connection:
                await connection.send(msgpack.packb([2, "subscribe", []]))
                self.assertEqual(len(msgpack.unpackb(await connection.recv())[2][0]["ids"]), 2000)
                server.process.terminate()
                return [msgpack.unpackb(message)[1] async for message in connection][-1], connection.close_code
        self.assertEqual(asyncio.run(visit()), ("closing", 1001))
        self.assertEqual(server.process.wait(), 0)


class Tls(OverTls, LikeTcp, Case):
    def tool(self, server, name, *arguments):
        return subprocess.run([BIN / name, "--connect", f"tls://localhost:{server.port}", *map(str, arguments)],
                              capture_output=True, text=True, timeout=PATIENCE, check=False)

    def test_the_tools_connect_and_verify_the_certificate(self):
        server = self.serve_with_tokens({"settings": {**SPACE, "paused": False}, "bodies": [BRICK]})
        token_file = self.scratch() / "token"
        secret_file = server.process.args[server.process.args.index("--secret-file") + 1]
        token_file.write_text(tumble("token", "--secret-file", secret_file, "--role", "admin").stdout)
        trusted = "--ca-file", certificate()[0], "--token-file", token_file
        self.assertEqual(json.loads(self.tool(server, "tumble-cli", *trusted, "world.info").stdout)["bodies"], 1)
        report = json.loads(self.tool(server, "tumble-load", *trusted, "--clients", 8, "--seconds", 1, "--json").stdout)
        self.assertEqual((report["clients"], report["dropped"], report["errors"]), (8, 0, 0))
        untrusting = self.tool(server, "tumble-cli", "ping")
        self.assertEqual(untrusting.returncode, 1)
        self.assertIn("certificate", untrusting.stderr)

    def test_plain_text_and_old_versions_are_refused(self):
        server = self.serve()
        plain = Client(server.port)
        self.addCleanup(plain.close)
        plain.send("ping")
        self.assertIn("tls://", plain.notice("error")["message"])
        self.assertIsNone(plain.read())
        for path, headers in (("/metrics", {}), ("/ws", UPGRADE)):
            self.assertIn("only TLS", server.get(path, port=server.http_port, **headers).text)
        for port in (server.port, server.http_port):
            for version, status in (("-tls1_1", 1), ("-tls1_2", 0)):
                shake = subprocess.run(["openssl", "s_client", "-connect", f"127.0.0.1:{port}", version, "-cipher",
                                        "DEFAULT@SECLEVEL=0"], input=b"", capture_output=True, check=False)
                self.assertEqual(shake.returncode, status)
        self.assertEqual(server.metrics()["tumble_received_bytes_total"], 0)

    def test_a_bad_certificate_stops_start_up_and_names_the_file(self):
        (cert, key), other_key = certificate(), certificate("other")[1]
        for flags, cause in ((("--tls-cert", cert), "go together"),
                             (("--tls-cert", "absent.pem", "--tls-key", key), "absent.pem (No such file"),
                             (("--tls-cert", key, "--tls-key", cert), f"--tls-cert: can't use {key}"),
                             (("--tls-cert", cert, "--tls-key", other_key), f"--tls-key: can't use {other_key}")):
            result = tumble("serve", "--guest", "admin", "--listen", "127.0.0.1:0", "--http", "off", *flags)
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(cause, result.stderr)


if __name__ == "__main__":
    main()
