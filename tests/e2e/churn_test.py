"""Seeded clients that pipeline every kind of command at worlds that come and go, and close without warning."""
import concurrent.futures
import random

from harness import BRICK, SPACE, Case, crowd, eventually, main, sphere

ROCK = {"type": "hull", "points": [0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3]}


def random_call(rng, may_batch=True):
    name, body = rng.choice(["main", "a", "b"]), rng.randint(1, 8)
    scene = crowd(50, paused=rng.random() < 0.5, tick_rate=500, avatar={"shape": sphere(0.3)})
    calls = [
        ("world.create", {"name": name, **scene}), ("world.reset", scene), ("world.destroy", {"name": name}),
        ("world.join", {"name": name, "avatar": True}), ("world.join", {"name": name}), ("world.list", {}),
        ("world.set", {"paused": rng.random() < 0.5}), ("world.step", {"ticks": rng.randint(0, 30)}), ("hello", {}),
        ("body.create", {"bodies": [{"shape": ROCK, "position": [0, 9 * body, 0]}]}), ("body.get", {}),
        ("body.remove", {"bodies": [body]}), ("body.force", {"body": body, "force": [1, 0, 0], "ticks": 0}),
        ("subscribe", {"rate": 500, "format": rng.choice(["plain", "packed"])}), ("world.info", {"hash": True})]
    method, params = rng.choice(calls)
    if may_batch and rng.random() < 0.15:
        method, params = "batch", {"calls": [random_call(rng, False) for _ in range(4)]}
    return method, {**params, "seq": rng.randint(1, 99), "world": name if may_batch and rng.random() < 0.3 else None}


class Churn(Case):
    def test_every_request_is_answered_in_order_and_nothing_is_left_behind(self):
        server = self.serve({"settings": SPACE, "bodies": [BRICK]}, "--avatar-seconds", 0, "--threads", 3)

        def play(seed):
            rng = random.Random(seed)
            for _ in range(8):
                c = server.connect()
                c.socket.sendall(b"".join(c.request(m, **p) for m, p in (random_call(rng) for _ in range(25))))
                wanted = rng.choice([25, 25, rng.randint(0, 24)])
                self.assertEqual([c.response()[1] for _ in range(wanted)], list(range(1, wanted + 1)))
                c.close()

        with concurrent.futures.ThreadPoolExecutor(6) as players:
            list(players.map(play, range(6)))
        c = server.connect()
        c.call("world.create", name="last")
        c.call("world.join", name="last")
        eventually(lambda: sum(world["clients"] for world in c.call("world.list")["worlds"]) == 1)


if __name__ == "__main__":
    main()
