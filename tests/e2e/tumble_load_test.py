"""tumble-load against the real server. Nothing here needs the machine to be fast."""
import itertools
import json
import math
import signal
import subprocess
import threading
import time

import msgpack
from harness import BIN, BRICK, PATIENCE, ROOT, SPACE, Case, crowd, eventually, main
from relay import Relay, run_tool

COLUMNS = {"ids": 1, "position": 3, "rotation": 4, "velocity": 3, "angular_velocity": 3}
ONE_BRICK = {"settings": {"gravity": [0, 0, 0]}, "bodies": [BRICK]}


class Load(Case):
    def load(self, server, *flags, status=0):
        done = run_tool("tumble-load", "--connect", f"127.0.0.1:{server.port}", "--json", "--clients", 6,
                        "--seconds", 0.5, *flags)
        self.assertEqual(done.returncode, status, done.stderr)
        return {**json.loads(done.stdout), "stderr": done.stderr}

    def launch(self, server, *flags):
        tester = self.enterContext(subprocess.Popen(
            [BIN / "tumble-load", "--connect", f"127.0.0.1:{server.port}", "--json", *map(str, flags),
             "--seconds", str(PATIENCE)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        self.addCleanup(tester.kill)
        return tester

    def load_until(self, is_enough, server, *flags):
        """For what must happen while it measures, since a stall could take up all of a fixed time."""
        tester = self.launch(server, *flags)
        eventually(is_enough)
        tester.send_signal(signal.SIGINT)
        output, log = tester.communicate(timeout=PATIENCE)
        self.assertTrue(tester.returncode == 1 and "Sanitizer" not in log and "runtime error" not in log, log)
        return {**json.loads(output), "stderr": log}

    def start(self, server, *flags):
        """A long run, of 3 clients, once it has pushed the brick."""
        tester = self.launch(server, "--clients", 3, *flags)
        client = server.connect()
        eventually(lambda: client.state(1)["velocity"][2])
        return tester

    def test_its_counts_are_those_of_the_wire(self):
        seen, seqs, pongs = {"bytes": 0, "bodies": 0}, set(), []

        def count(message):
            if message[1] == "snapshot" and not message[2][0].get("reset") and "ids" in message[2][0]:
                seen["bytes"] += len(msgpack.packb(message))
                seen["bodies"] += len(message[2][0]["ids"])
                seqs.add(message[2][0]["seq"])
            elif message[0] == 1 and "time" in (message[3] or {}):
                pongs.append(message[3])

        with Relay(self.serve(crowd(100, tick_rate=30)), meddle=count) as relay:
            result = self.load_until(lambda: len(seqs) > 15, relay, "--clients", 6, "--verify", 0, "--rate", 10)
        self.assertEqual((result["clients"], result["dropped"], result["errors"]), (6, 0, 0))
        self.near(result["bits_per_body"] / (8 * seen["bytes"] / seen["bodies"]), 1, 0.25)
        self.near(result["bytes_per_second"] * 8 / result["bits_per_body"] / result["snapshots_per_second"], 100, 0.5)
        self.assertTrue(0 < result["ack_ms"]["p50"] <= result["ack_ms"]["p99"] <= result["ack_ms"]["max"])
        rates = [(b["tick"] - a["tick"]) / (b["time"] - a["time"]) for a, b in itertools.combinations(pongs, 2)]
        self.near(result["tick_rate"], min(rates, key=lambda rate: abs(rate - result["tick_rate"])), 1e-3)

    def test_each_command_is_a_level_push_of_6_newtons_per_kg(self):
        with Relay(self.serve(ONE_BRICK)) as relay:
            self.load(relay, "--clients", 1)
        unpacker = msgpack.Unpacker()
        unpacker.feed(relay.sent)
        pushes = [message[2][0] for message in unpacker if message[1] == "body.force"]
        self.assertGreaterEqual(len(pushes), 10)
        self.assertEqual([push["seq"] for push in pushes], list(range(1, len(pushes) + 1)))
        for push in pushes:
            self.near([math.hypot(*push["force"]), push["force"][1]], [6 * 12, 0])

    def test_it_waits_for_the_last_piece_of_a_first_view(self):
        last_piece, held = 30, {}

        def hold_back_the_first_view(message):
            snapshot = message[2][0] if message[1] == "snapshot" else {}
            if snapshot.get("reset") and "ids" in snapshot:
                held.update({key: snapshot.pop(key) for key in ("enter", *COLUMNS)})
            if held and snapshot.get("number") == last_piece:
                snapshot.update(held)
            elif held and snapshot.get("number", last_piece) < last_piece:
                snapshot["more"] = True

        with Relay(self.serve({"bodies": [{**BRICK, "motion": "static"}]}), meddle=hold_back_the_first_view) as relay:
            result = self.load(relay, "--clients", 1, "--format", "plain", "--seconds", 0.1)
        self.assertTrue(held and result["verified"])

    def test_a_stall_shows_in_every_command_that_it_holds_up(self):
        stalled = []

        def stall(message):
            # Measuring starts only after the first snapshot, which may already cover a command.
            if message[1] == "snapshot" and message[2][0]["seq"] and not message[2][0].get("reset") and not stalled:
                stalled.append(True)
                time.sleep(1)

        with Relay(self.serve(crowd(50)), meddle=stall) as relay:
            self.assertGreater(self.load(relay, "--clients", 1)["ack_ms"]["p50"], 500)

    def test_a_mirror_with_a_wrong_pose_is_caught(self):
        shown, sampled = set(), set()  # a sample counts only if its client has a snapshot of just that tick

        def shift(message):
            if message[1] == "snapshot" and "packed" not in (snapshot := message[2][0]):
                snapshot["position"] = [x + 1e-4 for x in snapshot.get("position", [])]
                shown.add((threading.get_ident(), snapshot["tick"]))
            elif message[0] == 1 and "ids" in (message[3] or {}):
                sampled.add((threading.get_ident(), message[3]["tick"]))

        with Relay(self.serve(crowd(50)), meddle=shift) as relay:
            result = self.load_until(lambda: shown & sampled, relay, "--clients", 2, "--rate", 60)
        self.assertTrue(result["mismatches"] and result["errors"])
        self.assertIn("pose", result["stderr"])

    def test_a_mirror_with_the_wrong_bodies_is_caught(self):
        def lose_a_body(snapshot):
            snapshot["enter"] = [entry for entry in snapshot.get("enter", []) if entry["id"] != 1]
            if 1 in snapshot.get("ids", []):
                row = snapshot["ids"].index(1)
                for key, width in COLUMNS.items():
                    del snapshot[key][width * row:width * (row + 1)]

        def keep_a_ghost(snapshot):
            snapshot["enter"] = [*snapshot.get("enter", []), {"id": 2}]

        def to_plain_snapshots(change):
            return lambda message: message[1] == "snapshot" and "packed" not in message[2][0] and change(message[2][0])

        server = self.serve(crowd(50))
        server.connect().call("body.remove", bodies=[2])
        for change, cause in (lose_a_body, "missing"), (keep_a_ghost, "not the world"):
            with Relay(server, meddle=to_plain_snapshots(change)) as relay:
                result = self.load(relay, "--clients", 2, "--rate", 60, status=1)
            self.assertGreater(result["mismatches"], 0)
            self.assertIn(cause, result["stderr"])

    def test_avatars_areas_worlds_churn_and_stalls_together(self):
        server = self.serve(ROOT / "docs/examples/playground.json")
        c, clients, stalled, others = server.connect(), 24, 2, 2  # the others are `c` and the control connection

        def has_churned():
            return max(each["client"] for each in c.call("client.list")["clients"]) >= clients + stalled + others + 4

        result = self.load_until(has_churned, server, "--clients", clients, "--verify", clients, "--stalled", stalled,
                                 "--format", "packed", "--radius", 15, "--worlds", 3, "--churn", 10)
        self.assertEqual((result["dropped"], result["errors"], result["worlds"]), (0, 0, 3))
        self.assertTrue(result["verified"] and result["reconnects"])
        self.assertEqual([world["name"] for world in c.call("world.list")["worlds"]], ["main"])

    def test_find_max_reports_what_held_and_what_stopped_it(self):
        result = self.load(self.serve(crowd(50)), "--find-max", "--clients", 2, "--max-p99", 0.001, "--seconds", 0.2,
                           status=1)
        self.assertEqual(result["max_clients"], 0)
        server = self.serve(crowd(50, tick_rate=4), "--max-connections", 7)
        result = self.load(server, "--find-max", "--clients", 4, "--max-p99", 1e5, "--seconds", 0.1, "--verify", 0)
        self.assertIn(result["max_clients"], (4, 5, 6))

    def test_an_interrupt_gives_the_figures_and_removes_the_copies(self):
        server = self.serve(ONE_BRICK)
        tester = self.start(server, "--worlds", "2")
        tester.send_signal(signal.SIGINT)
        self.assertLess(json.loads(tester.communicate(timeout=PATIENCE)[0])["seconds"], PATIENCE)
        self.assertEqual(len(server.connect().call("world.list")["worlds"]), 1)

    def test_it_stops_and_fails_when_the_server_goes(self):
        server = self.serve(ONE_BRICK)
        tester = self.start(server)
        server.process.terminate()
        self.assertEqual(json.loads(tester.communicate(timeout=PATIENCE)[0])["dropped"], 3)
        self.assertEqual((tester.returncode, server.process.wait(PATIENCE)), (1, 0))

    def test_it_says_when_it_was_the_bottleneck(self):
        server = self.serve(ONE_BRICK)
        tester = self.start(server)
        for _ in range(3):  # the first may come before the measuring starts
            tester.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            tester.send_signal(signal.SIGCONT)
            time.sleep(0.1)
        tester.send_signal(signal.SIGINT)
        output, log = tester.communicate(timeout=PATIENCE)
        self.assertTrue(json.loads(output)["tester"]["bottleneck"])
        self.assertIn("the tester was the bottleneck", log)

    def test_commands_wait_until_every_client_has_joined(self):
        server = self.serve(ONE_BRICK)
        self.start(server, "--clients", "200")
        others = 3  # the control connection, the one that waited, and this one
        self.assertEqual(server.connect().call("world.list")["worlds"][0]["clients"], 200 + others)

    def test_what_it_cannot_measure_is_refused(self):
        flags = ["--connect", f"127.0.0.1:{self.serve({'settings': SPACE}).port}"]
        for status, cause, *more in [(1, "paused"), (2, "--clients", "--clients", 0), (2, "plain", "--format", "x"),
                                     (2, "--seconds", "--seconds", "nan"), (2, "--help", "--bogus")]:
            done = run_tool("tumble-load", *flags, *more)
            self.assertEqual((done.returncode, done.stdout), (status, ""))
            self.assertIn(cause, done.stderr)


if __name__ == "__main__":
    main()
