//! The rows of `pg_catalog`.

use serde_json::json;
use sqlparser::keywords::RESERVED_FOR_COLUMN_ALIAS;

use super::fixed_tables::{fixed_table, has_fixed_rows};
use super::{PG_SETTINGS, PgCatalog};
use crate::engine::{Grid, type_modifier, wire_type};
use crate::error::Result;
use crate::model::{Column, Type};
use crate::serving::state_tables::{BIGINT, BOOLEAN, DOUBLE, TEXT, grid, texts};

pub const INT: Type = Type::Int(32);
pub const PAGE_BYTES: u64 = 8192;
pub const CLASS_OID: i32 = 1259;
const OWNER: i32 = 10;
pub const NO_TEXT: Option<&str> = None;

/// A function in PostgreSQL.
pub const KEYWORDS: &str = "pg_get_keywords";
const OURS: [&str; 12] = [
    KEYWORDS,
    "pg_class",
    "pg_attribute",
    "pg_namespace",
    "pg_description",
    "pg_tables",
    "pg_views",
    "pg_database",
    "pg_roles",
    "pg_user",
    "pg_settings",
    "pg_stat_user_tables",
];

/// There are no indexes, constraints, triggers, functions and the like.
pub fn is_empty(table: &str) -> bool {
    !has_fixed_rows(table) && !OURS.contains(&table)
}

