//! A broken or hostile PDF is a fault, and harms nothing but its child.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, test_kill_process};
use talon_domain::content::PdfFault;
use talon_pdf::{FILE_BYTES_MAX, PdfReader, TEXT_BYTES_MAX, TIME_MAX};

use crate::{OnePage, read, read_with_script, stream};

#[tokio::test]
async fn a_broken_file_is_never_taken_for_a_blank_one() {
    let with = |content: Vec<u8>| OnePage { content, ..OnePage::showing("") }.into_bytes();
    let whole = OnePage::showing("(text) Tj").into_bytes();
    let files = [
        Vec::new(),
        b"%PDF-1.7 and no more".to_vec(),
        whole[..whole.len() / 3].to_vec(),
        with(stream("/Filter /ASCIIHexDecode", b"not hex")),
        with("[9 0 R]".into()),
    ];
    for file in files {
        assert_eq!(read(file.clone()).await, Err(PdfFault::Malformed), "{}", file.escape_ascii());
    }
    assert_eq!(read(with(stream("", b""))).await.as_deref(), Ok("\n"));
}

#[tokio::test]
async fn a_file_that_needs_a_password_says_so() {
    let hash = "ab".repeat(32);
    let encryption = format!("<< /Filter /Standard /V 1 /R 2 /P -4 /O <{hash}> /U <{hash}> >>");
    let page = OnePage {
        in_trailer: "/Encrypt 6 0 R /ID [<01> <01>]".into(),
        others: vec![encryption.into()],
        ..OnePage::showing("(text) Tj")
    };
    assert_eq!(read(page.into_bytes()).await, Err(PdfFault::Encrypted));
}

#[tokio::test]
async fn a_file_or_a_text_over_its_limit_is_not_cut_short() {
    assert_eq!(read(vec![b' '; FILE_BYTES_MAX + 1]).await, Err(PdfFault::TooLarge));

    let comment = format!("<< /Contents ({}) >>", "a".repeat(TEXT_BYTES_MAX / 8));
    let page = OnePage {
        in_page: "/Annots [6 0 R 6 0 R 6 0 R 6 0 R 6 0 R 6 0 R 6 0 R 6 0 R]",
        others: vec![comment.into()],
        ..OnePage::showing("")
    };
    assert_eq!(read(page.into_bytes()).await, Err(PdfFault::TooLarge));
}

/// The stream claims to be a fax of 2 GB.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_decompression_bomb_runs_out_of_its_own_memory() {
    let filters = "/Filter /CCITTFaxDecode /DecodeParms << /K -1 /Columns 50000 /Rows 40000 >>";
    let page = OnePage { content: stream(filters, &[0xFF; 9]), ..OnePage::showing("") };
    assert_eq!(read(page.into_bytes()).await, Err(PdfFault::TooLarge));
}

/// The clock is paused, and jumps to the deadline as soon as the parent waits.
#[tokio::test(start_paused = true)]
async fn a_drawing_that_repeats_itself_is_stopped_at_the_deadline() {
    let page = OnePage {
        content: stream("", b"/X Do"),
        in_resources: "/XObject << /X 6 0 R >>",
        others: vec![stream("/Subtype /Form /BBox [0 0 9 9]", b"/X Do /X Do")],
        ..OnePage::showing("")
    };
    assert_eq!(read(page.into_bytes()).await, Err(PdfFault::TooSlow));
}

#[tokio::test]
async fn dropping_the_future_kills_the_child() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let script = format!("echo $$ > '{}'; exec sleep 600", file.path().display());
    let written_id = || Pid::from_raw(fs::read_to_string(&file).ok()?.trim().parse().ok()?);
    tokio::select! {
        outcome = read_with_script(&script) => panic!("the child ended with {outcome:?}"),
        () = until(|| written_id().is_some()) => {}
    }
    let child = written_id().unwrap();
    let ended = tokio::time::timeout(TIME_MAX, until(|| test_kill_process(child).is_err()));
    assert!(ended.await.is_ok());
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test]
async fn a_child_that_is_no_reader_is_an_error_and_no_fault_of_the_file() {
    let missing = PdfReader::new("/no/such/program".into(), Vec::new());
    assert!(missing.text_of("%PDF".into()).await.is_err());
    for script in ["exit 0", "exit 2", "echo text", "kill -TERM $$"] {
        assert!(read_with_script(script).await.is_err(), "{script}");
    }
}

#[tokio::test]
async fn the_child_has_none_of_the_servers_environment() {
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    let answer = read_with_script(r#"echo "{\"Ok\":\"$CARGO_MANIFEST_DIR\"}""#).await;
    assert_eq!(answer.expect("it answers").as_deref(), Ok(""));
}
