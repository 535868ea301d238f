"""Runs the commands of docs/match-tutorial.md, and holds what they print against what it shows."""
import json
import os
import re
import select
import shutil
import subprocess

from sdk_support import ROOT
from harness import BIN, PATIENCE, SECRET, Case, eventually, main, token, tumble

PAGE = (ROOT / "docs/match-tutorial.md").read_text(encoding="utf-8")
FOOTBALL = ROOT / "docs/examples/football"


class MatchTutorial(Case):
    def setUp(self):
        self.folder = shutil.copytree(FOOTBALL, self.scratch() / "football")
        self.environment = {**os.environ, "PATH": f"{BIN}:/usr/bin:/bin", "PYTHONPATH": str(ROOT / "clients/python"),
                            "PYTHONDONTWRITEBYTECODE": "1", "OPENBLAS_NUM_THREADS": "1", "TUMBLE_THREADS": "1",
                            "TUMBLE_LISTEN": "127.0.0.1:0", "TUMBLE_HTTP": "off"}

    def run_command(self, command, shown):
        """Returns the process, and its first lines. `...` stands for what the page leaves out."""
        process = self.enterContext(subprocess.Popen(["bash", "-c", "exec env " + command], stdout=subprocess.PIPE,
                                                     bufsize=0, cwd=self.folder, env=self.environment))
        self.addCleanup(process.terminate)
        lines = []
        for line in shown:
            self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0], f"{command}: no {line!r}")
            lines.append(process.stdout.readline().decode().rstrip())
            self.assertRegex(lines[-1], "^" + re.escape(line).replace(r"\.\.\.", ".*") + "$")
        return process, lines

    def test_the_page_shows_the_files_as_they_are(self):
        backend, driving = re.findall(r"```python\n(.*?)```", PAGE, re.S)
        self.assertEqual(backend, (FOOTBALL / "backend.py").read_text(encoding="utf-8"))
        self.assertLess(len(backend.splitlines()), 60)
        self.assertIn(driving, (FOOTBALL / "player.py").read_text(encoding="utf-8"))
        self.assertIn(json.loads(re.search(r"```json\n(.*?)```", PAGE, re.S)[1]),
                      json.loads((FOOTBALL / "pitch.gltf").read_text(encoding="utf-8"))["nodes"])

    def test_every_command_prints_what_the_page_shows(self):
        steps = re.split(r"^\$ ", "".join(re.findall(r"```console\n(.*?)```", PAGE, re.S)), flags=re.M)[1:]
        self.assertIn("winner", steps[-1])
        for command, *shown in map(str.splitlines, steps):
            process, lines = self.run_command(command, shown)
            if command.startswith("tumble serve"):
                self.environment["SERVER"] = lines[0].split("//")[1]
            elif "backend.py" not in command:
                self.assertEqual((process.communicate(timeout=PATIENCE)[0], process.returncode), (b"", 0), command)

    def test_a_goal_while_the_backend_is_away_counts_once(self):
        scene = json.loads(tumble("import", FOOTBALL / "pitch.gltf").stdout)
        server = self.serve_with_tokens({**scene, "settings": {"paused": True}})
        self.environment |= {"SERVER": f"127.0.0.1:{server.port}", "TOKEN": token(SECRET, role="admin")}
        referee = server.connect(role="admin")

        def run_backend_until(condition):
            backend, _ = self.run_command("python3 backend.py", ["The backend is ready."])
            match = eventually(lambda: condition(data := referee.call("world.info")["settings"]["data"]) and data)
            backend.kill()
            backend.wait()
            return match

        run_backend_until(bool)
        referee.call("body.set", body="ball", position=[0, 0.6, 14], velocity=[0, 0, 15])
        referee.step(120)
        self.assertEqual(run_backend_until(lambda match: match["tick"] == 120)["score"], {"red": 0, "blue": 1})
        server.connect(role="player", sub="ann").call("message.send", data="play")
        referee.step(10)
        match = run_backend_until(lambda match: match["cars"])
        self.assertEqual((match["score"], match["cars"]), ({"red": 0, "blue": 1}, {"ann": "red"}))


if __name__ == "__main__":
    main()
