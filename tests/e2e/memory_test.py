"""Running out of memory is a refusal, or a world that waits, and never the end of the server."""
import json
import resource
import subprocess
import unittest
import urllib.request

from harness import (BIN, BRICK, GROUND, PATIENCE, ROOT, SANITIZED, SPACE, STILL, Case, Refused, box, eventually,
                     main, sphere, tumble)

FIELDS = {resource.RLIMIT_DATA: "VmData", resource.RLIMIT_AS: "VmSize"}
SMALL = {"bodies": [GROUND]}


def lattice(side, step=2, **keys):
    return {"shape": box(1, 1, 1), "repeat": {"count": [side] * 3, "step": [step] * 3}, **keys}


def terrain(side):
    cells = [i * side + j for i in range(side - 1) for j in range(side - 1)]
    return {"type": "mesh", "vertices": [x for i in range(side) for j in range(side) for x in (i, i * j % 3, j)],
            "triangles": [x for a in cells for x in (a, a + 1, a + side, a + 1, a + side + 1, a + side)]}


def until_refused(act, most):
    """Returns how many went through before one was refused for want of memory."""
    for count in range(most):
        try:
            act(count)
        except Refused as error:
            assert error.code == "limit" and "not enough memory" in error.message, error
            return count
    raise AssertionError("none was refused")


class Flag(Case):
    def test_what_cannot_fit_is_refused_and_changes_nothing(self):
        c = self.serve({"settings": STILL, **SMALL}, "--max-memory-mib", 800).connect()
        before = c.hash()
        for method, params in (("world.create", {"name": "big"}), ("world.reset", {}), ("body.create", {})):
            message = c.refused("limit", method, bodies=[BRICK, lattice(100)], **params)
            self.assertRegex(message, r"not enough memory: this needs about \d+ MiB.* of 800 MiB \(--max-memory-mib\)")
        self.assertEqual((c.hash(), len(c.call("world.list")["worlds"])), (before, 1))
        self.assertEqual(c.call("body.create", bodies=[BRICK])["ids"], [2])

    def test_the_pairs_and_history_to_come_are_counted(self):
        c = self.serve({"settings": STILL, **SMALL}, "--max-memory-mib", 500).connect()
        c.call("world.create", name="loose", settings=STILL, bodies=[lattice(25)])
        c.refused("limit", "world.create", name="sunk", settings=STILL, bodies=[lattice(25, 0.3)])
        c.refused("limit", "world.set", world="loose", history=10)

    def test_the_metrics_give_the_budget_and_a_held_world(self):
        server = self.serve(SMALL, "--max-memory-mib", 500)
        c = server.connect()
        c.call("body.create", bodies=[lattice(25, 0.3)])
        eventually(lambda: c.call("world.info").get("held"))
        url = f"http://127.0.0.1:{server.announced_port('http')}/metrics"
        with urllib.request.urlopen(url, timeout=PATIENCE) as page:
            lines = page.read().decode().splitlines()
        self.assertIn(f"tumble_memory_limit_bytes {500 << 20}", lines)
        self.assertIn('tumble_world_held{world="main"} 1', lines)

    def test_a_large_state_arrives_whole_and_in_order(self):
        c = self.admin(SPACE, lattice(20))
        c.notify("world.save")
        c.send("world.save")
        c.send("ping")
        saved, pong = c.response(), c.response()
        self.assertLess(saved[1], pong[1])
        self.assertEqual(c.call("batch", calls=[["world.save", {}], ["ping", {}]])["results"][0][1], saved[3])
        c.call("world.create", name="copy", state=saved[3]["state"])
        self.assertEqual(c.hash(world="copy"), c.hash())


