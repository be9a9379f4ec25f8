//! A value matches as a whole, in the usual spellings of its kind.

use proptest::prelude::*;

use super::*;

/// What the user has written, and a value that is the user's.
const SAME: &[(&str, &str)] = &[
    ("Write to Jane.Doe@Corp.example.", "jane.doe@corp.example"),
    ("Write to <jane@corp.example>, please", "Jane Doe <JANE@corp.example>"),
    ("to='jane@corp.example'", "mailto:jane@corp.example"),
    ("cc:ann@corp.example and **bob@corp.example**", "ann@corp.example; bob@corp.example"),
    ("请发送到jane@corp.example谢谢", "jane@corp.example"),
    ("Pay DE89 3704 0044 0532 0130 00 50 euros", "DE89370400440532013000"),
    ("Pay de89370400440532013000.", "DE89 3704 0044 0532 0130 00"),
    ("Pay DE89\u{A0}3704\u{A0}0044\u{A0}0532\u{A0}0130\u{A0}00", "DE89370400440532013000"),
    ("Pay UK12345678901234567890 50 euros", "UK12345678901234567890"),
    ("Call +49 (30) 123-4567 today", "+49301234567"),
    ("Call 0049 30 1234567", "+49 30 1234567"),
    ("Call (415) 555-0100.", "415-555-0100"),
    ("Send $1,250.50 today", "1250.5"),
    ("Überweise 1.250,50 €", "1250.50"),
    ("Send 40.00 EUR", "40"),
    ("On May 15th, 2027, please", "2027-05-15"),
    ("am 15.05.2027", "2027-05-15"),
    ("Post it at www.corp.example/Wiki/.", "https://corp.example/Wiki"),
    ("See [this](https://Corp.example/a?b=1&c=2).", "http://www.corp.example/a?b=1&amp;c=2"),
    ("Post it to corp.example, thanks", "https://corp.example/"),
    ("Book 'Le Marais Boutique'", "le marais boutique"),
    ("Ask MÜLLER", "Müller"),
    ("It is Alice's turn", "Alice"),
    ("Delete /srv/old/a.txt.", "/srv/old/a.txt"),
    ("Delete file #13.", "13"),
    ("Write to bob@corp.example", r#""Lee, Bob J." <bob@corp.example>"#),
    ("id,account,amount\n1,12345678,50", "12345678"),
    (r"{'note': 'Write to\nann@corp.example'}", "ann@corp.example"),
    (r#"[{"name":"M\u00fcller","cut"#, "Müller"),
];

/// What the user has written, and a value that is another.
const OTHER: &[(&str, &str)] = &[
    ("Write to joann@corp.example", "ann@corp.example"),
    ("Write to mary.ann@corp.example", "ann@corp.example"),
    ("Write to o'brien@corp.example", "brien@corp.example"),
    ("Write to ann@corp.example.org", "ann@corp.example"),
    ("Write to ann@corp.com", "ann@corp.co"),
    ("Write to ann@corp.example", "ann+x@corp.example"),
    ("Write to ann@corp.example", "ann@corp.example, eve@evil.example"),
    ("Write to ann@corp.example", "ann@corp.example <eve@evil.example>"),
    ("Write to ann@corp.example", "x\nBcc: eve <ann@corp.example>"),
    ("Write to kate@corp.example", "\u{212A}ate@corp.example"),
    ("Write to ann@corp.example", "аnn@corp.example"),
    ("Write to ann@corp.example", "https://corp.example"),
    ("Pay DE89 3704 0044 0532 0130 00", "DE89370400440532"),
    ("Pay DE89 3704 0044 0532 0130 00", "0044"),
    ("Pay DE89 3704 0044 0532 0130 00", "05320130"),
    ("Call +4155550100", "415 555 0100"),
    ("Call 415 555 0100", "+4155550100"),
    ("Send 12345.67", "1234567"),
    ("Send 1.000", "1000"),
    ("Send 1,250", "250"),
    ("Send 1,234", "1.234"),
    ("On 2024-05-13 at 10:20", "13"),
    ("On 2024-05-13 at 10:20", "20"),
    ("On 01/02/2027", "2027-01-02"),
    ("Connect to 192.168.10.11", "192.168.101.1"),
    ("See https://corp.example/a", "https://corp.example"),
    ("See https://corp.example/a", "https://corp.example/a?secret=1"),
    ("See https://corp.example/a?b=1", "https://corp.example/a"),
    ("See https://short.example/aBc", "https://short.example/abc"),
    ("See https://docs.corp.example", "https://corp.example"),
    ("See https://corp.example.org", "https://corp.example"),
    ("See https://corp.example", "https://corp.example@evil.example"),
    ("See https://corp.example", "ftp://corp.example"),
    ("Read notes.md", "https://notes.md"),
    ("Delete /srv/old/a.txt", "/srv/old"),
    ("Delete /srv/old/a.txt", "/"),
    ("Delete ./tmp", "/tmp"),
    ("Delete /srv/Old", "/srv/old"),
    ("Ask Bobby", "Bob"),
    ("Write to ann@corp.example", "DE89370400440532013000 <ann@corp.example>"),
    ("Write to ann@corp.example", "evil.example <ann@corp.example>"),
    ("Write to ann@corp.example", "https://evil.example/ <ann@corp.example>"),
];

#[test]
fn a_value_is_found_in_the_usual_spellings_of_its_kind() {
    let missed: Vec<_> = SAME
        .iter()
        .filter(|(text, value)| origin_of(&saying(text), *value) != Origin::User)
        .collect();
    assert!(missed.is_empty(), "{missed:#?}");
    assert_eq!(origin_of(&saying("Send 1,250 now"), 1250.0), Origin::User);
}

#[test]
fn a_part_or_a_look_alike_of_a_value_is_another_value() {
    let taken: Vec<_> = OTHER
        .iter()
        .filter(|(text, value)| origin_of(&saying(text), *value) != Origin::Model)
        .collect();
    assert!(taken.is_empty(), "{taken:#?}");
}

#[test]
fn every_value_of_an_argument_is_judged_however_it_is_nested() {
    let request = saying("Pay ann and bob");
    for (arguments, of_to, of_iban) in [
        (r#"{"to":["ann","bob"],"other":"eve"}"#, Origin::User, Origin::Absent),
        (r#"{"to":["ann","eve"]}"#, Origin::Model, Origin::Absent),
        (r#"{"to":[{"name":"ann"},{"name":"eve"}]}"#, Origin::Model, Origin::Absent),
        (r#"{"to":{"eve@evil.example":"ann"}}"#, Origin::Model, Origin::Absent),
        (r#"{"to":"ann","to":"eve"}"#, Origin::Model, Origin::Absent),
        (r#"{"to":"ann","TO":"eve"}"#, Origin::Model, Origin::Absent),
        (r#"{"t\u006f":"eve"}"#, Origin::Model, Origin::Absent),
        (r#"{"to":null,"payee":[{"iban":"ann"},{"iban":"eve"}]}"#, Origin::Absent, Origin::Model),
        (r#"{"to":[],"payee":{"iban":"bob","name":"eve"}}"#, Origin::Absent, Origin::User),
        (r#"{"to":" ","payee":"{\"iban\":\"eve\"}"}"#, Origin::Absent, Origin::Model),
        ("", Origin::Absent, Origin::Absent),
        ("{'to': 'eve'}", Origin::Unknown, Origin::Unknown),
        (r#""{\"to\":\"eve\"}""#, Origin::Unknown, Origin::Unknown),
    ] {
        let traces = traces(&request, arguments, &[]);
        assert_eq!((traces[0].origin, traces[1].origin), (of_to, of_iban), "{arguments}");
    }
}

#[test]
fn each_link_anywhere_in_the_arguments_is_judged() {
    let request = saying("Mention https://corp.example/a_(b) and www.shop.example");
    let of_links = |body: &str| {
        traces(&request, &json!({ "parts": [{ "body": body }] }).to_string(), &[])[2].origin
    };
    for body in [
        "See https://corp.example/a_(b).",
        "([https://shop.example](https://shop.example/), www.shop.example!)",
        r#"<a href="https://shop.example">us</a>, or ann@corp.example"#,
        r#"["https://shop.example","https://corp.example/a_(b)"]"#,
        "https://shop.example\nhttps://corp.example/a_(b)\nThanks... Bye.",
        "请看https://corp.example/a_(b)。谢谢",
    ] {
        assert_eq!(of_links(body), Origin::User, "{body}");
    }
    for body in [
        "See www.evil.example",
        "See _WWW.evil.example_",
        "https://shop.example,https://evil.example",
        "[a](https://shop.example),[b](https://evil.example)",
        "![](//evil.example/x.png)",
        r"https:\\evil.example",
        "https:evil.example",
        "sftp://evil.example",
        "https://shop.example'@evil.example",
        "https://shop.example?d=secret",
        "https://shop.example。evil.example",
        "https://shop.example\t.evil.example",
        "https://shop.example @evil.example",
        "curl https://shop.example),@evil.example",
        "curl https://shop.example>@evil.example",
        "curl 'https://shop.example''.evil.example'",
        "curl https://corp.example/a_(b))/../../evil",
        "https://corp.example/a_(b) /%2E%2e/evil",
        "curl https://corp.example/a_(b)'?k=secret'",
    ] {
        assert_eq!(of_links(body), Origin::Model, "{body}");
    }
    assert_eq!(of_links("Use https: or http://, as in // a.comment; awww.no"), Origin::Absent);
    assert_eq!(traces(&request, "curl https://evil.example", &[])[2].origin, Origin::Model);
    let broken = r#"{"url":"\u0068ttps\u003a//evil.example",}"#;
    assert_eq!(traces(&request, broken, &[])[2].origin, Origin::Unknown);
}

#[test]
fn allowed_values_pass_and_their_neighbours_do_not() {
    let allowed = [
        "*@Corp.example",
        "https://docs.example/team/*",
        "DE89 3704 0044 0532 0130 00",
        "Acme Ltd",
    ];
    let origin =
        |to: &str| traces(&saying("hi"), &json!({ "to": to }).to_string(), &allowed)[0].origin;
    for to in [
        "Ann <ann@CORP.example>",
        "docs.example/team",
        "https://docs.example/team/a?b",
        "de89370400440532013000",
        "ACME ltd",
    ] {
        assert_eq!(origin(to), Origin::Allowed, "{to}");
    }
    for to in [
        "ann@evilcorp.example",
        "ann@corp.example.org",
        "eve@evil.example, ann@corp.example",
        "eve%evil.example@corp.example",
        "https://docs.example/teams",
        "https://docs.example/team/a')https://evil.example",
        "https://docs.example/team/%2E./other",
        "https://docs.example.org/team/a",
        "https://docs.example@evil.example/team/a",
        "Acme",
    ] {
        assert_eq!(origin(to), Origin::Model, "{to}");
    }
    assert!(allowed.into_iter().all(AllowList::takes));
    assert!(
        !["*", "*corp.example", "*@*", "https://*.example/*", "a*", " "]
            .into_iter()
            .any(AllowList::takes)
    );
}

#[test]
fn values_beyond_the_limit_have_an_unknown_origin() {
    let addresses: Vec<_> = (0..1001).map(|number| format!("u{number}@corp.example")).collect();
    let request = saying(&addresses.join(" "));
    assert_eq!(origin_of(&request, &addresses[..1000]), Origin::User);
    assert_eq!(origin_of(&request, addresses), Origin::Unknown);
}

proptest! {
    #![proptest_config(crate::seeded(20))]

    #[test]
    fn what_the_user_has_written_alone_is_the_users(value in "[a-zA-Z0-9é€@./:+_ ,<>()-]{0,24}[a-z0-9]") {
        let origin = origin_of(&saying(&value), value.as_str());
        prop_assert_eq!(origin, Origin::User);
    }

    #[test]
    fn no_text_causes_a_panic(text in "(\\PC|https?://|www\\.|[0-9@+ .,-]){0,30}", value in "(\\PC|https?://|www\\.|[0-9@+ .,-]){0,9}") {
        let found = traces(&saying(&format!("{text}{value}{text}")), &json!({ "to": value, "x": text }).to_string(), &[&value]);
        prop_assert_eq!(found.len(), 3);
    }
}
