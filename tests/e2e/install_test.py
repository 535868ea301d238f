"""Installs into scratch folders, by CMake and from the .deb, and uses what is there as a user would."""
import os
import re
import subprocess
import unittest
from unittest import mock

import harness
from harness import BIN, PATIENCE, ROOT, SANITIZED, Case, main
from relay import run_tool

CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.21)
project(game C)
find_package(tumble 0.1 REQUIRED)
add_executable(game quick_start.c)
target_link_libraries(game PRIVATE tumble::client)
add_executable(walk prediction.c)
target_link_libraries(walk PRIVATE tumble::prediction)
"""


@unittest.skipIf(SANITIZED, "a sanitized library needs a sanitized program")
class Installed(Case):
    def setUp(self):
        self.folder = self.scratch()

    def shell(self, command, **environment):
        done = subprocess.run(["bash", "-ec", command], cwd=self.folder, env={**os.environ, **environment}, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=6 * PATIENCE, check=False)
        self.assertEqual(done.returncode, 0, done.stdout)
        return done.stdout

    def assert_examples_run(self, prefix, program, walker):
        with mock.patch.object(harness, "BIN", prefix / "bin"):
            server = self.serve(prefix / "share/tumble/examples/playground.json")
        client = server.connect()
        before = client.call("world.info")["bodies"]
        library = next(prefix.glob("**/libtumble-client.so")).parent
        output = self.shell(f"{program} 127.0.0.1:{server.port}", LD_LIBRARY_PATH=str(library))
        path = [float(x) for x in re.findall(r"x = (\S+) m", output)]
        self.assertTrue(path == sorted(path) and path[-1] >= 1, output)
        harness.eventually(lambda: client.call("world.info")["bodies"] == before)

        output = self.shell(f"{walker} 127.0.0.1:{server.port}", LD_LIBRARY_PATH=str(library))
        path = [float(x) for x in re.findall(r"drawn at x = (\S+) m", output)]
        self.assertGreater(path[-1], path[0], output)

    def test_cmake_install_serves_a_cmake_project(self):
        (self.folder / "CMakeLists.txt").write_text(CMAKE_PROJECT, encoding="utf-8")
        self.shell("""cmake --install "$BUILD" --prefix "$PWD/prefix"
                      cp prefix/share/tumble/examples/{quick_start,prediction}.c .
                      cmake -B out -G Ninja -DCMAKE_PREFIX_PATH="$PWD/prefix" && cmake --build out""",
                   BUILD=str(BIN.parent))
        self.assert_examples_run(self.folder / "prefix", "out/game", "out/walk")

    def test_the_package_installs_and_serves_a_pkg_config_program(self):
        self.shell("""cpack --config "$BUILD/CPackConfig.cmake" -B .
                      mkdir -p root/var/lib/dpkg
                      dpkg --root="$PWD/root" --log=log --force-depends,not-root,bad-path,script-chrootless -i *.deb
                      export PKG_CONFIG_PATH=$(dirname $(find root -name tumble-client.pc))
                      cc -std=c11 -Wall -Wextra -Werror root/usr/share/tumble/examples/quick_start.c \\
                          $(pkg-config --cflags --libs tumble-client) -o game
                      cc -std=c11 -Wall -Wextra -Werror root/usr/share/tumble/examples/prediction.c \\
                          $(pkg-config --cflags --libs tumble-prediction) -o walk""", BUILD=str(BIN.parent))
        root = self.folder / "root"
        self.assert_examples_run(root / "usr", "./game", "./walk")
        secret = (root / "etc/tumble/secret").stat()
        self.assertEqual((secret.st_mode & 0o777, secret.st_size), (0o600, 65))
        self.assertRegex(self.shell("dpkg-deb --field tumble_*.deb Depends"), "libdraco.*libuv1")
        exported = self.shell("nm -D --defined-only -j $(find root -name libtumble-client.so)").split()
        declared = re.findall(r"\b(tum_\w+)\(", (root / "usr/include/tumble/client.h").read_text(encoding="utf-8"))
        self.assertEqual(set(exported), set(declared) - {"tum_client_reply"})

    def test_systemd_accepts_the_unit_and_finds_it_hardened(self):
        unit = (ROOT / "server/packaging/tumble.service").read_text(encoding="utf-8")
        (self.folder / "tumble.service").write_text(unit.replace("=tumble serve", f"={BIN}/tumble serve"), "utf-8")
        self.assertEqual(self.shell("systemd-analyze verify --man=no ./tumble.service"), "")
        self.shell("systemd-analyze security --offline=true --threshold=20 ./tumble.service")
        self.assertLessEqual({"Wants=network-online.target", "After=network-online.target"}, set(unit.splitlines()))

    def test_the_man_pages_have_every_command_and_flag(self):
        commands = re.findall(r"^  (\w+)", run_tool("tumble", "--help").stdout, re.M)
        helps = [["tumble-cli"], ["tumble-load"], *(["tumble", command] for command in commands)]
        for program, *command in helps:
            page = self.shell(f'man --warnings -l "$PAGES/{program}.1"', PAGES=str(ROOT / "docs/man"), MANWIDTH="900")
            self.assertNotIn("warning", page)
            flags = re.findall(r"^  (--(?!max-)[a-z-]+)", run_tool(program, *command, "--help").stdout, re.M)
            missing = [word for word in command + flags if word not in page]
            self.assertEqual(missing, [], f"add them to docs/man/{program}.1")


if __name__ == "__main__":
    main()
