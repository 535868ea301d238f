"""Prediction on the wire, and through the C client. tests/clients/predictor tests its accuracy."""
import subprocess

from harness import BIN, PATIENCE, SPACE, Case, box, main, sphere, token

PUCK = {"name": "puck", "owner": "ann", "shape": sphere(0.5), "mass": 1, "max_impulse": 100}


def parked(name, x):
    """It stands on its head, so its wheel is across from where it is defined."""
    return {"name": name, "shape": box(1, 1, 1), "position": [x, 0, 0], "rotation": [0, 0, 1, 0],
            "vehicle": {"wheels": [{"position": [0.5, -0.5, 1], "radius": 0.3}]}}


class Prediction(Case):
    def test_the_c_client_predicts_sends_requests_and_batches_once_each(self):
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
        self.assertEqual(first.keys(), {"state", "received", "capped", "paused"})

        for at_ticks, want in ({1: 15, 2: 13, 3: 14}, (2, 2)), ({4: 20, 5: 9}, (-3, 5)):
            for seq, at_tick in at_ticks.items():
                ann.call("body.force", body="puck", force=[1, 0, 0], at_tick=at_tick, seq=seq)
            tick = admin.call("world.step")["tick"]
            reports = []
            while not reports or reports[-1]["tick"] < tick:
                reports.append(ann.snapshot())
            self.assertEqual(reports[-1]["prediction"]["received"], max(at_ticks))
            self.assertEqual(min((each["early"], each["early_seq"]) for each in (r["prediction"] for r in reports)
                                 if "early" in each), want)

    def test_a_large_shape_comes_cooked_to_a_player_and_not_to_a_spectator(self):
        side = 400
        field = {"type": "heightfield", "heights": [0.25] * side * side, "count": [side, side], "spacing": [1, 1]}
        server = self.serve_with_tokens({"settings": SPACE, "shapes": {"field": field}})
        cooked = server.connect(sub="ann", role="player").call("shape.cooked", name="field")["cooked"]
        self.assertIn(b"\x00\x00\x80\x3e" * side * side, cooked)
        server.connect(sub="sam", role="spectator").refused("forbidden", "shape.cooked", name="field")


if __name__ == "__main__":
    main()
