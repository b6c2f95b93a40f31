//! Queries that are not the same at all times: `@IF`, Jinja or Python on the date, and paths that
//! hold it.

use std::collections::{BTreeSet, HashSet};

use regex::{Regex, regex};
use sqlparser::tokenizer::Token;

use super::rendering::Renderer;
use super::source::EXTENSIONS;
use super::{Bindings, Kind, Model, Source, Window};
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::sql::macros::{Block, Value};
use crate::sql::{Tokens, macros};
use crate::time::{Interval, Timestamp, Unit};

/// A year, a date or a time, as SQL, Jinja or Python's `date(2025, 7, 1)` spell it.
fn date_pattern() -> &'static Regex {
    regex!(
        r"(?x)\b((?:19|20)\d\d)
        (?:(?:[-/]|,\ ?)(\d\d?)(?:(?:[-/]|,\ ?)(\d\d?)(?:[\ T](\d\d:\d\d))?)?|(\d\d)(\d\d))?\b"
    )
}

fn dotted_name_pattern() -> &'static Regex {
    regex!(r"\w+(\.\w+)+")
}

fn comment_pattern() -> &'static Regex {
    regex!(r"(?s)--[^\n]*|/\*.*?\*/|\{#.*?#\}")
}

/// For a name that holds the year, as `sales_{{ start_date.year }}` does.
const YEARS: std::ops::RangeInclusive<i64> = 2010..=2050;

impl Model {
    pub fn varies_with_time(&self) -> bool {
        self.branches_on_time() || self.has_dated_paths()
    }

    /// Whether a time can decide what the query is, rather than only stand in it as a value.
    pub fn branches_on_time(&self) -> bool {
        let may_have_macros = |text: &str| {
            let after_name = |rest: &str| {
                rest.trim_start_matches(is_word)
                    .trim_start()
                    .starts_with(['(', '{'])
            };
            text.split('@').skip(1).any(after_name) || text.contains("{{") || text.contains("{%")
        };
        self.query
            .iter()
            .chain(&self.locals)
            .any(|sql| may_have_macros(&sql.text))
            && macros::may_decide(
                &self.query_tokens(),
                &self.variables,
                Bindings::is_time_variable,
            )
    }

    pub fn has_dated_paths(&self) -> bool {
        let has_variables = |text: &str| text.contains('@') || text.contains("{{");
        self.query
            .as_ref()
            .is_some_and(|sql| has_variables(&sql.text))
            && self.may_read_files()
            && self.sources_at(Window::made_up(0)) != self.sources_at(Window::made_up(1))
    }

    /// Refuses `@start_*` in a path of a model that has no batches. Its start never moves, so it
    /// would read its first files for ever.
    pub fn check_dated_paths(&self) -> Result<()> {
        if self.has_batches() || !self.has_dated_paths() {
            return Ok(());
        }
        let later = Window::made_up(1);
        let earlier = Window {
            interval: later.interval.hull(Window::made_up(0).interval),
            ..later
        };
        if self.sources_at(earlier) == self.sources_at(later) {
            return Ok(());
        }
        let error = format!(
            "{} is {}, which has no batches, so the @start_* in its path would name only the files \
             of its `start`",
            self.name, self.kind
        );
        let hint = "use a glob for all the files, @end_ds for the latest, or the kind EMBEDDED for \
            those of a reader's batch";
        Err(self.definition.locate(Error::invalid(error).hint(hint)))
    }

    /// Whether it is rendered for each batch: its own, or its reader's.
    pub fn has_batches(&self) -> bool {
        self.kind.is_incremental() || self.kind == Kind::Embedded
    }

    /// False only if the query reads no file, whichever branch it takes.
    pub fn may_read_files(&self) -> bool {
        let written = self.written_text().to_lowercase();
        let has_extension = |(extension, _): &(&str, _)| written.contains(&format!(".{extension}"));
        // A macro may put the extension together from parts.
        let has_sign = ["read_", "parquet", "json", ".gz"]
            .iter()
            .any(|sign| written.contains(sign));
        has_sign || EXTENSIONS.iter().any(has_extension)
    }

    /// The sources that the query reads in this window. Empty if it cannot be rendered.
    pub fn sources_at(&self, window: Window) -> Vec<Source> {
        self.render(window)
            .map(|mut query| Source::all_in(&mut query, self.dialect))
            .unwrap_or_default()
    }