impl PgCatalog<'_> {
    pub(super) fn catalog_table(&self, table: &str) -> Result<Option<Grid>> {
        if !OURS.contains(&table) {
            return Ok(fixed_table(table));
        }
        let listing = self.listing();
        let user = &self.client.user;
        let of_kind = |is_semantic| {
            listing
                .relations
                .iter()
                .filter(move |relation| relation.is_semantic == is_semantic)
        };
        let made: Result<Grid> = match table {
            "pg_class" => self.classes(),
            "pg_attribute" => self.attributes(),
            "pg_description" => self.descriptions(),
            "pg_namespace" => grid!((name, oid) in listing.schemas.iter();
                oid: INT = oid,
                nspname: TEXT = name,
                nspowner: INT = OWNER,
                nspacl: texts() = NO_TEXT,
            ),
            "pg_tables" => grid!(table in of_kind(false);
                schemaname: TEXT = table.schema,
                tablename: TEXT = table.name,
                tableowner: TEXT = user,
                tablespace: TEXT = NO_TEXT,
                hasindexes: BOOLEAN = false,
                hasrules: BOOLEAN = false,
                hastriggers: BOOLEAN = false,
                rowsecurity: BOOLEAN = false,
            ),
            "pg_stat_user_tables" => grid!(table in of_kind(false);
                relid: INT = table.oid,
                schemaname: TEXT = table.schema,
                relname: TEXT = table.name,
                n_live_tup: BIGINT = table.rows,
            ),
            "pg_views" => grid!(view in of_kind(true);
                schemaname: TEXT = view.schema,
                viewname: TEXT = view.name,
                viewowner: TEXT = user,
                definition: TEXT = NO_TEXT,
            ),
            "pg_database" => self.databases(),
            "pg_roles" => self.roles(),
            KEYWORDS => {
                let words = RESERVED_FOR_COLUMN_ALIAS.iter();
                grid!(word in words.map(|word| word.to_string().to_lowercase());
                    word: TEXT = word,
                    catcode: TEXT = "R",
                )
            }
            "pg_user" => grid!(name in [user].into_iter();
                usename: TEXT = name,
                usesysid: INT = OWNER,
                usecreatedb: BOOLEAN = false,
                usesuper: BOOLEAN = false,
            ),
            _ => grid!((name, _) in PG_SETTINGS.into_iter();
                name: TEXT = name,
                setting: TEXT = self.setting(name),
            ),
        };
        made.map(Some)
    }

    pub(super) fn setting(&self, name: &str) -> Option<String> {
        if name.eq_ignore_ascii_case("search_path") {
            return Some(self.search_path().join(", "));
        }
        PG_SETTINGS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| (*value).to_owned())
    }

    fn classes(&self) -> Result<Grid> {
        let listing = self.listing();
        grid!(relation in listing.relations.iter();
            oid: INT = relation.oid,
            relname: TEXT = relation.name,
            relnamespace: INT = listing.schemas[&relation.schema],
            relkind: TEXT = if relation.is_semantic { "v" } else { "r" },
            reltuples: DOUBLE = relation.rows.map_or(-1.0, |rows| rows as f64),
            relpages: BIGINT = relation.bytes.div_ceil(PAGE_BYTES),
            relnatts: INT = relation.columns.len(),
            reltype: INT = 0,
            reloftype: INT = 0,
            relowner: INT = OWNER,
            relam: INT = 0,
            relfilenode: INT = 0,
            reltablespace: INT = 0,
            reltoastrelid: INT = 0,
            relchecks: INT = 0,
            relpersistence: TEXT = "p",
            relreplident: TEXT = "d",
            relhasindex: BOOLEAN = false,
            relisshared: BOOLEAN = false,
            relhasrules: BOOLEAN = false,
            relhastriggers: BOOLEAN = false,
            relhassubclass: BOOLEAN = false,
            relrowsecurity: BOOLEAN = false,
            relforcerowsecurity: BOOLEAN = false,
            relispopulated: BOOLEAN = true,
            relispartition: BOOLEAN = false,
            relacl: texts() = NO_TEXT,
            reloptions: texts() = NO_TEXT,
            relpartbound: TEXT = NO_TEXT,
        )
    }

    fn attributes(&self) -> Result<Grid> {
        grid!((relation, position, column, _) in self.listing().columns();
            attrelid: INT = relation.oid,
            attname: TEXT = column.name,
            attnum: INT = position,
            atttypid: INT = wire_type(&column.of).oid(),
            atttypmod: INT = type_modifier(&column.of),
            attndims: INT = u8::from(matches!(column.of, Type::List(_))),
            attlen: INT = -1,
            attcollation: INT = 0,
            attnotnull: BOOLEAN = false,
            atthasdef: BOOLEAN = false,
            attisdropped: BOOLEAN = false,
            attislocal: BOOLEAN = true,
            attidentity: TEXT = "",
            attgenerated: TEXT = "",
            attstorage: TEXT = "p",
            attcompression: TEXT = "",
            attstattarget: INT = -1,
            attinhcount: INT = 0,
            attacl: texts() = NO_TEXT,
            attoptions: texts() = NO_TEXT,
            attfdwoptions: texts() = NO_TEXT,
        )
    }

    fn descriptions(&self) -> Result<Grid> {
        let listing = self.listing();
        let tables = listing
            .relations
            .iter()
            .map(|relation| (relation, 0, &relation.description));
        let all = tables.chain(
            listing
                .columns()
                .map(|(relation, position, _, text)| (relation, position, text)),
        );
        grid!((relation, position, text) in all.filter(|(.., text)| text.is_some());
            objoid: INT = relation.oid,
            classoid: INT = CLASS_OID,
            objsubid: INT = position,
            description: TEXT = text,
        )
    }

    fn databases(&self) -> Result<Grid> {
        grid!(name in [&self.client.database].into_iter();
            oid: INT = 5,
            datname: TEXT = name,
            datdba: INT = OWNER,
            encoding: INT = 6,
            datlocprovider: TEXT = "c",
            datistemplate: BOOLEAN = false,
            datallowconn: BOOLEAN = true,
            datconnlimit: INT = -1,
            dattablespace: INT = 1663,
            datcollate: TEXT = "C",
            datctype: TEXT = "C",
            daticulocale: TEXT = NO_TEXT,
            daticurules: TEXT = NO_TEXT,
            datacl: texts() = NO_TEXT,
        )
    }

    fn roles(&self) -> Result<Grid> {
        grid!(name in [&self.client.user].into_iter();
            oid: INT = OWNER,
            rolname: TEXT = name,
            rolsuper: BOOLEAN = false,
            rolinherit: BOOLEAN = true,
            rolcreaterole: BOOLEAN = false,
            rolcreatedb: BOOLEAN = false,
            rolcanlogin: BOOLEAN = true,
            rolreplication: BOOLEAN = false,
            rolbypassrls: BOOLEAN = false,
            rolconnlimit: INT = -1,
            rolvaliduntil: TEXT = NO_TEXT,
        )
    }
}
