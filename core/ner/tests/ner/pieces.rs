//! Where a long text is cut.

use talon_ner::pieces;

fn cut(text: &str) -> Vec<&str> {
    pieces(text).map(|piece| &text[piece]).collect()
}

/// Checks that the first piece ends after `head`, though there are later places to cut.
#[track_caller]
fn check_cut(head: &str, tail: &str) {
    let head = "word ".repeat(200) + head;
    let text = format!("{head}{tail}{}", "x".repeat(3000));
    assert_eq!(cut(&text)[0], head);
}

#[test]
fn a_short_text_is_one_piece_and_an_empty_text_has_none() {
    assert_eq!(cut("One.\n\nTwo."), ["One.\n\nTwo."]);
    assert!(cut("").is_empty());
}

#[test]
fn a_cut_is_made_at_the_largest_break() {
    check_cut("paragraph\n\n", "line\nsentence. word ");
    check_cut("paragraph\r\n\r\n", "line\r\nsentence. word ");
    check_cut("line\n", "sentence. clause, word ");
    check_cut("sentence. ", "clause, word ");
    check_cut("終わり。", "そして、");
    check_cut("clause, ", "word ");
}

#[test]
fn a_cut_avoids_the_inside_of_a_name() {
    check_cut("sentence. ", "Ask Dr. J. Smith ");
    check_cut("", "ask Anna Berg");
}

#[test]
fn a_cut_leaves_an_escape_whole() {
    let text = "\\u00e9".repeat(1000);
    assert!(cut(&text).iter().all(|piece| piece.starts_with("\\u")));
}

#[test]
fn pieces_make_up_the_text_and_stay_when_it_grows() {
    let parts = ["a", "Anna", " ", "\\", "é", "語", "😀", ". ", "\n", "\n\n"];
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let parts = &parts[..random.usize(1..=parts.len())];
        let text: String = (0..5000).map(|_| parts[random.usize(..parts.len())]).collect();
        let whole = cut(&text);
        assert_eq!(whole.concat(), text, "seed {seed}");
        assert!(whole.iter().all(|piece| (1..=2048).contains(&piece.len())), "seed {seed}");

        for end in [2047, 2048, 2049, random.usize(1..text.len())] {
            let mut earlier = cut(&text[..text.floor_char_boundary(end)]);
            earlier.pop();
            assert!(whole.starts_with(&earlier), "seed {seed}");
        }
    }
}
