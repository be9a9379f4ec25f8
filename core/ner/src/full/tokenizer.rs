//! Turns a text into the model's tokens, and knows where each one lies in the text.

use std::ops::Range;

use serde::Deserialize;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::processors::bert::BertProcessing;

use super::folder::Folder;
use crate::model::{TOKENIZER, TOKENIZER_CONFIG, VOCABULARY};
use crate::{ModelError, pieces};

pub(super) struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// The token that opens each window, such as `[CLS]`.
    pub(super) opening_id: u32,
    /// The token that closes each window, such as `[SEP]`.
    pub(super) closing_id: u32,
}

#[derive(Default)]
pub(super) struct Tokens {
    pub(super) ids: Vec<u32>,
    pub(super) spans: Vec<Range<usize>>,
}

/// What `tokenizer_config.json` says about a `vocab.txt`.
#[derive(Default, Deserialize)]
struct VocabularySettings {
    do_lower_case: Option<bool>,
    strip_accents: Option<bool>,
    tokenize_chinese_chars: Option<bool>,
}

impl Tokenizer {
    /// `vocab_size` is the number of tokens that the model has weights for.
    pub(super) fn read(folder: &mut Folder, vocab_size: usize) -> Result<Self, ModelError> {
        let (name, inner) = if folder.has(TOKENIZER) {
            (TOKENIZER, tokenizers::Tokenizer::from_bytes(folder.read_text(TOKENIZER)?))
        } else if folder.has(VOCABULARY) {
            let settings = read_vocabulary_settings(folder)?;
            (VOCABULARY, from_vocabulary(&folder.read_text(VOCABULARY)?, &settings))
        } else {
            return Err(ModelError::TokenizerMissing { folder: folder.path().to_owned() });
        };
        let tokenizer = inner.and_then(|inner| Self::new(inner, vocab_size));
        tokenizer.map_err(|cause| folder.invalid(name, cause))
    }

    fn new(mut inner: tokenizers::Tokenizer, vocab_size: usize) -> tokenizers::Result<Self> {
        // The file often asks for truncation, which would leave the end of a text unread.
        inner.with_truncation(None)?;
        inner.with_padding(None);
        // A text that holds `[SEP]` means those five characters.
        inner.set_encode_special_tokens(true);
        if inner.get_vocab_size(false) > vocab_size {
            return Err(format!("it has more than the model's {vocab_size} tokens").into());
        }
        let empty = inner.encode("", true)?;
        let &[opening_id, closing_id] = empty.get_ids() else {
            return Err("it does not put one special token at each end of a text".into());
        };
        Ok(Self { inner, opening_id, closing_id })
    }

    pub(super) fn tokenize(&self, text: &str) -> tokenizers::Result<Tokens> {
        let mut tokens = Tokens::default();
        // The library needs many times the memory of what it is given, so it gets a piece at a time.
        for piece in pieces(text) {
            let encoding = self.inner.encode(&text[piece.clone()], false)?;
            let in_text = |&(start, end): &(usize, usize)| piece.start + start..piece.start + end;
            tokens.ids.extend(encoding.get_ids());
            tokens.spans.extend(encoding.get_offsets().iter().map(in_text));
        }
        Ok(tokens)
    }
}

fn read_vocabulary_settings(folder: &mut Folder) -> Result<VocabularySettings, ModelError> {
    if !folder.has(TOKENIZER_CONFIG) {
        return Ok(VocabularySettings::default());
    }
    let text = folder.read_text(TOKENIZER_CONFIG)?;
    serde_json::from_str(&text).map_err(|cause| folder.invalid(TOKENIZER_CONFIG, cause))
}

/// Builds BERT's tokenizer from its list of word pieces.
fn from_vocabulary(
    lines: &str,
    settings: &VocabularySettings,
) -> tokenizers::Result<tokenizers::Tokenizer> {
    let vocabulary = WordPiece::read_bytes(lines.as_bytes())?;
    let special = |token: &str| match vocabulary.get(token) {
        Some(&id) => Ok((token.to_owned(), id)),
        None => Err(format!("it lacks the token {token}")),
    };
    special("[UNK]")?;
    let ends = BertProcessing::new(special("[SEP]")?, special("[CLS]")?);
    // A model that knows capitals finds few names in a text that was put in lower case.
    let is_cased = vocabulary.contains_key("A");
    let mut normalizer = BertNormalizer::default();
    normalizer.lowercase = settings.do_lower_case.unwrap_or(!is_cased);
    normalizer.strip_accents = settings.strip_accents;
    normalizer.handle_chinese_chars = settings.tokenize_chinese_chars.unwrap_or(true);
    let mut tokenizer = tokenizers::Tokenizer::new(WordPiece::builder().vocab(vocabulary).build()?);
    tokenizer.with_normalizer(Some(normalizer))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    tokenizer.with_post_processor(Some(ends));
    Ok(tokenizer)
}
