//! Commands that write the project's own files.

use crate::authoring::{
    ExternalsReport, FormatRequest, Formatted, NewTest, compose_test, format_files, format_style,
    list_externals,
};
use crate::error::{Error, Remark, Result};
use crate::name::ModelName;
use crate::project::{Definitions, KnownColumns};
use crate::workspace::Workspace;

impl Workspace {
    /// Each query reads prod, and gives the rows of one input. Returns the test's name and file.
    pub fn create_test(
        &self,
        model: &ModelName,
        queries: &[(ModelName, String)],
        new: &NewTest,
    ) -> Result<(String, String)> {
        let definitions = Definitions::read(&self.config)?.ignore_remarks();
        let engine = self.engine(Self::wall());
        let model = definitions.find(model)?;
        let known_columns = KnownColumns::new(&self.config, &definitions, &engine, None);
        let fetch = |(table, sql): &(ModelName, String)| {
            Ok((
                table.clone(),
                self.query(sql, None, None, None, |rows| rows.grid())?,
            ))
        };
        let inputs = Error::gather(queries.iter().map(fetch))?;
        let test = self.show(compose_test(&known_columns, model, &inputs, new)?);
        test.write()?;
        Ok((test.name, test.file))
    }

    pub fn format(&self, request: &FormatRequest) -> Result<Formatted> {
        let style = self.show(format_style(&self.config, request))?;
        format_files(&self.config, request, &style)
    }

    pub fn create_external_models(&self, strict: bool) -> Result<ExternalsReport> {
        let definitions = Definitions::read(&self.config)?.ignore_remarks();
        let engine = self.engine(Self::wall());
        definitions.check()?;
        let listing = list_externals(
            &KnownColumns::new(&self.config, &definitions, &engine, None),
            strict,
        )?;
        self.remark(listing.without_path.iter().map(|name| {
            Remark::Warning(format!(
                "{name} cannot be read yet: add the `path` of its files to {}",
                listing.file
            ))
        }));
        Ok(listing)
    }
}
