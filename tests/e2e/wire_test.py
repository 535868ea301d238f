"""Framing, order, bad bytes and closing."""
import contextlib
import socket
import time

import msgpack
from harness import BRICK, SPACE, Case, eventually, main

HEAD = b"\x94\x00\x01\xa4ping"


def is_admitted(server):
    with contextlib.closing(server.connect()) as c:
        c.send("ping")
        return c.read()[0] == 1


class Framing(Case):
    def test_any_split_of_the_stream_is_answered_in_order(self):
        c = self.serve().connect()
        stream = b"".join(msgpack.packb([0, i, "hello" if i % 500 == 1 else "ping", []]) for i in range(2000))
        for i in range(30):
            c.socket.sendall(stream[i:i + 1])
            time.sleep(0.001)
        c.socket.sendall(stream[30:])
        self.assertEqual([c.read()[:3] for _ in range(2000)], [[1, i, None] for i in range(2000)])

    def test_a_large_message_keeps_its_place(self):
        c = self.admin()
        hull = {"type": "hull", "points": [0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3] * 24000}
        c.socket.sendall(c.request("ping") + c.request("shape.define", name="a", shape=hull)
                         + c.request("body.create", bodies=[{"shape": "a"}]))
        results = [c.response()[3] for _ in range(3)]
        self.near(results[1]["volume"], 1)
        self.assertEqual(results[2], {"ids": [1]})

    def test_bad_bytes_bring_an_error_and_a_close(self):
        server = self.serve()
        samples = {
            "limit": [HEAD + b"\xdd\x08\x00\x00\x00", HEAD + b"\x91\xc6\xff\xff\xff\xff", HEAD + b"\x91" * 40,
                      HEAD + b"\xdd\x00\x30\x00\x00" * 30],
            "bad_request": [b"\xc1", b"GET / HTTP/1.1\r\n\r\n", b"\x94\x07", b"\x94\x01", b"\x93\x00", b"\x94\x00\xa1",
                            b"\x94\x00\x01\x05", HEAD + b"\x80"]}
        for code, sample in ((code, sample) for code, group in samples.items() for sample in group):
            with self.subTest(sample=sample[:16]):
                c = server.connect()
                c.socket.sendall(c.request("ping") + sample)
                self.assertEqual(c.read()[:3], [1, 1, None])
                self.assertEqual(c.notice("error")["code"], code)
                self.assertIsNone(c.read())

    def test_only_an_admin_may_send_more_than_64_kib(self):
        c = self.serve(None, "--guest", "spectator").connect()
        self.assertEqual(c.call("hello")["limits"]["max_message_bytes"], 65536)
        c.refused("not_found", "body.get", bodies=[1] * 65000)
        c.send("body.get", bodies=[1] * 1000000)
        self.assertIn("65536", c.notice("error")["message"])
        self.assertIsNone(c.read())

    def test_params_that_are_not_one_map_are_refused_without_a_close(self):
        c = self.serve().connect()
        for params in ([5], [{}, {}], [[1]]):
            c.socket.sendall(msgpack.packb([0, 7, "ping", params]))
            self.assertEqual(c.read()[2]["code"], "bad_request")
        c.socket.sendall(b"\x94\x00\x07\xa4ping\x91\x82\xa3seq\x01\xa3seq\x02" + b"\x94\x00\x08\xa2\xff\xfe\x90")
        self.assertIn("repeated", c.read()[2]["message"])
        self.assertEqual(c.read()[2]["code"], "unknown_method")
        self.assertEqual(c.call("hello", protocol=1)["protocol"], 1)
        c.refused("bad_request", "hello", protocol=2)

    def test_a_refused_notification_is_reported(self):
        c = self.admin()
        c.notify("body.force", body=9, seq=41)
        error = c.notice("error")
        self.assertEqual((error["code"], error["method"], error["seq"]), ("not_found", "body.force", 41))
        c.notify("body.forse")
        self.assertIn('"body.force"', c.notice("error")["message"])
        c.notify("ping")
        c.call("ping")
        self.assertFalse(c.notices)

    def test_the_servers_own_commands_are_out_of_reach(self):
        c = self.admin()
        for method in ("avatar.remove", "sender.drop"):
            c.refused("unknown_method", method)


class Closing(Case):
    def test_what_was_sent_before_a_close_is_applied(self):
        server = self.serve({"settings": SPACE})
        c = server.connect()
        c.socket.sendall(msgpack.packb([2, "body.create", [{"bodies": [BRICK]}]]) * 3000)
        c.close()
        other = server.connect()
        eventually(lambda: other.call("world.info")["bodies"] == 3000)

    def test_a_half_close_still_gets_its_replies(self):
        c = self.admin()
        c.socket.sendall(c.request("hello") + c.request("world.step") + c.request("ping"))
        c.socket.shutdown(socket.SHUT_WR)
        self.assertEqual([c.read()[3].get("tick") for _ in range(3)], [None, 1, 1])
        self.assertIsNone(c.read())

    def test_shutdown_tells_clients_even_during_a_long_step(self):
        server = self.serve({"settings": SPACE, "bodies": [BRICK]})
        idle, stepper = server.connect(), server.connect()
        stepper.send("world.step", ticks=10**12)
        eventually(lambda: idle.call("ping")["tick"])
        server.process.terminate()
        self.assertEqual(stepper.response()[2]["code"], "unavailable")
        for c in (idle, stepper):
            self.assertEqual(c.notice("closing")["code"], "unavailable")
            self.assertIsNone(c.read())
        self.assertEqual(server.process.wait(), 0)

    def test_connections_past_the_limit_are_told_so(self):
        server = self.serve(TUMBLE_MAX_CONNECTIONS="2")
        first, second = server.connect(), server.connect()
        for c in first, second:  # a client's handshake ends before the server gives it a place
            c.call("ping")
        third = server.connect()
        self.assertIn("--max-connections", third.notice("error")["message"])
        self.assertIsNone(third.read())
        first.close()
        eventually(lambda: second.call("world.list")["worlds"][0]["clients"] == 1)
        eventually(lambda: is_admitted(server))

    def test_one_address_has_a_limit_unless_it_is_exempt(self):
        server = self.serve(None, "--max-address-connections", 1)
        for c in [server.connect(), server.connect()]:
            c.call("ping")
        server = self.serve(None, "--max-address-connections", 1, "--exempt-addresses", "none")
        first = server.connect()
        first.call("ping")
        second = server.connect()
        self.assertIn("--max-address-connections", second.notice("error")["message"])
        self.assertIsNone(second.read())
        first.close()
        eventually(lambda: is_admitted(server))

    def test_a_silent_or_nameless_connection_is_closed(self):
        silent = self.serve(None, "--first-message-seconds", 1).connect()
        silent.socket.sendall(HEAD)
        nameless = self.serve_with_tokens(None, "--hello-seconds", 1).connect()
        for c, flag in ((silent, "--first-message-seconds"), (nameless, "--hello-seconds")):
            self.assertIn(flag, c.notice("error")["message"])
            self.assertIsNone(c.read())


if __name__ == "__main__":
    main()
