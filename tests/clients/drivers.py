"""Works each of the four client libraries through a small program, so that one test serves them all.

A driver takes an address, a token, a world and a certificate, and prints `ok` or why it could not connect. Then it
answers each line `VERB METHOD MESSAGEPACK JSON` with one of its own, and polls its client in between.
"""
import base64
import collections
import functools
import json
import os
import pathlib
import select
import subprocess
import sys

import msgpack

from sdk_support import ROOT
from harness import BIN, PATIENCE
from transports import FOLDER

HERE = pathlib.Path(__file__).parent / "drivers"
LANGUAGES = ["c", "python", "csharp", "js"]
View = collections.namedtuple("View", "is_alive bodies first_body avatar tick seq refusals")


@functools.cache
def command_for(language):
    if language == "csharp":
        program = pathlib.Path(FOLDER.name, "driver.exe")
        subprocess.run(["mcs", "-checked", f"-out:{program}", HERE / "Driver.cs",
                        *ROOT.glob("clients/csharp/Tumble/*.cs")], check=True)
        return ["mono", program]
    return {"c": [BIN.parent / "tests/client_driver"], "js": ["node", HERE / "driver.mjs"],
            "python": [sys.executable, "-B", HERE / "driver.py"]}[language]


class Driver:
    def __init__(self, case, language, address, token="", world="", certificate=""):
        self.process = subprocess.Popen([*command_for(language), address, token, world, certificate], bufsize=0,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
        case.addCleanup(self.close)

    def close(self):
        self.process.stdin.close()
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.process.stdout.close()
        assert status == 0, f"the driver ended with status {status}"

    def answer(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the driver did not answer"
        return self.process.stdout.readline().decode().strip()

    def tell(self, verb, method="-", /, **params):
        packed = base64.b64encode(msgpack.packb([params])).decode()
        self.process.stdin.write(f"{verb} {method} {packed} {json.dumps(params)}\n".encode())

    def ask(self, verb, method="-", /, **params):
        """`call` gives `ok` or an error's code. `start` doesn't wait. `sleep` stops polls until the next line."""
        self.tell(verb, method, **params)
        return self.answer()

    def call(self, method, /, **params):
        answer = self.ask("call", method, **params)
        assert answer == "ok", f"{method}: {answer}"

    def send(self, method, /, **params):
        assert self.ask("send", method, **params) == "ok"

    def rules(self):
        """The reason of its kick, the `phase` of its match state, and its messages; with "-" for none."""
        return self.ask("rules").split()

    def view(self):
        words = self.ask("view").split()
        return View(*map(int, words[:6]), words[6:])
