//! A query in SQL, with `MEASURE()`. Each SELECT from semantic models is rewritten, and all around it stays.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, Expr, GroupByExpr, Ident, JoinConstraint, JoinOperator, ObjectName, OrderBy, Select, SelectItem, SetExpr,
    TableFactor, TableWithJoins, Value, VisitMut, VisitorMut,
};

use super::expression::{
    Sql, as_call, as_reference, as_segment, conjuncts, later_in_duckdb, name_parts, raw, reference, rewrite, spelled,
};
use super::grouping::{Grouping, key_name};
use super::layer::{MEASURE, Member, Role};
use super::measures::Within;
use super::{Compiled, Layer, MeasureType};
use crate::error::{Code, Error, Result};
use crate::sql;
use crate::sql::{Tokens, fold_case, output_name, parse_query, visit_tables};

/// Stands before the name of a table that is a semantic model, and no CTE.
const MARK: &str = "#semantic";
/// Stands before a reference to a measure.
const AS_MEASURE: &str = "#measure";

/// The semantic models in one FROM, each with the name that it has there.
struct Scope<'l, 'a> {
    layer: &'l Layer<'a>,
    models: Vec<(String, &'a str)>,
}

impl Layer<'_> {
    pub fn compile_sql(&self, mut tokens: Tokens) -> Result<Compiled> {
        fold_case(&mut tokens);
        let dialect = self.dialect;
        let mut faults = Vec::new();
        let mut query = parse_query(tokens, dialect.syntax())?;
        visit_tables(&mut query, dialect.syntax(), &mut |table| {
            let TableFactor::Table { name, args: None, alias, .. } = table else { return };
            if alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()) {
                faults.push(Error::invalid("the members of a semantic model cannot be renamed in FROM"));
            }
            let written = sql::name_parts(name, dialect.syntax()).join(".");
            match self.model(written.strip_prefix("public.").unwrap_or(&written)) {
                Ok((model, _)) => *name = ObjectName::from(vec![Ident::new(MARK), Ident::new(model)]),
                Err(_) if written.trim_start_matches("public.").contains('.') => faults.push(
                    Error::new(Code::UnknownTable, format!("there is no semantic model `{written}`"))
                        .hint("semantic models have no schema, and a query on them can read no other table")
                        .about_member(&written),
                ),
                Err(error) => faults.push(error.about_member(&written)),
            }
        });
        Error::all(faults.into_iter().chain(query.visit(&mut Selects(self)).break_value()))?;
        Ok(Compiled { sql: spelled(query), parameters: Default::default(), is_relative: false })
    }

    fn rewrite_body(&self, body: &mut SetExpr, order: &mut Option<OrderBy>) -> Result<()> {
        match body {
            SetExpr::Select(select) => {
                Scope::of(self, &select.from)?.map_or(Ok(()), |scope| scope.rewrite(select, order))
            }
            SetExpr::SetOperation { left, right, .. } => {
                [left, right].into_iter().try_for_each(|side| self.rewrite_body(side, &mut None))
            }
            _ => Ok(()),
        }
    }
}

struct Selects<'l, 'a>(&'l Layer<'a>);

impl VisitorMut for Selects<'_, '_> {
    type Break = Error;

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        self.0
            .rewrite_body(&mut query.body, &mut query.order_by)
            .err()
            .map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }
}

