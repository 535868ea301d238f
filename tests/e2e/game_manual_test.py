"""Runs the commands on the manual's pages for games, and holds the replies against those shown."""
import json
import os
import re
import subprocess

from harness import BIN, PATIENCE, ROOT, Case, main
from tutorial_test import steps


class Manual(Case):
    def assert_shows(self, got, shown, tolerance=0.01):
        """`...` in a map stands for more keys, and numbers are rounded."""
        if isinstance(shown, dict):
            if not shown.pop("...", False):
                self.assertEqual(got.keys(), shown.keys())
            for key, value in shown.items():
                self.assert_shows(got[key], value)
        elif isinstance(shown, list):
            for pair in zip(got, shown, strict=True):
                self.assert_shows(*pair, max([0.01, *(0.001 * abs(x) for x in shown if isinstance(x, int | float))]))
        elif isinstance(shown, int | float) and not isinstance(shown, bool):
            self.near(got, shown, tolerance)
        else:
            self.assertEqual(got, shown)

    def test_every_request_gets_the_reply_shown(self):
        preamble = f'tumble-cli() {{ command tumble-cli --connect 127.0.0.1:{self.serve().port} "$@"; }}\n'
        for page in ("joints", "characters", "vehicles", "queries", "events", "fields"):
            every = list(steps((ROOT / f"docs/{page}.md").read_text(encoding="utf-8")))
            self.assertGreater(len(every), 3)
            for command, (shown,) in every:
                reply = subprocess.check_output(["bash", "-c", preamble + command], text=True, timeout=PATIENCE,
                                                env={**os.environ, "PATH": f"{BIN}:/usr/bin:/bin"})
                with self.subTest(page=page, reply=reply):
                    self.assert_shows(json.loads(reply), json.loads(re.sub(r"\.\.\.", '"...": true', shown)))


if __name__ == "__main__":
    main()
