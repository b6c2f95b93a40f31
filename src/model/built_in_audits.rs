//! The audits that every project has. Each is a query over `audited`: the model's rows that meet
//! `condition`.

use std::collections::BTreeMap;

use sqlparser::ast::Query;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Bindings;
use super::generated::{UserSql, user_sql};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::sql::macros::{self, Value};
use crate::sql::{
    OWN_SYNTAX, Tokens, bracketed, fold_case, has_words, is_any, parse_expression, split,
    starts_query, tokenize, written,
};

#[derive(Clone, Copy)]
pub struct BuiltIn {
    name: &'static str,
    /// `name`, or `name=default`. Of those that default to NULL and share a `|`, one must be given.
    parameters: &'static str,
    sql: &'static str,
}

const fn audit(name: &'static str, parameters: &'static str, sql: &'static str) -> BuiltIn {
    BuiltIn {
        name,
        parameters,
        sql,
    }
}

const RANGE: &str = "column min_v=NULL|max_v=NULL inclusive=TRUE";
/// What the queries below share.
const DEFINITIONS: &str = "
    @DEF(beyond, x -> @IF(@inclusive, (x < (@min_v) OR x > (@max_v)), \
      (x <= (@min_v) OR x >= (@max_v))));
    @DEF(outside, x -> (@beyond(x) OR is_not_a_number(x)));
    @DEF(some_of, tests -> (@REDUCE(@EACH(tests, test -> (test)), (a, b) -> a OR b)));
    @DEF(first_given, (a, b) -> @IF((a) IS NULL, b, a));";

