//! Reads a model's files, and digests each one that is read.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::ModelError;
use crate::model::WEIGHTS;

/// The large XLM-RoBERTa has 2.1 GiB of weights.
const WEIGHTS_MIB_MAX: u64 = 4096;

/// The tokenizer of XLM-RoBERTa takes 17 MiB.
const TEXT_MIB_MAX: u64 = 128;

/// Where repositories keep weights in formats other than safetensors, or in several parts.
const OTHER_WEIGHTS: &[&str] = &[
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "model.onnx",
    "onnx/model.onnx",
    "tf_model.h5",
    "flax_model.msgpack",
];

const LFS_POINTER_START: &[u8] = b"version https://git-lfs";
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) struct Folder {
    path: PathBuf,
    digest: blake3::Hasher,
}

impl Folder {
    pub(super) fn open(path: &Path) -> Result<Self, ModelError> {
        if !path.is_dir() {
            return Err(ModelError::FolderMissing { folder: path.to_owned() });
        }
        Ok(Self { path: path.to_owned(), digest: blake3::Hasher::new() })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    /// Identifies the files that have been read so far.
    pub(super) fn version(&self) -> String {
        self.digest.finalize().to_hex()[..16].to_owned()
    }

    pub(super) fn invalid(&self, name: &str, cause: impl ToString) -> ModelError {
        ModelError::Invalid { file: self.path.join(name), cause: cause.to_string() }
    }

    pub(super) fn unsupported(&self, name: &str, setting: String) -> ModelError {
        ModelError::Unsupported { file: self.path.join(name), setting }
    }

    /// Leaves out the byte order mark that some editors on Windows add.
    pub(super) fn read_text(&mut self, name: &str) -> Result<String, ModelError> {
        let bytes = self.read(name, TEXT_MIB_MAX)?;
        let text = str::from_utf8(&bytes).map_err(|_| self.invalid(name, "it is not UTF-8"))?;
        Ok(text.trim_start_matches(BYTE_ORDER_MARK).to_owned())
    }

    pub(super) fn read_weights(&mut self) -> Result<Vec<u8>, ModelError> {
        if !self.has(WEIGHTS)
            && let Some(other) = OTHER_WEIGHTS.iter().find(|name| self.has(name))
        {
            return Err(ModelError::WeightsFormat { file: self.path.join(other) });
        }
        self.read(WEIGHTS, WEIGHTS_MIB_MAX)
    }

    fn read(&mut self, name: &str, limit_mib: u64) -> Result<Vec<u8>, ModelError> {
        let file = self.path.join(name);
        let metadata = match fs::metadata(&file) {
            Ok(metadata) => metadata,
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                return Err(ModelError::FileMissing { file });
            }
            Err(cause) => return Err(ModelError::Unreadable { file, cause }),
        };
        // Reading a pipe or a device might never end.
        if !metadata.is_file() {
            return Err(ModelError::FileMissing { file });
        }
        if metadata.len() > limit_mib << 20 {
            return Err(ModelError::TooLarge { file, limit_mib });
        }
        let bytes = match fs::read(&file) {
            Ok(bytes) => bytes,
            Err(cause) => return Err(ModelError::Unreadable { file, cause }),
        };
        if bytes.starts_with(LFS_POINTER_START) {
            return Err(ModelError::LfsPointer { file });
        }
        self.digest.update(name.as_bytes());
        self.digest.update(blake3::hash(&bytes).as_bytes());
        Ok(bytes)
    }
}
