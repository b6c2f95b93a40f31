//! Finds the values from the environment that a plan would store.

use super::Definitions;
use crate::model::Kind;
use crate::secrets;
use crate::secrets::Secrets;

impl Definitions {
    /// The environment may have other values by the time that these are run or replaced, so they
    /// are stored as secrets.
    pub(super) fn note_secrets(&mut self) {
        if !secrets::are_any_known() {
            return;
        }
        let settings = &self.settings;
        let hooks = settings.before_all.iter().chain(&settings.after_all);
        let mut texts: Vec<String> = hooks.map(|hook| hook.text.clone()).collect();
        texts.extend(settings.properties.values().cloned());
        let mut variables = vec![&settings.variables];
        variables.extend(settings.further_variables.values());
        for model in self.models.values() {
            variables.push(&model.variables);
            let statements = model
                .pre_statements
                .iter()
                .chain(&model.post_statements)
                .chain(&model.on_virtual_update);
            let from_yaml = statements.filter(|statement| statement.file != model.definition.file);
            texts.extend(from_yaml.map(|statement| statement.text.clone()));
            if model.kind == Kind::External {
                texts.push(model.definition.text.clone());
            }
        }
        texts.extend(
            variables
                .into_iter()
                .flat_map(|variables| variables.values())
                .map(|value| value.sql()),
        );
        texts.sort_unstable();
        texts.dedup();
        self.settings.secrets = texts
            .iter()
            .flat_map(|text| secrets::found_in(text))
            .collect::<Secrets>();
    }
}
