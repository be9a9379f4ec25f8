//! Our proofs, against published vectors and other people's verifiers.

use super::*;
use crate::proof::is_consistent;

#[test]
fn proofs_match_the_published_vectors() {
    // These are from github.com/transparency-dev/merkle.
    let entries = [
        "",
        "00",
        "10",
        "2021",
        "3031",
        "40414243",
        "5051525354555657",
        "606162636465666768696a6b6c6d6e6f",
    ];
    let mut prover = Prover::over(|subtree| {
        let first = (subtree.index << subtree.level) as usize;
        let mut leaves = Frontier::default();
        for entry in entries.iter().skip(first).take(1 << subtree.level) {
            leaves.push(tree::leaf(&hex::decode(entry).unwrap()), |_, _| {});
        }
        Ok(leaves.root())
    });
    let written = |proof: Vec<Hash>| {
        proof.iter().map(|hash| BASE64_STANDARD.encode(hash)).collect::<Vec<_>>()
    };
    let shared = [
        "yoVOoSjtBQtBs1/8G4e46yveRh6eO1WW7Oa51ZdaCuA=",
        "037kGJdt2VdTwcc4Yrk5j6Kiz5tP8P3+izDNlSCWFLc=",
    ];
    assert_eq!(
        written(prover.inclusion(5, 8).unwrap()),
        ["vBoGQ7EuTS18d5GPROD095qDi2z57FtcKD4fTYhZnms=", shared[0], shared[1]]
    );
    assert_eq!(
        written(prover.consistency(6, 8).unwrap()),
        ["DrxdNDf74tsVi58Sah0RjjCBgQMdCpSfje3t68VY72o=", shared[0], shared[1]]
    );
}

#[test]
fn two_independent_verifiers_accept_every_proof() {
    let log = Fixture::new();
    let view = log.store.view();
    let mut prover = Prover::new(&view);
    let mut theirs = ct_merkle::mem_backed_tree::MemoryBackedTree::<sha2::Sha256, Vec<u8>>::new();
    let root = |size| view.tree_at(size).unwrap().root();
    let for_go = |proof: &[Hash]| proof.iter().copied().map(tlog_tiles::Hash).collect::<Vec<_>>();
    let bytes = |seq| view.record(seq, &key()).unwrap().bytes().to_vec();
    let mut roots = Vec::new();
    for size in 1..=RECORDS {
        theirs.push(bytes(size));
        roots.push(theirs.root());
        for old in 1..=size {
            let inclusion = prover.inclusion(old - 1, size).unwrap();
            let consistency = prover.consistency(old, size).unwrap();
            let new_root = tlog_tiles::Hash(root(size));
            let leaf = tlog_tiles::record_hash(&bytes(old));
            tlog_tiles::check_record(&for_go(&inclusion), size, new_root, old - 1, leaf).unwrap();
            tlog_tiles::check_tree(
                &for_go(&consistency),
                size,
                new_root,
                old,
                tlog_tiles::Hash(root(old)),
            )
            .unwrap();
            let proof = ct_merkle::InclusionProof::from_bytes(inclusion.concat());
            theirs.root().verify_inclusion(&bytes(old), old - 1, &proof).unwrap();
            let proof = ct_merkle::ConsistencyProof::try_from_bytes(consistency.concat()).unwrap();
            theirs.root().verify_consistency(&roots[old as usize - 1], &proof).unwrap();
            let holds = |old_root, new_root, proof: &[Hash]| {
                is_consistent((old, old_root), (size, new_root), proof)
            };
            assert!(holds(root(old), root(size), &consistency));
            assert!(
                !holds([0; 32], root(size), &consistency)
                    && !holds(root(old), [0; 32], &consistency)
            );
            assert!(!holds(root(old), root(size), &[&consistency[..], &[root(old)]].concat()));
            for changed in 0..consistency.len() {
                let mut proof = consistency.clone();
                proof[changed][0] ^= 1;
                assert!(!holds(root(old), root(size), &proof), "{old} to {size}");
            }
            assert_eq!(root_over(&bytes(old), (old - 1, size), &inclusion), Some(root(size)));
            assert_ne!(root_over(&bytes(old), (old, size), &inclusion), Some(root(size)));
        }
    }
    let checkpoint = tlog_tiles::Checkpoint::from_bytes(
        signer().verifier_key().open(&log.note).unwrap().as_bytes(),
    );
    assert_eq!(checkpoint.unwrap().hash().0, root(RECORDS));
}
