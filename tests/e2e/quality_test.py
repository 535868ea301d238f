"""The benchmark's scenes in small, each for as many ticks as the whole, held to the limit on its quality figure."""
import json
import os
import subprocess
import sys
import tempfile
import unittest

import numpy as np

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "bench"))
import scenes  # noqa: E402

TUMBLE = os.path.join(os.environ["E2E_BIN"], "tumble")

# name: (its maker, and the share of the limit that it is held to: a fall or a sag is in proportion to the height)
SMALL = {
    "wall": (lambda rng: scenes.wall(rng, base=20), 0.2),
    "stacks": (lambda rng: scenes.stacks(rng, side=1), 1),
    "ball_pit": (lambda rng: scenes.stirred_bin(rng, {"ball": scenes.ball(0.5)}, 6, 16, 1.1), 1),
    "rubble": (lambda rng: scenes.stirred_bin(rng, scenes.assorted(rng), 5, 8, 1.5), 1),
    "terrain": (lambda rng: scenes.terrain(rng, side=5), 1),
    "net": (lambda rng: scenes.net(rng, side=15), 0.15),
    "match": (scenes.match, 1),
    "ragdolls": (lambda rng: scenes.dolls(rng, 2, 1, 4), 1),
    "chains": (lambda rng: scenes.chains(rng, count=2), 1),
    "junk": (lambda rng: scenes.junk(rng, count=200), 1),
    "town": (lambda rng: scenes.town(rng, side=12), 1),
    "doll_heap": (lambda rng: scenes.dolls(rng, 1, 6, 1), 1),
    "demolition": (lambda rng: scenes.demolition(rng, side=4, courses=8), 1),
    "columns": (lambda rng: scenes.columns(rng, side=2), 1),
    "dominoes": (lambda rng: scenes.dominoes(rng, rows=3), 1),
    "hail": (lambda rng: scenes.hail(rng, count=200, cells=100), 1),
}


def run(scene, ticks, *flags):
    """The summary and the outcome."""
    with tempfile.TemporaryDirectory() as folder:
        path, trace = os.path.join(folder, "scene.json"), os.path.join(folder, "trace.csv")
        with open(path, "w", encoding="utf-8") as out:
            json.dump(scene, out)
        command = [TUMBLE, "run", path, "--ticks", str(ticks), "--trace", trace, "--every", str(ticks), "--json"]
        summary = json.loads(subprocess.run([*command, *flags], capture_output=True, check=True).stdout)
        return summary, scenes.read_outcome(trace, ticks)


class Quality(unittest.TestCase):
    @unittest.skipIf(os.environ.get("E2E_SANITIZE"), "a sanitizer's build gives the same bits, many times more slowly")
    def test_each_scene_holds(self):
        for name, (make, share) in SMALL.items():
            with self.subTest(name):
                scene = scenes.SCENES[name]
                _, outcome = run(make(np.random.default_rng(1)), scene.ticks, "--threads", "1")
                self.assertLessEqual(scene.quality(outcome), share * scene.limit, scene.unit)

    def test_a_prediction_steps_as_one_thread_does(self):
        scene = scenes.wall(None, base=50)  # large enough to be partitioned
        plain, _ = run(scene, 2, "--threads", "1")
        predicted, _ = run(scene, 2, "--predict-cores", "16")
        self.assertEqual(predicted["hash"], plain["hash"])
        self.assertNotIn("prediction", plain)
        figures = predicted["prediction"]
        self.assertEqual(figures["cores"], 16)
        self.assertLess(figures["critical_path_ms"], figures["work_ms"])
        self.assertLess(figures["critical_path_ms"], predicted["step_ms"]["mean"])


if __name__ == "__main__":
    unittest.main()
