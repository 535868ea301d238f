"""Worlds that outlive the server: --data, and `tumble replay`."""
import json
import os
import resource
import shutil
import time

from harness import BRICK, GROUND, ROOT, SPACE, STILL, Case, eventually, main, sphere, token, tumble

YARD = {"settings": STILL, "bodies": [GROUND, {**BRICK, "position": [0, 2, 0], "angular_velocity": [1, 2, 3]}]}
SERVE = ("--guest", "admin", "--listen", "127.0.0.1:0", "--http", "off")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Stored(Case):
    def setUp(self):
        self.data = self.scratch() / "made" / "on demand"

    def start(self, scene=None, *flags):
        self.server = self.serve(scene or YARD, "--data", self.data, *flags)
        return self.server.connect()

    def crash_and_start(self, *flags):
        self.server.kill()
        return self.start(None, *flags)

    def shut_down(self):
        self.server.process.terminate()
        self.assertEqual(self.server.process.wait(), 0)

    def segments(self):
        return sorted(self.data.glob("*-main.world/*.history"))

    def replay(self, *flags):
        done = tumble("replay", self.data, "--json", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def refusal_to_start(self, *flags):
        before = contents(self.data)
        done = tumble("serve", "--data", self.data, *SERVE, *flags)
        self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
        self.assertEqual(contents(self.data), before)
        return done.stderr


class Restarts(Stored):
    def test_the_log_says_where_worlds_live_and_that_a_stored_one_wins(self):
        self.assertIn("in memory only", self.serve().log())
        c = self.start()
        c.step(10)
        expected = c.hash()
        self.server.kill()
        self.assertEqual(self.start({"bodies": [BRICK] * 5}).hash(), expected)
        self.assertIn("wins over the scene", self.server.log())
        self.assertNotIn("in memory only", self.server.log())

    def test_a_recovered_world_goes_on_bit_for_bit(self):
        stored, unbroken = self.start(), self.serve(YARD).connect()
        for turn in range(3):
            for c in stored, unbroken:
                c.step(20)
                c.call("batch", calls=[["body.create", {"bodies": [{**BRICK, "position": [0, 9, turn]}]}],
                                       ["body.remove", {"bodies": ["nobody"]}], ["world.step", {"ticks": 3}],
                                       ["body.impulse", {"body": 2, "impulse": [9, 30, 0]}]])
            if turn == 1:
                self.shut_down()
            stored = self.crash_and_start()
            self.assertEqual(stored.hash(), unbroken.hash())

    def test_creating_resetting_and_destroying_worlds_last(self):
        c = self.start()
        c.step(7)
        state = c.call("world.save")["state"]
        for name in "zebra", "gone", "again", "apple":
            c.call("world.create", name=name, state=state)
        c.refused("exists", "world.create", name="zebra")
        c.call("world.destroy", name="gone")
        c.call("world.destroy", name="again")
        c.call("world.create", name="again", settings=SPACE)
        c.call("world.reset", world="apple", settings=SPACE, bodies=[BRICK] * 3)
        c.call("world.step", world="apple", ticks=2)
        c = self.crash_and_start()
        self.assertEqual([(w["name"], w["tick"], w["bodies"]) for w in c.call("world.list")["worlds"]],
                         [("main", 7, 2), ("zebra", 7, 2), ("apple", 2, 3), ("again", 0, 0)])
        self.assertEqual(sorted(path.suffix for path in self.data.iterdir()), [""] + [".world"] * 4)
        self.assertEqual(self.replay("--world", "apple")["hash"], c.hash(world="apple"))

    def test_every_sender_is_gone(self):
        settings = {**SPACE, "avatar": {"shape": sphere(0.5), "position": [50, 0, 0]}}
        c = self.start({"settings": settings, "bodies": [BRICK]})
        avatar = c.call("world.join", name="main", avatar=True)["avatar"]
        c.call("body.force", body=1, force=[12, 0, 0], ticks=0)
        c.step(60)
        c = self.crash_and_start("--avatar-seconds", 1)
        c.step(60)
        self.near(c.state(1)["velocity"], [1, 0, 0])
        self.assertNotEqual(c.call("world.join", name="main", avatar=True)["avatar"], avatar, "it is a new guest")
        eventually(lambda: avatar not in c.call("body.get")["ids"])
        self.assertEqual(c.hash(), self.replay()["hash"])

    def test_a_player_gets_its_avatar_back_and_its_token_is_not_stored(self):
        scene = {"settings": {**SPACE, "avatar": {"shape": sphere(0.5)}}}
        presented, avatars = token(sub="ann", role="player"), []
        for _ in range(2):
            server = self.serve_with_tokens(scene, "--data", self.data, "--avatar-seconds", 600)
            ann = server.connect()
            ann.call("hello", token=presented)
            avatars.append(ann.call("world.join", name="main", avatar=True)["avatar"])
            ann.call("body.impulse", body=avatars[0], impulse=[1e9, 0, 0])  # capped, in recovery too
            velocity = ann.state(avatars[0])["velocity"]
            server.kill()
            self.near(velocity, [10, 0, 0], 0.01)
        self.assertEqual(avatars[0], avatars[1])
        stored = b"".join(contents(self.data).values())
        self.assertTrue(b"ann" in stored and not any(part.encode() in stored for part in presented.split(".")))

    def test_a_running_world_is_stored_without_being_asked(self):
        c = self.start({**YARD, "settings": {}})
        c.notify("body.create", bodies=[{**BRICK, "name": "unacknowledged", "position": [9, 9, 9]}])
        tick = eventually(lambda: (now := c.call("ping")["tick"]) > 20 and now)
        eventually(lambda: time.sleep(0.2) or self.replay()["tick"] >= tick)
        c = self.crash_and_start()
        self.assertGreaterEqual(c.call("body.get", bodies=["unacknowledged"])["tick"], tick)

    def test_sigterm_makes_a_checkpoint(self):
        c = self.start({**YARD, "settings": {}})
        c.call("body.create", bodies=[BRICK])
        tick = c.call("ping")["tick"]
        self.shut_down()
        stopped = self.replay()["tick"]
        self.assertGreaterEqual(stopped, tick)
        self.start()
        self.assertIn(f"at tick {stopped}, from the checkpoint of tick {stopped} and 0 commands", self.server.log())

    def test_a_name_cannot_escape_the_directory(self):
        names = ["../../out", "/", ".", "..", "a/b", "a_b", "A_B", "lock", "x.scrap", "-rf\n", "é" * 64]
        c = self.start()
        for name in names:
            c.call("world.create", name=name, settings=SPACE)
        self.assertEqual([w["name"] for w in self.crash_and_start().call("world.list")["worlds"]], ["main"] + names)
        files = [path for path in self.data.parents[1].rglob("*") if path.is_file() and path.name != "lock"]
        self.assertEqual({path.parents[1] for path in files}, {self.data})

    def test_disk_use_is_bounded(self):
        c = self.start(None, "--journal-kib", 256, "--history-mib", 1)
        for _ in range(80):  # 8 MB
            c.call("batch", calls=[["body.set", {"body": 2, "data": os.urandom(1000)}]] * 100)
        c.step()
        expected = c.hash()
        self.shut_down()
        self.assertLess(sum(path.stat().st_blocks * 512 for path in self.data.rglob("*")), 1.5 * 2**20)
        self.assertEqual(self.replay()["hash"], expected)


class Trouble(Stored):
    def crash_with_history(self):
        c = self.start()
        for _ in range(10):
            c.call("body.create", bodies=[{**BRICK, "data": "x" * 900}])
        expected = c.hash()
        self.server.kill()
        return expected

    def test_a_torn_tail_is_dropped_and_reported(self):
        expected = self.crash_with_history()
        with self.segments()[-1].open("ab") as journal:
            journal.write(b"\x40" + bytes(7) + b"half a frame")
        self.assertEqual(self.start().hash(), expected)
        self.assertIn("dropped a torn tail of 20 bytes", self.server.log())

    def test_other_damage_stops_the_start_and_nothing_is_overwritten(self):
        self.crash_with_history()
        path = self.segments()[-1]
        sound = path.read_bytes()
        for at in 0, 40, 120, len(sound) // 2, len(sound) - 17:
            path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1:])
            self.assertIn(f"{path} is damaged", self.refusal_to_start())
            self.assertEqual(tumble("replay", self.data).returncode, 1)
        path.unlink()
        self.assertIn("holds no .history file", self.refusal_to_start())

    def test_two_servers_cannot_share_a_directory(self):
        c = self.start()
        self.assertIn(f"in use by another server (process {self.server.process.pid})", self.refusal_to_start())
        c.step()

    def test_a_lowered_limit_loses_nothing(self):
        expected = self.crash_with_history()
        self.assertIn("past a limit", self.refusal_to_start("--max-bodies", 5))
        self.assertEqual(self.start().hash(), expected)

    def test_a_file_in_the_place_of_the_directory_is_refused(self):
        self.data = self.scratch() / "file"
        self.data.write_text("mine")
        self.assertIn("Not a directory", self.refusal_to_start())

    def test_a_disk_with_no_room_refuses_changes_until_it_has(self):
        c = self.start()
        _, most = resource.prlimit(self.server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self.server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, most))
        large = [{**BRICK, "data": "x" * 1000, "layer": 0}] * 2000
        self.assertIn("no room", c.refused("unavailable", "body.create", bodies=large))
        c.refused("unavailable", "world.create", name="large", bodies=large)
        self.assertEqual(c.call("body.create", bodies=[BRICK])["ids"], [3])
        resource.prlimit(self.server.process.pid, resource.RLIMIT_FSIZE, (most, most))
        c.call("body.create", bodies=large)
        self.assertEqual(self.crash_and_start().call("world.info")["bodies"], 2003)


