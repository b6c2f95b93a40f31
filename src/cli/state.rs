//! The commands that move or check the state: `state` and `verify`.

use std::path::Path;

use serde_json::json;

use super::arguments::{State, VerifyArgs};
use super::terminal::{GREEN, RED, confirm, paint, say, show};
use super::views::{Tree, count, words};
use crate::error::{Error, Result};
use crate::name::EnvName;
use crate::state::StateExport;
use crate::workspace::{Verified, Workspace};

/// What a `state` command has done, as in "Exported 2 environments to state.json."
struct Transfer {
    verb: &'static str,
    environments: Vec<EnvName>,
    /// The rest of the sentence.
    place: String,
    /// The key and the value that the JSON has beside the environments.
    detail: (&'static str, serde_json::Value),
}

pub fn run(workspace: &mut Workspace, command: State) -> Result<()> {
    let json = command.report().is_json();
    let transfer = match command {
        State::Export {
            output_file: file,
            environment,
            local,
            no_confirm,
            ..
        } => {
            let exported = if local {
                workspace.export_local()?
            } else {
                workspace.export_state(&environment)?
            };
            if !no_confirm && !confirm_overwrite(&file)? {
                return Ok(());
            }
            write_export(exported, &file)?
        }
        State::Import {
            input_file: file,
            replace,
            no_confirm,
            ..
        } => {
            std::fs::metadata(&file).map_err(|cause| Error::io("read", &file, cause))?;
            if !no_confirm && !confirm_import(workspace, replace)? {
                return Ok(());
            }
            import(workspace, &file, replace)?
        }
        State::Restore { .. } => restore(workspace)?,
        State::Clone { warehouse, .. } => clone(workspace, &warehouse)?,
    };
    let Transfer {
        verb,
        environments,
        place,
        detail: (key, value),
    } = transfer;
    let count = count(environments.len() as u64, "environment");
    let document = json!({key: value, "environments": environments});
    show(json, &document, |_| format!("{verb} {count} {place}."))
}

/// Asks only if the file exists.
fn confirm_overwrite(file: &Path) -> Result<bool> {
    if !file.exists() {
        return Ok(true);
    }
    let question = format!("Overwrite {}?", file.display());
    confirm(&question, true, "--no-confirm")
}

/// Asks only if the state has environments.
fn confirm_import(workspace: &Workspace, replace: bool) -> Result<bool> {
    if workspace.environments()?.is_empty() {
        return Ok(true);
    }
    let question = if replace {
        "Replace the whole state?"
    } else {
        "Replace the environments that the file has too?"
    };
    confirm(question, true, "--no-confirm")
}

fn write_export(export: StateExport, file: &Path) -> Result<Transfer> {
    let text = serde_json::to_vec(&export).map_err(|cause| Error::bug(cause.to_string()))?;
    crate::storage::create_private(file)
        .and_then(|mut new| std::io::Write::write_all(&mut new, &text))
        .map_err(|cause| Error::io("write", file, cause))?;
    let environments = export.environments.into_iter();
    Ok(Transfer {
        verb: "Exported",
        environments: environments.map(|environment| environment.name).collect(),
        place: format!("to {}", file.display()),
        detail: ("file", json!(file)),
    })
}

fn import(workspace: &Workspace, file: &Path, replace: bool) -> Result<Transfer> {
    Ok(Transfer {
        verb: "Imported",
        environments: workspace.import_state(file, replace)?,
        place: format!("from {}", file.display()),
        detail: ("file", json!(file)),
    })
}

fn restore(workspace: &Workspace) -> Result<Transfer> {
    let (environments, aside) = workspace.restore_state()?;
    let mut place = format!("from {}", workspace.config.warehouse.root);
    if let Some(aside) = &aside {
        place += &format!(". The state that was here is kept as {}", aside.display());
    }
    Ok(Transfer {
        verb: "Restored",
        environments,
        place,
        detail: ("moved_aside", json!(aside)),
    })
}

fn clone(workspace: &mut Workspace, origin: &str) -> Result<Transfer> {
    let environments = workspace.clone_state(origin)?;
    let own = workspace.config.warehouse.root.to_string();
    Ok(Transfer {
        verb: "Cloned",
        environments,
        place: format!("from {origin}, which is only read. New files go to {own}"),
        detail: ("warehouse", json!(own)),
    })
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
        let serving = if serving.is_empty() {
            "in no environment".to_owned()
        } else {
            format!("in {}", serving.join(", "))
        };
        let fate = match &damage.intervals {
            Some(intervals) if intervals.is_empty() => {
                "the rows of these files are given up".to_owned()
            }
            Some(intervals) if verified.repaired => format!("{intervals} now counts as missing"),
            Some(intervals) => format!("{intervals} must be built again"),
            None => format!(
                "no build can bring these rows back; put the files back from a backup, or give \
                 them up with --repair --allow-destructive-model {}",
                damage.model
            ),
        };
        let files = damage
            .files
            .iter()
            .map(|file| Tree::leaf(format!("{}: {}", file.path, words(&file.fault))));
        Tree::new(
            format!("{} ({serving}): {fate}", damage.model),
            files.collect(),
        )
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
            " `vulcan run` builds what is missing in each environment; until then, queries lack \
             those rows."
        }
        (true, false) => " Put the files back, or have --repair count those intervals as missing.",
        (false, false) if verified.state_copy.is_some() => " --repair copies the state again.",
        (false, _) => "",
    };
    format!("{found}\n\n{checked}.{next}")
}
