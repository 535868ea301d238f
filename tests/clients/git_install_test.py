"""Installs the C and JavaScript clients from a git URL, as their pages say, and uses them."""
import json
import os
import re
import shutil
import subprocess

from sdk_support import ROOT, address
from harness import PATIENCE, Case, main

URL_IN_MANUAL = "https://example.com/tumble.git"
GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]


class FromGit(Case):
    def setUp(self):
        self.folder, repository = self.scratch(), self.scratch()
        self.url = repository.as_uri()
        for words in ["init", "-b", "main"], ["--work-tree", ROOT, "add", "--all"], ["commit", "-m", "All"]:
            self.run_in(repository, *GIT, *words)
        self.server = self.serve(ROOT / "docs/examples/playground.json")

    def run_in(self, folder, *command, **environment):
        done = subprocess.run(command, cwd=folder, env={**os.environ, **environment}, text=True, timeout=8 * PATIENCE,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        self.assertEqual(done.returncode, 0, done.stdout[-3000:])
        return done.stdout

    def from_manual(self, page, pattern):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        return re.search(pattern, text, re.S)[1].replace(URL_IN_MANUAL, self.url)

    def test_fetch_content_gives_the_c_client_and_needs_only_its_libraries(self):
        shutil.copy(ROOT / "docs/examples/quick_start.c", self.folder)
        (self.folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.21)\nproject(game C)\nadd_executable(game quick_start.c)\n"
            + self.from_manual("c-client.md", r"```cmake\n(include\(FetchContent\).*?)```"), encoding="utf-8")
        # pkg-config is shown msgpack-c alone.
        packages = self.scratch()
        for name in "msgpack", "msgpack-c":
            found = subprocess.run(["pkg-config", "--path", name], capture_output=True, text=True, check=False).stdout
            if found:
                shutil.copy(found.strip(), packages)
        self.run_in(self.folder, "cmake", "-B", "out", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Debug",
                    PKG_CONFIG_LIBDIR=str(packages), CXX="false")
        self.run_in(self.folder, "cmake", "--build", "out")
        self.assertIn("x = ", self.run_in(self.folder, "out/game", address(self.server)))
        needed = re.findall(r"NEEDED +lib([a-z]+)", self.run_in(self.folder, "objdump", "-p",
                                                                next(self.folder.glob("out/**/libtumble-client.so"))))
        self.assertLessEqual(set(needed), {"ssl", "crypto", "msgpackc", "msgpack", "m", "c"})

    def test_npm_gives_the_javascript_client_with_its_types(self):
        (self.folder / "package.json").write_text('{"type": "module"}', encoding="utf-8")
        self.run_in(self.folder, "npm", "install", self.from_manual("javascript.md", r"npm install (git\+\S+)"),
                    npm_config_prefer_offline="true", npm_config_audit="false")
        sample = self.from_manual("javascript.md", r"```js\n(.*?)```").replace("127.0.0.1:7420", address(self.server))
        (self.folder / "drop.js").write_text(sample, encoding="utf-8")
        self.assertIn("falling at", self.run_in(self.folder, "node", "drop.js"))
        installed = self.folder / "node_modules/tumble-client"
        self.assertTrue((installed / "clients/js/dist/node.d.ts").exists())
        self.assertEqual((installed / "clients/js/dist/tumble.wasm").read_bytes()[:4], b"\0asm")
        self.assertFalse((installed / "core").exists())

        top, own = (json.loads((folder / "package.json").read_text()) for folder in (installed, ROOT / "clients/js"))
        for key in own.keys() - {"files", "exports", "scripts"}:
            self.assertEqual(top[key], own[key], f"{key} differs between package.json and clients/js/package.json")


if __name__ == "__main__":
    main()
