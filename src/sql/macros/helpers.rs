//! The macros that write common SQL.

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::arguments::{Argument, MacroCall};
use super::constant::Constant;
use super::expander::{Expander, name_token, text_of};
use super::{MacroTable, constant};
use crate::error::{Error, Result};
use crate::sql::{Tokens, span_of, split};

pub const NAMES: [&str; 11] = [
    "star",
    "union",
    "pivot",
    "deduplicate",
    "date_spine",
    "generate_surrogate_key",
    "haversine_distance",
    "safe_add",
    "safe_sub",
    "safe_div",
    "resolve_template",
];
/// Keys must come out as they do in the tables that SQLMesh built.
const NULL_IN_KEY: &str = "_sqlmesh_surrogate_key_null_";
const DATE_PARTS: [(&str, &str); 5] = [
    ("day", "1 day"),
    ("week", "7 days"),
    ("month", "1 month"),
    ("quarter", "3 months"),
    ("year", "1 year"),
];

impl Expander<'_> {
    pub fn helper(&mut self, call: &MacroCall) -> Result<Vec<Tokens>> {
        Ok(vec![match call.name.as_str() {
            "star" => return self.star(call),
            "pivot" => return self.pivot(call),
            "union" => self.union(call)?,
            "deduplicate" => self.deduplicate(call)?,
            "date_spine" => self.date_spine(call)?,
            "generate_surrogate_key" => self.surrogate_key(call)?,
            "haversine_distance" => self.distance(call)?,
            "safe_add" => self.sum_of_known(call, " + ")?,
            "safe_sub" => self.sum_of_known(call, " - ")?,
            "safe_div" => {
                let operands = self.required(call, ["numerator", "denominator"], &[])?;
                let numerator = self.syntax.fractional_numerator;
                self.fill(&format!("{numerator} / NULLIF(?, 0)"), &operands)?
            }
            _ => {
                return Err(Error::invalid(
                    "@RESOLVE_TEMPLATE names a table in a warehouse, and there is none here",
                )
                .hint("`vulcan table_name` prints the directory of a model's files"));
            }
        }])
    }

    fn required<const N: usize>(
        &mut self,
        call: &MacroCall,
        names: [&'static str; N],
        optional: &[&'static str],
    ) -> Result<Vec<Tokens>> {
        let args = call.named(&[&names, optional].concat(), N)?.by_name;
        names.iter().map(|name| self.expand(args[name])).collect()
    }

    fn table(&self, relation: &[TokenWithSpan]) -> MacroTable {
        let parts: Vec<String> = split(relation, &Token::Period)
            .into_iter()
            .map(text_of)
            .collect();
        self.variables.table(&parts)
    }

    fn star(&mut self, call: &MacroCall) -> Result<Vec<Tokens>> {
        let args = call
            .named(
                &[
                    "relation",
                    "alias",
                    "exclude",
                    "prefix",
                    "suffix",
                    "quote_identifiers",
                ],
                1,
            )?
            .by_name;
        let relation = self.expand(args["relation"])?;
        let alias = args.get("alias").map_or(
            Ok(relation.last().into_iter().cloned().collect()),
            |alias| self.expand(alias),
        )?;
        let excluded = self.list(args.get("exclude").copied().as_slice())?;
        let prefix = self.text_or(args.get("prefix"), "")?;
        let suffix = self.text_or(args.get("suffix"), "")?;
        let quoted = self.flag_or(args.get("quote_identifiers"), true)?;
        let columns = match self.table(&relation) {
            MacroTable::Columns(columns) => columns,
            MacroTable::Unknown if !prefix.is_empty() || !suffix.is_empty() => {
                return Err(no_model(&relation));
            }
            MacroTable::Unknown if !excluded.is_empty() => {
                return Ok(vec![
                    self.fill("?.* EXCLUDE (?)", &[alias, with_commas(&excluded)])?,
                ]);
            }
            MacroTable::Unknown | MacroTable::NotYetKnown => {
                return Ok(vec![self.fill("?.*", &[alias])?]);
            }
        };
        let is_kept = |name: &String| {
            !excluded
                .iter()
                .any(|other| text_of(other).eq_ignore_ascii_case(name))
        };
        let select = |name: String| {
            self.fill(
                "?.? AS ?",
                &[
                    alias.clone(),
                    named(&name, true),
                    named(&format!("{prefix}{name}{suffix}"), quoted),
                ],
            )
        };
        columns
            .into_iter()
            .map(|(name, _)| name)
            .filter(is_kept)
            .map(select)
            .collect()
    }

    /// The columns that all tables have with one type.
    fn union(&mut self, call: &MacroCall) -> Result<Tokens> {
        let mut tables = self.all_results(&call.arguments)?;
        let mut leading = |is_it: fn(&Constant) -> bool| {
            let value = constant::evaluate(tables.first()?.clone(), self.syntax)
                .ok()
                .filter(is_it)?;
            tables.remove(0);
            Some(value)
        };
        let is_on = leading(|value| matches!(value, Constant::Boolean(_)))
            .is_none_or(|value| value.is_true());
        let operator = match leading(|value| matches!(value, Constant::Text(_)))
            .map(|kind| kind.sql().to_lowercase())
        {
            Some(kind) if kind == "'distinct'" => " UNION ",
            Some(kind) if kind != "'all'" => "",
            _ => " UNION ALL ",
        };
        if tables.is_empty() || operator.is_empty() {
            return Err(call.misused("'all' or 'distinct', table, table, ..."));
        }
        let mut shared: Option<Vec<(String, String)>> = None;
        for table in &tables {
            match self.table(table) {
                MacroTable::Columns(columns) => shared
                    .get_or_insert(columns.clone())
                    .retain(|column| columns.contains(column)),
                MacroTable::Unknown => return Err(no_model(table)),
                MacroTable::NotYetKnown => {}
            }
        }
        // Until the columns are known every table is named, so that each becomes a parent and gets
        // typed first.
        if !is_on && shared.is_some() {
            tables.truncate(1);
        }
        let list = match shared.as_deref() {
            None => self.tokens("*")?,
            Some([]) => {
                return Err(Error::invalid(
                    "the tables have no column of one name and type in common",
                ));
            }
            Some(shared) => with_commas(
                &shared
                    .iter()
                    .map(|(name, _)| named(name, true))
                    .collect::<Vec<_>>(),
            ),
        };
        let sql = vec!["SELECT ? FROM ?"; tables.len()].join(operator);
        self.fill(
            &sql,
            &tables
                .into_iter()
                .flat_map(|table| [list.clone(), table])
                .collect::<Vec<_>>(),
        )
    }

    fn pivot(&mut self, call: &MacroCall) -> Result<Vec<Tokens>> {
        let parameters = [
            "column",
            "values",
            "alias",
            "agg",
            "cmp",
            "prefix",
            "suffix",
            "then_value",
            "else_value",
            "quote",
            "distinct",
        ];
        let args = call.named(&parameters, 2)?.by_name;
        let mut sql_or = |name, default| match args.get(name) {
            Some(argument) => self.expand(argument),
            None => self.tokens(default),
        };
        let column = sql_or("column", "")?;
        let then = sql_or("then_value", "1")?;
        let otherwise = sql_or("else_value", "0")?;
        let mut text_or = |name, default| self.text_or(args.get(name), default);
        let aggregate = text_or("agg", "SUM")?;
        let comparison = text_or("cmp", "=")?;
        let prefix = text_or("prefix", "")?;
        let suffix = text_or("suffix", "")?;
        let mut flag_or = |name, default| self.flag_or(args.get(name), default);
        let aliased = flag_or("alias", true)?;
        let quoted = flag_or("quote", true)?;
        let distinct = flag_or("distinct", false)?;
        let sql = format!(
            "?({} CASE WHEN ? ? ? THEN ? ELSE ? END){}",
            if distinct { "DISTINCT" } else { "" },
            if aliased { " AS ?" } else { "" }
        );
        let values = self.list(&[args["values"]])?;
        let pivoted = |value: Tokens| {
            let alias =
                aliased.then(|| named(&format!("{prefix}{}{suffix}", text_of(&value)), quoted));
            let head = [
                self.tokens(&aggregate)?,
                column.clone(),
                self.tokens(&comparison)?,
                value,
            ];
            self.fill(
                &sql,
                &[
                    &head[..],
                    &[then.clone(), otherwise.clone()],
                    alias.as_slice(),
                ]
                .concat(),
            )
        };
        values.into_iter().map(pivoted).collect()
    }

    fn deduplicate(&mut self, call: &MacroCall) -> Result<Tokens> {
        let args = call
            .named(&["relation", "partition_by", "order_by"], 2)?
            .by_name;
        let relation = self.expand(args["relation"])?;
        let keys = self.list(&[args["partition_by"]])?;
        let order = self.list(args.get("order_by").copied().as_slice())?;
        let order = order
            .iter()
            .map(|term| self.tokens(&text_of(term)))
            .collect::<Result<Vec<_>>>()?;
        let sql = format!(
            "SELECT * FROM ? QUALIFY ROW_NUMBER() OVER (PARTITION BY ? {} ?) = 1",
            if order.is_empty() { "" } else { "ORDER BY" }
        );
        self.fill(&sql, &[relation, with_commas(&keys), with_commas(&order)])
    }

    fn date_spine(&mut self, call: &MacroCall) -> Result<Tokens> {
        let args = self.required(call, ["datepart", "start_date", "end_date"], &[])?;
        let part = text_of(&args[0]).to_lowercase();
        let (part, step) = DATE_PARTS
            .into_iter()
            .find(|(name, _)| *name == part)
            .ok_or_else(|| {
                Error::invalid(format!("`{part}` is not a step of a date spine"))
                    .at(span_of(&args[0]))
                    .hint("the steps are day, week, month, quarter and year")
            })?;
        let series = self.syntax.date_spine.replace("{step}", step);
        self.fill(
            &format!("SELECT CAST(moment AS DATE) AS date_{part} FROM {series}"),
            &args[1..],
        )
    }

    fn surrogate_key(&mut self, call: &MacroCall) -> Result<Tokens> {
        let (fields, function) = call.apart_from("hash_function");
        let fields = self.operands(call, &fields)?;
        let function = self.text_or(function.as_ref(), "md5")?;
        let joined = vec![format!("COALESCE(CAST(? AS TEXT), '{NULL_IN_KEY}')"); fields.len()]
            .join(" || '|' || ");
        self.fill(
            &format!("?({joined})"),
            &[vec![named(&function, false)], fields].concat(),
        )
    }

    fn distance(&mut self, call: &MacroCall) -> Result<Tokens> {
        const POINTS: [&str; 4] = ["lat1", "lon1", "lat2", "lon2"];
        let points = self.required(call, POINTS, &["unit"])?;
        let unit = call
            .named(&[&POINTS[..], &["unit"]].concat(), 0)?
            .by_name
            .remove("unit");
        let per_mile = match self.text_or(unit.as_ref(), "mi")?.to_lowercase().as_str() {
            "mi" => "1.0",
            "km" => "1.60934",
            other => {
                return Err(Error::invalid(format!(
                    "the unit is 'mi' or 'km', not `{other}`"
                )));
            }
        };
        let haversine = "POWER(SIN(RADIANS(((?) - (?)) / 2)), 2)";
        // 7922 miles is the Earth's diameter.
        let sql = format!(
            "7922 * ASIN(SQRT({haversine} + COS(RADIANS(?)) * COS(RADIANS(?)) * {haversine})) * \
             {per_mile}"
        );
        self.fill(&sql, &[2, 0, 0, 2, 3, 1].map(|index| points[index].clone()))
    }

    /// NULL counts as 0, unless every operand is NULL.
    fn sum_of_known(&mut self, call: &MacroCall, sign: &str) -> Result<Tokens> {
        let operands = self.operands(call, &call.arguments)?;
        let each = |sql: &str, between: &str| vec![sql; operands.len()].join(between);
        let sql = format!(
            "CASE WHEN {} THEN NULL ELSE {} END",
            each("(?) IS NULL", " AND "),
            each("COALESCE(?, 0)", sign)
        );
        self.fill(&sql, &[&operands[..], &operands].concat())
    }

    fn operands(&mut self, call: &MacroCall, arguments: &[Argument]) -> Result<Vec<Tokens>> {
        let operands = self.all_results(arguments)?;
        if operands.is_empty() {
            return Err(call.misused("a, b, ..."));
        }
        Ok(operands)
    }
}

fn named(name: &str, quoted: bool) -> Tokens {
    vec![if quoted {
        TokenWithSpan::wrap(Token::make_word(name, Some('"')))
    } else {
        name_token(name, Span::empty())
    }]
}

fn with_commas(items: &[Tokens]) -> Tokens {
    items.join(&TokenWithSpan::wrap(Token::Comma))
}

fn no_model(relation: &[TokenWithSpan]) -> Error {
    Error::not_found(format!(
        "the columns of `{}` are not known: it is no model that the query reads",
        text_of(relation)
    ))
    .at(span_of(relation))
}
