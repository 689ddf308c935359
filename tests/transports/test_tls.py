"""TLS between Sheaf's own ends, with the certificates of scripts/make-certificates."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

from workers import ROOT, WorkerTest, make_certificates, remote, wait_until


class Tls(WorkerTest):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.ours, cls.theirs = Path(scratch.name, "ours"), Path(scratch.name, "theirs")
        make_certificates(cls.ours, "coordinator", "north=localhost,127.0.0.1,::1")
        make_certificates(cls.ours, "south=south.example")
        make_certificates(cls.theirs, "coordinator")

    def secure_worker(self, name="north", mutual=True):
        authority = ["--tls-authority", self.ours / "authority.pem"] if mutual else []
        return self.worker("--tls-certificate", self.ours / f"{name}.pem",
                           "--tls-key", self.ours / f"{name}.key", *authority)

    def tls(self, identity=None, **changes):
        own = {"certificate": f"{identity}.pem", "key": f"{identity}.key"} if identity else {}
        return {"authority": str(self.ours / "authority.pem"), **own, **changes}

    def test_mutual_tls_by_name_and_by_number(self):
        worker, tls = self.secure_worker(), self.tls(self.ours / "coordinator")
        np.save(self.folder / "x.npy", np.ones(2_000_000, np.int32))
        for host in "localhost", "127.0.0.1":
            stack = ["data", remote(f"{host}:{worker.port}", tls=tls)]
            self.assertEqual(self.result_of(stack, "(x: int32[?] -> sum(x))",
                                            {"$data": "file:x.npy"}), 2_000_000)

    def test_tls_without_a_callers_certificate(self):
        worker = self.secure_worker(mutual=False)
        self.assertEqual(self.result_of([remote(worker.address, tls=self.tls())], "1 + 2"), 3)
        self.assertIn("whoever can connect", worker.messages())

    def test_callers_that_are_refused(self):
        worker = self.secure_worker()
        for identity, cause in [(None, "did not return a certificate"),
                                (self.theirs / "coordinator", "unable to get local issuer"),
                                (self.ours / "south", "certificate purpose")]:
            with self.subTest(identity=identity):
                run = self.start_run([remote(worker.address, tls=self.tls(identity))], "1")
                self.assert_fails(run, 1, worker.address, "TLS")
                wait_until(lambda: cause in worker.messages())
        self.assert_fails(self.start_run([remote(worker.address, connect_seconds=1)], "1"), 1,
                          "expect TLS")

    def test_workers_that_are_refused(self):
        south, caller = self.secure_worker("south"), self.ours / "coordinator"
        for address, tls, cause in [
            (south.address, self.tls(caller), "IP address mismatch"),
            (f"localhost:{south.port}", self.tls(caller), "hostname mismatch"),
            (south.address, self.tls(caller, name="south.example",
                                     authority=str(self.theirs / "authority.pem")), "certificate"),
            (south.address, {"name": "south.example"}, "certificate"),
            (self.worker().address, self.tls(caller), "does not speak TLS"),
        ]:
            with self.subTest(cause=cause):
                run = self.start_run([remote(address, tls=tls)], "1")
                self.assert_fails(run, 1, address, cause)
        stack = [remote(south.address, tls=self.tls(caller, name="south.example"))]
        self.assertEqual(self.result_of(stack, "1 + 2"), 3)

    def test_bad_files(self):
        certificate = ["--tls-certificate", self.ours / "north.pem"]
        for options, complaint in [
            (certificate, "together: add the key"),
            (["--tls-authority", self.ours / "authority.pem"], "of its own"),
            ([*certificate, "--tls-key", self.ours / "south.key"], "south.key"),
            ([*certificate, "--tls-key", "absent.key"], "No such file"),
        ]:
            with self.subTest(complaint=complaint):
                self.assert_fails(self.start("serve", "--listen", "127.0.0.1:0", *options), 2,
                                  complaint)

    def test_the_script_keeps_keys_private_and_replaces_none(self):
        key = self.ours / "north.key"
        before = key.read_bytes()
        self.assertEqual(key.stat().st_mode & 0o077, 0)
        for party in "north=elsewhere", "authority", "../escape", "west=a b":
            done = subprocess.run([ROOT / "scripts" / "make-certificates", self.ours, party],
                                  capture_output=True)
            self.assertEqual(done.returncode, 2, party)
        self.assertEqual(key.read_bytes(), before)


if __name__ == "__main__":
    unittest.main()