@unittest.skipIf(SANITIZED, "a sanitizer's shadow memory is past any limit on addresses")
class DataLimit(Case):
    kind = resource.RLIMIT_DATA

    def start(self, spare_mib, scene=None, *flags):
        self.server = self.serve(scene or SMALL, *flags)
        self.client = self.server.connect()
        self.leave(spare_mib)
        return self.client

    def leave(self, spare_mib):
        self.client.call("ping")  # a message and its answer are freed just after that is sent, and must not count
        used_mib = int(self.server.megabytes(FIELDS[self.kind]))
        soft = resource.RLIM_INFINITY if spare_mib is None else (used_mib + spare_mib) << 20
        resource.prlimit(self.server.process.pid, self.kind, (soft, resource.RLIM_INFINITY))

    def assert_runs(self, world="main"):
        c = self.server.connect()
        tick = c.call("ping", world=world)["tick"]
        eventually(lambda: c.call("ping", world=world)["tick"] > tick + 1)

    def test_worlds_are_made_until_there_is_no_room_and_again_once_some_go(self):
        c = self.start(120)

        def create(number):
            c.call("world.create", name=f"w{number}", settings=SPACE, bodies=[lattice(20)])

        count = until_refused(create, 100)
        self.assertGreater(count, 6)
        for number in range(count):
            c.call("world.step", world=f"w{number}", ticks=2)
        self.assert_runs()
        for number in range(3):
            c.call("world.destroy", name=f"w{number}")
        create(0)

    def test_a_scene_file_keeps_no_claim_on_memory(self):
        c = self.start(None, {"settings": SPACE, "bodies": [lattice(45)]})
        c.step()
        self.leave(70)
        c.call("world.create", name="other", settings=SPACE, bodies=[lattice(20)])

    def test_requests_at_once_share_the_room(self):
        self.start(150)
        clients = [self.server.connect() for _ in range(12)]
        for number, c in enumerate(clients):
            c.send("world.create", name=f"w{number}", settings=SPACE, bodies=[lattice(35)])
        codes = [error and error["code"] for error in (c.response()[2] for c in clients)]
        self.assertEqual(set(codes), {None, "limit"})
        self.assert_runs()

    def test_small_commands_add_up(self):
        c = self.start(40, {"settings": SPACE, "bodies": [BRICK]})
        body = {"shape": sphere(1), "layer": 0, "data": "x" * 1000, "repeat": {"count": [50, 1, 1], "step": [3, 0, 0]}}
        count = until_refused(lambda _: c.call("body.create", bodies=[body]), 2000)
        self.assertEqual(c.call("world.info")["bodies"], 1 + 50 * count)
        c.call("body.force", body=1, force=[1, 0, 0])
        c.step()
        c.call("body.remove", bodies=list(range(2, 50 * count)))
        c.call("body.create", bodies=[body])

    def test_a_first_snapshot_is_counted_with_its_data(self):
        c = self.start(None, {"settings": SPACE, "bodies": [lattice(27, data="x" * 1000)]})
        c.step()
        self.leave(50)
        c.refused("limit", "subscribe")

    def test_forces_and_joints_add_up(self):
        c = self.start(40, {"settings": SPACE, "bodies": [lattice(10, layer=0)]})
        until_refused(lambda _: c.call("joint.create", joints=[{"type": "ball", "a": a} for a in range(1, 500)]), 200)
        c.step()

        def push(_):
            for error, _ in c.call("batch", calls=[["body.force", {"body": 1, "force": [1, 0, 0]}]] * 2000)["results"]:
                if error:
                    raise Refused(error)

        until_refused(push, 200)

    def test_shapes_messages_and_reads_that_cannot_fit(self):
        c = self.start(None, {"settings": SPACE, "bodies": [lattice(55)]})
        c.step()
        state = c.call("world.save")["state"]
        self.leave(80)
        c.refused("limit", "shape.define", name="hills", shape=terrain(220))
        c.refused("limit", "subscribe")
        c.refused("limit", "query.ray", rays=[0] * 4_000_000)
        self.leave(160)
        c.refused("limit", "world.create", name="copy", state=state)
        self.leave(40)
        c.refused("limit", "world.save")
        c.refused("limit", "body.get")
        self.assertEqual(c.state(1)["ids"], [1])
        self.leave(None)
        self.assertEqual(c.call("world.save")["state"], state)

    def test_a_message_that_cannot_fit_closes_only_its_connection(self):
        c = self.start(60)
        c.send("world.create", name="vast", state=bytes(100 << 20))
        self.assertIn("not enough memory", c.notice("error")["message"])
        self.assert_runs()

    def test_a_pile_that_outgrows_the_room_waits_and_loses_nothing(self):
        data = self.scratch() / "data"
        c = self.start(None, SMALL, "--data", data)
        rain = {"shape": box(1, 1, 1), "position": [-50, 1, -50], "repeat": {"count": [60, 4, 60], "step": [1.5] * 3}}
        c.call("world.create", name="pile", settings=STILL, bodies=[GROUND, rain])
        c.call("world.step", world="pile")
        self.leave(40)
        c.call("world.set", world="pile", paused=False)
        tick = eventually(lambda: (info := c.call("world.info", world="pile")).get("held") and info["tick"])
        self.assertIn(f'world "pile" is held at tick {tick}', self.server.log())
        self.assert_runs()
        c.call("world.set", world="pile", paused=True)
        self.assertIn("not enough memory", c.refused("limit", "world.step", world="pile"))
        c.call("world.set", world="pile", paused=False)
        self.leave(None)
        self.assert_runs("pile")
        c.call("world.set", world="pile", paused=True)
        info = c.call("world.info", world="pile", hash=True)
        self.assertNotIn("held", info)
        unhindered = self.admin(STILL, GROUND, rain)
        unhindered.step(info["tick"])
        self.assertEqual(unhindered.hash(), info["hash"])
        self.assertEqual(tumble("replay", data, "--world", "pile").returncode, 0)

    def test_bodies_made_in_one_heap_hold_their_world_until_they_are_removed(self):
        c = self.start(150)
        ids = c.call("body.create", bodies=[lattice(30, 0.3)])["ids"]
        eventually(lambda: c.call("world.info").get("held"))
        c.call("body.remove", bodies=ids)
        self.assert_runs()


