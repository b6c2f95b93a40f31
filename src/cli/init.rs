//! `vulcan init`: a small project that plans as it is.

use std::path::Path;

use serde_json::json;

use super::arguments::{InitArgs, InitTemplate};
use super::terminal::show;
use crate::error::{Error, Result};
use crate::time::{Timestamp, Unit, show as show_day};

const CONFIG: (&str, &str) = ("config.yaml", include_str!("template/config.yaml"));
const EXAMPLES: [(&str, &str); 5] = [
    ("seeds/orders.csv", include_str!("template/orders.csv")),
    (
        "models/raw_orders.sql",
        include_str!("template/raw_orders.sql"),
    ),
    ("models/orders.sql", include_str!("template/orders.sql")),
    ("models/revenue.sql", include_str!("template/revenue.sql")),
    ("audits/positive.sql", include_str!("template/positive.sql")),
];
/// The example's orders lie in the days before today, so that its first plan has something to
/// build.
const DAYS: i64 = 3;

pub fn run(root: &Path, args: &InitArgs) -> Result<()> {
    let mut files = vec![CONFIG];
    if args.template == InitTemplate::Default {
        files.extend(EXAMPLES);
    }
    if let Some(taken) = files
        .iter()
        .map(|(name, _)| *name)
        .chain(["config.yml", "config.py"])
        .find(|name| root.join(name).exists())
    {
        return Err(
            Error::invalid(format!("{} exists already", root.join(taken).display()))
                .hint("nothing was changed; choose another folder with -p PATH"),
        );
    }
    for folder in ["models", "seeds", "audits"].map(|folder| root.join(folder)) {
        std::fs::create_dir_all(&folder).map_err(|cause| Error::io("create", &folder, cause))?;
    }
    let day = |number: i64| show_day(Unit::Day.add(Timestamp::now(), number - DAYS - 1));
    let mut written: Vec<&str> = Vec::new();
    if !root.join(".gitignore").exists() {
        files.push((".gitignore", ".vulcan/\n.env\n"));
    }
    for (name, template) in files {
        let mut text = template.replace("DIALECT", &args.dialect.to_string());
        for number in 1..=DAYS {
            text = text.replace(&format!("DAY_{number}"), &day(number));
        }
        std::fs::write(root.join(name), text)
            .map_err(|cause| Error::io("write", &root.join(name), cause))?;
        written.push(name);
    }
    let place = if root == Path::new(".") {
        String::new()
    } else {
        format!(" -p {}", root.display())
    };
    let next = match args.template {
        InitTemplate::Default => {
            format!("  vulcan{place} plan\n  vulcan{place} fetchdf \"SELECT * FROM shop.revenue\"")
        }
        InitTemplate::Empty => format!("  write a model in models/, then: vulcan{place} plan"),
    };
    show(
        args.report.is_json(),
        &json!({"project": root, "files": written}),
        |_| format!("Created {}.\n\nNext:\n{next}", written.join(", ")),
    )
}
