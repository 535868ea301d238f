"""Runs the decoder that docs/snapshots.md prints against the vectors that the C encoder made."""
import json
import pathlib
import re
import unittest

HERE = pathlib.Path(__file__).parent
VECTORS = json.loads((HERE / "packed.json").read_text(encoding="utf-8"))
PAGE = (HERE.parent.parent / "docs/snapshots.md").read_text(encoding="utf-8")
LISTING = {}
exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], LISTING)


class ManualTest(unittest.TestCase):
    def test_streams_decode(self):
        for stream in VECTORS["streams"]:
            decoder = LISTING["Decoder"]()
            for number, packed in enumerate(stream["bins"]):
                with self.subTest(stream["name"], bin=number):
                    poses = decoder.decode(bytes.fromhex(packed["hex"]))
                    self.assertEqual([[body, *at] for body, at, _ in poses], [pose[:4] for pose in packed["poses"]])
                    for (_, _, rotation), pose in zip(poses, packed["poses"]):
                        self.assertLess(max(abs(got - want) for got, want in zip(rotation, pose[4:])), 1e-6)

    def test_damaged_bins_are_refused(self):
        for case in VECTORS["damaged"]:
            with self.subTest(case["name"]):
                decoder = LISTING["Decoder"]()
                *good, bad = map(bytes.fromhex, case["bins"])
                for packed in good:
                    decoder.decode(packed)
                self.assertRaises(ValueError, decoder.decode, bad)

    def test_the_example_is_the_first_vector(self):
        shown = re.findall(r"^\| `([0-9a-f ]+)` \|", PAGE.partition("### Example")[2], re.M)
        self.assertEqual([text.replace(" ", "") for text in shown], [b["hex"] for b in VECTORS["streams"][0]["bins"]])


if __name__ == "__main__":
    unittest.main()
