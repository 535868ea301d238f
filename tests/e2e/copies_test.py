"""Worlds that are made or reset `from` another."""
import math

from harness import BRICK, GROUND, SANITIZED, SPACE, STILL, Case, main, sphere, tumble
from nodes import ClusterCase

YARD = {"settings": {**STILL, "data": {"score": 3}, "avatar": {"prefab": "ball"}, "history": 1},
        "prefabs": {"ball": {"bodies": [{"shape": sphere(0.5), "position": [5, 1, 0]}]}},
        "bodies": [GROUND, {**BRICK, "position": [0, 2, 0], "angular_velocity": [1, 2, 3]}]}


def source(name):
    return {"from": name}


def hills(side):
    vertices = [part for z in range(side) for x in range(side) for part in (x, math.sin(x) * math.cos(z), z)]
    corners = (z * side + x for z in range(side - 1) for x in range(side - 1))
    triangles = [at + offset for at in corners for offset in (0, side, 1, 1, side, side + 1)]
    return {"type": "mesh", "vertices": vertices, "triangles": triangles}


def carry_on(client, **world):
    client.call("avatar.spawn", player="ann", **world)
    client.call("world.step", ticks=30, **world)
    return client.hash(**world)


class Copies(Case):
    def test_a_copy_goes_on_as_its_source_would_and_apart_from_it(self):
        c = self.serve(YARD).connect()
        c.step(40)
        c.call("body.force", body=2, force=[500, 0, 0])
        before = c.hash()
        c.call("world.create", name="a", **source("main"))
        c.call("world.create", name="b", settings=SPACE)
        calls = [["world.reset", source("a")], ["world.info", {"hash": True}]]
        results = c.call("batch", world="b", calls=calls)["results"]
        self.assertEqual((c.hash(world="a"), results[1][1]["hash"], results[1][1]["tick"]), (before, before, 40))

        after = carry_on(c, world="a")
        self.assertEqual(c.hash(), before)
        self.assertEqual(carry_on(c), after)
        c.call("world.destroy", name="main")
        self.assertEqual(carry_on(c, world="b"), after)

    def test_held_inputs_stay_behind(self):
        c = self.admin(SPACE, BRICK)
        c.call("body.force", body=1, force=[12, 0, 0], ticks=0)
        c.step(60)
        c.call("world.create", name="copy", **source("main"))
        for world, speed in (("main", 2), ("copy", 1)):
            c.call("world.step", world=world, ticks=60)
            self.near(c.call("body.get", world=world)["velocity"], [speed, 0, 0])

    def test_refusals(self):
        server = self.serve_with_tokens(YARD)
        c, own = server.connect(role="admin", sub="a"), server.connect(role="admin", sub="b", world="own")
        own.refused("forbidden", "world.create", name="own", **source("main"))
        c.call("world.create", name="own")
        own.call("world.join")
        own.refused("forbidden", "world.reset", **source("main"))
        [(error, _)] = own.call("batch", calls=[["world.reset", source("main")]])["results"]
        self.assertEqual(error["code"], "forbidden")
        for code, start, params in (("not_found", "from:", source("none")), ("bad_request", "from:", source("main")),
                                    ("bad_request", "from:", source(7)),
                                    ("bad_request", "from:", {**source("own"), "state": b""}),
                                    ("bad_request", "bodies:", {**source("own"), "bodies": []})):
            message = c.refused(code, "world.reset", **params)
            self.assertTrue(message.startswith(start), message)
        c.refused("exists", "world.create", name="own", **source("main"))
        self.assertEqual([world["bodies"] for world in c.call("world.list")["worlds"]], [2, 0])

    def test_stored_copies_need_no_source_and_share_shapes_again_after_a_restart(self):
        data = self.scratch()
        server = self.serve(YARD, "--data", data)
        c = server.connect()
        land = hills(30 if SANITIZED else 100)  # large only to show in memory, since a start cooks it for each world
        c.call("body.create", bodies=[{"shape": land, "motion": "static", "position": [0, -9, 0]}])
        c.step(10)
        c.call("world.create", name="reset", settings=SPACE)
        c.call("world.reset", world="reset", **source("main"))
        want = carry_on(c, world="reset")
        alone = server.megabytes()
        for name in "abcdefgh":
            c.call("world.create", name=name, **source("reset"))
        c.call("world.destroy", name="main")
        server.kill()

        done = tumble("replay", data, "--world", "reset")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        server = self.serve(None, "--data", data)
        c = server.connect()
        self.assertEqual({c.hash(world=name) for name in ("reset", *"abcdefgh")}, {want})
        if not SANITIZED:
            self.assertLess(server.megabytes(), alone + 4)  # a mesh for each would take 10 more


class InACluster(ClusterCase):
    def test_the_source_may_be_on_any_node(self):
        cluster = self.cluster(2)
        first, second = cluster.nodes
        cluster.put("level", first, **YARD)
        cluster.put("match", second, settings=SPACE)
        level, match = cluster.reach("level"), cluster.reach("match")
        want = carry_on(level)

        results = match.call("batch", calls=[["world.reset", source("level")], ["world.list"]])["results"]
        self.assertEqual(([error for error, _ in results], match.hash()), ([None, None], want))
        match.refused("not_found", "world.reset", **source("none"))
        for name, node in (("near", first), ("far", second)):
            node.call("world.create", name=name, **source("level"))
            self.assertEqual(cluster.reach(name).hash(), want)

        first.call("world.destroy", name="level")
        cluster.replay("match")
        first.call("world.move", name="match", node=first.address)
        self.assertEqual(cluster.reach("match").hash(), want)


if __name__ == "__main__":
    main()