const ALL: [BuiltIn; 29] = [
    audit(
        "forall",
        "criteria",
        "SELECT * FROM audited WHERE @some_of([@EACH(@criteria, c -> NOT (c))])",
    ),
    audit(
        "number_of_rows",
        "threshold",
        "SELECT COUNT(*) AS \"rows\" FROM audited HAVING COUNT(*) <= (@threshold)",
    ),
    audit(
        "not_null",
        "columns",
        "SELECT * FROM audited WHERE @some_of([@EACH(@columns, c -> (c) IS NULL)])",
    ),
    audit(
        "at_least_one",
        "column",
        "SELECT COUNT(*) AS \"rows\" FROM audited HAVING COUNT(*) > 0 AND COUNT(@column) = 0",
    ),
    audit(
        "not_null_proportion",
        "column threshold",
        "SELECT COUNT(*) AS \"rows\", COUNT(*) - COUNT(@column) AS \"nulls\" FROM audited
         HAVING COUNT(*) - COUNT(@column) > COUNT(*) * (@threshold)",
    ),
    audit(
        "not_constant",
        "column",
        "SELECT COUNT(DISTINCT @column) AS distinct_values FROM audited \
         HAVING COUNT(DISTINCT @column) < 2",
    ),
    audit(
        "unique_values",
        "columns",
        "@REDUCE(@EACH(@columns, c ->
           (SELECT @'@c' AS \"column\", CAST(c AS VARCHAR) AS \"value\", COUNT(*) AS \"rows\"
            FROM audited GROUP BY c HAVING COUNT(*) > 1)
         ), (a, b) -> a UNION ALL b)",
    ),
    audit(
        "unique_combination_of_columns",
        "columns",
        "SELECT @EACH(@columns, c -> c), COUNT(*) AS \"rows\" FROM audited \
         GROUP BY @EACH(@columns, c -> c) HAVING COUNT(*) > 1",
    ),
    audit(
        "accepted_values",
        "column is_in",
        "SELECT * FROM audited
         WHERE (@column) IS NOT NULL AND ((@column) IN (@EACH(@is_in, v -> v))) IS NOT TRUE",
    ),
    audit(
        "not_accepted_values",
        "column is_in",
        "SELECT * FROM audited WHERE (@column) IN (@EACH(@is_in, v -> v))",
    ),
    audit(
        "sequential_values",
        "column interval=1",
        "SELECT * FROM (SELECT LAG(@column) OVER (ORDER BY @column) AS previous, \
           @column AS \"value\" FROM audited) AS steps
         WHERE \"value\" <> previous + (@interval)",
    ),
    audit(
        "accepted_range",
        RANGE,
        "SELECT * FROM audited WHERE @outside((@column))",
    ),
    audit(
        "mutually_exclusive_ranges",
        "lower_bound_column upper_bound_column partition_clause=''",
        "SELECT * FROM (
           SELECT @lower_bound_column AS lower_bound, @upper_bound_column AS upper_bound, \
             LEAD(@lower_bound_column)
             OVER (@SQL(@partition_clause) ORDER BY @lower_bound_column, @upper_bound_column) \
               AS next_lower_bound
           FROM audited) AS ranges
         WHERE (lower_bound <= upper_bound) IS NOT TRUE OR upper_bound > next_lower_bound",
    ),
    audit(
        "not_empty_string",
        "column",
        "SELECT * FROM audited WHERE (@column) = ''",
    ),
    audit(
        "string_length_equal",
        "column v",
        "SELECT * FROM audited WHERE LENGTH(@column) <> (@v)",
    ),
    audit(
        "string_length_between",
        RANGE,
        "SELECT * FROM audited WHERE @outside(LENGTH(@column))",
    ),
    audit(
        "valid_uuid",
        "column",
        "SELECT * FROM audited WHERE NOT MATCHES(LOWER(CAST(@column AS VARCHAR)),
           '^[0-9a-f]{8}-[0-9a-f]{4}-[1-5][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$')",
    ),
    audit(
        "valid_email",
        "column",
        "SELECT * FROM audited WHERE NOT MATCHES(@column, \
         '^[a-zA-Z0-9_.+-]+@[a-zA-Z0-9-]+\\.[a-zA-Z0-9.-]+$')",
    ),
    audit(
        "valid_url",
        "column",
        "SELECT * FROM audited WHERE NOT MATCHES(@column, '^(https?|ftp)://[^\\s/$.?#].[^\\s]*$')",
    ),
    audit(
        "valid_http_method",
        "column",
        "SELECT * FROM audited
         WHERE (@column) NOT IN \
           ('CONNECT', 'DELETE', 'GET', 'HEAD', 'OPTIONS', 'PATCH', 'POST', 'PUT', 'TRACE')",
    ),
    audit(
        "match_regex_pattern_list",
        "column patterns",
        "SELECT * FROM audited WHERE NOT @some_of([@EACH(@patterns, p -> MATCHES(@column, p))])",
    ),
    audit(
        "not_match_regex_pattern_list",
        "column patterns",
        "SELECT * FROM audited WHERE @some_of([@EACH(@patterns, p -> MATCHES(@column, p))])",
    ),
    audit(
        "match_like_pattern_list",
        "column patterns",
        "SELECT * FROM audited WHERE NOT @some_of([@EACH(@patterns, p -> (@column) LIKE p)])",
    ),
    audit(
        "not_match_like_pattern_list",
        "column patterns",
        "SELECT * FROM audited WHERE @some_of([@EACH(@patterns, p -> (@column) LIKE p)])",
    ),
    audit(
        "mean_in_range",
        RANGE,
        "SELECT AVG(@column) AS mean FROM audited HAVING @outside(AVG(@column))",
    ),
    audit(
        "stddev_in_range",
        RANGE,
        "SELECT STDDEV(@column) AS deviation FROM audited HAVING @outside(STDDEV(@column))",
    ),
    audit(
        "z_score",
        "column threshold",
        "SELECT * FROM (
           SELECT x AS \"value\", (x - AVG(x) OVER ()) / NULLIF(STDDEV(x) OVER (), 0) AS z_score
           FROM (SELECT CAST(@column AS DOUBLE PRECISION) AS x FROM audited) AS numbers) AS scores
         WHERE ABS(z_score) > (@threshold)",
    ),
    // A value that only one of the columns has makes the divergence infinite.
    audit(
        "kl_divergence",
        "column=NULL|source_column=NULL target_column threshold",
        "SELECT SUM((p - q) * LN(NULLIF(p, 0) / NULLIF(q, 0))) AS divergence, \
           COUNT(*) - COUNT(NULLIF(p * q, 0)) AS unshared_values
         FROM (
           SELECT SUM(in_first) / NULLIF(SUM(SUM(in_first)) OVER (), 0) AS p, \
             SUM(1 - in_first) / NULLIF(SUM(SUM(1 - in_first)) OVER (), 0) AS q
           FROM (SELECT @first_given(@column, @source_column) AS observed, \
             CAST(1 AS DOUBLE PRECISION) AS in_first FROM audited
                 UNION ALL SELECT @target_column, CAST(0 AS DOUBLE PRECISION) FROM audited) \
                   AS both_columns
           WHERE observed IS NOT NULL GROUP BY observed) AS shares
         HAVING SUM((p - q) * LN(NULLIF(p, 0) / NULLIF(q, 0))) > (@threshold) \
           OR COUNT(*) > COUNT(NULLIF(p * q, 0))",
    ),
    // With `column_a` and `column_b` it asks by default that the columns depend on each other, as
    // SQLMesh does.
    audit(
        "chi_square",
        "column=NULL|column_a=NULL target_column=NULL|column_b=NULL critical_value dependent=NULL",
        "SELECT * FROM (
           SELECT SUM(n) * (SUM(n * n / (n_a * n_b)) - 1) AS chi_square
           FROM (SELECT n, SUM(n) OVER (PARTITION BY one_value) AS n_a, \
             SUM(n) OVER (PARTITION BY other_value) AS n_b
                 FROM (SELECT one_value, other_value, CAST(COUNT(*) AS DOUBLE PRECISION) AS n
                       FROM (SELECT @first_given(@column, @column_a) AS one_value,
                                    @first_given(@target_column, @column_b) AS other_value
                             FROM audited) AS pairs
                       WHERE one_value IS NOT NULL AND other_value IS NOT NULL
                       GROUP BY one_value, other_value) AS cells) AS margins) AS statistic
         WHERE (chi_square > (@critical_value)) \
           <> @IF(COALESCE(@dependent, (@column_a) IS NOT NULL), TRUE, FALSE)",
    ),
];

