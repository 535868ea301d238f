"""A PostgreSQL server of one's own, from Debian's package: on loopback, in a temporary folder."""
import atexit
import os
import pathlib
import secrets
import shutil
import socket
import subprocess
import tempfile

USER = "tumble"


def reserve_port():
    """One that no other program is given while this one runs, even between a server's end and its next start.

    A socket stays bound to it without listening, which lets a server that sets SO_REUSEADDR listen there."""
    holder = socket.socket()
    atexit.register(holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def find_programs():
    found = sorted(pathlib.Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    assert found, "PostgreSQL's server is missing; `./dev test` installs Debian's package `postgresql`"
    return found[-1].parent


class Database:
    """`settings` are the server's. Without `fsync` it still survives its own crash, though not the machine's."""

    def __init__(self, **settings):
        self.programs = find_programs()
        self.folder = pathlib.Path(tempfile.mkdtemp(prefix="tumble-postgres-"))
        self.port = reserve_port()
        self.password = secrets.token_hex(12)
        self.settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": self.folder,
                         "fsync": "off", "shared_buffers": "32MB", **settings}
        self.is_running = False
        self.count = 0

        # PostgreSQL won't run as root. Only the folder's owner can reach the socket, which asks for no password.
        self.owner = "postgres" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(self.password, encoding="ascii")
        if self.owner:
            shutil.chown(self.folder, self.owner)
            shutil.chown(self.folder / "password", self.owner)
        self.run("initdb", "--username", USER, "--pwfile", "password", "--auth-local", "trust", "--auth-host", "md5",
                 "--encoding", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def run(self, program, *arguments):
        done = subprocess.run([self.programs / program, "-D", self.folder / "data", *arguments], user=self.owner,
                              cwd=self.folder, capture_output=True, text=True, check=False, start_new_session=True)
        log = self.folder / "log"
        assert not done.returncode, done.stderr + (log.read_text(encoding="utf-8")[-2000:] if log.exists() else "")

    def start(self):
        options = " ".join(f"-c {name}={value}" for name, value in self.settings.items())
        self.run("pg_ctl", "start", "--wait", "--log", "log", "--options", options)
        self.is_running = True

    def stop(self, mode="immediate"):
        """By default, as a crash would."""
        self.run("pg_ctl", "stop", "--wait", "--mode", mode)
        self.is_running = False

    def close(self):
        if self.is_running:
            self.stop()
        shutil.rmtree(self.folder)

    def url(self, schema=None, port=None, connect_seconds=30):
        """Left to itself a node allows 2 s to connect, which libpq's count of whole seconds may cut to 1."""
        options = f"?connect_timeout={connect_seconds}" + (f"&options=-csearch_path%3D{schema}" if schema else "")
        return f"postgresql://{USER}:{self.password}@127.0.0.1:{port or self.port}/postgres{options}"

    def sql(self, statement, schema="public"):
        """Returns a line for each row, with | between its values."""
        command = [self.programs / "psql", "--host", self.folder, "--port", str(self.port), "--username", USER,
                   "--dbname", "postgres", "--no-psqlrc", "--no-align", "--tuples-only", "--command", statement]
        done = subprocess.run(command, env={"PGOPTIONS": f"-csearch_path={schema}"}, capture_output=True, text=True,
                              check=False)
        assert not done.returncode, done.stderr
        return done.stdout.strip()

    def create_schema(self):
        """Returns the name of a new one, which can hold a cluster apart from any other."""
        self.count += 1
        self.sql(f"CREATE SCHEMA cluster{self.count}")
        return f"cluster{self.count}"
