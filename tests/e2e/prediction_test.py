"""Prediction on the wire, and through the C client. tests/clients/predictor tests its accuracy."""
import subprocess

from harness import BIN, PATIENCE, SPACE, Case, box, eventually, main, sphere, token

PUCK = {"name": "puck", "owner": "ann", "shape": sphere(0.5), "mass": 1, "max_impulse": 100}


def parked(name, x):
    """It stands on its head, so its wheel is across from where it is defined."""
    return {"name": name, "shape": box(1, 1, 1), "position": [x, 0, 0], "rotation": [0, 0, 1, 0],
            "vehicle": {"wheels": [{"position": [0.5, -0.5, 1], "radius": 0.3}]}}


class Prediction(Case):
    def test_the_c_client_predicts_sends_and_requests_once_each(self):
        bodies = [PUCK, parked("near", -5), parked("far", -90)]
        server = self.serve_with_tokens({"settings": {"gravity": [0, 0, 0]}, "bodies": bodies})
        command = [BIN.parent / "tests/prediction_driver", f"127.0.0.1:{server.port}", token(sub="ann", role="player")]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        self.assertEqual(done.stdout.splitlines(), ["near 1 -5.50 1.00", "far 0 -90.50 1.00", "at once 1 2 3 0",
                                                    "confirmed 1 2 3 3", "unsubscribed 0"])

    def test_only_those_who_ask_get_states_and_they_hear_how_early_inputs_came(self):
        server = self.serve_with_tokens({"settings": SPACE, "bodies": [PUCK]})
        admin, ann = server.connect(sub="root", role="admin"), server.connect(sub="ann", role="player")
        admin.call("subscribe")
        self.assertNotIn("prediction", admin.snapshot())
        admin.step(10)
        ann.call("subscribe", predict={})
        first = ann.snapshot()["prediction"]
        self.assertEqual(first.keys(), {"state", "applied", "capped", "paused"})

        for dues, want in ({1: 15, 2: 13, 3: 14}, (2, 2)), ({4: 20, 5: 9}, (-3, 5)):
            for seq, due in dues.items():
                ann.call("body.force", body="puck", force=[1, 0, 0], predicted_tick=due, seq=seq)
            tick = admin.call("world.step")["tick"]
            reports = []
            while not reports or reports[-1]["tick"] < tick:
                reports.append(ann.snapshot())
            self.assertEqual(reports[-1]["prediction"]["applied"], max(dues))
            self.assertEqual(min((each["early"], each["early_seq"]) for each in (r["prediction"] for r in reports)
                                 if "early" in each), want)

    def test_a_large_shape_comes_cooked_to_a_player_and_not_to_a_spectator(self):
        side = 400
        field = {"type": "heightfield", "heights": [0.25] * side * side, "count": [side, side], "spacing": [1, 1]}
        server = self.serve_with_tokens({"settings": SPACE, "shapes": {"field": field}})
        cooked = server.connect(sub="ann", role="player").call("shape.cooked", name="field")["cooked"]
        self.assertIn(b"\x00\x00\x80\x3e" * side * side, cooked)
        server.connect(sub="sam", role="spectator").refused("forbidden", "shape.cooked", name="field")


class InputBuffer(Case):
    def setUp(self):
        self.server = self.serve_with_tokens({"settings": {"gravity": [0, 0, 0], "tick_rate": 60}, "bodies": [PUCK]})
        self.admin = self.server.connect(sub="root", role="admin")
        self.ann = self.server.connect(sub="ann", role="player")

    def tick(self):
        return self.admin.call("ping")["tick"]

    def push(self, x, ahead, **params):
        """Returns its tick, once the server has it."""
        tick = self.tick() + ahead
        self.ann.notify("body.impulse", body="puck", impulse=[x, 0, 0], predicted_tick=tick, **params)
        self.ann.call("ping")
        return tick

    def speed(self):
        return self.admin.state("puck")["velocity"][0]

    def test_an_input_acts_in_its_step_and_only_then_is_its_seq_done(self):
        self.ann.call("subscribe", rate=60, predict={})
        tick = self.push(6, 55, seq=1)
        self.ann.notify("ping", seq=2)
        while (snapshot := self.ann.snapshot())["tick"] < tick + 2:
            has_acted = snapshot["tick"] >= tick
            self.assertEqual(snapshot["seq"] > 0, has_acted)
            if "prediction" in snapshot:
                self.assertEqual(snapshot["prediction"]["applied"], 2 * has_acted)
        self.assertAlmostEqual(snapshot["position"][0], 0.1 * (snapshot["tick"] - tick + 1), places=5)

    def test_no_later_change_overtakes_it(self):
        for later in {"predicted_tick": 0}, {"predicted_tick": 10 ** 6}, None:
            self.ann.notify("body.force", body="puck", force=[1, 0, 0], key="jet", ticks=0,
                            predicted_tick=self.tick() + 30)
            self.ann.notify("body.force", body="puck", key="jet", **(later or {"predicted_tick": self.tick() + 10}))
            self.ann.call("ping")
            start = self.tick()
            eventually(lambda start=start: self.tick() > start + 32)
            speed = self.speed()
            eventually(lambda start=self.tick(): self.tick() > start + 1)
            self.assertEqual(self.speed(), speed, later)

    def test_a_close_applies_it_and_a_reset_drops_it(self):
        tick = self.push(5, 55)
        self.admin.call("world.reset", settings={"gravity": [0, 0, 0]}, bodies=[PUCK])
        eventually(lambda: self.tick() > tick)
        self.assertEqual(self.speed(), 0)

        self.push(2, 55)
        self.ann.close()
        self.assertEqual(eventually(self.speed), 2)

    def test_nothing_waits_in_a_paused_world_or_counts_as_a_pending_force(self):
        tick = self.tick() + 55
        for _ in range(3000):
            self.ann.notify("body.force", body="puck", force=[1, 0, 0], key="jet", ticks=0, predicted_tick=tick)
        self.ann.call("ping")
        self.admin.call("world.set", paused=True)
        before = self.speed()
        self.push(4, 30)
        self.assertAlmostEqual(self.speed(), before + 4, places=4)

        self.ann.notify("body.impulse", body="nobody", seq=9, predicted_tick=self.tick() + 5)
        self.assertEqual(self.ann.notice("error")["seq"], 9)

    def test_a_refusal_comes_when_it_is_applied(self):
        self.ann.notify("vehicle.drive", body="puck", seq=7, predicted_tick=self.tick() + 20)
        error = self.ann.notice("error")
        self.assertEqual((error["seq"], error["method"], error["code"]), (7, "vehicle.drive", "bad_request"))


if __name__ == "__main__":
    main()