impl<'l, 'a> Scope<'l, 'a> {
    fn of(layer: &'l Layer<'a>, from: &[TableWithJoins]) -> Result<Option<Self>> {
        let joins = || from.iter().flat_map(|table| &table.joins);
        let semantic = |table: &TableFactor| {
            let TableFactor::Table { name, alias, .. } = table else { return None };
            let (model, _) = layer.model(name.to_string().strip_prefix(MARK)?.trim_start_matches('.')).ok()?;
            Some((alias.as_ref().map_or(model, |alias| &alias.name.value).to_lowercase(), model))
        };
        let tables = from.iter().map(|table| &table.relation).chain(joins().map(|join| &join.relation));
        let tables: Vec<_> = tables.map(semantic).collect();
        if tables.iter().all(Option::is_none) {
            return Ok(None);
        }
        let is_bare = |join: &ast::Join| {
            matches!(
                join.join_operator,
                JoinOperator::CrossJoin(JoinConstraint::None) | JoinOperator::Join(JoinConstraint::None)
            )
        };
        let models =
            tables.into_iter().collect::<Option<Vec<_>>>().filter(|_| joins().all(is_bare)).ok_or_else(|| {
                Error::invalid("semantic models are joined only with each other, and as their definitions say")
                    .hint("write CROSS JOIN with no condition; to join anything else, put this SELECT into a CTE")
            })?;
        if models
            .iter()
            .enumerate()
            .any(|(position, (_, model))| models[..position].iter().any(|(_, other)| other == model))
        {
            return Err(Error::invalid("a semantic model can stand only once in a FROM"));
        }
        Ok(Some(Self { layer, models }))
    }

