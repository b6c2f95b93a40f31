//! Finds the YAML files that say more about the models: checks, semantic models and metrics.

use super::checks::ModelChecks;
use super::{Definitions, checks, semantics};
use crate::config::{Config, files_in, has_extension, read_text, relative};
use crate::error::{Remark, Result};
use crate::model::Defaults;
use crate::name::NameIndex;
use crate::sql::macros;

impl Definitions {
    pub(super) fn add_yaml_files(
        &mut self,
        config: &Config,
        defaults: &Defaults,
    ) -> Result<Vec<Remark>> {
        let mut remarks = Vec::new();
        let names = NameIndex::new(
            self.models
                .keys()
                .chain(&self.unreadable)
                .chain(&self.disabled),
        );
        let mut unread = Vec::new();
        for folder in ["checks", "dq", "models", "semantics", "metrics"] {
            for path in files_in(config, folder)?
                .iter()
                .filter(|path| has_extension(path, &["yaml", "yml"]))
            {
                let file = read_text(config, path)?;
                if ["checks", "dq"].contains(&folder) || checks::is_dq(&file) {
                    for checks in self.or_note_error(checks::read(&file).pass_on(&mut remarks)) {
                        if let Err(error) = self.add_checks(checks, &names, defaults) {
                            self.errors.push(error);
                        }
                    }
                    continue;
                }
                match semantics::read(&file, &mut self.semantics).pass_on(&mut remarks) {
                    Ok(true) => {}
                    Ok(false) => unread.push(file.file),
                    Err(error) => self.errors.push(error),
                }
            }
        }
        for semantic in self.semantics.models.values_mut() {
            if let Some(name) = names.find(&semantic.model) {
                semantic.model = name.clone();
            }
        }
        // SQLMesh's own metrics are SQL.
        let sql_metrics = files_in(config, "metrics")?
            .into_iter()
            .filter(|path| has_extension(path, &["sql"]));
        unread.extend(sql_metrics.map(|path| relative(config, &path)));
        if !unread.is_empty() {
            let what = "not read, as they are no YAML of `kind` dq, semantic or metric";
            remarks.push(Remark::Notice(format!(
                "these files are {what}: {}",
                unread.join(", ")
            )));
        }
        Ok(remarks)
    }

    fn add_checks(
        &mut self,
        entry: ModelChecks,
        names: &NameIndex,
        defaults: &Defaults,
    ) -> Result<()> {
        let name = names
            .require(&entry.model)
            .map_err(|error| error.at_line(entry.line).in_file(&entry.file, ""))?;
        let Some(model) = self.models.get_mut(name) else {
            return Ok(());
        };
        for mut check in entry.checks {
            for sql in check.sql() {
                let tokens = sql
                    .tokens(model.dialect.syntax())
                    .map_err(|error| check.locate(error))?;
                for (name, value) in macros::used(macros::mentioned(&tokens), &defaults.variables) {
                    model.variables.entry(name).or_insert(value);
                }
            }
            let mut candidates = [check.name.clone()]
                .into_iter()
                .chain((2..).map(|n| format!("{} ({n})", check.name)));
            let unused =
                candidates.find(|name| model.checks.iter().all(|known| known.name != *name));
            check.name = unused.unwrap_or_default();
            model.checks.push(check);
        }
        for column in entry.profiles {
            model
                .profiles
                .retain(|known| !known.eq_ignore_ascii_case(&column));
            model.profiles.push(column);
        }
        Ok(())
    }
}
