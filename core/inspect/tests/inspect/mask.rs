//! A secret is found however it is escaped, and nothing else is touched.

use talon_inspect::SecretMask;

const SECRET: &str = "sk-a/b+c=9";

#[test]
fn every_spelling_of_the_secret_is_replaced() {
    let spellings =
        [SECRET, r"sk-a\/b\u002Bc\u003d9", r"\u0073k-a\\/b\\u002bc=9", "sk-a%2Fb%2bc%3D9"];
    for spelling in spellings {
        let text = format!("ss{spelling}, é{spelling}{spelling}");
        let masked = SecretMask::new(SECRET).apply_to_text(&text).into_owned();
        assert_eq!(masked, "ss[CREDENTIAL], é[CREDENTIAL][CREDENTIAL]");
    }
}

#[test]
fn a_part_of_the_secret_changes_nothing() {
    for text in ["sk-a/b+c=", "k-a/b+c=9", r"sk-a/b+c=\u00", "sk-a%2", r"\", "%", ""] {
        assert_eq!(SecretMask::new(SECRET).apply_to_text(text), text);
        assert_eq!(SecretMask::new("").apply_to_text(text), text);
    }
}