class AddressLimit(DataLimit):
    kind = resource.RLIMIT_AS
    test_a_pile_that_outgrows_the_room_waits_and_loses_nothing = None

    def start(self, spare_mib, scene=None, *flags):
        """Until the server has read that it has a limit, glibc may take 64 MiB of addresses for any of its threads.
        So it is made to read a loose one before the room is measured."""
        c = super().start(500, scene, *flags)
        c.refused("limit", "world.create", name="vast", bodies=[lattice(100)])
        self.leave(spare_mib)
        return c


@unittest.skipIf(SANITIZED, "a sanitizer's shadow memory is past any limit on addresses")
class Threads(Case):
    def run_within(self, mib, *flags):
        command = ["prlimit", f"--data={mib << 20}", f"--stack={8 << 20}", BIN / "tumble", "run",
                   ROOT / "docs/examples/cart.json", "--ticks", "1", "--json", *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    def test_the_default_leaves_room_beside_the_stacks(self):
        self.assertEqual(json.loads(self.run_within(60).stdout)["threads"], 1)

    def test_more_than_fit_are_refused_with_the_cause(self):
        done = self.run_within(200, "--threads", "64")
        self.assertEqual(done.returncode, 75)
        self.assertIn("lower --threads", done.stderr)


class Recovery(Case):
    def setUp(self):
        self.data = self.scratch() / "data"
        server = self.serve({"settings": SPACE, "bodies": [BRICK]}, "--data", self.data)
        c = server.connect()
        c.call("body.create", bodies=[lattice(self.side)])
        self.hash = c.hash()
        c.call("world.create", name="small", **SMALL)
        server.kill()

    side = 30 if SANITIZED else 55

    def assert_main_is_absent_and_says_why(self, c, why):
        self.assertEqual([world["name"] for world in c.call("world.list")["worlds"]], ["small"])
        self.assertIn(why, c.refused("not_found", "world.info"))
        self.assertIn(why, c.refused("not_found", "world.join", name="main"))
        self.assertIn(why, c.refused("exists", "world.create", name="main"))
        c.call("world.join", name="small")

    def assert_main_comes_back(self):
        self.assertEqual(self.serve(SMALL, "--data", self.data).connect().hash(), self.hash)

    @unittest.skipIf(SANITIZED, "a sanitizer's own memory is past the limit")
    def test_a_world_past_the_budget_stays_stored_and_the_others_run(self):
        server = self.serve(SMALL, "--data", self.data, "--max-memory-mib", 90)
        self.assert_main_is_absent_and_says_why(server.connect(), "could not be loaded")
        self.assertIn("not enough memory", server.log())
        server.kill()
        self.assert_main_comes_back()

    @unittest.skipIf(SANITIZED, "a sanitizer's shadow memory is past any limit on addresses")
    def test_no_limit_however_low_has_a_world_set_aside(self):
        for mib in (12, 30, 60, 90, 120):
            command = ["prlimit", f"--data={mib << 20}", BIN / "tumble", "serve", "--data", self.data, "--threads", "2",
                       "--guest", "admin", "--listen", "127.0.0.1:0", "--http", "off"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
                process.stdout.readline()
                process.kill()
                log = process.communicate(timeout=PATIENCE)[1]
            folders = sorted(path.name for path in self.data.glob("0*"))
            self.assertEqual(folders, ["000001-main.world", "000002-small.world"], log)
        self.assert_main_comes_back()

    def test_a_main_that_was_set_aside_is_not_replaced(self):
        folder = self.data / "000001-main.world"
        aside = folder.rename(folder.with_suffix(".aside"))
        server = self.serve(SMALL, "--data", self.data)
        self.assert_main_is_absent_and_says_why(server.connect(), "was set aside")
        server.kill()
        aside.rename(folder)
        self.assert_main_comes_back()


if __name__ == "__main__":
    main()
