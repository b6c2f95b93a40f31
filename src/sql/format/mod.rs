//! Lays out a model's or an audit's file. Only white space and the case of unquoted words change.
//!
//! It works on tokens, not on a syntax tree, so macros and statements that we cannot parse come
//! through whole.

mod clauses;
mod layout;
mod lexemes;
mod page;
mod tree;

use super::Syntax;
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct FormatStyle {
    /// The indentation of the lines under a clause's keyword.
    pub pad: usize,
    /// The indentation of the lines inside brackets.
    pub indent: usize,
    pub max_text_width: usize,
    pub leading_comma: bool,
    /// Lowers the names that are not quoted.
    pub normalize: bool,
    pub normalize_functions: Option<LetterCase>,
    pub append_newline: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum LetterCase {
    Upper,
    Lower,
}

impl std::str::FromStr for LetterCase {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "upper" | "true" => Ok(Self::Upper),
            "lower" => Ok(Self::Lower),
            _ => Err(Error::invalid(format!(
                "expected upper or lower, found `{text}`"
            ))),
        }
    }
}

pub fn format(text: &str, syntax: &'static Syntax, style: &FormatStyle) -> Result<String> {
    let lexemes = lexemes::read(text, syntax)?;
    let meaning = lexemes::meaning(&lexemes);
    let mut laid_out = layout::file(lexemes, style)?;
    if !laid_out.is_empty() && (style.append_newline || text.ends_with('\n')) {
        laid_out.push('\n');
    }
    match lexemes::read(&laid_out, syntax) {
        Ok(lexemes) if lexemes::meaning(&lexemes) == meaning => Ok(laid_out),
        _ => Err(Error::invalid(
            "this file is left as it is, since laying it out would change its tokens",
        )
        .hint("add `formatting false` to its header")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STYLE: FormatStyle = FormatStyle {
        pad: 2,
        indent: 2,
        max_text_width: 60,
        leading_comma: false,
        normalize: false,
        normalize_functions: None,
        append_newline: false,
    };

    fn laid_out(sql: &str, style: FormatStyle) -> String {
        let once = format(sql, &crate::sql::OWN_SYNTAX, &style).unwrap();
        assert_eq!(
            format(&once, &crate::sql::OWN_SYNTAX, &style).unwrap(),
            once,
            "a second pass changed it"
        );
        once
    }

    #[test]
    fn clauses_get_their_own_lines_and_long_expressions_break() {
        let sql = "model(name a.b,kind incremental_by_time_range(time_column d),\
            end '2027-01-01');with t as(select*from x)select -a*2 as b,count(*),\
            case when first_long_name>1 then 'some long text' else 'other long text' end as c \
            from t left join u on t.k=u.k where d between 1 and 2 and e is distinct from f group by 1 limit 3";
        let expected = "MODEL (
  name a.b,
  kind incremental_by_time_range (
    time_column d
  ),
  end '2027-01-01'
);

WITH t AS (
  SELECT
    *
  FROM x
)
SELECT
  -a * 2 AS b,
  count(*),
  CASE
    WHEN first_long_name > 1 THEN 'some long text'
    ELSE 'other long text'
  END AS c
FROM t
LEFT JOIN u
  ON t.k = u.k
WHERE
  d BETWEEN 1 AND 2 AND e IS DISTINCT FROM f
GROUP BY
  1
LIMIT 3";
        assert_eq!(laid_out(sql, STYLE), expected);
    }

    #[test]
    fn a_comment_stays_with_its_column_wherever_the_commas_go() {
        let sql = "select a, -- of a\n-- of b\nb /* too */, c -- of c\n;";
        let trailing = laid_out(sql, STYLE);
        let leading = laid_out(
            sql,
            FormatStyle {
                leading_comma: true,
                ..STYLE
            },
        );
        assert_eq!(
            trailing,
            "SELECT\n  a, -- of a\n  -- of b\n  b, /* too */\n  c; -- of c"
        );
        assert_eq!(
            leading,
            "SELECT\n  a -- of a\n  -- of b\n  , b /* too */\n  , c; -- of c"
        );
        assert_eq!(laid_out(&leading, STYLE), trailing);
    }

    #[test]
    fn an_operator_stays_in_one_piece() {
        assert!(
            laid_out("select 2**3, a<->b, j?|k", STYLE).contains("2 ** 3,\n  a <-> b,\n  j ?| k")
        );
    }

    #[test]
    fn macros_and_jinja_are_kept_to_the_letter() {
        let jinja = "JINJA_STATEMENT_BEGIN;\n{% if x %} it's   odd {% endif %}\nJINJA_END;";
        let sql =
            format!("{jinja}select a_@{{X}}_b,total_@c,@EACH([left,B],x->@'in_@x'),- -1 from @s.t");
        let expected = "SELECT\n  a_@{X}_b,\n  total_@c,\n  @EACH([left, B], x -> @'in_@x'),\n  \
            - -1\nFROM @s.t";
        assert_eq!(
            laid_out(
                &sql,
                FormatStyle {
                    normalize: true,
                    ..STYLE
                }
            ),
            format!("{jinja}\n\n{expected}")
        );
    }

    #[test]
    fn every_recorded_statement_keeps_its_tokens_and_settles_at_once() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql/duckdb");
        let mut count = 0;
        for entry in std::fs::read_dir(folder).unwrap() {
            for line in std::fs::read_to_string(entry.unwrap().path())
                .unwrap()
                .lines()
            {
                if line.starts_with("SELECT")
                    && line.matches('(').count() == line.matches(')').count()
                {
                    laid_out(
                        line,
                        FormatStyle {
                            max_text_width: 30,
                            leading_comma: count % 2 == 0,
                            ..STYLE
                        },
                    );
                    count += 1;
                }
            }
        }
        assert!(count > 500, "{count}");
    }
}
