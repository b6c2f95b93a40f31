//! The tables of PostgreSQL's catalog that say nothing about the data, as datafusion-postgres has them.

use std::sync::{Arc, LazyLock};

use datafusion::catalog::{CatalogProviderList, MemoryCatalogProviderList};
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::{
    PgCatalogSchemaProvider, PgCatalogStaticTables, PgCatalogTable,
};

use crate::engine::{Grid, rows_of_batch};
use crate::error::{Error, Result};
use crate::model::{Column, Type};

type Tables = PgCatalogSchemaProvider<Arc<dyn CatalogProviderList>, EmptyContextProvider>;

static TABLES: LazyLock<Result<Tables>> = LazyLock::new(|| {
    let no_catalogs = Arc::new(MemoryCatalogProviderList::new());
    Ok(Tables::try_new(no_catalogs, Arc::new(PgCatalogStaticTables::try_new()?), EmptyContextProvider)?)
});

/// Its columns, and `with_rows` the rows that it has in a new PostgreSQL database.
pub fn pg_table(name: &str, with_rows: bool) -> Result<Option<Grid>> {
    let Some(table) = TABLES.as_ref().map_err(Error::clone)?.build_table_by_name(name)? else { return Ok(None) };
    let mut grid = Grid::default();
    for field in table.schema().fields() {
        grid.columns.push(Column::new(field.name(), Type::of(field.data_type())?.or_known(&Type::Text)));
    }
    if let (PgCatalogTable::Static(table), true) = (table, with_rows) {
        grid.rows = Error::gather(table.data().iter().map(rows_of_batch))?.concat();
    }
    Ok(Some(grid))
}
