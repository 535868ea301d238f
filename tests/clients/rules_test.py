"""Each client library gives messages and match state, follows a move with both, and stays away after a kick."""
from drivers import LANGUAGES, Driver
from harness import BRICK, SECRET, SPACE, eventually, main, token
from nodes import ClusterCase


class Libraries(ClusterCase):
    def hold(self, clients, expected):
        for language, client in zip(LANGUAGES, clients):
            eventually(lambda: client.rules() == [word.format(language) for word in expected])

    def test_messages_match_state_and_a_kick(self):
        secret = self.scratch() / "secret"
        secret.write_text(SECRET)
        cluster = self.cluster(2, "--secret-file", secret)
        first, second = cluster.nodes
        cluster.put("match", first, settings={**SPACE, "data": {"phase": "warm-up"}}, bodies=[BRICK])
        backend = cluster.reach("match")
        backend.call("subscribe", bodies=False)
        clients = [Driver(self, each, second.address, token(role="player", sub=each), "match") for each in LANGUAGES]
        for language, client in zip(LANGUAGES, clients):
            self.assertEqual(client.answer(), "ok")
            client.call("subscribe", bodies=False)
            client.call("message.send", data="ready")
            self.assertEqual(backend.call("message.send", to=language, data=language), {"recipients": 1})
        self.hold(clients, ["-", "warm-up", "{}"])
        heard = []
        while len(heard) < len(clients):
            heard += [(e["player"], e["data"]) for e in backend.snapshot().get("events", []) if e["type"] == "message"]
        self.assertEqual(heard, [(each, "ready") for each in LANGUAGES])

        backend.call("world.set", clear=["data"])
        backend.call("message.send", data="all")
        self.hold(clients, ["-", "-", "{}", "all"])

        first.call("world.move", name="match", node=second.address)
        backend = cluster.reach("match")
        backend.call("world.set", data={"phase": "play"})
        self.hold(clients, ["-", "play", "{}", "all"])
        self.assertEqual([client.view().bodies for client in clients], [0] * len(clients))

        def players():
            return [each["player"] for each in first.call("client.list")["clients"] if each["role"] == "player"]

        # The first node may not yet have seen them close their old connections, which a kick would count.
        eventually(lambda: sorted(players()) == sorted(LANGUAGES))
        for language in LANGUAGES:
            self.assertEqual(first.call("client.kick", player=language, reason="speeding"), {"kicked": 1})
        self.hold(clients, ["speeding", "play", "{}", "all"])
        self.assertEqual([client.view().is_alive for client in clients], [0] * len(clients))
        self.assertEqual(players(), [])

    def test_each_learns_of_the_avatar_that_the_backend_brings_back(self):
        secret = self.scratch() / "secret"
        secret.write_text(SECRET)
        cluster = self.cluster(1, "--secret-file", secret)
        cluster.put("match", cluster.nodes[0], settings={**SPACE, "avatar": BRICK})
        backend = cluster.reach("match")
        for language in LANGUAGES:
            client = Driver(self, language, cluster.nodes[0].address, token(role="player", sub=language), "match")
            self.assertEqual(client.answer(), "ok")
            client.call("world.join", name="match", avatar=True)
            client.call("subscribe")
            backend.call("body.remove", bodies=[client.view().avatar])
            avatar = backend.call("avatar.spawn", player=language)["avatar"]
            eventually(lambda: client.view().avatar == avatar)


if __name__ == "__main__":
    main()
