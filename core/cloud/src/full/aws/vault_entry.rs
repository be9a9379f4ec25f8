//! Reads AWS access keys in the forms that AWS's own tools hand them out in.

use std::time::SystemTime;

use aws_credential_types::Credentials as Keys;
use aws_smithy_types::date_time::{DateTime, Format};
use serde_json::Value;

use crate::CloudError;
use crate::full::credentials::is_printable_word;

const EXPECTED: &str = "the JSON that `aws iam create-access-key` or `aws configure \
    export-credentials` prints, the console's CSV file, or the lines AWS_ACCESS_KEY_ID=... and \
    AWS_SECRET_ACCESS_KEY=...";

const LINE_ENDS: [char; 2] = ['\r', '\n'];
/// Spreadsheets save a CSV file with any of these. No key holds one.
const CELL_SEPARATORS: [char; 3] = [',', ';', '\t'];

/// A name, as [`plain_name`] writes it, and its value.
type Field = (String, String);

pub(super) fn parse(text: &str) -> Result<Keys, CloudError> {
    if text.is_empty() {
        return Err(CloudError::VaultEntryMissing { expected: EXPECTED });
    }
    let fields = if text.starts_with('{') {
        json_fields(text)?
    } else if text.contains('=') {
        assigned_fields(text)
    } else {
        csv_fields(text)
    };
    let key_id = find(&fields, &["accesskeyid"])?.ok_or(invalid("it has no access key id"))?;
    let secret = find(&fields, &["secretaccesskey"])?.ok_or(invalid("it has no secret key"))?;
    let session_token = find(&fields, &["sessiontoken", "token"])?.map(String::from);
    let expiry = find(&fields, &["expiration", "credentialexpiration"])?;
    let expiry = expiry.map(parse_time).transpose()?;
    Ok(Keys::new(key_id, secret, session_token, expiry, "vault"))
}

/// IAM nests the keys under `AccessKey`, STS under `Credentials`, and other tools not at all.
fn json_fields(text: &str) -> Result<Vec<Field>, CloudError> {
    let json: Value = serde_json::from_str(text).map_err(|_| invalid("it is not valid JSON"))?;
    let keys = json.get("AccessKey").or(json.get("Credentials")).unwrap_or(&json);
    let members = keys.as_object().into_iter().flatten();
    Ok(members.filter_map(|(name, value)| Some(field(name, value.as_str()?))).collect())
}

/// Reads a credentials file's `name = value` lines, or a shell's commands that set variables.
fn assigned_fields(text: &str) -> Vec<Field> {
    let lines = text.split(LINE_ENDS).filter(|line| !line.trim_start().starts_with(['#', ';']));
    let assignments = lines.filter_map(|line| {
        let (target, value) = line.split_once('=')?;
        // The name may follow `export `, `set ` or PowerShell's `$Env:`.
        let name = target.trim().rsplit([' ', ':']).next()?;
        Some(field(name, value))
    });
    assignments.collect()
}

/// Reads the file that the console offers for a new key.
fn csv_fields(text: &str) -> Vec<Field> {
    let mut lines = text.split(LINE_ENDS);
    let names = lines.next().unwrap_or_default().split(CELL_SEPARATORS);
    let cells = lines.flat_map(|row| names.clone().zip(row.split(CELL_SEPARATORS)));
    cells.map(|(name, value)| field(name, value)).collect()
}

fn field(name: &str, value: &str) -> Field {
    (plain_name(name), value.trim().trim_matches(['"', '\'']).to_owned())
}

/// Gives `AWS_ACCESS_KEY_ID`, `AccessKeyId` and `Access key ID` the same spelling.
fn plain_name(name: &str) -> String {
    let mut letters = name.to_ascii_lowercase();
    letters.retain(|character| character.is_ascii_alphabetic());
    letters.strip_prefix("aws").unwrap_or(&letters).to_owned()
}

