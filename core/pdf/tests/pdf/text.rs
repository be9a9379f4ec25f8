//! Words and lines come out whole, however they are drawn.

use crate::{OnePage, read, stream};

async fn text_of(page: OnePage) -> String {
    read(page.into_bytes()).await.expect("it is readable").trim_end().to_owned()
}

#[tokio::test]
async fn gaps_become_spaces_columns_and_lines() {
    let cases = [
        ("[(ana@e) 30 (xam) -20 (ple.org)] TJ", "ana@example.org"),
        ("(ana@) Tj (example) Tj /F 11 Tf (.org) Tj", "ana@example.org"),
        ("[(DE89) -250 (3704) -250 (0044)] TJ", "DE89 3704 0044"),
        ("(4111) Tj 100 0 Td (1111) Tj 0 -12 Td (next) Tj", "4111\t1111\nnext"),
        ("3 Tc (DE89 3704) Tj", "DE89 3704"),
        ("3 Tc [(DE89) -300 (3704)] TJ", "DE89 3704"),
        ("50 Tz [(two) -300 (words)] TJ", "two words"),
        ("(ana@example.org) Tj /F 7 Tf 4 Ts (1) Tj", "ana@example.org 1"),
        ("0 1 -1 0 99 99 Tm [(turned) -300 (text)] TJ 0 -12 Td (next) Tj", "turned text\nnext"),
        ("(ana@exam-) Tj 0 -12 Td (ple.org 12-) Tj 0 -12 Td (b) Tj", "ana@example.org 12-\nb"),
        ("2 Tr (outlined) Tj", "outlined"),
        ("3 Tr (under a scan) Tj", "under a scan"),
        ("[(Jos) (\\264) 440 (e M) (\\250) 440 (uller)] TJ", "José Müller"),
        ("(of) Tj /Span << /ActualText (fi) >> BDC (XY) Tj EMC (ce) Tj", "office"),
    ];
    for (operators, expected) in cases {
        assert_eq!(text_of(OnePage::showing(operators)).await, expected, "{operators}");
    }
}

#[tokio::test]
async fn a_ligature_is_its_letters() {
    let font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding << /Differences [1 /fi] >> >>";
    let page = OnePage { font, ..OnePage::showing("(of\\001ce@example.org) Tj") };
    assert_eq!(text_of(page).await, "office@example.org");
}

#[tokio::test]
async fn a_font_that_the_file_lacks_keeps_its_words_whole() {
    let font = "<< /Type /Font /Subtype /TrueType /BaseFont /Rare /Encoding /WinAnsiEncoding \
                /FirstChar 108 /LastChar 111 /Widths [400 500 400 700] >>";
    let page = OnePage { font, ..OnePage::showing("[(mono) -250 (moll)] TJ") };
    assert_eq!(text_of(page).await, "mono moll");
}

#[tokio::test]
async fn comments_stamps_and_the_values_of_fields_are_read() {
    let page = OnePage {
        in_page: "/Annots [6 0 R 7 0 R 9 0 R]",
        others: vec![
            "<< /Subtype /Text /Contents (ask\\rana@example.org) >>".into(),
            "<< /Subtype /Widget /Parent 8 0 R >>".into(),
            "<< /FT /Tx /T (passport) /V <FEFF004300300031> /Parent 7 0 R >>".into(),
            "<< /Subtype /Stamp /Rect [0 0 99 99] /AP << /N 10 0 R >> >>".into(),
            stream("/Subtype /Form /BBox [0 0 99 99]", b"BT /F 10 Tf (signed) Tj ET"),
        ],
        ..OnePage::showing("(form) Tj")
    };
    assert_eq!(text_of(page).await, "form\nsigned\nask\nana@example.org\npassport: C01");
}
