"""Tokens, the secret file, `tumble token`, and the manual's game backend."""
import base64
import hmac
import json
import re
import subprocess
import sys
import time

import jwt
from harness import BRICK, ROOT, SECRET, Case, main, token, tumble
from transports import OverTcp

LATER = int(time.time()) + 3600
CLOCK_REALTIME_COARSE = 5  # which C's time() reads; it is some milliseconds behind time.time()
CANARY = {**BRICK, "name": "canary"}
ADMIN = {"role": "admin", "exp": LATER}


def signed(header, claims=None, padded=False):
    """A token with a good signature, whatever it says. Bytes go in as they are."""
    def encode(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("" if padded else "=")

    parts = ({"alg": "HS256", **header}, claims or ADMIN)
    text = ".".join(encode(part if isinstance(part, bytes) else json.dumps(part).encode()) for part in parts)
    return text + "." + encode(hmac.digest(SECRET.encode(), text.encode(), "sha256"))


class Tokens(OverTcp, Case):
    def secret_file(self, content=SECRET.encode()):
        path = self.scratch() / "secret"
        path.write_bytes(content)
        return path

    def test_only_a_token_signed_by_hs256_with_the_secret_is_taken(self):
        c = self.serve_with_tokens().connect()
        claims = {"sub": "ann", "role": "admin", "exp": LATER}
        header, _, signature = token(sub="ann", role="spectator").split(".")
        good = jwt.encode(claims, SECRET)
        body = good.split(".")[1]
        for bad in (jwt.encode(claims, SECRET + "x"), jwt.encode(claims, SECRET, "HS512"), jwt.encode(claims, ""),
                    jwt.encode(claims, None, "none"), f"{header}.{body}.{signature}", f"{header}.{body}.", good[:-2],
                    good + "A", f"e30.{body}.{signature}", f"W10.{body}.", "", ".", "..", "é.é.é", "a" * 16000):
            self.assertIn("not a JWT signed", c.refused("forbidden", "hello", token=bad), bad)
            c.refused("forbidden", "ping")
        self.assertEqual(c.call("hello", token=good)["role"], "admin")

    def test_tokens_as_other_issuers_write_them_are_taken(self):
        server = self.serve_with_tokens()
        types = ("at+jwt", "AT+JWT", "application/at+jwt", "jwt", "application/jwt", "Application/JWT", None)
        for good in (*(signed({"typ": name}) for name in types), signed({}), signed({"kid": "1", "x": [2]}),
                     signed({}, padded=True), signed({}, {**ADMIN, "id": 2**70, "aud": ["a"]}),
                     jwt.encode(ADMIN, SECRET, headers={"typ": "at+jwt"}),
                     *(signed({}, {**ADMIN, "x": "?>~" * size + "a" * size}) for size in range(6))):
            self.assertEqual(server.connect().call("hello", token=good)["role"], "admin", good)

    def test_a_token_that_is_rightly_signed_is_never_blamed_on_the_secret(self):
        c = self.serve_with_tokens().connect()
        for bad, cause in ((signed({"crit": ["tenant"], "tenant": 1}), 'crit names the extension "tenant"'),
                           (signed({"crit": ["b64"], "b64": False}), '"b64"'), (signed({"crit": []}), "crit"),
                           (signed({"crit": "exp"}), "crit"), (signed({"crit": None}), "crit"),
                           (signed({"typ": "logout+jwt"}), 'typ is "logout+jwt"'), (signed({"typ": 1}), "typ"),
                           (jwt.encode(ADMIN, SECRET, "HS512"), 'alg is "HS512"'), (signed({"alg": None}), "alg"),
                           (signed({}, b"[1]"), "not a JSON object"), (signed({}, b"{"), "not a JSON object"),
                           (signed({}, {**ADMIN, "x": "\0"}), "NUL"), (signed({}) + "\n", "white space"),
                           ("Bearer " + signed({}), "white space"), (signed({}) + ".a.b", "three parts")):
            message = c.refused("forbidden", "hello", token=bad)
            self.assertIn(cause, message)
            self.assertNotIn("secret", message)
        self.assertIn("secret", c.refused("forbidden", "hello", token=jwt.encode(ADMIN, "x", headers={"typ": "a"})))

    def test_a_wrong_claim_is_named(self):
        c = self.serve_with_tokens().connect()
        for wrong, cause in (({"exp": None}, "exp is required"), ({"exp": str(LATER)}, "exp"), ({"exp": 5}, "expired"),
                             ({"nbf": LATER}, "nbf"), ({"role": None}, "role"), ({"role": "server"}, "role"),
                             ({"role": "none"}, "role"), ({"sub": None}, "needs sub"), ({"sub": 7}, "sub must"),
                             ({"sub": "x" * 129}, "sub must"), ({"sub": "#guest-2"}, "guest"),
                             ({"sub": "a\0"}, "token"), ({"world": ""}, "world must"),
                             ({"world": ["main"]}, "world must")):
            bad = token(**{"sub": "ann", "role": "player", **wrong})
            self.assertIn(cause, c.refused("forbidden", "hello", token=bad))
        lenient = token(sub="é" * 64, role="player", exp=LATER + 0.5, nbf=time.time() + 5, world=None, level=3)
        self.assertEqual(c.call("hello", token=lenient)["player"], "é" * 64)

    def test_a_refused_token_leaves_the_role_as_it_was(self):
        c = self.serve_with_tokens(TUMBLE_GUEST="spectator").connect()
        c.refused("forbidden", "hello", token=token(role="admin", exp=1))
        self.assertEqual(c.call("hello")["role"], "spectator")
        self.assertEqual(c.call("hello", token=token(role="admin"))["role"], "admin")

    def test_neither_secret_nor_token_shows_anywhere(self):
        data = self.scratch()
        server = self.serve_with_tokens(None, "--data", data)
        good, bad = token(sub="ann", role="admin"), token(sub="ann", role="admin", exp=1)
        c, said = server.connect(), []
        for params in ({"token": bad}, {"token": [good]}, {"token": good.encode()}, {"token": good * 200},
                       {"tokn": good}, {"token": good, "protocol": 2}, {"token": good}):
            c.send("hello", **params)
            said.append(c.response())
        said += [c.call("batch", calls=[["hello", {"token": good}], ["body.create", {"bodies": [CANARY]}]]),
                 c.call("world.save"),
                 server.get(f"/?token={good}", Authorization=f"Bearer {good}").text,
                 *(server.get("/metrics", Authorization=f"Bearer {sent}").text for sent in (good, bad)),
                 server.log(), tumble("token", "--secret-file", SECRET, "--role", "admin").stderr]
        stored = b"".join(path.read_bytes() for path in data.rglob("*") if path.is_file())
        self.assertIn(b"canary", stored)
        said.append(stored.replace(b"\0", b""))
        self.assertNotIn(good[:12], str(said))
        self.assertNotIn(SECRET, str(said))

    def test_a_minted_token_is_what_a_stock_library_reads(self):
        start = int(time.clock_gettime(CLOCK_REALTIME_COARSE))
        minted = tumble("token", "--secret-file", self.secret_file(), "--player", "Zoë \"z\"", "--world", "w", "--ttl",
                        900).stdout.strip()
        claims = jwt.decode(minted, SECRET, ["HS256"])
        self.assertTrue(start + 900 <= claims.pop("exp") <= time.time() + 900)
        self.assertEqual(claims, {"sub": "Zoë \"z\"", "role": "player", "world": "w"})
        self.assertEqual(self.serve_with_tokens().connect().call("hello", token=minted)["player"], "Zoë \"z\"")
        for flags in ((), ("--player", "#1"), ("--role", "none"), ("--player", "a", "--ttl", 0),
                      ("--player", "a", "--world", "")):
            self.assertEqual(tumble("token", "--secret-file", self.secret_file(), *flags).returncode, 2)

    def test_a_secret_is_the_same_however_it_was_saved(self):
        for content in (f"{SECRET}\r\n", f"\ufeff{SECRET} \t\n\n"):
            minted = tumble("token", "--secret-file", self.secret_file(content.encode()), "--role", "admin").stdout
            self.assertEqual(jwt.decode(minted.strip(), SECRET, ["HS256"])["role"], "admin")
        for content, cause in ((b" \n", "empty"), (SECRET.encode("utf-16"), "UTF-16"), (b"x" * 5000, "longer")):
            result = tumble("serve", "--secret-file", self.secret_file(content), "--listen", "127.0.0.1:0", "--http",
                            "off")
            self.assertEqual(result.returncode, 2)
            self.assertIn(cause, result.stderr)

    def test_the_manuals_backend_mints_a_players_token(self):
        code = re.search(r"```python\n(.*?)```", (ROOT / "docs/security.md").read_text(encoding="utf-8"), re.S)[1]
        minted = subprocess.run([sys.executable, "-c", code + "print(token_for('ann', 'main'))"], text=True, check=True,
                                capture_output=True, cwd=self.secret_file(SECRET.encode() + b"\n").parent).stdout
        greeting = self.serve_with_tokens().connect().call("hello", token=minted.strip())
        self.assertEqual((greeting["role"], greeting["player"]), ("player", "ann"))


if __name__ == "__main__":
    main()
