//! The keys that Talon makes for itself, in one file wrapped by the secrets key.

use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};
use talon_domain::{AgentName, Digest, LogId, TenantId, to_cbor};
use talon_log::{CheckpointSigner, VerifierKey};

use crate::keys::IfAbsent;
use crate::sealed::{Cipher, Shelf};
use crate::{DataDir, Fault, locked, random};

pub(crate) const LABEL: &[u8] = b"keyring";

/// Each key has versions, the newest last.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) checkpoint: Vec<[u8; 32]>,
    digest: Vec<[u8; 32]>,
    pub(crate) seal: Vec<[u8; 32]>,
    assertion: Vec<[u8; 32]>,
    pseudonym: Vec<[u8; 32]>,
}

impl Stored {
    fn seal_keys(&self) -> Arc<Vec<Cipher>> {
        Arc::new(self.seal.iter().rev().map(Cipher::new).collect())
    }
}

pub(crate) struct Keyring {
    stored: Mutex<Stored>,
    /// The newest first. It seals, and any may open.
    seal: ArcSwap<Vec<Cipher>>,
    dir: DataDir,
    secrets_key: Mutex<Cipher>,
    pub(crate) assertion: [u8; 32],
    pseudonym: [u8; 32],
    digest: [u8; 32],
}

impl Keyring {
    pub(crate) fn open(
        dir: &DataDir,
        secrets_key: &Cipher,
        if_absent: IfAbsent,
    ) -> Result<Self, Fault> {
        let path = dir.keyring();
        let stored = match (dir.read(&path)?, if_absent) {
            (Some(wrapped), _) => secrets_key.unwrap(LABEL, &wrapped),
            (None, IfAbsent::Fail) => {
                let path = path.display();
                return Err(Fault::Key(format!("{path} is missing; restore it from a backup")));
            }
            (None, IfAbsent::Create | IfAbsent::Invent) => {
                let [checkpoint, digest, seal, assertion, pseudonym] =
                    [(); 5].map(|()| vec![random()]);
                let stored = Stored { checkpoint, digest, seal, assertion, pseudonym };
                if if_absent == IfAbsent::Create
                    && !dir.swap(&path, None, Cipher::wrap(&[secrets_key], LABEL, &stored))?
                {
                    return Self::open(dir, secrets_key, IfAbsent::Fail);
                }
                Some(stored)
            }
        };
        let newest = |stored: Stored| {
            stored.seal.first().and(stored.checkpoint.first())?;
            Some(Self {
                digest: *stored.digest.last()?,
                seal: ArcSwap::new(stored.seal_keys()),
                dir: dir.clone(),
                secrets_key: secrets_key.clone().into(),
                assertion: *stored.assertion.last()?,
                pseudonym: *stored.pseudonym.last()?,
                stored: stored.into(),
            })
        };
        stored.and_then(newest).ok_or(Fault::Sealed(path))
    }

    pub(crate) fn stored(&self) -> Stored {
        locked(&self.stored).clone()
    }

    /// Call it once they are on disk.
    pub(crate) fn adopt(&self, rotated: Stored, secrets_key: &Cipher) {
        let mut stored = locked(&self.stored);
        if rotated.seal.len() >= stored.seal.len()
            && rotated.checkpoint.len() >= stored.checkpoint.len()
        {
            self.seal.store(rotated.seal_keys());
            (*stored, *locked(&self.secrets_key)) = (rotated, secrets_key.clone());
        }
    }

    /// Reads the file again, since another node may have rotated its keys. Gives its bytes.
    pub(crate) fn refresh(&self) -> Result<Vec<u8>, Fault> {
        let (wrapped, key) = (
            self.dir.read(&self.dir.keyring())?.unwrap_or_default(),
            locked(&self.secrets_key).clone(),
        );
        self.adopt(
            key.unwrap(LABEL, &wrapped).ok_or_else(|| Fault::Sealed(self.dir.keyring()))?,
            &key,
        );
        Ok(wrapped)
    }

    pub(crate) fn seal(&self, id: Digest, content: &[u8]) -> Vec<u8> {
        self.seal.load()[0].seal(&id.0, content)
    }

    pub(crate) fn unseal(&self, id: Digest, sealed: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        let open = || self.seal.load().iter().find_map(|it| it.open(&id.0, sealed));
        open().map_or_else(|| self.refresh().map(|_| open()), |it| Ok(Some(it)))
    }

    pub(crate) fn signer(&self, log: LogId) -> CheckpointSigner {
        CheckpointSigner::new(log, &locked(&self.stored).checkpoint)
    }

    pub(crate) fn check_against(
        &self,
        log: LogId,
        key: &VerifierKey,
        dir: &DataDir,
    ) -> Result<(), Fault> {
        let is_anothers = || {
            Fault::Key(format!("{} is another log's; restore this log's", dir.keyring().display()))
        };
        self.signer(log).signs_for(key).then_some(()).ok_or_else(is_anothers)
    }

    pub(crate) fn shelf(self: &Arc<Self>, dir: &DataDir, name: &str) -> Shelf {
        Shelf { home: dir.clone(), dir: dir.sealed().join(name), keyring: self.clone() }
    }

    /// Of the values that `pii_allow` exempts, which stay out of the log.
    pub(crate) fn exemptions(&self, settings: &talon_config::Settings) -> Option<Digest> {
        let allowed = &settings.pii_allow;
        (*allowed != Default::default())
            .then(|| self.digest(Purpose::Exemptions, &to_cbor(allowed)))
    }

    /// One for each agent, so that a provider cannot link one person across them.
    pub(crate) fn pseudonym_key(&self, tenant: &TenantId, agent: &AgentName) -> [u8; 32] {
        blake3::keyed_hash(&self.pseudonym, &to_cbor(&(tenant, agent))).into()
    }

    /// The purpose keeps a digest of one kind from being compared with one of another.
    pub(crate) fn digest(&self, purpose: Purpose, bytes: &[u8]) -> Digest {
        let mut key = self.digest;
        key[0] ^= purpose as u8;
        Digest::truncated(blake3::keyed_hash(&key, bytes))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Body = 1,
    Secret = 2,
    Settings = 3,
    PolicySalt = 4,
    Rejection = 5,
    OperationSalt = 6,
    Exemptions = 7,
    ExternalEvent = 8,
    Checkpoint = 9,
    Cookie = 10,
    FormToken = 11,
}