    fn names(&self) -> Vec<&'a str> {
        self.models.iter().map(|(_, model)| *model).collect()
    }

    fn member(&self, parts: &[Ident], roles: &[&str]) -> Result<Member<'a>> {
        let mut parts: Vec<&str> = parts.iter().map(|part| part.value.as_str()).collect();
        if let ["public", _, _] = parts[..] {
            parts.remove(0);
        }
        if let [table, _] = &mut parts[..] {
            *table = self
                .models
                .iter()
                .find(|(alias, _)| alias.eq_ignore_ascii_case(table))
                .map_or(table, |(_, model)| model);
        }
        self.layer.member(&parts.join("."), roles, &self.names())
    }

    /// Makes references of the names. `aliases` are those of the select list, which win if `aliases_first`.
    fn resolve(&self, node: &mut impl VisitMut, aliases: &[(String, Expr)], aliases_first: bool) -> Result<()> {
        rewrite(node, |expr| {
            if let Some(measure) = self.called_measure(expr)? {
                let parts = [AS_MEASURE, measure.model, measure.name].map(Ident::new);
                return Ok(Some(Expr::CompoundIdentifier(parts.into())));
            }
            let Some(parts) = name_parts(expr) else { return Ok(None) };
            let alias = aliases.iter().find(|(name, _)| matches!(parts, [only] if only.value == *name));
            match (self.member(parts, &["dimension", "segment"]), alias) {
                (found, Some((_, meant))) if aliases_first || found.is_err() => Ok(Some(meant.clone())),
                (Ok(Member { model, role: Role::Segment(segment), .. }), _) => {
                    let test = self.layer.read(model, &segment.expression)?;
                    Ok(Some(Expr::Nested(self.segment(test).into())))
                }
                (Ok(member), _) => Ok(Some(reference(member.model, member.name))),
                (Err(error), _) if self.member(parts, MEASURE).is_ok() => {
                    Err(error.hint(format!("write MEASURE({expr})")))
                }
                (Err(error), _) => Err(error),
            }
        })
    }

    /// Each condition is wrapped by itself, so that those on time can still be told from the others.
    fn segment(&self, test: Expr) -> Expr {
        let has_query_dialect = self.layer.dialect == self.layer.semantics.dialect;
        let wrapped = conjuncts(&test).into_iter().map(|part| {
            let part = Expr::Nested(part.clone().into());
            as_segment(if has_query_dialect { part } else { later_in_duckdb(part) })
        });
        let and = |left: Expr, right: Expr| Expr::BinaryOp {
            left: left.into(),
            op: ast::BinaryOperator::And,
            right: right.into(),
        };
        wrapped.reduce(and).unwrap_or(test)
    }

    /// Tools that know no `MEASURE()` write `SUM(total)`, which is right if the measure is a sum.
    fn called_measure(&self, expr: &Expr) -> Result<Option<Member<'a>>> {
        let Some((function, arguments)) = as_call(expr) else { return Ok(None) };
        let parts = if let [only] = arguments[..] { name_parts(only) } else { None };
        let is_plain = || expr.to_string().to_lowercase() == format!("{function}({})", arguments[0]).to_lowercase();
        if function == "measure" {
            let misused = || {
                Error::invalid("MEASURE takes the name of one measure, with no DISTINCT or FILTER")
                    .hint("filter in WHERE, or define a measure with `filters`")
            };
            return self.member(parts.filter(|_| is_plain()).ok_or_else(misused)?, MEASURE).map(Some);
        }
        let member = parts.and_then(|parts| self.member(parts, &["dimension", "measure"]).ok());

        Ok(member.filter(|member| {
            use MeasureType::{Avg, Count, Max, Min, Sum};
            let Role::Measure(measure) = member.role else { return false };
            matches!((function.as_str(), measure.of), ("sum", Sum | Count) | ("avg", Avg) | ("min", Min) | ("max", Max))
                && is_plain()
        }))
    }

    /// The select list with every item named, and its names resolved.
    fn items(&self, list: &[SelectItem]) -> Result<Vec<(String, Expr)>> {
        let mut items = Vec::new();
        for item in list {
            let (mut expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr.clone(), None),
                SelectItem::ExprWithAlias { expr, alias } => (expr.clone(), Some(alias.value.clone())),
                SelectItem::Wildcard(_) if item.to_string() == "*" => {
                    let all = self.names().into_iter().flat_map(|model| self.layer.members(model));
                    let dimensions = all.filter(|member| matches!(member.role, Role::Dimension(..)));
                    items.extend(
                        dimensions.map(|member| (member.name.to_owned(), reference(member.model, member.name))),
                    );
                    continue;
                }
                other => return Err(Error::invalid(format!("`{other}` cannot be selected from a semantic model"))),
            };
            let measure = self.called_measure(&expr)?.map(|measure| measure.name.to_owned());
            let name = alias.or(measure).or_else(|| output_name(item).map(|name| name.value.clone()));
            let name =
                name.or_else(|| as_call(&expr).map(|(function, _)| function)).unwrap_or_else(|| expr.to_string());
            self.resolve(&mut expr, &[], false)?;
            items.push((name, expr));
        }
        Ok(items)
    }

    fn rewrite(&self, select: &mut Select, order: &mut Option<OrderBy>) -> Result<()> {
        let items = self.items(&select.projection)?;
        self.resolve(&mut select.selection, &[], false)?;
        self.resolve(&mut select.group_by, &items, false)?;
        self.resolve(&mut select.having, &items, false)?;
        self.resolve(&mut select.qualify, &items, false)?;
        self.resolve(&mut select.named_window, &[], false)?;
        self.resolve(&mut select.distinct, &items, true)?;
        self.resolve(order, &items, true)?;
        let keys = self.keys(&select.group_by, &items)?;
        let named = |(name, expr): (String, Expr)| SelectItem::ExprWithAlias {
            expr,
            alias: Ident::new(sql::quote_name(&name)),
        };
        let is_grouped =
            !keys.is_empty() || select.having.is_some() || items.iter().any(|(_, expr)| self.aggregates(expr));
        select.projection = items.into_iter().map(named).collect();
        select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
        let mut first = select.from.drain(..).next();
        if select.selection.iter().chain(&keys).any(|expr| self.aggregates(expr)) {
            return Err(Error::invalid("a measure cannot stand in WHERE or GROUP BY").hint("filter by it with HAVING"));
        }
        let from = if is_grouped { self.grouped(select, order, &keys)? } else { self.plain(select, order)? };
        if let Some(TableWithJoins { relation: TableFactor::Table { name, alias, .. }, joins }) = &mut first {
            *name = ObjectName::from(vec![Ident::new(from)]);
            *alias = None;
            *joins = Vec::new();
        }
        select.from.extend(first);
        Ok(())
    }

    fn keys(&self, group_by: &GroupByExpr, items: &[(String, Expr)]) -> Result<Vec<Expr>> {
        let unsupported =
            || Error::invalid("grouping sets of a semantic model are not supported").hint("use UNION ALL");
        let key = |expr: &Expr| match expr {
            Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) => {
                let item = digits.parse::<usize>().ok().and_then(|position| items.get(position.checked_sub(1)?));
                item.map(|(_, expr)| expr.clone())
                    .ok_or_else(|| Error::invalid(format!("GROUP BY {digits} is not in the select list")))
            }
            Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => Err(unsupported()),
            other => Ok(other.clone()),
        };
        match group_by {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                Ok(items.iter().map(|(_, expr)| expr.clone()).filter(|expr| !self.aggregates(expr)).collect())
            }
            GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys.iter().map(key).collect(),
            _ => Err(unsupported()),
        }
    }

    fn aggregates(&self, expr: &Expr) -> bool {
        let is_one = |expr: &Expr| {
            as_measure(expr).is_some() || as_call(expr).is_some_and(|(name, _)| (self.layer.is_aggregate)(&name))
        };
        rewrite(&mut expr.clone(), |expr| if is_one(expr) { Err(Error::invalid("found")) } else { Ok(None) }).is_err()
    }

    /// The joined rows themselves. Returns what stands in FROM.
    fn plain(&self, select: &mut Select, order: &mut Option<OrderBy>) -> Result<String> {
        let mut models: Vec<String> = self.names().into_iter().map(str::to_owned).collect();
        let mut column = |expr: &Expr| {
            if as_measure(expr).is_some() {
                return Err(Error::invalid("a query that orders by a measure needs GROUP BY"));
            }
            let Some((model, _)) = as_reference(expr) else { return Ok(None) };
            models.push(model.to_owned());
            self.layer.row(expr).map(|column| Some(raw(column.text)))
        };
        rewrite(select, &mut column).and_then(|()| rewrite(order, &mut column))?;
        let root = self.layer.finest(&self.names())?;
        self.layer.joined(&self.layer.table(root)?, &self.layer.tree(root, models.iter().map(String::as_str))?)
    }

    /// Returns what stands in FROM.
    fn grouped(&self, select: &mut Select, order: &mut Option<OrderBy>, keys: &[Expr]) -> Result<String> {
        let mut grouping = Grouping::new(self.layer);
        let positions =
            keys.iter().map(|key| Ok(grouping.add_key(self.layer.row(key)?))).collect::<Result<Vec<_>>>()?;
        let filter = std::mem::replace(&mut select.selection, select.having.take());
        let mut models = self.names();
        let within = Within { member: "", model: self.layer.finest(&models)?, window: None, stock: None };
        let has_one_grain = self.layer.determines(within.model, models.iter().copied());
        let mut value = |expr: &Expr| {
            if !has_one_grain && as_call(expr).is_some_and(|(name, values)| name == "count" && values.is_empty()) {
                return Err(Error::invalid("count(*) could count the rows of any model in FROM")
                    .hint(format!("write MEASURE({}.count)", within.model)));
            }
            if let Some(found) = keys.iter().position(|key| key == expr) {
                return Ok(Some(raw(key_name(positions[found]))));
            }
            if let Some(written) = as_measure(expr) {
                let measure = self.layer.member(&written, MEASURE, &[])?;
                return grouping
                    .measure(measure)
                    .map(|sql| Some(raw(self.layer.defined(&sql))))
                    .map_err(|error| error.about_member(&written));
            }
            let Some((model, name)) = as_reference(expr) else { return grouping.lift(expr, &within) };
            Err(Error::invalid("it is neither in GROUP BY nor inside an aggregate")
                .about_member(&format!("{model}.{name}")))
        };
        rewrite(select, &mut value).and_then(|()| rewrite(order, &mut value))?;
        let placed: Vec<(&Expr, usize)> = keys.iter().zip(positions).collect();
        grouping.add_time_and_conditions(&placed, filter.as_ref())?;
        let named: Vec<&str> = grouping.keys.iter().flat_map(Sql::models).collect();
        if !named.is_empty() {
            models = named;
        }
        grouping.table(&models)
    }
}

fn as_measure(expr: &Expr) -> Option<String> {
    match name_parts(expr)? {
        [mark, model, name] if mark.value == AS_MEASURE => Some(format!("{}.{}", model.value, name.value)),
        _ => None,
    }
}
