//! Maps a model's labels to the kinds that Talon reports.

use super::math::softmax;
use crate::Kind;

/// A token is passed over if no kind is at least this likely.
const SCORE_MIN: f32 = 0.3;

/// What the model takes a token for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Guess {
    pub(super) kind: Kind,
    pub(super) score: f32,
}

/// The kind of each of the model's labels, in the order of its outputs.
pub(super) struct Labels(Vec<Option<Kind>>);

impl Labels {
    /// Returns `None` if no label is of a kind that Talon reports.
    pub(super) fn new<'a>(names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let kinds: Vec<_> = names.map(kind_of).collect();
        kinds.iter().any(Option::is_some).then_some(Self(kinds))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// Adds up the labels of each kind, since a model that wavers between `B-PER` and `I-PER`, or
    /// between a given name and a surname, is still sure of a person.
    pub(super) fn guess(&self, logits: &[f32]) -> Option<Guess> {
        let mut probabilities = logits.to_vec();
        softmax(&mut probabilities);
        let guess_for = |kind| {
            let labels = self.0.iter().zip(&probabilities);
            let of_kind = labels.filter(|(label, _)| **label == Some(kind));
            let score: f32 = of_kind.map(|(_, probability)| probability).sum();
            Guess { kind, score: score.min(1.0) }
        };
        let guesses = [Kind::Person, Kind::Location, Kind::StreetAddress].map(guess_for);
        let best = guesses.into_iter().max_by(|left, right| left.score.total_cmp(&right.score));
        best.filter(|guess| guess.score >= SCORE_MIN)
    }
}

fn kind_of(label: &str) -> Option<Kind> {
    let label = label.to_ascii_uppercase();
    // The BIO, BIOES and BILOU schemes put the token's place in the entity before the type.
    let entity_type = match label.split_once(['-', '_']) {
        Some(("B" | "I" | "O" | "E" | "S" | "L" | "U", entity_type)) => entity_type,
        _ => &label,
    };
    // Some data sets number their types, as in `GIVENNAME1`.
    let letters: String = entity_type.chars().filter(char::is_ascii_alphabetic).collect();
    match letters.as_str() {
        "PER" | "PERS" | "PERSON" | "PERSONNAME" | "PRIVATEPERSON" | "NAME" | "FULLNAME"
        | "GIVENNAME" | "FIRSTNAME" | "MIDDLENAME" | "LASTNAME" | "SURNAME" | "FAMILYNAME"
        | "PATIENT" | "DOCTOR" | "STAFF" => Some(Kind::Person),
        "LOC" | "LOCATION" | "GPE" | "GEO" | "CITY" | "COUNTY" | "STATE" | "COUNTRY" => {
            Some(Kind::Location)
        }
        "STREET" | "STREETNAME" | "STREETADDRESS" | "ADDRESS" | "PRIVATEADDRESS" | "BUILDING"
        | "BUILDINGNUM" | "BUILDINGNUMBER" | "SECADDRESS" | "SECONDARYADDRESS" | "ZIP"
        | "ZIPCODE" | "POSTCODE" | "POSTALCODE" => Some(Kind::StreetAddress),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_label_sets_are_understood() {
        let check = |labels: &[&str], kind| {
            for label in labels {
                assert_eq!(kind_of(label), kind, "{label}");
            }
        };
        check(&["B-PER", "PERSON", "S-person", "I-GIVENNAME1", "L_last_name"], Some(Kind::Person));
        check(&["I-LOC", "E-GPE", "U-CITY", "location"], Some(Kind::Location));
        check(&["B-STREET", "STREET_ADDRESS", "I-BUILDINGNUM"], Some(Kind::StreetAddress));
        check(&["O", "B-ORG", "I-MISC", "LABEL_1", "B-USERNAME", "IP_ADDRESS", "PERCENT"], None);
    }

    #[test]
    fn labels_of_one_kind_count_together() {
        let labels = Labels::new(["O", "B-PER", "I-PER", "B-LOC"].into_iter()).unwrap();
        let guess = labels.guess(&[0.1, 0.25, 0.25, 0.4].map(f32::ln)).unwrap();
        assert_eq!(guess.kind, Kind::Person);
        assert!((guess.score - 0.5).abs() < 1e-5);
        assert_eq!(labels.guess(&[0.7, 0.1, 0.1, 0.1].map(f32::ln)), None);
    }
}
