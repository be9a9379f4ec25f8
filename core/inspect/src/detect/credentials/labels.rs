//! Judges what a name, such as `DB_PASSWORD` or `nextPageToken`, says about its value.

use super::contains;
use super::words::{WordList, words};

/// What a label says that its value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LabelKind {
    /// A person may have chosen the value.
    Password,
    /// The same, but in a cluster's configuration the value is the name of a Secret.
    Secret,
    /// The value is a credential if it is random.
    Credential,
    /// The value is a credential of AWS or Azure if it has their shape.
    CloudKey,
    /// The name often means something else, as in `FOO_KEY`, so the value must be long and random.
    Doubtful,
    /// The name is as vague as `key`. A value in hex is then taken for an id or a digest.
    Vague,
}

static PASSWORD_WORDS: WordList = WordList::new(
    "password passwd passphrase passcode pass dbpass sshpass pwd pw identified \
     passwort kennwort wachtwoord senha",
);
static CREDENTIAL_WORDS: WordList = WordList::new(
    "token auth authorization bearer credential credentials creds pat sessionid sessid",
);
static DOUBTFUL_WORDS: WordList = WordList::new("api sig keys secrets");

/// Before `key`, these say that it is a credential.
static KEY_KINDS: WordList = WordList::new(
    "unseal api secret access auth private priv app application license licence master admin account \
     client consumer service subscription signing encryption shared preshared write ingest \
     integration routing developer server deploy functions",
);
/// Before `key`, these say that it is public, or that it is for looking something up.
static HARMLESS_KEY_KINDS: WordList = WordList::new(
    "pub v publishable site host gpg pgp recv apt verify verifying verification cache partition \
     sort row range foreign idempotency dedup object file bucket s map hash lookup index \
     translation message socket websocket project issue",
);
/// Before `token`, these say that it opens nothing.
static HARMLESS_TOKEN_KINDS: WordList = WordList::new(
    "page pagination paging next prev previous continuation cursor sync delta resume change \
     cancel cancellation idempotency csrf xsrf authenticity forgery lock lease request task",
);
/// Before any label, these say that the value is not the real secret.
static UNREAL_KINDS: WordList =
    WordList::new("example sample dummy fake mock invalid bad wrong expected hashed encrypted");
/// After a label's main word, these change nothing.
static NEUTRAL_ENDINGS: WordList = WordList::new(
    "value val string str text base b hex raw plain data prod production live dev development \
     staging stage test local old new primary secondary default v by",
);
/// After a label's main word, these say that the value only describes the secret.
static DESCRIBING_ENDINGS: WordList = WordList::new(
    "id ids identifier uid uuid guid name names hash hashed digest sha md checksum fingerprint \
     thumbprint salt iv nonce path file filename dir url uri endpoint host arn ref type kind \
     format version prefix suffix pattern regex chars characters alphabet charset address addr \
     contract mint program pub public cert certificate ca len length size tag field label header \
     code error encrypted enc user username oid alg algo algorithm",
);

impl LabelKind {
    /// Like [`of`](Self::of), but the word before a lone `key` counts too: `API key`, `public key`.
    pub(super) fn in_sentence(earlier: &[u8], name: &[u8]) -> Option<Self> {
        if name.eq_ignore_ascii_case(b"key")
            && let Some(phrase) = earlier.strip_suffix(b" ")
            && let Some(kind) = phrase.rsplit(|byte| !byte.is_ascii_alphabetic()).next()
        {
            let label = Self::of(&[kind, b"_key"].concat())?;
            // Any word may precede a lone `key`, so an unknown one says nothing.
            return Some(if label == Self::Doubtful { Self::Vague } else { label });
        }
        // Outside a list of cookies, a session has an id that opens nothing.
        if name.ends_with(b"session") && (earlier.ends_with(b"; ") || contains(earlier, "ookie")) {
            return Some(Self::Credential);
        }
        if name == b"passe" && (earlier.ends_with(b"ot de ")) {
            return Some(Self::Password);
        }
        Self::of(name)
    }

