//! Reads libpq's password file, whose lines are `host:port:database:user:password`.

/// The password on the first line that fits the host, port, database and user. `*` fits any.
pub(super) fn look_up(lines: &str, wanted: [&str; 4]) -> Option<String> {
    for line in lines.lines().filter(|line| !line.starts_with('#')) {
        let mut fields = fields_of(line).into_iter();
        let fits =
            |wanted: &str| fields.next().is_some_and(|field| field == "*" || field == wanted);
        if wanted.into_iter().all(fits) {
            return fields.next();
        }
    }
    None
}

/// A backslash makes the next character plain.
fn fields_of(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            plain => field.push(plain),
        }
    }
    fields.push(field);
    fields
}
