"""Listing, kicking and banning clients, on one server and in a cluster; and changing secrets."""
import signal
import time

from harness import SECRET, SPACE, Case, Refused, eventually, main, token, tumble
from nodes import ClusterCase

OTHER_SECRET = "another secret, which is just as long as the first"


def is_admitted(server, secret=SECRET, **claims):
    try:
        server.connect().call("hello", token=token(secret, **{"role": "player", "sub": "ann", **claims}))
    except Refused as refused:
        assert refused.code == "forbidden", refused
        return False
    return True


def players(admin, **params):
    return sorted(each["player"] for each in admin.call("client.list", **params)["clients"] if each["role"] == "player")


class Kicks:
    """The same cases for one server and for a cluster. Admins use `entrance`; `main` and `arena` run on `host`."""

    def player(self, name, **claims):
        return self.host.connect(role="player", sub=name, **claims)

    def assert_kicked(self, client, reason):
        self.assertEqual(client.notice("closing"), {"code": "forbidden", "message": reason})
        self.assertIsNone(client.read())

    def test_a_list_and_a_kick(self):
        admin = self.entrance.connect(role="admin", sub="operator")
        first, second, bob = self.player("ann"), self.player("ann", world="arena"), self.player("bob")
        listed = [each for each in admin.call("client.list")["clients"] if each["role"] == "player"]
        self.assertEqual([(each["client"], each["player"], each["world"], each["address"]) for each in listed],
                         [(client.call("hello")["client"], name, world, "%s:%d" % client.socket.getsockname())
                          for client, name, world in [(first, "ann", "main"), (second, "ann", "arena"),
                                                      (bob, "bob", "main")]])
        self.assertTrue(all(0 < each["round_trip_ms"] < 1000 for each in listed))
        self.assertEqual({each.get("node") for each in listed}, {getattr(self.host, "address", None)})
        self.assertEqual(players(admin, world="arena"), ["ann"])

        bob.refused("forbidden", "client.list")
        bob.refused("forbidden", "client.kick", player="ann")
        admin.refused("bad_request", "client.kick")
        admin.refused("bad_request", "client.kick", player="ann", client=1)
        self.assertIn("client", admin.refused("not_found", "client.kick", client=999999, seconds=5))

        self.assertEqual(admin.call("client.kick", client=listed[0]["client"]), {"kicked": 1})
        self.assertEqual(players(admin), ["ann", "bob"])
        self.assert_kicked(first, "kicked by an admin")
        third = self.player("ann")
        self.assertEqual(admin.call("client.kick", player="ann", reason="100%s é"), {"kicked": 2})
        for client in second, third:
            self.assert_kicked(client, "100%s é")
        self.assertEqual(admin.call("client.kick", player="ann"), {"kicked": 0})
        self.assertTrue(is_admitted(self.host))
        bob.call("ping")

    def test_a_ban_lasts_through_a_crash_until_it_ends_or_is_lifted(self):
        admin = self.entrance.connect(role="admin")
        first, second = self.player("ann"), self.player("ann")
        number = first.call("hello")["client"]
        self.assertEqual(admin.call("client.kick", client=number, reason="speeding", seconds=600), {"kicked": 2})
        self.assertFalse(is_admitted(self.host) or is_admitted(self.entrance))
        for client in first, second:
            self.assert_kicked(client, "speeding")
        admin.call("client.kick", player="bob", seconds=600)

        server = self.crash_and_start()
        refusal = server.connect().refused("forbidden", "hello", token=token(role="spectator", sub="ann"))
        self.assertRegex(refusal, r'"ann" is banned for another [56]\d\d s: speeding')
        admin = server.connect(role="admin")
        admin.call("client.kick", player="ann", seconds=0)
        self.assertEqual([is_admitted(server, sub=name) for name in ("ann", "bob", "cat")], [True, False, True])
        start = time.monotonic()
        admin.call("client.kick", player="bob", seconds=0.1)
        eventually(lambda: is_admitted(server, sub="bob"))
        self.assertGreater(time.monotonic() - start, 0.09)

    def test_an_admin_of_one_world_acts_on_that_world_alone(self):
        admin = self.entrance.connect(role="admin", world="arena")
        inside, outside, bob = self.player("ann"), self.player("ann"), self.player("bob")
        inside.call("world.join", name="arena")
        self.assertEqual(players(admin), ["ann"])
        admin.refused("forbidden", "client.list", world="main")
        admin.refused("not_found", "client.kick", client=bob.call("hello")["client"], seconds=600)
        self.entrance.connect(role="admin").call("client.kick", player="cat", seconds=600)
        admin.call("client.kick", player="cat", seconds=0)
        self.assertFalse(is_admitted(self.host, sub="cat"))

        self.assertEqual(admin.call("client.kick", player="ann", reason="rude", seconds=600), {"kicked": 1})
        self.assert_kicked(inside, "rude")
        self.assertIn("from this world", outside.refused("forbidden", "world.join", name="arena"))
        self.assertEqual([is_admitted(self.host, world=each) for each in ("arena", "main", None)], [False, True, True])

        # A ban from the world that clients start in keeps nobody out of the others.
        self.entrance.connect(role="admin", world="main").call("client.kick", player="bob", seconds=600)
        bob = self.player("bob")
        bob.refused("forbidden", "world.join", name="main")
        bob.call("world.join", name="arena")
        bob = self.player("bob")
        with self.assertRaises(Refused):  # though a node puts a client that is in no world into the default one
            bob.call("body.get")


