//! Writing to the user and asking them. Colour is left out where it would not show, or `NO_COLOR`
//! says so.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::engine::Sample;
use crate::error::{Code, Error, ErrorKind, Problem, Remark, Result};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

const ERRORS_SHOWN: usize = 30;

static READER_HAS_LEFT: AtomicBool = AtomicBool::new(false);
static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

pub fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Standard output for rows. A closed pipe, as after `| head`, ends the query and is no failure.
pub struct Pipe;

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        std::io::stdout().write(bytes).inspect_err(note_closed)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stdout().flush().inspect_err(note_closed)
    }
}

fn note_closed(error: &std::io::Error) {
    READER_HAS_LEFT.fetch_or(
        error.kind() == std::io::ErrorKind::BrokenPipe,
        Ordering::Relaxed,
    );
}

pub fn reader_has_left() -> bool {
    READER_HAS_LEFT.load(Ordering::Relaxed)
}

/// A reader who has left stops nothing: a plan that is piped into `head` is still applied.
pub fn print(text: &str) -> Result<()> {
    HAS_PRINTED.store(true, Ordering::Relaxed);
    match writeln!(
        anstream::stdout(),
        "{}",
        text.strip_suffix('\n').unwrap_or(text)
    ) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::new(
            Code::Unavailable,
            format!("cannot write the result: {cause}"),
        )),
        _ => Ok(()),
    }
}

/// `None` unless standard output is a terminal.
pub fn width() -> Option<usize> {
    terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into())
}

pub fn fitted(table: &Sample) -> String {
    width().map_or_else(|| table.to_string(), |width| format!("{table:width$}"))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(value).map_err(|cause| Error::bug(cause.to_string()))?)
}

/// Text and JSON come from the same value.
pub fn show<T: Serialize>(json: bool, value: &T, as_text: impl FnOnce(&T) -> String) -> Result<()> {
    if json {
        print_json(value)
    } else {
        print(&as_text(value))
    }
}

pub fn say(text: &str) {
    // With no way to speak to the user, there is no way to say so either.
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn remark(remark: &Remark) {
    match remark.without_secrets() {
        Remark::Notice(text) => say(&format!("{} {text}", paint(DIM, "notice:"))),
        Remark::Warning(text) => say(&format!("{} {text}", paint(YELLOW.bold(), "warning:"))),
    }
}

/// Mostly to say why a flag that was given changes nothing.
pub fn notice_if(condition: bool, why: &str) {
    if condition {
        remark(&Remark::Notice(why.to_owned()));
    }
}

pub fn can_ask() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// `None` if the input has ended.
pub fn ask(question: &str) -> Option<String> {
    let _ = write!(anstream::stderr(), "{} ", paint(BOLD, question));
    let mut answer = String::new();
    std::io::stdin()
        .read_line(&mut answer)
        .ok()
        .filter(|read| *read > 0)
        .map(|_| answer.trim().to_lowercase())
}

/// Without a terminal, or told not to ask, this fails and names `flag`: a script must not take
/// silence for success.
pub fn confirm(question: &str, may_ask: bool, flag: &str) -> Result<bool> {
    if !may_ask || !can_ask() {
        let why = if may_ask {
            "there is no terminal to ask on"
        } else {
            "--no-prompts forbids asking"
        };
        return Err(Error::invalid(format!(
            "nothing was changed: \"{question}\" needs an answer, and {why}"
        ))
        .hint(format!("pass {flag} to go ahead")));
    }
    let agreed = matches!(
        ask(&format!("{question} [y/N]")).as_deref(),
        Some("y" | "yes")
    );
    if !agreed {
        say("Nothing was changed.");
    }
    Ok(agreed)
}

pub fn report(error: &Error, json: bool) {
    let problems = error.problems();
    say(&problems
        .iter()
        .take(ERRORS_SHOWN)
        .map(render)
        .collect::<Vec<_>>()
        .join("\n\n"));
    if problems.len() > 1 {
        let cut = format!(", of which these are the first {ERRORS_SHOWN}; --format json lists all");
        let cut = if problems.len() > ERRORS_SHOWN {
            &cut
        } else {
            ""
        };
        say(&paint(
            RED.bold(),
            format_args!("\n{} errors{cut}", problems.len()),
        ));
    }
    if let Some(first) = problems
        .first()
        .filter(|_| problems.iter().all(|problem| problem.hint.is_none()))
    {
        say(&format!("{} {}", paint(BOLD, "hint:"), next_step(first)));
    }
    if json && !HAS_PRINTED.load(Ordering::Relaxed) {
        let _ = print_json(&serde_json::json!({"errors": error.problems()}));
    }
}

/// For an error that has no hint of its own.
fn next_step(problem: &Problem) -> String {
    let file = problem.place.as_ref().map(|place| {
        place
            .file
            .as_deref()
            .filter(|file| *file != "query")
            .unwrap_or("the query")
    });
    match (problem.code.kind(), file) {
        (ErrorKind::Invalid | ErrorKind::NotFound, Some(file)) => {
            format!("correct {file}, then try again")
        }
        (ErrorKind::Invalid, None) => {
            "correct this, then try again; --help describes the command".into()
        }
        (ErrorKind::NotFound, None) => "check the name, then try again".into(),
        (ErrorKind::Conflict, _) => "another command got there first; try again".into(),
        (ErrorKind::Unavailable, _) => {
            "try again once that is mended; what was committed is kept".into()
        }
        (ErrorKind::Exhausted, _) => "raise `memory_limit` in the connection".into(),
        (ErrorKind::Corrupt, _) => {
            "`vulcan verify` finds what is damaged, and says how to mend it".into()
        }
        (ErrorKind::Bug, _) => "report it, with the command and this output".into(),
    }
}

pub fn render(problem: &Problem) -> String {
    render_as(Level::ERROR, problem)
}

pub fn render_warning(problem: &Problem) -> String {
    render_as(Level::WARNING, problem)
}

fn render_as(level: Level, problem: &Problem) -> String {
    let mut group = Group::with_title(level.primary_title(problem.message.as_str()));
    if let Some(place) = &problem.place {
        let file = place.file.as_deref().unwrap_or("query");
        group = match place.source.as_deref().filter(|_| place.column > 0) {
            Some(line) => {
                let byte = |column: usize| {
                    line.char_indices()
                        .nth(column)
                        .map_or(line.len(), |(at, _)| at)
                };
                let span = byte(place.column - 1)..byte(place.column - 1 + place.width.max(1));
                group.element(
                    Snippet::source(line)
                        .line_start(place.line)
                        .path(file)
                        .annotation(AnnotationKind::Primary.span(span)),
                )
            }
            None if place.line > 0 => group.element(Origin::path(file).line(place.line)),
            None => group.element(Origin::path(file)),
        };
    }
    let mut text = Renderer::styled().render(&[group]);
    if let Some(hint) = &problem.hint {
        text += &format!("\n{} {hint}", paint(BOLD, "hint:"));
    }
    text.extend(
        problem
            .detail
            .iter()
            .flat_map(|detail| detail.lines())
            .map(|line| format!("\n    {line}")),
    );
    if problem.code.kind() == ErrorKind::Bug {
        text += "\nThis is a fault in vulcan, not in your project. Nothing that was committed is \
                 affected.";
    }
    text
}
