//! The keys that Talon makes for itself, in one file wrapped by the secrets key.

use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};
use talon_config::Settings;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{AgentName, Digest, LogId, TenantId};
use talon_domain::policy::Policy;
use talon_log::{CheckpointSigner, VerifierKey};

use super::cipher::Cipher;
use super::data_dir::DataDir;
use super::keys::IfAbsent;
use crate::error::Fault;
use crate::support::{locked, random};

pub(crate) const KEYRING_LABEL: &[u8] = b"keyring";

/// The keyring as its file holds it. Each key has versions, the newest last.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeyVersions {
    pub(crate) checkpoint: Vec<[u8; 32]>,
    digest: Vec<[u8; 32]>,
    pub(crate) seal: Vec<[u8; 32]>,
    assertion: Vec<[u8; 32]>,
    pseudonym: Vec<[u8; 32]>,
}

impl KeyVersions {
    fn random() -> Self {
        Self {
            checkpoint: vec![random()],
            digest: vec![random()],
            seal: vec![random()],
            assertion: vec![random()],
            pseudonym: vec![random()],
        }
    }

    fn ciphers_newest_first(&self) -> Arc<Vec<Cipher>> {
        Arc::new(self.seal.iter().rev().map(Cipher::new).collect())
    }
}

/// What a keyed digest is of. Each purpose has a key of its own, so that a digest of one kind cannot
/// be compared with one of another. Stored digests depend on these numbers.
#[derive(Clone, Copy)]
pub(crate) enum DigestOf {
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
    CallersId = 12,
    UploadTicket = 13,
    GatewayPrincipal = 14,
    HeldCall = 15,
    Command = 16,
    Call = 17,
    PseudonymScope = 18,
    AllowedValues = 19,
    Name = 20,
    LoginTicket = 21,
    SignIn = 22,
    PendingSignIn = 23,
    SignInSecret = 24,
}

pub(crate) struct Keyring {
    dir: DataDir,
    versions: Mutex<KeyVersions>,
    /// The newest comes first. It seals, and any may open.
    ciphers: ArcSwap<Vec<Cipher>>,
    /// The operator's key, which wraps the file.
    secrets_key: Mutex<Cipher>,
    assertion_key: [u8; 32],
    pseudonym_key: [u8; 32],
    digest_key: [u8; 32],
}

impl Keyring {
    pub(crate) fn open(
        dir: &DataDir,
        secrets_key: &Cipher,
        if_absent: IfAbsent,
    ) -> Result<Self, Fault> {
        let path = dir.keyring();
        let versions = match (dir.files().read(&path)?, if_absent) {
            (Some(wrapped), _) => secrets_key.unwrap(KEYRING_LABEL, &wrapped),
            (None, IfAbsent::Fail) => {
                let path = path.display();
                return Err(Fault::Key(format!("{path} is missing; restore it from a backup")));
            }
            (None, IfAbsent::Invent) => Some(KeyVersions::random()),
            (None, IfAbsent::Create) => {
                let versions = KeyVersions::random();
                let wrapped = Cipher::wrap(&[secrets_key], KEYRING_LABEL, &versions);
                let is_first_node = dir.files().swap(&path, None, wrapped)?;
                if !is_first_node {
                    return Self::open(dir, secrets_key, IfAbsent::Fail);
                }
                Some(versions)
            }
        };
        let keyring = versions.and_then(|versions| Self::with(versions, dir, secrets_key));
        keyring.ok_or(Fault::Sealed(path))
    }

    /// Gives `None` if some key has no version.
    fn with(versions: KeyVersions, dir: &DataDir, secrets_key: &Cipher) -> Option<Self> {
        if versions.seal.is_empty() || versions.checkpoint.is_empty() {
            return None;
        }
        Some(Self {
            dir: dir.clone(),
            ciphers: ArcSwap::new(versions.ciphers_newest_first()),
            secrets_key: Mutex::new(secrets_key.clone()),
            assertion_key: *versions.assertion.last()?,
            pseudonym_key: *versions.pseudonym.last()?,
            digest_key: *versions.digest.last()?,
            versions: Mutex::new(versions),
        })
    }

