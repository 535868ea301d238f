"""What one client does must cost the server bounded memory, and never hold up another for long."""
import itertools
import struct
from concurrent.futures import ThreadPoolExecutor

import msgpack
from harness import BRICK, GROUND, SANITIZED, SPACE, STILL, Case, crowd, eventually, main, sphere


def send_until_blocked(client, message, most_bytes=64 << 20):
    """Returns how many copies were sent whole."""
    block, sent, patience = message * (65536 // len(message)), 0, client.socket.gettimeout()
    client.socket.settimeout(0.2)
    try:
        while sent < most_bytes:
            sent += client.socket.send(block[sent % len(block):])
    except TimeoutError:
        pass
    client.socket.settimeout(patience)
    assert sent < most_bytes, "the server never stopped reading"
    return sent // len(message)


class Pressure(Case):
    def assert_grown_less(self, server, before, megabytes):
        if not SANITIZED:  # sanitizers hold freed memory back
            self.assertLess(server.megabytes("VmHWM") - before, megabytes)

    def test_a_client_that_never_reads_is_no_longer_read(self):
        server = self.serve(crowd(1000))
        c, flooder = server.connect(), server.connect()
        first, before = c.call("ping")["tick"], server.megabytes()
        send_until_blocked(flooder, flooder.request("body.get"))
        eventually(lambda: c.call("ping")["tick"] > first + 5)
        self.assert_grown_less(server, before, 10)
        self.assertTrue(all(len(flooder.response()[3]["ids"]) == 1000 for _ in range(100)))

    def test_a_player_that_asks_and_never_reads_holds_under_256_kib(self):
        server = self.serve({"settings": SPACE, "bodies": [BRICK]}, "--guest", "player", "--threads", 1)
        server.connect().call("body.info", body=1)
        before, flooders = server.megabytes(), [server.connect() for _ in range(40)]
        with ThreadPoolExecutor(len(flooders)) as pool:
            list(pool.map(lambda c: send_until_blocked(c, c.request("body.info", body=1)), flooders))
        self.assert_grown_less(server, before, len(flooders) / 4)

    def test_a_batch_cannot_ask_for_gigabytes(self):
        server = self.serve(crowd(2000), "--guest", "spectator", "--max-batch-read-ms", 60000)
        c = server.connect()
        before = server.megabytes()
        self.assertIn("--max-commands", c.refused("limit", "batch", calls=[["body.get", {}]] * 5000))
        codes = [error and error["code"] for error, _ in c.call("batch", calls=[["body.get", {}]] * 1000)["results"]]
        self.assertEqual(codes, [None] * 7 + ["limit"] * 993)  # of 163 kB each, to just past 1 MiB
        self.assert_grown_less(server, before, 10)

    def test_a_batch_cannot_hold_the_world_for_long(self):
        flags = "--guest", "spectator", "--max-query-work", 10**9, "--max-batch-read-ms", 1
        c = self.serve(crowd(2000), *flags).connect()
        results = c.call("batch", calls=[["world.info", {"hash": True}]] * 1000 + [["ping", {}]])["results"]
        self.assertIn("--max-batch-read-ms", results[-2][0]["message"])
        self.assertEqual((results[0][0], results[-1][0]), (None, None))

    def test_one_message_reads_a_limited_number_of_bodies(self):
        c = self.serve(crowd(100, paused=True), "--guest", "spectator", "--max-query-work", 60).connect()
        c.refused("limit", "body.get")
        c.refused("limit", "world.info", hash=True)
        results = c.call("batch", calls=[["body.get", {"bodies": [1] * 40}]] * 2)["results"]
        self.assertEqual([error and error["code"] for error, _ in results], [None, "limit"])
        self.assertIn("--max-query-work", c.refused("limit", "query.overlap", shape=sphere(1000)))
        ray = {"origin": [0, 5, 0], "direction": [0, -1, 0], "distance": 9}
        self.assertIn("--max-query-work", c.refused("limit", "query.ray", rays=[ray] * 100))
        self.assertTrue(c.call("query.ray", rays=[ray])["hits"][0])

    def test_a_spectator_pays_for_cooking(self):
        c = self.serve({"settings": SPACE, "bodies": [BRICK]}, "--guest", "spectator", "--max-cooking-ms", 5).connect()
        cluster = {"type": "compound", "parts": [{"shape": sphere(1), "position": [i / 4, 0, 0]} for i in range(4)]}
        results = c.call("batch", calls=[["query.overlap", {"shape": cluster}]] * 100)["results"]
        self.assertEqual(results[0], [None, {"ids": [1]}])
        self.assertIn("--max-cooking-ms", results[-1][0]["message"])
        start = c.call("ping")["time"]
        for _ in range(4):  # each takes 5 ms or more, and so a rest of 40
            c.call("batch", calls=[["query.overlap", {"shape": cluster}]] * 100)
        self.assertGreater(c.call("ping")["time"] - start, 0.16 - 1 / 60)

    def test_large_reads_are_refused_while_too_much_is_unsent(self):
        server = self.serve(crowd(30000, paused=True), "--guest", "spectator", "--max-unsent-mib", 1)
        hoarder, c = server.connect(), server.connect()
        hoarder.socket.sendall(hoarder.request("body.get") * 20)

        def error_of_a_large_read():
            c.send("body.get", bodies=[1] * 1000)
            return c.response()[2]
        self.assertIn("--max-unsent-mib", eventually(error_of_a_large_read)["message"])
        c.state(1)
        hoarder.close()
        eventually(lambda: not error_of_a_large_read())

    def test_commands_past_a_ticks_share_wait_their_turn(self):
        c = self.serve({}, "--guest", "spectator", "--max-commands", 10).connect()
        c.socket.sendall(c.request("ping") * 130)
        times = [c.response()[3]["time"] for _ in range(130)]
        self.assertGreater(times[-1] - times[0], 10 / 60)

    def test_a_stalled_subscriber_gets_no_backlog(self):
        server = self.serve(crowd(2000, tick_rate=240))
        c, stalled = server.connect(), server.connect()
        stalled.call("subscribe", rate=240)
        first = c.call("ping")["tick"]
        eventually(lambda: c.call("ping")["tick"] > first + 100)
        c.call("world.set", paused=True)
        truth = c.call("body.get")
        last = stalled.snapshot(lambda s: s["tick"] == truth["tick"])
        self.assertLess(last["number"], 40)
        self.assertEqual(sorted(last["position"]), sorted(truth["position"]))

    def test_subscribers_that_never_read_hold_little_of_a_large_world(self):
        server = self.serve(crowd(40000, paused=True))
        server.connect().call("subscribe")
        before = server.megabytes()
        for _ in range(30):
            server.connect().call("subscribe")
        c = server.connect()
        c.call("subscribe", rate=0.1)
        pieces = [c.snapshot()]
        while "more" in pieces[-1]:
            pieces.append(c.snapshot())
        self.assertEqual(["reset" in piece for piece in pieces], [True] + [False] * (len(pieces) - 1))
        self.assertEqual(sorted(body for piece in pieces for body in piece["ids"]), list(range(1, 40001)))
        self.assert_grown_less(server, before, 45)  # whole first snapshots would take 135

    def test_stalled_subscribers_leave_room_for_one_that_reads(self):
        server = self.serve(crowd(20000, paused=True), "--max-unsent-mib", 3)
        admin, *clients = (server.connect() for _ in range(9))
        for c in clients:
            c.call("subscribe")
            c.snapshot(lambda s: "more" not in s)
        for _ in range(5):  # until the sockets of all but the reader are full
            admin.step()
            truth, seen = admin.call("body.get"), {}
            while len(seen) < 20000:
                snapshot = clients[-1].snapshot()
                seen.update(zip(snapshot.get("ids", []), snapshot.get("position", [])[::3]))
            self.assertEqual(seen, dict(zip(truth["ids"], truth["position"][::3])))

    def test_a_long_step_lets_others_in_and_stops_when_its_client_goes(self):
        server = self.serve({"settings": SPACE, "bodies": [BRICK]}, "--threads", 1)
        c, stepper = server.connect(), server.connect()
        stepper.send("world.step", ticks=10**12)
        eventually(lambda: c.call("ping")["tick"])
        c.call("body.set", body=1, friction=1)
        for _ in range(2):  # enough that the server stops reading before the close
            stepper.socket.sendall(msgpack.packb([2, "ping", []]) * 4200)
            c.call("ping")
        stepper.close()
        eventually(lambda: c.call("world.list")["worlds"][0]["clients"] == 1)
        self.assertEqual(c.call("ping")["tick"], c.call("ping")["tick"])

    def test_a_step_stops_at_the_limit_on_events(self):
        ball = {"shape": sphere(0.5), "position": [0, 0.6, 0], "restitution": 1, "report_contacts": True}
        c = self.serve({"settings": STILL, "bodies": [GROUND, ball]}, "--max-step-events", 5).connect()
        self.assertIn("stopped at tick", c.refused("limit", "world.step", ticks=10**12))

    def test_cooking_holds_up_only_its_own_connection(self):
        n = 100
        vertices = [v for z in range(n + 1) for x in range(n + 1) for v in (x, 0, z)]
        corners = [z * (n + 1) + x for z in range(n) for x in range(n)]
        triangles = [c + step for c in corners for step in (0, n + 1, 1, 1, n + 1, n + 2)]
        land = {"type": "mesh", "vertices": struct.pack(f"<{len(vertices)}f", *vertices),
                "triangles": struct.pack(f"<{len(triangles)}I", *triangles)}
        server = self.serve({"settings": SPACE}, "--threads", 1)
        cook, other = server.connect(), server.connect()
        scales = itertools.count(1)  # a new shape each time, so that it is cooked again

        def answers_while_cooking():
            cook.call("world.reset", settings=SPACE)
            scenery = {"shape": {**land, "scale": next(scales)}, "motion": "static"}
            cook.socket.sendall(b"".join(msgpack.packb([2, "body.create", [{"bodies": [body]}]])
                                         for body in (BRICK, scenery, BRICK)))
            counts = [0]
            while counts[-1] < 3:
                counts.append(other.call("world.info")["bodies"])
            return counts.count(1)
        eventually(lambda: answers_while_cooking() > 20)
        self.assertEqual(other.call("body.info", body=2)["motion"], "static")


if __name__ == "__main__":
    main()
