"""SIGHUP never ends the server, and takes up a renewed certificate."""
import contextlib
import json
import os
import pathlib
import re
import select
import shutil
import signal
import ssl
import subprocess
import time

from harness import BIN, PATIENCE, Case, Client, crowd, eventually, main
from transports import OverTcp, OverTls, certificate


def is_ready_for_sighup(process):
    """No program can be, until its `main` has begun."""
    status = pathlib.Path(f"/proc/{process.pid}/status").read_text(encoding="ascii")
    return any(int(mask, 16) >> signal.SIGHUP - 1 & 1 for mask in re.findall(r"Sig(?:Ign|Cgt):\s+(\w+)", status))


class Hangups(OverTcp, Case):
    def test_without_tls_it_is_logged_and_nobody_is_dropped(self):
        server = self.serve()
        c = server.connect()
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: "ignored SIGHUP" in server.log())
        c.call("ping")

    def hang_up_until(self, process, condition):
        """As a terminal does, to the process that recovers a world too."""
        def is_done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGHUP)
            return condition()
        eventually(is_done)

    def start_under_hangups(self, folder):
        log = self.enterContext((folder / "log").open("a"))
        process = self.enterContext(subprocess.Popen(
            [BIN / "tumble", "serve", folder / "scene.json", "--data", folder / "data", "--guest", "admin", "--listen",
             "127.0.0.1:0", "--http", "off"], stdout=subprocess.PIPE, stderr=log, start_new_session=True))
        self.addCleanup(process.kill)
        eventually(lambda: is_ready_for_sighup(process))
        self.hang_up_until(process, lambda: select.select([process.stdout], [], [], 0)[0])
        c = Client(int(process.stdout.readline().rpartition(b":")[2]))
        self.addCleanup(c.close)
        return process, c

    def test_loading_recovery_and_shutdown_go_on_through_it(self):
        folder = self.scratch()
        (folder / "scene.json").write_text(json.dumps(crowd(20000, paused=True)), encoding="utf-8")
        process, c = self.start_under_hangups(folder)
        c.step(30)
        expected = c.hash()
        process.kill()
        process.wait()
        process, c = self.start_under_hangups(folder)
        self.assertEqual(c.hash(), expected)
        process.terminate()
        self.hang_up_until(process, lambda: process.poll() is not None)
        self.assertEqual(process.returncode, 0)
        self.assertNotIn("Hangup", (folder / "log").read_text(encoding="utf-8"))


class Renewals(OverTls, Case):
    def setUp(self):
        self.cert, self.key = (pathlib.Path(shutil.copy(path, self.scratch())) for path in certificate())
        self.server = self.serve(None, "--tls-cert", self.cert, "--tls-key", self.key)

    def renew(self, cert, key):
        """Returns what the log says of it. A slow tick may put a line of its own there."""
        before = len(self.server.log())
        self.cert.write_bytes(cert)
        self.key.write_bytes(key)
        self.server.process.send_signal(signal.SIGHUP)
        return eventually(lambda: re.search(".* certificate.*\n", self.server.log()[before:]))[0]

    def assert_served(self, name):
        for port in (self.server.port, self.server.http_port):
            self.assertEqual(ssl.get_server_certificate(("127.0.0.1", port), timeout=PATIENCE),
                             certificate(name)[0].read_text(encoding="ascii"))

    def dated(self, start, end):
        """A certificate for the key of "other", valid between two days counted from now."""
        folder = self.scratch()
        (folder / "index").touch()
        (folder / "config").write_text("[own]\ndatabase=index\nrand_serial=yes\ndefault_md=sha256\npolicy=any\n"
                                       "new_certs_dir=.\n[any]\ncommonName=supplied\n", encoding="ascii")
        start, end = (time.strftime("%y%m%d%H%M%SZ", time.gmtime(time.time() + 86400 * day)) for day in (start, end))
        key = certificate("other")[1]
        for command in (["req", "-new", "-key", key, "-subj", "/CN=dated", "-out", "request"],
                        ["ca", "-batch", "-config", "config", "-name", "own", "-selfsign", "-keyfile", key, "-in",
                         "request", "-startdate", start, "-enddate", end, "-out", "cert"]):
            subprocess.run(["openssl", *command], cwd=folder, check=True, capture_output=True)
        return (folder / "cert").read_bytes()

    def test_every_listener_serves_the_new_certificate_whatever_its_type_of_key(self):
        before = self.server.connect()
        for name in ("other", "rsa", "ed25519", "rsa", "server"):
            self.assertIn("read the certificate again", self.renew(*(path.read_bytes() for path in certificate(name))))
            self.assert_served(name)
        before.call("ping")

    def test_a_bad_renewal_keeps_the_old_certificate_and_says_why(self):
        (cert, key), (rsa_cert, rsa_key), (_, old_key) = \
            ([path.read_bytes() for path in certificate(name)] for name in ("other", "rsa", "server"))
        for files, cause in (((cert, old_key), "key values mismatch"), ((rsa_cert, old_key), "key type mismatch"),
                             ((cert, rsa_key), "key type mismatch"), ((b"", key), "--tls-cert"),
                             ((cert + rsa_cert[:200], key), "--tls-cert"), ((cert, key[:100]), "--tls-key"),
                             ((self.dated(-2, -1), key), "has expired"), ((self.dated(1, 2), key), "not valid yet")):
            self.assertRegex(self.renew(*files), "error: kept the old certificate: .*" + cause)
            self.assert_served("server")
        self.server.connect().call("ping")


if __name__ == "__main__":
    main()