    /// One window for each branch that could be found: around every date that is written, and
    /// across the calendar. Nothing that must hold for all times rests on these alone.
    pub fn branch_windows(&self) -> Vec<Window> {
        let dates = self.dates_written();
        let mut times = Vec::new();
        for date in &dates {
            times.extend([
                self.unit.add(*date, -1),
                *date,
                Unit::Day.add(*date, 1).max(self.unit.add(*date, 1)),
            ]);
        }
        let year = |year: i64| Unit::Year.add(Timestamp::UNIX_EPOCH, year - 1970);
        let after = Unit::Year.add(dates.last().copied().unwrap_or(year(*YEARS.start())), 1);
        // Each rendering in Python is a call to the worker.
        let is_cheap = !self.calls_python();
        let days = if is_cheap { 31 } else { 7 };
        times.extend((0..days).map(|day| Unit::Day.add(after, day)));
        if is_cheap {
            times.extend((1..12).map(|month| Unit::Month.add(after, month)));
            if self.unit < Unit::Day {
                times.extend((1..24).map(|hour| Unit::Hour.add(after, hour)));
            }
            times.extend(YEARS.map(year));
        }
        let whole = Interval::new(Timestamp::UNIX_EPOCH, after).map(|interval| Window {
            interval,
            now: after,
        });
        let units = times
            .into_iter()
            .map(|time| Window::of_unit(self.unit, time));
        let renderer = Renderer::new(self);
        let mut seen = HashSet::new();
        let windows = [Window::made_up(0)].into_iter().chain(units).chain(whole);
        windows
            .filter(|window| seen.insert(renderer.render(*window).shape))
            .collect()
    }

    /// The dotted names in its SQL and Jinja, whichever branch they stand in. Most are of columns.
    pub fn names_written(&self) -> BTreeSet<ModelName> {
        let mut text = String::new();
        for token in self.query_tokens() {
            match (&token.token, Block::of(&token.token)) {
                (_, Some(block)) => {
                    text += &format!(" {} ", comment_pattern().replace_all(block.text, " "))
                }
                (Token::Word(word), _) if text.ends_with('.') => text += &word.value,
                (Token::Word(word), _) => text += &format!(" {}", word.value),
                (Token::Period, _) => text.push('.'),
                _ => text.push(' '),
            }
        }
        dotted_name_pattern()
            .find_iter(&text)
            .filter_map(|name| name.as_str().parse().ok())
            .collect()
    }

    /// Whether the name occurs anywhere in what the query is made from.
    pub fn mentions(&self) -> impl Fn(&str) -> bool + use<> {
        let written = self.written_text().to_lowercase();
        move |name| {
            let name = name.to_lowercase();
            let stands_alone = |(at, _): (usize, &str)| {
                !written[..at].ends_with(is_word)
                    && !written[at + name.len()..].starts_with(is_word)
            };
            written.match_indices(&name).any(stands_alone)
        }
    }

    /// The dates that occur in its text, in order.
    pub(super) fn dates_written(&self) -> Vec<Timestamp> {
        let date = |found: regex::Captures| {
            let part = |indexes: [usize; 2]| {
                found
                    .get(indexes[0])
                    .or(found.get(indexes[1]))
                    .map_or("1", |part| part.as_str())
            };
            let time = found.get(4).map_or("00:00", |time| time.as_str());
            format!(
                "{}-{:0>2}-{:0>2}T{time}:00Z",
                &found[1],
                part([2, 5]),
                part([3, 6])
            )
            .parse()
            .ok()
        };
        let dates: BTreeSet<Timestamp> = date_pattern()
            .captures_iter(&self.written_text())
            .filter_map(date)
            .collect();
        dates.into_iter().collect()
    }

    /// The query with its definitions, variables, Jinja macros and Python.
    pub(super) fn written_text(&self) -> String {
        let mut texts: Vec<String> = self
            .query
            .iter()
            .chain(&self.locals)
            .map(|sql| sql.text.clone())
            .collect();
        for value in self.variables.values() {
            match value {
                Value::Python(routine) => {
                    texts.extend(routine.modules.values().map(|module| module.text.clone()));
                    texts.extend(
                        routine
                            .planned
                            .iter()
                            .flat_map(|planned| planned.pieces.clone()),
                    );
                }
                other => texts.push(other.sql()),
            }
        }
        texts.join("\n")
    }

    fn query_tokens(&self) -> Tokens {
        self.locals
            .iter()
            .chain(&self.query)
            .flat_map(|sql| sql.tokens(self.dialect.syntax()).unwrap_or_default())
            .collect()
    }
}

fn is_word(ch: char) -> bool {
    ch.is_alphanumeric() || ch == '_'
}