impl BuiltIn {
    pub fn named(name: &str) -> Option<Self> {
        ALL.into_iter().find(|audit| audit.name == name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        ALL.into_iter().map(|audit| audit.name)
    }

    pub fn defaults(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.parameters
            .split([' ', '|'])
            .filter_map(|parameter| parameter.split_once('='))
            .chain([("condition", "TRUE")])
    }

    pub fn check(self, arguments: &BTreeMap<String, String>) -> Result<()> {
        let names = |text: &'static str| {
            text.split([' ', '|'])
                .filter_map(|parameter| parameter.split('=').next())
        };
        let known: Vec<&str> = names(self.parameters)
            .chain(["condition", "blocking"])
            .collect();
        let is_given = |name| {
            arguments
                .get(name)
                .is_some_and(|sql| !["( )", "[ ]"].contains(&sql.as_str()))
        };
        let is_needed = |group: &&'static str| group.contains('|') || !group.contains('=');
        let lacking = self
            .parameters
            .split(' ')
            .filter(is_needed)
            .find(|group| !names(group).any(is_given));
        let fault = match (
            arguments
                .keys()
                .find(|name| !known.contains(&name.as_str())),
            lacking,
        ) {
            (Some(unknown), _) => format!("{} has no argument `{unknown}`", self.name),
            (None, Some(group)) => format!(
                "{} needs `{}`",
                self.name,
                names(group).collect::<Vec<_>>().join("` or `")
            ),
            (None, None) => return Ok(()),
        };
        Err(Error::invalid(fault).hint(format!(
            "its arguments are {}; write each as name := value",
            known.join(", ")
        )))
    }

    /// `arguments` are expanded, and `bindings` has the defaults.
    pub fn query(
        self,
        arguments: &[(&str, Tokens)],
        mut bindings: Bindings,
        dialect: Dialect,
    ) -> Result<Query> {
        for (name, tokens) in arguments {
            if let Some(value) = as_placeholders(name, tokens, dialect) {
                bindings = bindings.with(name, value);
            }
        }
        let matches = format!("{}(", dialect.rules().generated.regex_test);
        let audited = "FROM (SELECT * FROM @this_model WHERE @condition) AS audited";
        let template = self
            .sql
            .replace("MATCHES(", &matches)
            .replace("FROM audited", audited);
        let definitions = tokenize(DEFINITIONS, &OWN_SYNTAX)?;
        let mut tokens = macros::expand(
            &definitions,
            &tokenize(&template, &OWN_SYNTAX)?,
            &bindings,
            &OWN_SYNTAX,
        )?;
        fold_case(&mut tokens);
        UserSql {
            dialect,
            tokenize: &|sql| tokenize(sql, dialect.syntax()),
        }
        .parse_tokens(tokens)
    }
}

/// The argument with a placeholder for each of the user's expressions. `None` where the template
/// has to see the value.
fn as_placeholders(parameter: &str, tokens: &[TokenWithSpan], dialect: Dialect) -> Option<Value> {
    let list = |items: &[TokenWithSpan]| {
        let items: Vec<String> = split(items, &Token::Comma)
            .into_iter()
            .map(|item| placeholder(item, dialect))
            .collect();
        items.join(", ")
    };
    match (parameter, tokens) {
        ("inclusive" | "dependent", _) => None,
        ("partition_clause", [only]) if let Token::SingleQuotedString(clause) = &only.token => {
            let clause = tokenize(clause, dialect.syntax()).ok()?;
            has_words(&clause, "partition by")
                .then(|| Value::Text(format!("PARTITION BY {}", list(&clause[2..]))))
        }
        ("columns" | "criteria" | "is_in" | "patterns", _)
            if let Some(items) = bracketed(tokens).filter(|inside| !starts_query(inside)) =>
        {
            Some(Value::Sql(format!("[{}]", list(items))))
        }
        _ => Some(Value::Sql(placeholder(tokens, dialect))),
    }
}

/// NULL stays as it is, since the templates test for it. So does what is more than an expression,
/// such as a pattern with its `ESCAPE`.
fn placeholder(tokens: &[TokenWithSpan], dialect: Dialect) -> String {
    let is_null = matches!(tokens, [only] if is_any(only, &["null"]));
    if is_null || parse_expression(tokens.to_vec(), dialect.syntax()).is_err() {
        return written(tokens);
    }
    user_sql(&written(tokens))
}
