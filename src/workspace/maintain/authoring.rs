//! Commands that write the project's own files.

use crate::authoring::{FormatRequest, Formatted, Listing, NewTest, format_files, list_externals, write_test};
use crate::error::{Error, Remark, Result};
use crate::name::ModelName;
use crate::project::{Definitions, Outlines};
use crate::workspace::Workspace;

impl Workspace {
    /// Each query reads prod, and gives the rows of one input. Returns the test's name and file.
    pub fn create_test(
        &self,
        model: &ModelName,
        queries: &[(ModelName, String)],
        new: &NewTest,
    ) -> Result<(String, String)> {
        let definitions = Definitions::read(&self.config)?;
        let engine = self.engine(Self::wall());
        let model = definitions.find(model)?;
        let outlines = Outlines::new(&self.config, &definitions, &engine, None);
        let fetch = |(table, sql): &(ModelName, String)| {
            Ok((table.clone(), self.query(sql, None, None, None, |rows| rows.grid())?))
        };
        let inputs = Error::gather(queries.iter().map(fetch))?;
        self.remarking(|remarks| write_test(&outlines, model, &inputs, new, remarks))
    }

    pub fn format(&self, request: &FormatRequest) -> Result<Formatted> {
        self.remarking(|remarks| format_files(&self.config, request, remarks))
    }

    pub fn create_external_models(&self, strict: bool) -> Result<Listing> {
        let definitions = Definitions::read(&self.config)?;
        let engine = self.engine(Self::wall());
        definitions.check()?;
        let listing = list_externals(&Outlines::new(&self.config, &definitions, &engine, None), strict)?;
        self.remark(listing.without_path.iter().map(|name| {
            Remark::Warning(format!("{name} cannot be read yet: add the `path` of its files to {}", listing.file))
        }));
        Ok(listing)
    }
}
