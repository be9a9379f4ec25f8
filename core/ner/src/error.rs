//! Why a model could not be loaded or run.

use std::io;
use std::path::PathBuf;

/// Each message names the file and the fix, and is meant for the operator.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error(
        "this build of Talon cannot run a model, because it lacks the feature `full`; use the \
         release archive, or run `cargo install --locked --path tools/talon --features full`"
    )]
    NotInThisBuild,

    #[error("there is no folder at {folder}; name the folder that holds the model's config.json")]
    FolderMissing { folder: PathBuf },

    #[error("{file} is missing; copy it from the model's repository")]
    FileMissing { file: PathBuf },

    #[error(
        "{folder} has neither tokenizer.json nor vocab.txt; copy one from the model's repository, \
         or write tokenizer.json with `AutoTokenizer.save_pretrained` of Python's transformers"
    )]
    TokenizerMissing { folder: PathBuf },

    #[error("cannot read {file}: {cause}; check that it is a file that Talon's user may read")]
    Unreadable { file: PathBuf, cause: io::Error },

    #[error("{file} is larger than {limit_mib} MiB; choose a smaller model")]
    TooLarge { file: PathBuf, limit_mib: u64 },

    #[error(
        "{file} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder, or \
         download it from the model's page"
    )]
    LfsPointer { file: PathBuf },

    #[error(
        "Talon cannot read the weights in {file}; download the model's model.safetensors, or write \
         one from the PyTorch model with `save_pretrained` of Python's transformers"
    )]
    WeightsFormat { file: PathBuf },

    #[error("{file} is damaged or belongs to another model: {cause}; download it again")]
    Invalid { file: PathBuf, cause: String },

    #[error(
        "{file} has {setting}, which Talon cannot run; choose a BERT, DistilBERT, RoBERTa or \
         XLM-RoBERTa model for token classification, such as dslim/distilbert-NER"
    )]
    Unsupported { file: PathBuf, setting: String },

    #[error(
        "{file} has no label for people or places in `id2label`; choose a model for named \
         entities, with labels such as B-PER and B-LOC"
    )]
    NoUsefulLabels { file: PathBuf },

    #[error("the model in {folder} could not run: {cause}; check that its files belong together")]
    Failed { folder: PathBuf, cause: String },
}