class Replay(Stored):
    def test_its_trace_is_that_of_an_offline_run(self):
        folder = self.scratch()
        (folder / "scene.json").write_text(json.dumps(YARD))
        self.start().step(25)
        self.crash_and_start().step(20)
        self.shut_down()
        before = contents(self.data)
        replayed = self.replay("--trace", folder / "replayed.csv", "--every", 10)
        ran = tumble("run", "scene.json", "--ticks", 45, "--trace", "ran.csv", "--every", 10, "--json", cwd=folder)
        self.assertEqual((replayed["tick"], replayed["hash"]), (45, json.loads(ran.stdout)["hash"]))
        self.assertEqual((folder / "replayed.csv").read_text(), (folder / "ran.csv").read_text())
        self.assertEqual(tumble("replay", self.data, "--trace", self.segments()[0]).returncode, 2)
        self.assertEqual(contents(self.data), before)

    def test_it_names_the_tick_that_differs(self):
        histories = []
        for push in 0, 1:
            self.data = self.scratch()
            c = self.start()
            c.step(12)
            c.call("body.impulse", body=2, impulse=[push, 0, 0])
            c.hash()
            self.shut_down()
            histories.append(self.segments())
        shutil.copy(histories[0][-1], histories[1][-1])  # a checkpoint that these commands don't lead to
        done = tumble("replay", self.data)
        self.assertEqual(done.returncode, 1)
        self.assertIn("first differs at tick 12", done.stderr)

    def test_it_says_what_there_is_to_replay(self):
        self.start().call("world.create", name="other")
        for arguments, words in ([self.data, "--world", "nowhere"], '"other", "main"'), ([ROOT / "docs"], "no worlds"):
            done = tumble("replay", *arguments)
            self.assertEqual(done.returncode, 2)
            self.assertIn(words, done.stderr)


if __name__ == "__main__":
    main()
