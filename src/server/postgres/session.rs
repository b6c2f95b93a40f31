//! A connection's settings. One that would change values, and cannot be honoured, is refused.

use std::collections::HashMap;
use std::time::Duration;

use pgwire::error::PgWireResult;

use super::{fatal, sql_error};
use crate::serving::PG_SETTINGS;
use crate::snapshot::serving::Client;
use crate::time::parse_duration;

/// Drivers set these, and they can change no result here.
const WITHOUT_EFFECT: &str = "application_name extra_float_digits client_min_messages jit \
    lock_timeout work_mem idle_in_transaction_session_timeout default_transaction_read_only";

type SettingValues = HashMap<String, Vec<String>>;

/// Positions in `ClientSession::layers`.
const LOGIN: usize = 0;
const SESSION: usize = 1;
const TRANSACTION: usize = 2;

#[derive(Default)]
pub struct ClientSession {
    user: String,
    database: String,
    /// Those of the login, of `SET`, and of `SET LOCAL`. A later one wins.
    layers: [SettingValues; 3],
}

impl ClientSession {
    pub fn begin(startup: &HashMap<String, String>) -> PgWireResult<Self> {
        let named = |key: &str| {
            startup
                .get(key)
                .cloned()
                .unwrap_or_else(|| "vulcan".to_owned())
        };
        let mut session = Self {
            user: named("user"),
            database: named("database"),
            ..Self::default()
        };
        let options = startup
            .get("options")
            .into_iter()
            .flat_map(|options| options.split_whitespace());
        let options = options.filter_map(|option| {
            option
                .trim_start_matches("-c")
                .trim_start_matches("--")
                .split_once('=')
        });
        // JDBC sends its own time zone unasked. The answer to the login says which one holds.
        let own = ["search_path", "statement_timeout", "application_name"];
        let own = own
            .into_iter()
            .filter_map(|name| Some((name, startup.get(name)?.as_str())));
        for (name, value) in options.chain(own) {
            let values = value
                .split(',')
                .map(|part| part.trim().trim_matches('"').to_owned())
                .collect();
            session
                .check_and_set(&name.to_lowercase(), Some(values), LOGIN)
                .map_err(|why| fatal("0A000", why))?;
        }
        Ok(session)
    }

    pub fn set(
        &mut self,
        name: &str,
        values: Option<Vec<String>>,
        is_local: bool,
    ) -> PgWireResult<()> {
        self.layers[TRANSACTION].remove(name);
        let layer = if is_local { TRANSACTION } else { SESSION };
        self.check_and_set(name, values, layer)
            .map_err(|why| sql_error("0A000", why))
    }

    fn check_and_set(
        &mut self,
        name: &str,
        values: Option<Vec<String>>,
        layer: usize,
    ) -> Result<(), String> {
        let Some(values) = values else {
            self.layers[layer].remove(name);
            return Ok(());
        };
        let value = values.join(", ").to_lowercase();
        let is_allowed = match name {
            "search_path" => true,
            "statement_timeout" => timeout(&value).is_some(),
            "timezone" => ["utc", "etc/utc", "gmt", "0", "+00:00"].contains(&&*value),
            "client_encoding" => ["utf8", "utf-8", "unicode"].contains(&&*value),
            "datestyle" => value.starts_with("iso"),
            _ => {
                WITHOUT_EFFECT.split(' ').any(|known| known == name) || fixed(name) == Some(&*value)
            }
        };
        match (is_allowed, fixed(name)) {
            (false, Some(fixed)) => Err(format!("`{name}` is always {fixed} here")),
            (false, None) => Err(format!("`{name}` cannot be set to {value} here")),
            (true, fixed) => {
                if fixed.is_none() || name == "search_path" {
                    self.layers[layer].insert(name.to_owned(), values);
                }
                Ok(())
            }
        }
    }

    pub fn reset(&mut self) {
        self.layers[SESSION].clear();
        self.layers[TRANSACTION].clear();
    }

    pub fn end_transaction(&mut self) {
        self.layers[TRANSACTION].clear();
    }

    fn get(&self, name: &str) -> Option<&Vec<String>> {
        self.layers
            .iter()
            .rev()
            .find_map(|settings| settings.get(name))
    }

    /// `None` if the catalog knows it better.
    pub fn show(&self, name: &str) -> Option<String> {
        self.get(name)
            .map(|values| values.join(", "))
            .or_else(|| (name == "statement_timeout").then(|| "0".to_owned()))
    }

    pub fn timeout(&self) -> Option<Duration> {
        timeout(&self.get("statement_timeout")?.concat()).filter(|limit| !limit.is_zero())
    }

    pub fn client(&self) -> Client {
        Client {
            user: self.user.clone(),
            database: self.database.clone(),
            search_path: self.get("search_path").cloned(),
            lists_all: self
                .get("application_name")
                .is_some_and(|name| name == &["psql"]),
        }
    }
}

fn fixed(name: &str) -> Option<&'static str> {
    PG_SETTINGS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
        .map(|(_, value)| *value)
}

fn timeout(text: &str) -> Option<Duration> {
    let millis = text
        .trim_end_matches("ms")
        .trim()
        .parse()
        .ok()
        .map(Duration::from_millis);
    millis.or_else(|| {
        parse_duration(text)
            .ok()
            .map(|length| length.unsigned_abs())
    })
}
