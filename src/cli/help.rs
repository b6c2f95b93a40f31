//! What clap cannot derive: examples, the form of selectors, and tips for flags that belong to
//! another command.

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command, ValueHint};

const SELECTORS: &str = "A SELECTOR is a name or a pattern, such as 'shop.*' or 'tag:daily'. A + \
    before it adds the ancestors, and one after it the descendants.\n\n";

/// Each follows `vulcan`, and stands under the command that it starts with.
const EXAMPLES: &str = r#"
init
init postgres --template empty
plan
plan dev --auto-apply
plan --explain --format json
plan --restate-model shop.orders --start 2026-01-01
run
run --select-model 'shop.orders+' --ignore-cron
run --watch
check_intervals
check_intervals dev --select-model shop.orders
pause shop.orders
resume shop.orders
fetchdf "SELECT * FROM shop.revenue"
fetchdf "FROM shop.orders" --env dev --format csv
query "SELECT MEASURE(revenue) FROM orders"
query '{"measures": ["orders.revenue"]}' --format json
transpile "SELECT MEASURE(revenue) FROM orders"
api
api --pg-port 5433 --schedule
render shop.orders --start 2026-01-01 --end 2026-01-07
evaluate shop.revenue --limit 10
test
test -k revenue
create_test shop.revenue --query shop.orders "FROM shop.orders LIMIT 5"
lint
format
format models/orders.sql --check
create_external_models
audit
audit --model shop.orders --start '1 week ago'
check
check --select shop.orders --verbose
diff
diff dev
table_diff prod:dev
table_diff prod:dev shop.orders --on id --show-sample
lineage shop.revenue
lineage shop.orders.amount
dag graph.html
dag graph.html --select-model '+shop.revenue'
history
history 3
revert
revert --to 3 --explain
environments
table_name shop.orders --env dev
info
invalidate dev --sync
janitor
destroy
verify
verify --repair
state export -o state.json
state import -i state.json
state restore
state clone s3://bucket/warehouse
completions bash
completions zsh
"#;

fn examples_of(path: &str) -> Vec<&'static str> {
    EXAMPLES
        .lines()
        .filter(|line| {
            line.strip_prefix(path)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        })
        .collect()
}

/// `path` is that of `parent`, with a space after it.
pub fn add(parent: Command, path: &str) -> Command {
    parent.mut_subcommands(|command| {
        let path = format!("{path}{}", command.get_name());
        let heading = *command.get_styles().get_header();
        let lines = examples_of(&path).join("\n  vulcan ");
        let is_selector = |argument: &Arg| {
            argument
                .get_value_names()
                .is_some_and(|names| names == ["SELECTOR"])
        };
        let selectors = if command.get_arguments().any(is_selector) {
            SELECTORS
        } else {
            ""
        };
        let after = format!("{selectors}{heading}Examples:{heading:#}\n  vulcan {lines}");
        add(
            command.after_help(after).mut_args(without_file_names),
            &format!("{path} "),
        )
    })
}

/// A shell completes file names unless it is told that a value is something else.
fn without_file_names(argument: Arg) -> Arg {
    let is_plain =
        argument.get_action().takes_values() && argument.get_value_hint() == ValueHint::Unknown;
    if is_plain && argument.get_id() != "tests" {
        argument.value_hint(ValueHint::Other)
    } else {
        argument
    }
}

/// Commands keep the flags that SQLMesh gave them, which differ for one idea.
pub fn with_tip(mut error: clap::Error) -> clap::Error {
    let flag = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument);
    let usage = error
        .get(ContextKind::Usage)
        .map(ToString::to_string)
        .unwrap_or_default();
    let is_of = |commands: &[&str]| {
        commands
            .iter()
            .any(|command| usage.contains(&format!(" {command} ")))
    };
    let tip = match flag.map(ToString::to_string).as_deref() {
        Some("--env" | "--environment") if usage.contains("ENVIRONMENT") => {
            "an environment follows the command, with no flag"
        }
        Some("-y" | "--yes" | "--no-confirm") if is_of(&["plan", "revert"]) => {
            "--auto-apply goes ahead without asking"
        }
        Some("-y" | "--yes" | "--auto-apply") if is_of(&["export", "import"]) => {
            "--no-confirm goes ahead without asking"
        }
        _ => return error,
    };
    error.remove(ContextKind::SuggestedArg);
    error.insert(
        ContextKind::Suggested,
        ContextValue::StyledStrs(vec![StyledStr::from(tip)]),
    );
    error
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::CommandLine;

    #[test]
    fn every_command_has_an_example_and_every_example_is_valid() {
        fn check(parent: &Command, path: &str) {
            for command in parent.get_subcommands() {
                let path = format!("{path}{}", command.get_name());
                assert!(!examples_of(&path).is_empty(), "{path}");
                check(command, &format!("{path} "));
            }
        }
        check(&CommandLine::command(), "");
        for example in EXAMPLES.trim().lines() {
            let parsed = CommandLine::command()
                .try_get_matches_from(shlex::split(&format!("vulcan {example}")).unwrap());
            assert!(parsed.is_ok(), "{example}: {}", parsed.unwrap_err());
        }
    }
}
