"""Runs the tutorial's commands, and holds what they print against what it shows. Also runs the example scenes."""
import json
import os
import re
import subprocess

from harness import BIN, PATIENCE, ROOT, Case, main


def steps(page):
    """Each command of the page's console blocks, with the lines shown after it."""
    for block in re.findall(r"```console\n(.*?)```", page, re.S):
        for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, shown = re.fullmatch(r"(.*?(?:\n .*?)*)\n(\S.*(?:\n.*)*)\n", step).groups()
            yield command, shown.splitlines()


class Tutorial(Case):
    def assert_shows(self, line, shown):
        """`...` stands for what is left out, and numbers are rounded."""
        if not shown.startswith("{"):
            self.assertRegex(line, re.escape(shown).replace(r"\.\.\.", ".*"))
            return
        got, want = json.loads(line), json.loads(re.sub(r"(, )?\.\.\.", "", shown))
        if "..." not in shown:
            self.assertEqual(got.keys(), want.keys())
        for key, value in want.items():
            self.near(got[key], value, 0.01)

    def test_every_command_prints_what_the_page_shows(self):
        server = self.serve(ROOT / "docs/examples/playground.json")
        preamble = f'tumble-cli() {{ command tumble-cli --connect 127.0.0.1:{server.port} "$@"; }}\n'
        every = list(steps((ROOT / "docs/tutorial.md").read_text(encoding="utf-8")))
        self.assertGreater(len(every), 5)
        for command, shown in every:
            done = subprocess.run(["bash", "-c", preamble + command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                  text=True, timeout=PATIENCE, env={**os.environ, "PATH": f"{BIN}:/usr/bin:/bin"})
            self.assertEqual(len(done.stdout.splitlines()), len(shown), done.stdout)
            for line, shown_line in zip(done.stdout.splitlines(), shown):
                self.assert_shows(line, shown_line)

    def test_the_playground_keeps_its_bodies_and_keeps_them_moving(self):
        scene = json.loads((ROOT / "docs/examples/playground.json").read_text(encoding="utf-8"))
        scene["settings"]["paused"] = True
        client = self.serve(scene).connect()
        self.assertTrue(client.call("world.join", name="main", avatar=True)["avatar"])
        client.step(900)
        state = client.call("body.get")
        self.assertLess(max(map(abs, state["position"])), 17)
        self.assertGreater(sum(abs(v) > 0.3 for v in state["velocity"]), len(state["ids"]) / 4)


if __name__ == "__main__":
    main()
