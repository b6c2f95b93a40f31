//! The SQL dialects. Each is one file that gives a value of `Rules`.
//!
//! No other code asks which dialect it has: it asks for the rule that it needs. `tests/layers.rs`
//! checks that.

mod datafusion;
mod duckdb;
mod postgres;
mod rules;

use std::fmt;
use std::str::FromStr;

pub use rules::*;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::sql::Syntax;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    DuckDb,
    Postgres,
    DataFusion,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::DuckDb, Self::Postgres, Self::DataFusion];

    pub fn rules(self) -> &'static Rules {
        match self {
            Self::DuckDb => &duckdb::RULES,
            Self::Postgres => &postgres::RULES,
            Self::DataFusion => &self::datafusion::RULES,
        }
    }

    pub fn syntax(self) -> &'static Syntax {
        &self.rules().syntax
    }
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Names match as the database itself matches them, so the settings of SQLMesh's own parser
        // say nothing here.
        let name = text.split(',').next().unwrap_or(text).trim().to_lowercase();
        if name.is_empty() {
            return Ok(Self::default());
        }
        for dialect in Self::ALL {
            let rules = dialect.rules();
            if rules.name == name || rules.aliases.contains(&name.as_str()) {
                return Ok(dialect);
            }
        }
        let [others @ .., last] = Self::ALL.map(|dialect| dialect.rules().name);
        let error = Error::invalid(format!("the dialect `{name}` is not supported"));
        Err(error.hint(format!("the dialects are {} and {last}", others.join(", "))))
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.rules().name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::{canonical, tokenize, written};

    #[test]
    fn written_sql_keeps_what_is_joined() {
        let sql = "a ** 2 , j ?| k , j ?& k , total_@y , @{a}_b c , @f ( EU )";
        assert_eq!(
            written(&tokenize(sql, Dialect::Postgres.syntax()).unwrap()),
            sql
        );
    }

    #[test]
    fn the_spelling_of_tokens_never_moves() {
        let sql = "= == <> != < > <= >= <=> + - * ** / // % || | & && ^ ^@ ~ ~* !~ !~* ~~ ~~* !~~ !~~* ! !! << >> \
            |/ ||/ -> ->> #> #>> #- # @> <@ @? @@ ? ?| ?& : :: := => . ( ) [ ] { } , 1_000 1.5e3 .5 1. 1L 0x1F x'ff' \
            b'01' N'a''b' U&'a' E'a\\n' $$a$$ $t$a$t$ $1 $a 'a''b' \"A\"\"b\" Ab @a @{a}_b c_@d @F(G)";
        let spelled = [
            Dialect::DuckDb.syntax(),
            Dialect::Postgres.syntax(),
            Dialect::DataFusion.syntax(),
        ]
        .map(|syntax| canonical(&tokenize(sql, syntax).unwrap()));
        let datafusion = "= == <> <> < > <= >= <=> + - * * * / // % || | & && ^ ^@ ~ ~* !~ !~* ~~ ~~* !~~ !~~* ! !! << >> \
            |/ ||/ -> ->> #> #>> #- # @> <@ @? @@ ? ? | ? & : :: := => . ( ) [ ] { } , 1_000 1.5e3 .5 1. 1L X'1F' X'ff' \
            B'01' N'a''b' u & 'a' 'a\n' 'a' 'a' $1 $a 'a''b' \"A\"\"b\" ab @ a @ { a } ⁀_b c_ ⁀@ d @ f ( G )";
        let duckdb = datafusion.replace("B'01'", "b '01'");
        let postgres = datafusion.replace("//", "/ /");
        assert_eq!(spelled, [&duckdb, &postgres, datafusion]);
    }
}