class OneServer(Kicks, Case):
    def setUp(self):
        self.data = self.scratch()
        self.entrance = self.host = self.serve_with_tokens({"settings": SPACE}, "--data", self.data)
        self.host.connect(role="admin").call("world.create", name="arena", settings=SPACE)

    def crash_and_start(self):
        self.host.kill()
        return self.serve_with_tokens(None, "--data", self.data)

    def test_a_ban_that_cannot_be_stored_changes_nothing_and_a_damaged_file_is_named(self):
        admin, ann = self.host.connect(role="admin"), self.player("ann")
        (self.data / "bans.scrap").mkdir()
        admin.refused("unavailable", "client.kick", player="ann", seconds=600)
        self.assertTrue(ann.call("ping") and is_admitted(self.host))
        (self.data / "bans.scrap").rmdir()

        admin.call("client.kick", player="ann", seconds=600)
        self.host.kill()
        (self.data / "bans").write_bytes((self.data / "bans").read_bytes()[:-3])
        done = tumble("serve", "--guest", "admin", "--listen", "127.0.0.1:0", "--http", "off", "--data", self.data)
        self.assertEqual(done.returncode, 1)
        self.assertIn("bans is damaged", done.stderr)


class Cluster(Kicks, ClusterCase):
    def setUp(self):
        self.secret = self.scratch() / "secret"
        self.secret.write_text(SECRET)
        self.nodes = self.cluster(2, "--secret-file", self.secret, scene={"settings": SPACE})
        self.host, self.entrance = self.nodes.nodes
        self.nodes.put("arena", self.host, settings=SPACE)
        self.host.call("world.move", name="main", node=self.host.address)

    def crash_and_start(self):
        for node in self.host, self.entrance:
            node.process.terminate()
            node.process.wait()
        return self.nodes.start("--secret-file", self.secret)

    def test_a_node_that_missed_a_ban_kicks_its_player_when_it_finds_it(self):
        ann = self.player("ann")
        self.nodes.sql("INSERT INTO tumble_bans (world, player, reason, until) "
                       "VALUES ('', 'ann', 'late', now() + interval '1 h')")
        self.assertEqual(players(self.entrance.connect()), [])
        self.assert_kicked(ann, "late")
        self.assertEqual(self.nodes.sql("SELECT count(*) FROM tumble_client_orders").strip(), "0")


class Secrets(Case):
    def setUp(self):
        folder = self.scratch()
        self.files = [folder / "current", folder / "next"]
        for file, text in zip(self.files, (SECRET, OTHER_SECRET)):
            file.write_text(text + "\r\n")

    def hang_up(self, server):
        before = server.log().count("secrets again")
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: server.log().count("secrets again") > before)

    def test_sighup_reads_each_again_and_drops_nobody(self):
        server = self.serve(None, "--secret-file", self.files[0], "--secret-file", self.files[1])
        secrets = [SECRET, OTHER_SECRET, "a third secret, that comes only later"]
        ann = server.connect(role="player", sub="ann")
        self.assertEqual([is_admitted(server, each) for each in secrets], [True, True, False])

        self.files[0].write_text(secrets[2])
        self.files[1].write_text("")
        self.hang_up(server)
        self.assertEqual([is_admitted(server, each) for each in secrets], [False, True, True])
        self.assertIn(f"kept the old secret of {self.files[1]}", server.log())
        self.assertEqual(ann.call("hello")["player"], "ann")
        self.assertFalse(any(each in server.log() for each in secrets))

    def test_the_variable_is_a_list_or_one_file_of_any_name(self):
        listed = ",".join(map(str, self.files))
        server = self.serve(TUMBLE_SECRET_FILE=listed)
        self.assertTrue(is_admitted(server) and is_admitted(server, OTHER_SECRET))
        minted = tumble("token", "--player", "ann", env={"TUMBLE_SECRET_FILE": listed}).stdout.strip()
        odd = self.files[0].rename(self.files[0].with_name("a secret, mine"))
        self.serve(TUMBLE_SECRET_FILE=str(odd)).connect().call("hello", token=minted)

    def test_an_audience(self):
        server = self.serve(None, "--secret-file", self.files[0], "--audience", "eu")
        for audience, is_taken in (("eu", True), (["us", "eu"], True), (None, False), ("EU", False), (["us"], False),
                                   ([], False), (7, False), ([["eu"]], False), ({"eu": "eu"}, False)):
            self.assertEqual(is_admitted(server, aud=audience), is_taken, audience)
        minted = tumble("token", "--secret-file", self.files[0], "--player", "ann", "--audience", "eu").stdout.strip()
        server.connect().call("hello", token=minted)
        done = tumble("serve", "--guest", "admin", "--audience", "eu")
        self.assertEqual((done.returncode, "--secret-file" in done.stderr), (2, True))


if __name__ == "__main__":
    main()
