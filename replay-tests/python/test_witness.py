"""Another project's log and client against `talon witness serve`. The client verifies each cosignature."""

import os
import subprocess
import unittest

from aics_tlog.checkpoint import Checkpoint, sign_checkpoint
from aics_tlog.note import format_vkey, vkey_from_ed25519
from aics_tlog.tree import MerkleTree
from aics_witness.feeder import WitnessAhead, WitnessClient, WitnessRejected
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

ORIGIN = "log.example/theirs"
KEY = Ed25519PrivateKey.generate()


def tree_of(size, word="entry"):
    return MerkleTree(f"{word} {number}".encode() for number in range(size))


def submit(tree, key=KEY):
    """A new client knows nothing of the witness, so it must follow a 409 to the right size."""
    note = sign_checkpoint(Checkpoint(ORIGIN, len(tree), tree.root()), key, ORIGIN)
    with WitnessClient(os.environ["WITNESS_URL"], os.environ["WITNESS_KEY"]) as client:
        return client.submit(note.to_bytes(), tree.consistency_proof)


class OurWitness(unittest.TestCase):
    def assert_rejected(self, status, *arguments):
        with self.assertRaises(WitnessRejected) as raised:
            submit(*arguments)
        self.assertEqual(raised.exception.status, status)

    def test_it_cosigns_a_growing_log_and_nothing_else(self):
        self.assert_rejected(404, tree_of(1))
        verifier_key = format_vkey(vkey_from_ed25519(ORIGIN, KEY.public_key()))
        command = [
            os.environ["TALON"],
            "witness",
            "add-log",
            "--dir",
            "witness",
            verifier_key,
        ]
        subprocess.run(command, check=True, capture_output=True)

        for size in [0, 1, 2, 3, 4, 7, 8, 8, 9, 100, 128, 1000]:
            self.assertTrue(submit(tree_of(size)).startswith("— ours.example "))
        self.assert_rejected(403, tree_of(1001), Ed25519PrivateKey.generate())
        self.assert_rejected(422, tree_of(1000, "forged"))
        self.assert_rejected(422, tree_of(1001, "forged"))
        with self.assertRaises(WitnessAhead):
            submit(tree_of(999))
