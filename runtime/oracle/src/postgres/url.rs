//! A `postgres://` URL, read as `psql` reads it. What cannot be honoured is refused by name.
//!
//! No error repeats a value: a password that lacks its escapes can land in any part.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use crate::db_error::{DbError, Kind};

/// Each parameter with its environment variable. The driver takes these as they are.
const DRIVER: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("tcp_user_timeout", ""),
];
const OURS: &[(&str, &str)] = &[
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslpassword", ""),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("gssencmode", "PGGSSENCMODE"),
];
/// Ignoring one of these would connect elsewhere than `psql` does, or less safely.
const REFUSED_VARIABLES: &[&str] =
    &["PGSERVICE", "PGREQUIREAUTH", "PGREQUIREPEER", "PGREQUIRESSL", "PGSSLCRLDIR"];

#[derive(Clone, Default)]
pub struct Parameters {
    values: BTreeMap<String, String>,
    home: Option<PathBuf>,
}

pub fn refused(cause: impl std::fmt::Display) -> DbError {
    DbError::new(Kind::Location, cause)
}

pub fn bad_value(name: &str) -> DbError {
    refused(format!("`{name}` has a value that is not supported"))
}

impl Parameters {
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, DbError> {
        let mut values = written(url)?;
        let known = || DRIVER.iter().chain(OURS);
        if let Some(name) = values.keys().find(|name| !known().any(|(one, _)| one == name)) {
            return Err(refused(format!("the parameter `{name}` is not supported")));
        }
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        if let Some(name) = REFUSED_VARIABLES.iter().find(|name| variable(name).is_some()) {
            return Err(refused(format!("{name} is set, and is not supported")));
        }
        for (name, from) in known().filter(|(_, from)| !from.is_empty()) {
            if let Some(value) = variable(from) {
                values.entry(name.to_string()).or_insert(value);
            }
        }
        values.retain(|_, value| !value.is_empty());
        if values.get("gssencmode").is_some_and(|mode| mode != "disable" && mode != "prefer") {
            return Err(bad_value("gssencmode"));
        }
        Ok(Self { values, home: variable("HOME").map(PathBuf::from).or_else(std::env::home_dir) })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// The file that `name` gives, or else the one in the user's home, if that exists.
    pub fn file(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        let default = || Some(self.home.as_ref()?.join(in_home)).filter(|path| path.exists());
        self.get(name).map(PathBuf::from).or_else(default)
    }

    /// One set for each host, with its `host`, `port` and `user` filled in.
    pub fn by_host(&self) -> Result<Vec<Self>, DbError> {
        let list = |name| self.get(name).map_or(Vec::new(), |all| all.split(',').collect());
        let (hosts, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
        let count = hosts.len().max(addresses.len()).max(1);
        let fits = |list: &[&str]| list.is_empty() || list.len() == count;
        if !fits(&hosts) || !fits(&addresses) || !(fits(&ports) || ports.len() == 1) {
            return Err(refused("`host`, `hostaddr` and `port` list different numbers of hosts"));
        }
        let one = |index: usize| {
            let pick = |list: &[&str]| {
                list.get(index)
                    .or(list.first())
                    .filter(|one| !one.is_empty())
                    .map(|s| s.to_string())
            };
            let (address, port) = (pick(&addresses), pick(&ports).unwrap_or("5432".into()));
            let host = pick(&hosts).or(address.clone()).unwrap_or_else(|| local_host(&port));
            let mut one = self.clone();
            one.values.remove("hostaddr");
            one.values.extend(address.map(|address| ("hostaddr".into(), address)));
            one.values.extend([("host".into(), host), ("port".into(), port)]);
            one.values
                .entry("user".into())
                .or_insert_with(|| whoami::username().unwrap_or_default());
            one
        };
        Ok((0..count).map(one).collect())
    }

    pub fn is_socket(&self) -> bool {
        self.get("hostaddr").is_none() && self.get("host").is_some_and(|host| host.starts_with('/'))
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.get("hostaddr").or(self.get("host")).unwrap_or_default();
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub fn config(&self) -> Result<Config, DbError> {
        let mut text = String::new();
        for (name, value) in DRIVER.iter().filter_map(|(name, _)| Some((name, self.get(name)?))) {
            let pair = format!("{name}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'"));
            pair.parse::<Config>().map_err(|_| bad_value(name))?;
            text += &pair;
        }
        text.parse().map_err(|_| refused("its parameters do not fit together"))
    }
}

/// With no host, a server on this machine.
fn local_host(port: &str) -> String {
    let serves = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    ["/var/run/postgresql", "/tmp"].into_iter().find(serves).unwrap_or("localhost").into()
}

/// `scheme://[user[:password]@][host[:port],...][/dbname][?name=value&...]`. The URL standard has
/// neither the list of hosts nor a `+` that stays one.
fn written(url: &str) -> Result<BTreeMap<String, String>, DbError> {
    let malformed =
        || refused("it is malformed. Write `@`, `/`, `?`, `&` and `%` in a value as %XX");
    let rest = url.split_once("://").ok_or_else(malformed)?.1;
    let (login, rest) =
        rest.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    if user.contains('?') || place.contains('@') {
        return Err(malformed());
    }
    let (hosts, dbname) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = (hosts.split(','))
        .map(|one| one.rsplit_once(':').filter(|_| !one.ends_with(']')).unwrap_or((one, "")))
        .map(|(host, port)| (host.trim_start_matches('[').trim_end_matches(']'), port))
        .unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("dbname", dbname),
        ("host", &hosts),
        ("port", &ports),
    ];
    let parts = parts.into_iter().filter(|(_, value)| !value.is_empty()).map(Some);
    let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let decode = |text: &str| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let decoded = parts.chain(query).map(|pair| Some((decode(pair?.0)?, decode(pair?.1)?)));
    decoded.collect::<Option<_>>().ok_or_else(malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(url: &str, variables: &[(&str, &str)]) -> Result<Vec<Parameters>, DbError> {
        let variable = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.into());
        let all = Parameters::parse(url, variable)?.by_host()?;
        all.iter().try_for_each(|one| one.config().map(drop)).map(|()| all)
    }

    #[test]
    fn the_query_outranks_the_url_and_that_the_environment() {
        let url = "postgres://u:p%40+'\\@a:1,[::1]/d?user=v";
        let all = hosts(url, &[("PGUSER", "w"), ("PGDATABASE", "e"), ("PGAPPNAME", "n")]).unwrap();
        let names = ["host", "port", "user", "dbname", "application_name"];
        let read: Vec<_> = all.iter().map(|one| names.map(|name| one.get(name).unwrap())).collect();
        assert_eq!(read, [["a", "1", "v", "d", "n"], ["::1", "5432", "v", "d", "n"]]);
        assert_eq!(all[0].config().unwrap().get_password(), Some(&b"p@+'\\"[..]));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (query, name) in [
            ("sslmdoe=require", "sslmdoe"),
            ("require_auth=scram-sha-256", "require_auth"),
            ("gssencmode=require", "gssencmode"),
            ("channel_binding=yes", "channel_binding"),
            ("port=1,2", "port"),
        ] {
            let error = hosts(&format!("postgres://h/d?{query}"), &[]).err().unwrap();
            assert!(error.cause.contains(&format!("`{name}`")), "{error:?}");
        }
        let error = hosts("postgres://h/d", &[("PGSERVICE", "s")]).err().unwrap();
        assert!(error.cause.contains("PGSERVICE"));
    }
}
