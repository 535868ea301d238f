"""The wheel, installed outside the checkout, runs the manual's samples and the example."""
import os
import re
import shutil
import subprocess
import sys

from sdk_support import ROOT, address, samples
from harness import Case, main


class Wheel(Case):
    def python(self, *arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=self.folder, capture_output=True, text=True,
                              timeout=240, env={**os.environ, "PYTHONPATH": str(self.folder / "site")})
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def test_it_runs_the_manual(self):
        self.folder = self.scratch()
        shutil.copytree(ROOT / "clients/python", self.folder / "source")
        offline = ["--no-index", "--no-deps", "--no-cache-dir", "--disable-pip-version-check"]
        self.python("-m", "pip", "wheel", *offline, "--no-build-isolation", "./source")
        self.python("-m", "pip", "install", *offline, "--target", "site", *self.folder.glob("*.whl"))
        self.assertTrue((self.folder / "site/tumble/py.typed").exists())

        server = self.serve(ROOT / "docs/examples/playground.json")
        code = "".join(samples("python.md", "python", server))
        promised = re.findall(r"print\(.*\)  # (.*)", code)
        self.assertGreater(len(promised), 4)
        self.assertEqual(self.python("-c", code).splitlines(), promised)

        said = self.python("source/examples/cart_pole.py", "--connect", address(server))
        position, lean = map(float, re.findall(r"-?\d+\.\d+", said))
        self.near([position, lean], [0, 0], 0.05)
        self.assertEqual((self.folder / "cart_pole.png").read_bytes()[:4], b"\x89PNG")


if __name__ == "__main__":
    main()