    pub(crate) fn versions(&self) -> KeyVersions {
        locked(&self.versions).clone()
    }

    pub(crate) fn secrets_key(&self) -> Cipher {
        locked(&self.secrets_key).clone()
    }

    /// Starts to use rotated keys, which must be on disk already. It never goes back to older ones.
    pub(crate) fn adopt(&self, rotated: KeyVersions, secrets_key: &Cipher) {
        let mut versions = locked(&self.versions);
        if rotated.seal.len() >= versions.seal.len()
            && rotated.checkpoint.len() >= versions.checkpoint.len()
        {
            self.ciphers.store(rotated.ciphers_newest_first());
            *versions = rotated;
            *locked(&self.secrets_key) = secrets_key.clone();
        }
    }

    /// Reads the file again, since another node may have rotated its keys. Gives the file's bytes.
    pub(crate) fn refresh(&self) -> Result<Vec<u8>, Fault> {
        let path = self.dir.keyring();
        let wrapped = self.dir.files().read(&path)?.unwrap_or_default();
        let secrets_key = self.secrets_key();
        let versions = secrets_key.unwrap(KEYRING_LABEL, &wrapped).ok_or(Fault::Sealed(path))?;
        self.adopt(versions, &secrets_key);
        Ok(wrapped)
    }

    pub(crate) fn seal(&self, id: Digest, content: &[u8]) -> Vec<u8> {
        self.ciphers.load()[0].seal(&id.0, content)
    }

    /// Gives `None` if no key opens it, even after a look for keys that another node has made.
    pub(crate) fn unseal(&self, id: Digest, sealed: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        let open = || self.ciphers.load().iter().find_map(|cipher| cipher.open(&id.0, sealed));
        if let Some(content) = open() {
            return Ok(Some(content));
        }
        self.refresh()?;
        Ok(open())
    }

    pub(crate) fn signer(&self, log: LogId) -> CheckpointSigner {
        CheckpointSigner::new(log, &locked(&self.versions).checkpoint)
    }

    /// Fails unless this is the keyring of the log that has this verifier key.
    pub(crate) fn check_against(&self, log: LogId, key: &VerifierKey) -> Result<(), Fault> {
        if self.signer(log).signs_for(key) {
            return Ok(());
        }
        let path = self.dir.keyring();
        Err(Fault::Key(format!("{} is another log's; restore this log's", path.display())))
    }

    /// Puts into a policy the digests of the settings that bear on decisions, and themselves stay out of
    /// the log: the values that `pii_allow` exempts or a flow rule allows, and the commands of MCP servers.
    pub(crate) fn add_digests(&self, policy: &mut Policy, settings: &Settings) {
        let exempts = settings.pii_allow != Default::default();
        policy.organization.exemptions =
            exempts.then(|| self.digest(DigestOf::Exemptions, &to_cbor(&settings.pii_allow)));
        let digest_of = |values: &[String]| self.digest(DigestOf::AllowedValues, &to_cbor(&values));
        settings.flow_allow.add_digests(policy, digest_of);
        for (name, agent) in &mut policy.agents {
            for target in agent.mcp_targets_mut() {
                let program =
                    settings.source_of(name, target).and_then(|source| source.program.as_ref());
                target.command_digest =
                    program.map(|program| self.digest(DigestOf::Command, &to_cbor(program)));
            }
        }
    }

    /// Each agent has its own, so that a provider cannot link one person across them.
    pub(crate) fn pseudonym_key(&self, tenant: &TenantId, agent: &AgentName) -> [u8; 32] {
        blake3::keyed_hash(&self.pseudonym_key, &to_cbor(&(tenant, agent))).into()
    }

    /// The MAC of a sandbox's assertion.
    pub(crate) fn assertion_mac(&self, bytes: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.assertion_key, bytes)
    }

    pub(crate) fn digest(&self, purpose: DigestOf, bytes: &[u8]) -> Digest {
        let mut key = self.digest_key;
        key[0] ^= purpose as u8;
        Digest::truncated(blake3::keyed_hash(&key, bytes))
    }
}
