"""Forces, walks and motor speeds belong to a player, and last as long as the connection that last set them."""
from harness import BRICK, SPACE, Case, main

SHIP = {**BRICK, "mass": 10, "owner": "ann"}
WALKER = {"shape": {"type": "capsule", "radius": 0.3, "height": 1.8}, "motion": "character", "owner": "ann"}
HINGE = {"type": "hinge", "a": 1, "axis": [0, 1, 0], "owner": "ann", "motor": {"speed": 1, "max_torque": 900}}


class HeldInputs(Case):
    def start(self, *bodies, flags=(), **scene):
        self.server = self.serve_with_tokens({"settings": SPACE, "bodies": list(bodies), **scene}, *flags)
        self.c = self.server.connect(role="admin")

    def ann(self):
        return self.server.connect(role="player", sub="ann")

    def leave(self, client):
        """Leaves as closing would, but with an answer to wait for."""
        if "lobby" not in [world["name"] for world in self.c.call("world.list")["worlds"]]:
            self.c.call("world.create", name="lobby")
        client.call("world.join", name="lobby")

    def thrust(self, client, newtons, **keys):
        client.call("body.force", body=1, force=[newtons, 0, 0], ticks=0, key="engine", **keys)

    def force_over(self, ticks):
        before = self.c.state(1)["velocity"][0]
        self.c.step(ticks)
        return (self.c.state(1)["velocity"][0] - before) * SHIP["mass"] * 60 / ticks

    def motor(self):
        return self.c.call("joint.info", joint=1)["motor"]

    def test_a_keyed_force_passes_to_the_connection_that_last_set_it(self):
        self.start(SHIP)
        old, new, other = self.ann(), self.ann(), self.ann()
        self.thrust(old, 10)
        self.thrust(new, 20)
        self.near(self.force_over(6), 20, 1e-2)
        self.leave(old)
        self.near(self.force_over(6), 20, 1e-2)
        self.thrust(other, 0)
        self.near(self.force_over(6), 0)
        self.thrust(new, 30)
        self.leave(new)
        self.near(self.force_over(6), 0)

    def test_a_scheduled_force_replaces_from_when_it_starts(self):
        self.start(SHIP)
        old, new = self.ann(), self.ann()
        self.thrust(old, 10)
        self.thrust(new, 20, at_tick=7)
        self.near(self.force_over(6), 10, 1e-2)
        self.near(self.force_over(6), 20, 1e-2)
        self.thrust(old, 40, at_tick=14)
        self.leave(old)
        self.near(self.force_over(6), 20, 1e-2)

    def test_admins_keep_their_keys_apart_from_each_others_and_the_owners(self):
        self.start(SHIP)
        for client, newtons in ((self.c, 1), (self.server.connect(role="admin", sub="ann"), 2), (self.ann(), 4)):
            self.thrust(client, newtons)
        self.near(self.force_over(6), 7, 1e-2)
        self.c.call("body.set", body=1, owner="bob")
        self.near(self.force_over(6), 3, 1e-2)

    def test_a_force_that_is_taken_over_counts_against_its_new_connection(self):
        self.start(SHIP, flags=("--max-player-forces", 1))
        old, new = self.ann(), self.ann()
        self.thrust(old, 1)
        self.thrust(new, 2)
        old.call("body.force", body=1, force=[4, 0, 0], ticks=0, key="boost")
        new.refused("limit", "body.force", body=1, force=[8, 0, 0], ticks=0, key="boost")
        self.near(self.force_over(6), 6, 1e-2)

    def test_a_walk_passes_to_the_connection_that_last_set_it(self):
        self.start(WALKER)
        old, new = self.ann(), self.ann()
        old.call("character.move", body=1, velocity=[1, 0, 0])
        new.call("character.move", body=1, velocity=[0, 0, 2])
        for client in (old, new):
            self.leave(client)
            self.c.step(30)
            self.near(self.c.state(1)["position"], [0, 0, 1], 1e-2)

    def test_a_players_jump_stays_capped_when_an_admins_move_carries_it(self):
        self.start({**WALKER, "position": [0, 0.9, 0]}, {"shape": {"type": "plane"}, "motion": "static"})
        self.c.call("world.set", gravity=[0, -10, 0])
        self.c.step(10)
        self.ann().call("character.move", body=1, jump=1000)
        self.c.call("character.move", body=1)
        self.c.step(30)
        self.near(self.c.state(1)["position"][1], 0.9 + 5**2 / 20, 0.05)

    def test_a_motor_goes_back_to_the_speed_that_an_admin_last_gave(self):
        self.start(SHIP, joints=[HINGE])
        for keys, meanwhile, after in (({"max_torque": 900}, 5, 1), ({"speed": 2}, 2, 2), ({"speed": 5}, 5, 5)):
            player = self.ann()
            player.call("joint.set", joint=1, motor={"speed": 5})
            self.c.call("joint.set", joint=1, motor=keys)
            self.assertEqual(self.motor(), {"speed": meanwhile, "max_torque": 900})
            self.leave(player)
            self.assertEqual(self.motor(), {"speed": after, "max_torque": 900})

    def test_a_motor_goes_back_after_a_crash(self):
        flags = ("--data", self.scratch() / "data")
        self.start(SHIP, joints=[HINGE], flags=flags)
        self.ann().call("joint.set", joint=1, motor={"speed": 5})
        self.c.step(30)
        self.server.kill()
        self.start(flags=flags)
        seconds_to_speed = 5 * (10 * (1 + 9) / 12) / 900
        self.near(self.c.call("joint.info", joint=1)["value"], 5 * (0.5 - seconds_to_speed / 2), 0.02)
        self.assertEqual(self.motor()["speed"], 1)

    def test_an_admins_joint_set_keeps_the_keys_that_it_leaves_out(self):
        rope = {"type": "distance", "a": 1, "anchor_b": [0, 3, 0],
                "spring": {"hertz": 4, "damping_ratio": 2, "target": 1}}
        self.start(SHIP, joints=[rope])

        def spring_after(**keys):
            self.c.call("joint.set", joint=1, **keys)
            return self.c.call("joint.info", joint=1).get("spring")

        self.assertEqual(spring_after(spring={"hertz": 5}), {"hertz": 5, "damping_ratio": 2, "target": 1})
        self.assertEqual(spring_after(spring={"target": 0}), {"hertz": 5, "damping_ratio": 2, "target": 0})
        self.assertEqual(spring_after(limits=[2, 4])["target"], 2)
        self.assertIsNone(spring_after(clear=["spring"]))
        self.assertEqual(spring_after(spring={}), {"hertz": 1, "damping_ratio": 0, "target": 3})


if __name__ == "__main__":
    main()
