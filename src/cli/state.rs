//! The commands that move or check the state: `state` and `verify`.

use serde_json::json;

use super::arguments::{State, VerifyArgs};
use super::terminal::{GREEN, RED, confirm, paint, say, show};
use super::views::{Tree, count, words};
use crate::error::{Error, Result};
use crate::name::EnvName;
use crate::workspace::{Verified, Workspace};

pub fn run(workspace: &mut Workspace, command: State) -> Result<()> {
    let json = command.report().is_json();
    let tell = |environments: Vec<EnvName>,
                (key, value): (&str, serde_json::Value),
                [verb, rest]: [&str; 2]| {
        let count = count(environments.len() as u64, "environment");
        show(
            json,
            &json!({key: value, "environments": environments}),
            |_| format!("{verb} {count} {rest}."),
        )
    };
    match command {
        State::Export {
            output_file: file,
            environment,
            local,
            no_confirm,
            ..
        } => {
            let export = if local {
                workspace.export_local()?
            } else {
                workspace.export_state(&environment)?
            };
            if file.exists()
                && !no_confirm
                && !confirm(
                    &format!("Overwrite {}?", file.display()),
                    true,
                    "--no-confirm",
                )?
            {
                return Ok(());
            }
            let text =
                serde_json::to_vec(&export).map_err(|cause| Error::bug(cause.to_string()))?;
            let written = crate::storage::create_private(&file)
                .and_then(|mut new| std::io::Write::write_all(&mut new, &text));
            written.map_err(|cause| Error::io("write", &file, cause))?;
            let names = export
                .environments
                .into_iter()
                .map(|environment| environment.name)
                .collect();
            tell(
                names,
                ("file", json!(file)),
                ["Exported", &format!("to {}", file.display())],
            )
        }
        State::Import {
            input_file: file,
            replace,
            no_confirm,
            ..
        } => {
            let question = if replace {
                "Replace the whole state?"
            } else {
                "Replace the environments that the file has too?"
            };
            std::fs::metadata(&file).map_err(|cause| Error::io("read", &file, cause))?;
            if !no_confirm
                && !workspace.environments()?.is_empty()
                && !confirm(question, true, "--no-confirm")?
            {
                return Ok(());
            }
            tell(
                workspace.import_state(&file, replace)?,
                ("file", json!(file)),
                ["Imported", &format!("from {}", file.display())],
            )
        }
        State::Restore { .. } => {
            let (environments, aside) = workspace.restore_state()?;
            let kept = aside
                .iter()
                .map(|aside| format!(". The state that was here is kept as {}", aside.display()));
            let rest = format!(
                "from {}{}",
                workspace.config.warehouse.root,
                kept.collect::<String>()
            );
            tell(
                environments,
                ("moved_aside", json!(aside)),
                ["Restored", &rest],
            )
        }
        State::Clone { warehouse, .. } => {
            let environments = workspace.clone_state(&warehouse)?;
            let own = workspace.config.warehouse.root.to_string();
            let rest = format!("from {warehouse}, which is only read. New files go to {own}");
            tell(environments, ("warehouse", json!(own)), ["Cloned", &rest])
        }
    }
}

/// Returns the exit status.
pub fn verify(workspace: &Workspace, args: VerifyArgs) -> Result<u8> {
    let mut verified = workspace.verify(&args.allow_destructive_model)?;
    if args.repair && verified.can_be_repaired() {
        if !args.yes {
            say(&findings(&verified));
        }
        if args.yes || confirm("Repair this?", true, "--yes")? {
            verified = workspace.repair(verified, &args.allow_destructive_model)?;
        }
    }
    show(args.report.is_json(), &verified, findings)?;
    Ok(if verified.is_sound() { 0 } else { 1 })
}

fn findings(verified: &Verified) -> String {
    let tables = verified.damaged.iter().map(|damage| {
        let serving: Vec<&str> = damage.environments.iter().map(EnvName::as_str).collect();
        let serving =
            if serving.is_empty() { "in no environment".to_owned() } else { format!("in {}", serving.join(", ")) };
        let fate = match &damage.intervals {
            Some(intervals) if intervals.is_empty() => "the rows of these files are given up".to_owned(),
            Some(intervals) if verified.repaired => format!("{intervals} now counts as missing"),
            Some(intervals) => format!("{intervals} must be built again"),
            None => format!(
                "no build can bring these rows back; put the files back from a backup, or give them up with \
                 --repair --allow-destructive-model {}",
                damage.model
            ),
        };
        let files = damage.files.iter().map(|file| Tree::leaf(format!("{}: {}", file.path, words(&file.fault))));
        Tree::new(format!("{} ({serving}): {fate}", damage.model), files.collect())
    });
    let copy = verified.state_copy.iter().map(|fault| {
        Tree::leaf(format!(
            "{fault}{}",
            if verified.repaired {
                "; it has been written again"
            } else {
                ""
            }
        ))
    });
    let checked = format!(
        "Checked the state and {} ({})",
        count(verified.files as u64, "file"),
        indicatif::HumanBytes(verified.bytes)
    );
    let Some(found) = Tree::new(paint(RED, "Damaged"), tables.chain(copy).collect()).unless_empty()
    else {
        return format!("{checked}: {}.", paint(GREEN, "nothing is damaged"));
    };
    let next = match (
        verified
            .damaged
            .iter()
            .any(|damage| damage.intervals.is_some()),
        verified.repaired,
    ) {
        (true, true) => {
            " `vulcan run` builds what is missing in each environment; until then, queries lack those rows."
        }
        (true, false) => " Put the files back, or have --repair count those intervals as missing.",
        (false, false) if verified.state_copy.is_some() => " --repair copies the state again.",
        (false, _) => "",
    };
    format!("{found}\n\n{checked}.{next}")
}