fn find<'a>(fields: &'a [Field], names: &[&str]) -> Result<Option<&'a str>, CloudError> {
    let mut matching =
        fields.iter().filter(|(name, value)| names.contains(&name.as_str()) && !value.is_empty());
    let Some((_, value)) = matching.next() else { return Ok(None) };
    if matching.next().is_some() {
        return Err(invalid("it holds more than one set of keys"));
    }
    if !is_printable_word(value) {
        return Err(invalid("one of its values has a space or an unprintable character"));
    }
    Ok(Some(value))
}

fn parse_time(text: &str) -> Result<SystemTime, CloudError> {
    let time = DateTime::from_str(text, Format::DateTimeWithOffset).ok();
    let time = time.and_then(|time| SystemTime::try_from(time).ok());
    time.ok_or(invalid("its expiration is not an RFC 3339 time"))
}

fn invalid(problem: &'static str) -> CloudError {
    CloudError::VaultEntryInvalid { problem, expected: EXPECTED }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permanent_keys_are_read_in_every_form() {
        let entries = [
            r#"{"AccessKey": {"UserName": "u", "AccessKeyId": "ID", "SecretAccessKey": "a/b+c"}}"#,
            r#"{"AccessKeyId": "ID", "SecretAccessKey": "a/b+c", "SessionToken": null}"#,
            r#"{"aws_access_key_id": "ID", "aws_secret_access_key": "a/b+c"}"#,
            "export AWS_ACCESS_KEY_ID=ID\nexport AWS_SECRET_ACCESS_KEY='a/b+c'\nAWS_SESSION_TOKEN=",
            "$Env:AWS_ACCESS_KEY_ID=\"ID\"\r\n$Env:AWS_SECRET_ACCESS_KEY=\"a/b+c\"",
            "set AWS_ACCESS_KEY_ID=ID\r\nset AWS_SECRET_ACCESS_KEY=a/b+c",
            "[a]\n# aws_access_key_id = OLD\naws_access_key_id = ID\naws_secret_access_key = a/b+c",
            "Access key ID,Secret access key\r\nID,a/b+c",
            "\"Access key ID\";\"Secret access key\"\nID;a/b+c",
            "Access key ID\tSecret access key\rID\ta/b+c",
            "AWS_ACCESS_KEY_ID=ID\rAWS_SECRET_ACCESS_KEY=a/b+c",
        ];
        for entry in entries {
            assert_eq!(parse(entry), Ok(Keys::new("ID", "a/b+c", None, None, "vault")), "{entry}");
        }
    }

    #[test]
    fn temporary_keys_keep_their_token_and_expiry() {
        let entries = [
            r#"{"Credentials": {"AccessKeyId": "ID", "SecretAccessKey": "key",
                "SessionToken": "t==", "Expiration": "1970-01-01T01:01:00+01:00"}}"#,
            "AWS_ACCESS_KEY_ID=ID\nAWS_SECRET_ACCESS_KEY=key\nAWS_SESSION_TOKEN=t==\n\
             AWS_CREDENTIAL_EXPIRATION=1970-01-01T00:01:00Z",
        ];
        let expiry = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(60);
        for entry in entries {
            let expected = Keys::new("ID", "key", Some("t==".into()), Some(expiry), "vault");
            assert_eq!(parse(entry), Ok(expected), "{entry}");
        }
    }

    #[test]
    fn a_bad_entry_is_explained_and_not_quoted() {
        let cases = [
            ("hunter2", "no access key id"),
            ("{hunter2", "not valid JSON"),
            (r#"{"Credentials": "hunter2"}"#, "no access key id"),
            ("AWS_ACCESS_KEY_ID=hunter2", "no secret key"),
            ("AWS_ACCESS_KEY_ID=hunter2\nAWS_ACCESS_KEY_ID=b", "more than one set"),
            (r#"{"AccessKeyId": "hunter2\n2"}"#, "unprintable"),
            ("AccessKeyId=a\nSecretAccessKey=b\nExpiration=hunter2", "RFC 3339"),
        ];
        for (entry, expected) in cases {
            let message = parse(entry).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }
}
