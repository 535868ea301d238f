"""Applies the manifests to a real API server on loopback, with the controllers that act on them. No pod runs.

    validate.py FOLDER [Class.test]

FOLDER has etcd, kube-apiserver, kube-controller-manager and kubectl. docs/kubernetes.md says where to get them.
"""
import json
import pathlib
import re
import socket
import subprocess
import sys
import tempfile
import time
import unittest

ROOT = pathlib.Path(__file__).resolve().parents[2]
MANIFESTS = ROOT / "server/packaging/kubernetes"
if len(sys.argv) < 2:
    sys.exit(__doc__)
PROGRAMS = pathlib.Path(sys.argv.pop(1))
FOLDER = pathlib.Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
CONFIG = FOLDER / "kubeconfig"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start(program, *flags):
    with (FOLDER / f"{program}.log").open("w") as log:
        process = subprocess.Popen([PROGRAMS / program, *flags], stdout=log, stderr=log)
    unittest.addModuleCleanup(process.wait)
    unittest.addModuleCleanup(process.kill)


def kubectl(*words, **options):
    return subprocess.run([PROGRAMS / "kubectl", "--kubeconfig", CONFIG, "--cache-dir", FOLDER / "cache", *words],
                          capture_output=True, text=True, timeout=60, check=False, **options)


def eventually(condition):
    deadline = time.monotonic() + 90
    while not (value := condition()):
        assert time.monotonic() < deadline, [log.read_text()[-1000:] for log in FOLDER.glob("*.log")]
        time.sleep(0.5)
    return value


def setUpModule():
    store, peers, api = (f"127.0.0.1:{free_port()}" for _ in range(3))
    subprocess.run(["openssl", "genrsa", "-out", FOLDER / "key", "2048"], check=True, capture_output=True)
    (FOLDER / "tokens").write_text("test-token,tester,1,system:masters\n")
    CONFIG.write_text(json.dumps({
        "current-context": "test", "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": f"https://{api}",
                                                  "certificate-authority": f"{FOLDER}/apiserver.crt"}}],
        "users": [{"name": "test", "user": {"token": "test-token"}}]}))
    start("etcd", f"--data-dir={FOLDER}/etcd", f"--listen-client-urls=http://{store}", "--unsafe-no-fsync",
          f"--advertise-client-urls=http://{store}", f"--listen-peer-urls=http://{peers}",
          f"--initial-advertise-peer-urls=http://{peers}", f"--initial-cluster=default=http://{peers}")
    start("kube-apiserver", f"--etcd-servers=http://{store}", "--bind-address=127.0.0.1", f"--cert-dir={FOLDER}",
          f"--secure-port={api.split(':')[1]}", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
          f"--token-auth-file={FOLDER}/tokens", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24",
          f"--service-account-key-file={FOLDER}/key", f"--service-account-signing-key-file={FOLDER}/key",
          f"--service-account-issuer=https://{api}")
    eventually(lambda: kubectl("get", "--raw", "/readyz").returncode == 0)
    start("kube-controller-manager", f"--kubeconfig={CONFIG}", "--secure-port=0", "--leader-elect=false",
          "--controllers=statefulset,serviceaccount,disruption,horizontalpodautoscaling")


def environment(pod):
    """The container's variables, expanded as the kubelet does: each sees only those before it."""
    values = {}
    for variable in pod["spec"]["containers"][0]["env"]:
        source = variable.get("valueFrom", {})
        if "fieldRef" in source:
            value = pod["metadata"][source["fieldRef"]["fieldPath"].removeprefix("metadata.")]
        else:
            value = re.sub(r"\$\((\w+)\)", lambda found: values[found[1]], variable.get("value", ""))
        values[variable["name"]] = value
    return values


class Manifests(unittest.TestCase):
    def run_kubectl(self, *words, **options):
        done = kubectl("--namespace", self.namespace, "--warnings-as-errors", *words, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def get(self, *words):
        return json.loads(self.run_kubectl("get", *words, "-o", "json"))

    def selected_by(self, service):
        selector = ",".join(f"{key}={value}" for key, value in service["spec"]["selector"].items())
        return [pod["metadata"]["name"] for pod in self.get("pods", "-l", selector)["items"]]

    def apply(self, name):
        """Returns the pods, once the autoscaler has asked for its least number and the budget covers them."""
        self.namespace = name
        self.run_kubectl("create", "namespace", name)
        self.run_kubectl("label", "namespace", name, *(f"pod-security.kubernetes.io/{mode}=restricted"
                                                       for mode in ("enforce", "warn")))
        self.run_kubectl("apply", "--validate=strict", "-k", MANIFESTS / name)
        eventually(lambda: len(self.get("pods")["items"]) == 3)
        eventually(lambda: self.get("pdb", "tumble")["status"]["expectedPods"] == 3)
        self.assertEqual(self.get("pdb", "tumble")["status"]["desiredHealthy"], 2)
        self.run_kubectl("apply", "-k", MANIFESTS / name)
        self.assertEqual(self.get("statefulset", "tumble")["spec"]["replicas"], 3)
        self.assertEqual(len(self.selected_by(self.get("service", "tumble"))), 3)

        pods = self.get("pods")["items"]
        container = pods[0]["spec"]["containers"][0]
        ports = {port["name"]: str(port["containerPort"]) for port in container["ports"]}
        for port, variable in ("rpc", "TUMBLE_LISTEN"), ("web", "TUMBLE_HTTP"), ("metrics", "TUMBLE_METRICS"):
            self.assertEqual(environment(pods[0])[variable], "0.0.0.0:" + ports[port])
        for service in self.get("services")["items"]:
            for port in service["spec"]["ports"]:
                self.assertEqual(str(port["port"]), ports[port["targetPort"]])
        return pods

    def test_in_the_base_each_node_advertises_the_name_that_kubernetes_gives_it(self):
        for pod in self.apply("base"):
            host = "{hostname}.{subdomain}.base.svc".format_map(pod["spec"])
            self.assertEqual(environment(pod)["TUMBLE_ADVERTISE"], f"{host}:7420")
            self.assertEqual(environment(pod)["TUMBLE_ADVERTISE_HTTP"], f"http://{host}:7421")
            self.assertIn(pod["metadata"]["name"], self.selected_by(self.get("service", pod["spec"]["subdomain"])))

    def test_in_public_each_node_that_may_be_started_has_a_service_of_its_own(self):
        self.apply("public")
        most = self.get("hpa", "tumble")["spec"]["maxReplicas"]
        self.run_kubectl("scale", "statefulset", "tumble", f"--replicas={most}")
        for pod in eventually(lambda: len(pods := self.get("pods")["items"]) == most and pods):
            name = pod["metadata"]["name"]
            self.assertEqual(self.selected_by(self.get("service", name)), [name])
            self.assertEqual(environment(pod)["TUMBLE_ADVERTISE"], f"{name}.play.example.com:7420")
            self.assertEqual(environment(pod)["TUMBLE_ADVERTISE_HTTP"], f"https://{name}.play.example.com:7421")

    def test_the_api_server_would_refuse_a_mistake(self):
        rendered = kubectl("kustomize", MANIFESTS / "base").stdout
        for right, wrong, complaint in (("readinessProbe", "readynessProbe", "unknown field"),
                                        ("maxUnavailable: 1", "maxUnavailable: -1", "Invalid value")):
            done = kubectl("apply", "--dry-run=server", "-f", "-", input=rendered.replace(right, wrong))
            self.assertIn(complaint, done.stderr)


if __name__ == "__main__":
    unittest.main()
