//! How the labels of tokens become spans, with a model that labels by dictionary.

use crate::tiny_model::{TinyModel, check, find};

#[track_caller]
fn check_all(marked_texts: &[&str]) {
    let model = TinyModel::dictionary().load();
    for marked in marked_texts {
        check(&model, marked);
    }
}

#[test]
fn neighbours_of_one_kind_are_one_entity() {
    check_all(&[
        "<P:Anna Berg> met <P:Zoë> in <L:New York>",
        "<P:Anna>, <P:Berg>. <P:Smith> <L:Oslo> <A:12 Elm Road>",
        "<P:Anna\u{a0}Berg>",
        "我见到<P:李明>了。",
    ]);
}

#[test]
fn a_word_follows_its_first_token() {
    check_all(&["<P:Bergab> and <P:Bergson>", "a person", "<P:An\u{ad}na>"]);
}

#[test]
fn the_parts_of_a_name_stay_together() {
    check_all(&[
        "<P:Jean-Luc O'Brien> and <P:O’Brien>",
        "<P:J. R. Smith> and <P:J.R. Smith> and <P:Anna J. Smith>",
        "<P:Anna van der Berg> and <P:N'Golo>",
        "<P:Anna> van der <L:Oslo>-based",
        "<P:Berg-York>",
    ]);
}

#[test]
fn a_possessive_is_left_out() {
    check_all(&["<P:Anna>'s <P:Berg>’s", "<P:Anna>'S", "<P:O'Brien>'s"]);
}

#[test]
fn a_number_a_letter_or_a_title_alone_is_no_name() {
    check_all(&["7, N, St."]);
}

#[test]
fn an_entity_never_holds_a_line_break_a_quote_or_an_escape() {
    check_all(&[
        "<P:Anna>\n<P:Berg>\r\n<P:Smith>\t<P:Anna>\u{2028}<P:Berg>",
        r#"["<P:Anna>","<P:Berg>"] '<P:Anna>' '<P:Berg>'"#,
        r#""<P:Anna>\n<P:Berg>\\<P:Smith>\u0020<P:Anna>\"<P:Berg>""#,
        "f'<P:Anna>' N'<P:Anna Berg>' '<P:O'Brien>'",
    ]);
}

#[test]
fn colour_codes_control_characters_and_emoji_do_not_hide_a_name() {
    check_all(&["\x1b[1;32m<P:Anna>\x1b[0m", "met\0<P:Anna>\x07in", "❤️<P:Anna>😀<L:Oslo>"]);
}

#[test]
fn texts_without_names_keep_their_places() {
    let model = TinyModel::dictionary().load();
    let long_word = format!("Anna{}", "a".repeat(5000));
    let found = model.find(&["", "12", "Anna", " \n", &long_word, "[SEP] Oslo"]).unwrap();
    let counts: Vec<usize> = found.iter().map(Vec::len).collect();
    assert_eq!(counts, [0, 0, 1, 0, 0, 1]);
    assert!(model.find(&[]).unwrap().is_empty());
}

#[test]
fn a_text_of_many_windows_is_read_to_its_end() {
    check_all(&[&"<P:Anna van der Berg> met <P:Bergson> in <L:New York>, ".repeat(300)]);
}

#[test]
fn replacing_the_entities_of_any_text_leaves_its_json_valid() {
    let model = TinyModel::scrambled("bert").load();
    let parts = [
        "Anna", "O", "J", "s", "van", "n", "u", "12", " ", " ", "-", ".", "'", "’", "\"", "\\",
        "\n", "\0", "\x1b[", "é", "\u{301}", "\u{200b}", "語", "ก", "😀", "\u{2028}", "\u{fffd}",
    ];
    let mut entity_count = 0;
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let raw: String = (0..80).map(|_| parts[random.usize(..parts.len())]).collect();
        let is_forbidden =
            |character: char| character.is_control() || "\"\\\u{2028}".contains(character);
        for entity in find(&model, &raw) {
            assert!(!raw[entity.span].contains(is_forbidden), "seed {seed}");
        }

        let mut json = serde_json::to_string(&raw).unwrap();
        let entities = find(&model, &json);
        assert!(entities.is_sorted_by(|left, right| left.span.end <= right.span.start));
        for entity in entities.into_iter().rev() {
            json.replace_range(entity.span, "[PERSON]");
            entity_count += 1;
        }
        assert!(serde_json::from_str::<String>(&json).is_ok(), "seed {seed}: {json}");
    }
    assert!(entity_count > 1000, "{entity_count}");
}
