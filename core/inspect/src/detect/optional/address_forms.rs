//! The ways in which countries write a street address, as patterns.

/// One way to write an address, cut in two where its first number begins.
pub(super) struct Form {
    /// What comes before the number. It is empty if the number comes first.
    pub(super) before: String,
    pub(super) from_number: String,
}

const SMALL: &str = "(?:[a-z]|(?u:[ß-öø-ž]))";
const CAPITAL: &str = "(?:[A-Z]|(?u:[À-ÖØ-ÞĆČĐŁŃŘŚŠŹŻŽ]))";
/// What parts the lines of an address, whether or not they are on one line.
const BREAK: &str = r"(?:,? |,? ?(?:\r?\n|\\n) {0,8})";
const HOUSE: &str = r"\d{1,4}(?:[A-Za-z]| [A-H]\b)?(?:[/-]\d{1,4}[A-Za-z]?)?";

const ENGLISH_STREETS: &str = "Street|Road|Avenue|Boulevard|Lane|Drive|Court|Place|Way|Square|\
    Terrace|Crescent|Parkway|Highway|Close|Circle|Gardens|Grove|Mews|Trail|Parade|Plaza|Quay|\
    Turnpike|Esplanade|Alley|St|Rd|Ave|Blvd|Ln|Dr|Ct|Pl|Sq|Cres|Pkwy|Hwy";
const ENGLISH_UNITS: &str = "(?i:apt|apartment|suite|ste|unit|flat|floor)";
const FRENCH_STREETS: &str = r"(?i:rue|avenue|av\.|boulevard|bd\.?|chemin|impasse|allée|quai)";
/// These are also English words, so they need a `de` after them.
const FRENCH_PLACES: &str = "(?i:place|route|cours|square|passage)";
/// The words that come before a street's name where its number comes last.
const LEADING_STREETS: &str = r"[Cc]alle|C/|C\.|[Aa]venida|Avda\.?|Av\.|[Pp]laza|[Pp]aseo|Camino|\
    Carrer|Carretera|Ronda|Ctra\.|Rambla|Glorieta|Pasaje|Callejón|Alameda|Via|[Vv]iale|[Pp]iazza|\
    Piazzale|Piazzetta|Corso|[Vv]icolo|Largo|Strada|Contrada|Borgo|[Rr]ua|R\. d[aeo]s?|Travessa|\
    Praça|Estrada|Rue|Avenue|Chemin|Boulevard|Chaussée|[Uu]l\.|[Uu]lica|Al\.|[Aa]leja|[Aa]leje|\
    [Pp]lac|[Oo]siedle";
/// The endings of streets whose name is one word.
const STREET_ENDINGS: &str = r"stra(?:ß|ss)e|str\.|weg|platz|gasse|allee|damm|ufer|chaussee|straat|\
    laan|plein|gracht|kade|singel|dijk|steeg|dreef|gatan|vägen|gränd|torget|stigen|gata|veien|\
    vegen|vei|gade|vej|stræde|katu|[nsu]tie|kuja|polku";
/// The words that come after a street's name, as in `Berliner Straße` and `Karl Johans gate`.
const TRAILING_STREETS: &str = r"Stra(?:ß|ss)e|Str\.|Landstra(?:ß|ss)e|Allee|Weg|Platz|Gasse|Damm|\
    Chaussee|gate|gata|vei|väg|Gade|Vej|katu";
const BOXES: &str = r"(?i:p\.? ?o\.? ?box|post office box|gpo box|postfach|postbus|postboks|\
    apartado(?: de correos| postal)|boîte postale|casella postale|caixa postal)";

/// The forms, of which the first that matches wins.
pub(super) fn forms() -> Vec<Form> {
    let number_first =
        Form { before: String::new(), from_number: format!("{}|{}", english(), french()) };
    vec![named_street(), post_box(), flat_first(), any_street_with_town(), number_first]
}

/// Takes out the line breaks with which a long pattern is wrapped.
fn unwrapped(pattern: &str) -> String {
    pattern.replace("\\\n    ", "")
}

/// A capitalised word, such as `Baker`, `O'Connell`, `McAdam` or `Saint-Denis`.
fn name() -> String {
    format!("(?:O'|Ma?c)?{CAPITAL}{SMALL}+(?:-(?:{CAPITAL}|{SMALL}){SMALL}*)*(?:'s)?")
}

/// Up to four names, and the small words between them, as in `de la Paz`.
fn names_with_particles() -> String {
    let small_words = r"d[aeiou]|d[aeo]s|del|dell[aeo]|dei|degli|l[aeo]s?|el|van|der|św\.|Dr\.|S\.";
    let particle = format!("(?:(?:{small_words}) |(?:[dl]|dell)(?:'|’))");
    let part = format!("{particle}{{0,2}}{}", name());
    format!("{part}(?: {part}){{0,3}}(?: [IVX]{{1,5}}\\b)?")
}

/// A town on the Continent, such as `Bad Ems`, `Frankfurt am Main`, `København K` or `Pero (MI)`.
fn continental_town() -> String {
    let word = format!(r"(?:St\. |Sant'|L')?{}", name());
    let link = "(?:(?:am|an der|im|aan den|de|del|de la|di|do|da|sur) )?";
    format!(r"(?:{word}(?: {link}{word}){{0,2}}|{CAPITAL}{{3,}})(?: [CKNSV]\b| \([A-Z]{{2}}\))?")
}

