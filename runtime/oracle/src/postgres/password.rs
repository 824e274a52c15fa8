//! The password file, `~/.pgpass`: lines of `host:port:database:user:password`.

use super::url::Parameters;

pub fn from_file(parameters: &Parameters) -> Option<String> {
    let path = parameters.file("passfile", ".pgpass")?;
    if rimm_files::is_open_to_others(&path) {
        tracing::warn!("{} is ignored, as others can read it", path.display());
        return None;
    }
    let (host, port, user) =
        (parameters.get("host")?, parameters.get("port")?, parameters.get("user")?);
    let database = parameters.get("dbname").unwrap_or(user);
    let text = rimm_files::read_text(path).ok()?;
    let of = |host| find(&text, [host, port, database, user]);
    of(host).or_else(|| of("localhost").filter(|_| parameters.is_socket()))
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let fits =
        |line: &Vec<String>| line.iter().zip(wanted).all(|(is, want)| is == "*" || is == want);
    lines.map(fields).filter(fits).find_map(|line| line.into_iter().nth(4))
}

/// A backslash takes the next character as it is.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut rest) = (Vec::new(), String::new(), line.chars());
    while let Some(next) = rest.next() {
        match next {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(rest.next()),
            _ => field.push(next),
        }
    }
    fields.push(field);
    fields
}

#[test]
fn the_first_line_that_fits_gives_the_password() {
    let text = "# h:1:d:u:no\r\n\r\nh:2:d:u:no\r\nh:*:d:u:a\\:b\\\\\r\n*:*:*:*:last";
    assert_eq!(find(text, ["h", "1", "d", "u"]).unwrap(), "a:b\\");
    assert_eq!(find(text, ["g", "1", "d", "u"]).unwrap(), "last");
}