    fn of(name: &[u8]) -> Option<Self> {
        // Rails names a session's cookie `_shop_session`, and Duo calls its secret key `skey`.
        let is_cookie = name.starts_with(b"_") && name.ends_with(b"_session");
        let is_known_cookie = name == b"laravel_session" || name == b"connect.sid";
        if is_cookie || is_known_cookie || name.eq_ignore_ascii_case(b"skey") {
            return Some(Self::Credential);
        }
        // Words end at letters outside ASCII, so these are known by their spelling.
        if ["ontraseña", "asło", "de_passe"].iter().any(|word| name.ends_with(word.as_bytes())) {
            return Some(Self::Password);
        }
        let words: Vec<_> = words(name).flat_map(split_compound).collect();
        let main = words.iter().rposition(|word| Self::of_word(word).is_some())?;
        let qualifier = main.checked_sub(1).map(|previous| words[previous]);
        let endings = &words[main + 1..];

        let mut label = Self::of_word(words[main])?;
        let is_key = words[main].eq_ignore_ascii_case(b"key");
        if is_key && let Some(kind) = qualifier {
            label = Self::of_key(kind);
        }
        // `pageAccessToken` is a credential, so only the nearest word counts, unless one is `public`.
        let is_harmless_kind = |kind| match label {
            Self::Doubtful => HARMLESS_KEY_KINDS.has(kind),
            Self::Credential => HARMLESS_TOKEN_KINDS.has(kind),
            _ => false,
        };
        let is_public = words[..main].iter().any(|word| word.eq_ignore_ascii_case(b"public"));
        if qualifier.is_some_and(|kind| is_harmless_kind(kind) || UNREAL_KINDS.has(kind))
            || (is_public && !matches!(label, Self::Password | Self::Secret))
            || endings.iter().any(|ending| DESCRIBING_ENDINGS.has(ending))
        {
            return None;
        }
        if endings.iter().all(|ending| NEUTRAL_ENDINGS.has(ending)) {
            return Some(label);
        }
        // `API_KEY_MISTRAL` may hold a key, where `keyDerivation` and `auth.js` do not.
        let is_sure = !matches!(label, Self::Doubtful | Self::Vague);
        (is_sure && !name.contains(&b'.')).then_some(Self::Vague)
    }

    fn of_word(word: &[u8]) -> Option<Self> {
        if word.eq_ignore_ascii_case(b"key") {
            Some(Self::Vague)
        } else if word.eq_ignore_ascii_case(b"secret") {
            Some(Self::Secret)
        } else if PASSWORD_WORDS.has(word) {
            Some(Self::Password)
        } else if CREDENTIAL_WORDS.has(word) {
            Some(Self::Credential)
        } else {
            DOUBTFUL_WORDS.has(word).then_some(Self::Doubtful)
        }
    }

    fn of_key(kind: &[u8]) -> Self {
        if kind.eq_ignore_ascii_case(b"access") || kind.eq_ignore_ascii_case(b"account") {
            Self::CloudKey
        } else if kind.eq_ignore_ascii_case(b"secret") {
            Self::Secret
        } else if KEY_KINDS.has(kind) {
            Self::Credential
        } else {
            Self::Doubtful
        }
    }
}

/// Whether the name is like `host` or `db_user`, whose value is no secret even among secrets.
pub(super) fn only_describes(name: &[u8]) -> bool {
    static DETAILS: WordList = WordList::new(
        "host hostname endpoint port region engine user username name dbname database identifier \
         arn type version",
    );
    words(name).last().is_some_and(|word| DETAILS.has(word))
}

/// Splits a word such as `PGPASSWORD` or `apikey` in two.
fn split_compound(word: &[u8]) -> impl Iterator<Item = &[u8]> {
    const ENDINGS: [&str; 8] =
        ["password", "passwd", "secret", "token", "key", "pwd", "sessionid", "sessid"];
    let head_bytes = ENDINGS.iter().find_map(|ending| {
        let head_bytes = word.len().checked_sub(ending.len())?;
        word[head_bytes..].eq_ignore_ascii_case(ending.as_bytes()).then_some(head_bytes)
    });
    let (head, tail) = word.split_at(head_bytes.unwrap_or(0));
    [head, tail].into_iter().filter(|part| !part.is_empty())
}
