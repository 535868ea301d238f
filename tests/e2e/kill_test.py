"""kill -9 at random moments under load loses no acknowledged change.

Each client sends numbered changes without waiting, so a recovered world must hold its changes 1 to N and no others,
where N is at least the last that was acknowledged.
"""
import json
import random
import select
import subprocess
import time

from harness import BIN, BRICK, GROUND, PATIENCE, SANITIZED, Case, Server, main, tumble

KILLS = 20 if SANITIZED else 200
IN_FLIGHT = 6
FLAGS = ("--journal-kib", "4", "--http", "off")  # so that many kills fall within a checkpoint


class Counter:
    """Each change is a batch that makes a body and removes the one before, so a lost or torn one shows."""

    def __init__(self, world):
        self.world, self.acknowledged, self.sent = world, 0, 0

    def change(self, number):
        body = {**BRICK, "name": f"n{number}", "position": [0, 2, 0]}
        return "batch", {"world": self.world, "calls": [
            ["body.create", {"bodies": [body]}], ["body.remove", {"bodies": [f"n{number - 1}"]}],
            ["body.force", {"body": f"n{number}", "force": [1, 0, 0], "ticks": 0}],
            ["world.step", {}] if self.world == "paused" else ["ping", {}]]}

    def stored(self, client):
        ground, body = client.call("body.get", world=self.world)["ids"]
        number = body - ground - 1
        assert client.call("body.info", world=self.world, body=body)["name"] == f"n{number}"
        assert self.world != "paused" or client.call("ping", world=self.world)["tick"] == number
        return number


class Founder(Counter):
    """Creates world 1, then 2, destroys 1, creates 3, destroys 2, and so on."""

    def change(self, number):
        if number % 2 == 0 or number == 1:
            return "world.create", {"name": f"w{number // 2 + 1}", "settings": {"paused": True}}
        return "world.destroy", {"name": f"w{number // 2}"}

    def stored(self, client):
        worlds = [int(w["name"][1:]) for w in client.call("world.list")["worlds"] if w["name"].startswith("w")]
        assert len(worlds) < 2 or worlds == [worlds[0], worlds[0] + 1], worlds
        return 2 * worlds[-1] - len(worlds) if worlds else 0


def load_until(deadline, senders):
    """`senders` maps each client to its counter. Worlds commit apart, so a Founder waits for each response."""
    while (left := deadline - time.monotonic()) > 0:
        for client, counter in senders.items():
            while counter.sent - counter.acknowledged < (1 if isinstance(counter, Founder) else IN_FLIGHT):
                counter.sent += 1
                method, params = counter.change(counter.sent)
                client.send(method, **params)
        ready = select.select([client.socket for client in senders], [], [], left)[0]
        for client in (client for client in senders if client.socket in ready):
            client.unpacker.feed(client.socket.recv(1 << 16))
            count_responses(client.unpacker, senders[client])


def count_responses(messages, counter):
    for message in messages:
        assert message[0] == 1 and not message[2] and not any(e for e, _ in message[3].get("results", [])), message
        counter.acknowledged += 1


def until_closed(client):
    try:
        yield from iter(client.read, None)
    except ConnectionResetError:
        pass


class Kills(Case):
    def test_no_acknowledged_change_is_lost(self):
        data, dice = self.scratch(), random.Random(7)
        scene = {"bodies": [GROUND, {**BRICK, "name": "n0"}]}
        counters = [Counter("main"), Counter("paused"), Founder(None)]
        for kill in range(KILLS + 1):
            server = Server({**scene, "settings": {"tick_rate": 240}}, "--data", data, *FLAGS)
            self.addCleanup(server.stop)
            senders = {server.connect(): counter for counter in counters}
            if not kill:
                server.clients[0].call("world.create", name="paused", settings={"paused": True}, **scene)
            for client, counter in senders.items():
                stored = counter.stored(client)
                self.assertTrue(counter.acknowledged <= stored <= counter.sent,
                                f"after kill {kill}: {stored} stored, of {vars(counter)}\n{server.log()}")
                counter.acknowledged = counter.sent = stored
            self.assertNotRegex(server.log(), "error|recomputed")
            if kill == KILLS:
                break
            load_until(time.monotonic() + dice.uniform(0, 0.015), senders)
            deadline = time.monotonic() + PATIENCE
            while counters[0].acknowledged < kill and time.monotonic() < deadline:  # on a slow machine
                load_until(time.monotonic() + dice.uniform(0, 0.005), senders)
            server.kill()
            for client, counter in senders.items():
                count_responses(until_closed(client), counter)
                client.close()
            if kill % 4 == 0:
                self.kill_while_starting(data, dice)

        self.assertGreaterEqual(counters[0].acknowledged, KILLS - 1)
        expected = server.clients[0].hash(world="paused")
        server.kill()
        self.assertEqual(tumble("replay", data).returncode, 0)
        self.assertEqual(json.loads(tumble("replay", data, "--world", "paused", "--json").stdout)["hash"], expected)

    def kill_while_starting(self, data, dice):
        command = [BIN / "tumble", "serve", "--data", data, "--guest", "admin", "--listen", "127.0.0.1:0", *FLAGS]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as starting:
            time.sleep(dice.uniform(0, 0.025))
            starting.kill()


if __name__ == "__main__":
    main()
