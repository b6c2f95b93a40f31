//! The rows of `information_schema`.

use serde_json::json;

use super::PgCatalog;
use super::tables::{INT, NO_TEXT};
use crate::engine::{Grid, wire_type, wire_type_name};
use crate::error::Result;
use crate::model::{Column, Type};
use crate::serving::state_tables::{TEXT, grid};

/// One set of columns serves all the tables about constraints, as none has a row.
const OF_CONSTRAINTS: [&str; 4] = [
    "table_constraints",
    "key_column_usage",
    "constraint_column_usage",
    "referential_constraints",
];
const CONSTRAINT_COLUMNS: &str = "constraint_catalog constraint_schema constraint_name \
    constraint_type table_catalog table_schema table_name column_name unique_constraint_catalog \
    unique_constraint_schema unique_constraint_name";

impl PgCatalog<'_> {
    pub(super) fn information_table(&self, table: &str) -> Result<Option<Grid>> {
        let listing = self.listing();
        let database = &self.client.database;
        let made: Result<Grid> = match table {
            "schemata" => grid!(name in listing.schemas.keys();
                catalog_name: TEXT = database,
                schema_name: TEXT = name,
                schema_owner: TEXT = self.client.user,
            ),
            "tables" => grid!(relation in listing.relations.iter();
                table_catalog: TEXT = database,
                table_schema: TEXT = relation.schema,
                table_name: TEXT = relation.name,
                table_type: TEXT = if relation.is_semantic { "VIEW" } else { "BASE TABLE" },
                is_insertable_into: TEXT = "NO",
            ),
            "views" => {
                grid!(view in listing.relations.iter().filter(|relation| relation.is_semantic);
                    table_catalog: TEXT = database,
                    table_schema: TEXT = view.schema,
                    table_name: TEXT = view.name,
                    view_definition: TEXT = NO_TEXT,
                )
            }
            "columns" => grid!((relation, position, column, _) in listing.columns();
                table_catalog: TEXT = database,
                table_schema: TEXT = relation.schema,
                table_name: TEXT = relation.name,
                column_name: TEXT = column.name,
                ordinal_position: INT = position,
                column_default: TEXT = NO_TEXT,
                is_nullable: TEXT = "YES",
                data_type: TEXT = data_type(&column.of),
                character_maximum_length: INT = NO_TEXT,
                character_octet_length: INT = NO_TEXT,
                numeric_precision: INT = decimal(&column.of).map(|(precision, _)| precision),
                numeric_scale: INT = decimal(&column.of).map(|(_, scale)| scale),
                datetime_precision: INT = NO_TEXT,
                udt_schema: TEXT = super::CATALOG,
                udt_name: TEXT = wire_type(&column.of).name(),
                is_identity: TEXT = "NO",
                is_generated: TEXT = "NEVER",
            ),
            _ if OF_CONSTRAINTS.contains(&table) => {
                let texts = CONSTRAINT_COLUMNS
                    .split(' ')
                    .map(|name| Column::new(name, TEXT));
                Ok(Grid {
                    columns: texts
                        .chain([Column::new("ordinal_position", INT)])
                        .collect(),
                    rows: Vec::new(),
                })
            }
            _ => return Ok(None),
        };
        made.map(Some)
    }
}

fn data_type(of: &Type) -> Option<String> {
    wire_type_name(&wire_type(of)).map(|name| {
        if name.ends_with("[]") {
            "ARRAY".to_owned()
        } else {
            name
        }
    })
}

fn decimal(of: &Type) -> Option<(u8, i8)> {
    if let Type::Decimal(precision, scale) = of {
        Some((*precision, *scale))
    } else {
        None
    }
}