/// What may follow a house number on the Continent: a floor or flat, and the postcode and town.
fn after_house_number() -> String {
    let flat = r"(?i:apt|appt|piso|piano|puerta|int|lok|m|bus)\.? ?\d{1,4}";
    let floor = r"\d\d?\.?(?:º|ª)(?: ?[A-D]\b)?";
    let postcode =
        r"(?:[A-Z]{1,2}-)?(?:\d{4} ?[A-Z]{2}|\d{4,5}|\d\d-\d{3}|\d{3} \d\d|\d{4,5}-\d{3})";
    let town = continental_town();
    let place = format!(r"(?:{BREAK}| - ){postcode},? {town}| ?, {town},? \d{{5}}");
    format!("(?:,? (?:{flat}|{floor}))?(?:{place})?")
}

/// A town, and then a postcode of the US, Canada, Australia or the UK.
fn english_town() -> String {
    let name = name();
    let town = format!(
        r"{BREAK}(?:St\.? )?(?:{name}|[A-Z]{{3,}})(?: (?:{name}|[A-Z]{{3,}}|upon|on)){{0,2}}"
    );
    let with_state = r"[A-Z]{2},? \d{5}(?:-\d{4})?|(?:NSW|VIC|QLD|SA|WA|TAS|NT|ACT),? \d{4}";
    let canadian = r"(?:[A-Z]{2},? {1,2})?[A-Z]\d[A-Z] ?\d[A-Z]\d";
    let british = r"[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}";
    let with_state_name = format!(r"{town}, {name}(?: {name})?,? \d{{5}}");
    format!("(?:(?:{town}){{0,2}}{BREAK}(?:{with_state}|{canadian}|{british})|{with_state_name})")
}

fn english() -> String {
    let house = r"\d{1,5}[A-Za-z]?(?:[/-]\d{1,4})?,? ";
    let direction = r"(?:[NS][EW]?|[EW])";
    let names =
        format!(r"(?:{direction}\.? |St\.? )?(?:(?:{}|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}", name());
    let in_capitals = r"(?:[A-Z]+ ){1,3}(?:STREET|ROAD|AVENUE|BOULEVARD|AVE|BLVD)";
    let street =
        format!(r"(?:{names}(?:{ENGLISH_STREETS})|{in_capitals}|Broadway)\b(?: {direction}\b)?");
    let unit =
        format!(r"\.?{BREAK}(?:{ENGLISH_UNITS}\.? #?|#)(?:\d{{1,5}}[A-Za-z]?|[A-Z]\d{{0,3}})\b");
    let town = format!(r"\.?{}", english_town());
    // With a flat or a postcode after it, a street may be called anything.
    let any_street = format!("{names}(?:{}|{SMALL}+)", name());
    format!("{house}(?:{street}(?:{unit})?(?:{town})?|{any_street}(?:{unit}(?:{town})?|{town}))")
}

fn french() -> String {
    let names = names_with_particles();
    let street = format!("{FRENCH_STREETS} {names}|{FRENCH_PLACES} (?:de |du |des |d'|d’){names}");
    format!(r"\d{{1,4}}(?: ?bis| ?ter|[A-Za-z])?,? (?:{street}){}", after_house_number())
}

/// A street whose name says that it is one, and then its number.
fn named_street() -> Form {
    let name = name();
    let leading = format!("(?:{}) {}", unwrapped(LEADING_STREETS), names_with_particles());
    let trailing_streets = unwrapped(TRAILING_STREETS);
    let stem = format!("(?:{name}-)*{CAPITAL}{SMALL}+");
    let one_word = format!(
        "(?:(?:Alte|Neue|Obere|Untere|Van|Oude|Nieuwe) )?{stem}(?:{})",
        unwrapped(STREET_ENDINGS)
    );
    let trailing = format!(
        "{name}-(?:{trailing_streets}|Ring)|{name} Allé|{stem}(?:e|er|s) (?:{trailing_streets})"
    );
    Form {
        before: format!(
            r"(?:{leading}|{one_word}|{trailing}),? (?:(?:nº|n\.º|n°|n\.|[Nn]r\.|No\.) ?)?"
        ),
        from_number: format!("{HOUSE}{}", after_house_number()),
    }
}

fn post_box() -> Form {
    Form {
        before: format!("{} #?", unwrapped(BOXES)),
        from_number: format!(
            r"\d{{1,6}}(?: \d\d\b){{0,2}}(?:{}|{})",
            english_town(),
            after_house_number()
        ),
    }
}

/// With a postcode after it, a street may be called anything, as in `Am Markt 5, 23966 Wismar`.
fn any_street_with_town() -> Form {
    let preposition =
        r"(?:(?:Am|An der|An den|Im|In der|Auf dem|Auf der|Zum|Zur|Unter den|via|al\.|pl\.) )?";
    // Four digits could be a year, as in `May 5, 2024 Ana`, so only Dutch postcodes that are none count.
    let postcode = r"\d{5}|\d\d-\d{3}|\d{3} \d\d|(?:1[0-8]|2[1-9]|[3-9]\d)\d\d ?[A-Z]{2}";
    Form {
        before: format!("{preposition}{} ", name()),
        from_number: format!("{HOUSE}, (?:{postcode}),? {}", continental_town()),
    }
}

/// A flat that comes before its house, as in `Flat 3, 12 High Street`.
fn flat_first() -> Form {
    Form {
        before: format!(r"{ENGLISH_UNITS}\.? "),
        from_number: format!(r"\d{{1,4}}[A-Za-z]?{BREAK}{}", english()),
    }
}
