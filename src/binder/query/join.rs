//! Joins, with the merged keys of USING and NATURAL.

use std::ops::Range;

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator};
use sqlparser::ast::{self, JoinConstraint, JoinOperator, Spanned, TableFactor};

use super::decorrelate::outer_columns;
use super::sampling::sample_in;
use crate::binder::expr::Allowed;
use crate::binder::expr::subquery::{has_subquery, subquery_of};
use crate::binder::name_resolution::unknown_name_error;
use crate::binder::nodes::{all_columns, project};
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr, TypedExpr, column};
use crate::binder::{StatementBinder, nodes, unsupported};
use crate::error::{Code, Error, Result};

/// How a join finds the right side's rows for a left row.
#[derive(Clone, Copy, PartialEq)]
enum Pairing {
    Plain,
    /// The right side reads an outer column, which may be the left side's.
    MaybeLateral,
    AsOf,
}

impl StatementBinder<'_> {
    /// A whole FROM clause.
    pub fn bind_from(
        &mut self,
        items: &[ast::TableWithJoins],
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        let mut all: Option<BoundRelation> = None;
        for item in items {
            if let Some(args) = sample_in(item)
                && let Some(rows) = all.take()
            {
                all = Some(
                    self.sample(rows, args)
                        .map_err(|error| error.at(item.relation.span()))?,
                );
                continue;
            }
            let before = self.outer_references;
            let beside = all.as_ref().map(|left| NameScope::new(left, outer));
            let mut relation =
                self.table_factor(&item.relation, beside.as_ref().or(outer), outer)?;
            // An item that reads its neighbours joins them first, which gives the same rows.
            if self.outer_references > before
                && let Some(left) = all.take()
            {
                relation = self.join(
                    left,
                    relation,
                    JoinType::Inner,
                    &JoinConstraint::None,
                    Pairing::MaybeLateral,
                    outer,
                )?;
            }
            for join in &item.joins {
                let beside = all.as_ref().map(|left| NameScope::new(left, outer));
                let joined = self.next_join(relation, join, beside.as_ref().or(outer), outer);
                relation = joined.map_err(|error| error.at(join.relation.span()))?;
            }
            let pairing = if self.outer_references > before {
                Pairing::MaybeLateral
            } else {
                Pairing::Plain
            };
            all = Some(match all {
                Some(left) => self.join(
                    left,
                    relation,
                    JoinType::Inner,
                    &JoinConstraint::None,
                    pairing,
                    outer,
                )?,
                None => relation,
            });
        }
        all.map_or_else(BoundRelation::one_row, Ok)
    }

    /// `beside` sees the earlier items of FROM as well as `outer`.
    fn next_join(
        &mut self,
        left: BoundRelation,
        join: &ast::Join,
        beside: Option<&NameScope>,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        use JoinOperator::*;
        let (kind, constraint) = match &join.join_operator {
            Join(on) | Inner(on) | CrossJoin(on) => (JoinType::Inner, on),
            Left(on) | LeftOuter(on) => (JoinType::Left, on),
            Right(on) | RightOuter(on) => (JoinType::Right, on),
            FullOuter(on) => (JoinType::Full, on),
            Semi(on) | LeftSemi(on) => (JoinType::LeftSemi, on),
            Anti(on) | LeftAnti(on) => (JoinType::LeftAnti, on),
            _ => return Err(unsupported("this kind of join")),
        };
        if *constraint == JoinConstraint::None && !matches!(join.join_operator, CrossJoin(_)) {
            return Err(Error::invalid("the join needs ON or USING")
                .hint("write CROSS JOIN for every pair of rows"));
        }
        let before = self.outer_references;
        let right =
            self.table_factor(&join.relation, Some(&NameScope::new(&left, beside)), outer)?;
        let lateral = self.outer_references > before
            && !matches!(join.relation, TableFactor::NestedJoin { .. });
        // The parser marks an ASOF JOIN as global.
        let pairing = if join.global {
            Pairing::AsOf
        } else if lateral {
            Pairing::MaybeLateral
        } else {
            Pairing::Plain
        };
        self.join(left, right, kind, constraint, pairing, outer)
    }

    fn join(
        &mut self,
        left: BoundRelation,
        right: BoundRelation,
        kind: JoinType,
        constraint: &JoinConstraint,
        pairing: Pairing,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        self.check_distinct_tables(&left, &right)?;
        let has_unknown_columns = left.has_unknown_columns || right.has_unknown_columns;
        let left_width = left.columns.len();
        let left_columns = left.columns;
        let pairs = nodes::join(left.plan.clone(), right.plan.clone(), JoinType::Inner, None)?;
        let mut both = BoundRelation {
            plan: pairs,
            columns: [left_columns, right.columns].concat(),
            has_unknown_columns,
        };
        let keeps_right = !matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti);
        let (condition, merged) = match constraint {
            JoinConstraint::None => (None, Vec::new()),
            JoinConstraint::On(expr) => {
                let condition = self.predicate(expr, &NameScope::new(&both, outer), "ON")?;
                self.check_allowed(&condition, "ON", Allowed::RowValues)
                    .map_err(|error| error.at(expr.span()))?;
                (Some(condition), Vec::new())
            }
            JoinConstraint::Using(names) => self.using(&both, left_width, names, kind, pairing)?,
            JoinConstraint::Natural => {
                let (left, right) = both.columns.split_at(left_width);
                let names = self.shared_names(left, right);
                self.using(&both, left_width, &names, kind, pairing)?
            }
        };
        let lateral = pairing == Pairing::MaybeLateral
            && outer_columns(&right.plan)
                .iter()
                .any(|column| left.plan.schema().has_column(column));
        both.plan = match condition {
            _ if lateral => self.lateral_join(left.plan, right.plan, kind, condition)?,
            Some(condition) if pairing == Pairing::AsOf => {
                self.asof_join(left.plan, right.plan, kind, condition)?
            }
            None if kind == JoinType::Inner => both.plan,
            Some(condition) if has_subquery(&condition) => {
                self.join_on_subquery(left.plan, right.plan, kind, condition)?
            }
            condition => nodes::join(left.plan, right.plan, kind, condition)?,
        };
        if keeps_right {
            self.merge_keys(&mut both.columns, merged);
        } else {
            both.columns.truncate(left_width);
        }
        Ok(both)
    }

    /// The keys of a NATURAL JOIN.
    fn shared_names(&self, left: &[NamedExpr], right: &[NamedExpr]) -> Vec<ast::ObjectName> {
        let is_on_right = |name: &str| {
            right
                .iter()
                .any(|other| !other.hidden && self.dialect.syntax().same_name(&other.name, name))
        };
        let shared = left
            .iter()
            .filter(|column| !column.hidden && is_on_right(&column.name));
        shared
            .map(|column| vec![ast::Ident::with_quote('"', &column.name)].into())
            .collect()
    }

    fn check_distinct_tables(&self, left: &BoundRelation, right: &BoundRelation) -> Result<()> {
        if !self.rules().queries.table_names_must_differ {
            return Ok(());
        }
        let Some(NamedExpr { table, .. }) = right.columns.first() else {
            return Ok(());
        };
        let has_name = !table.is_empty() && table[0] != "unnamed_subquery";
        if has_name && left.columns.iter().any(|column| column.table == *table) {
            let message = format!("the name `{}` is used twice in FROM", table.join("."));
            return Err(Error::invalid(message).hint("give one an alias"));
        }
        Ok(())
    }

    /// The condition of USING, and its keys.
    fn using(
        &mut self,
        both: &BoundRelation,
        left_width: usize,
        names: &[ast::ObjectName],
        kind: JoinType,
        pairing: Pairing,
    ) -> Result<(Option<Expr>, Vec<UsingKey>)> {
        let mut tests = Vec::new();
        let mut keys = Vec::new();
        for written in names {
            let left = self.find_using_column(both, 0..left_width, "left", written)?;
            let right =
                self.find_using_column(both, left_width..both.columns.len(), "right", written)?;
            let (Some(left), Some(right)) = (left, right) else {
                continue;
            };
            let one = both.columns[left].value.clone();
            let other = both.columns[right].value.clone();
            // The last key of an ASOF JOIN is its time.
            let op = if pairing == Pairing::AsOf && tests.len() + 1 == names.len() {
                Operator::GtEq
            } else {
                Operator::Eq
            };
            tests.push(
                self.compare(one.clone(), op, other.clone())
                    .map_err(|error| error.at(written.span()))?,
            );
            let value = match kind {
                JoinType::Full => self.call("coalesce", vec![one, other])?,
                JoinType::Right => other,
                _ => one,
            };
            keys.push(UsingKey { left, right, value });
        }
        Ok((tests.into_iter().reduce(Expr::and), keys))
    }

    /// The position of a key of USING among the columns in `range`, which are one side's. An
    /// unknown name is recorded.
    fn find_using_column(
        &mut self,
        both: &BoundRelation,
        mut range: Range<usize>,
        side: &str,
        written: &ast::ObjectName,
    ) -> Result<Option<usize>> {
        let name = self.spell_all(written).join(".");
        let columns = &both.columns[range.clone()];
        if let Some(found) = self
            .find_column(columns, &[], &name)
            .map_err(|error| error.at(written.span()))?
        {
            return Ok(range.find(|index| std::ptr::eq(&both.columns[*index], found)));
        }
        if !both.has_unknown_columns {
            let message = format!("unknown column `{name}` on the {side} side of USING");
            let known = columns.iter().map(|column| column.name.as_str()).collect();
            self.record_unknown_name(
                unknown_name_error(Code::UnknownColumn, message, &name, "columns", known)
                    .at(written.span()),
            );
        }
        Ok(None)
    }

    /// PostgreSQL puts merged keys first; DuckDB leaves each where the left side has it.
    fn merge_keys(&self, columns: &mut Vec<NamedExpr>, keys: Vec<UsingKey>) {
        let mut merged = Vec::new();
        for (index, key) in keys.into_iter().enumerate() {
            columns[key.left].hidden = true;
            columns[key.right].hidden = true;
            let position = if self.rules().queries.using_keys_come_first {
                (0, index)
            } else {
                (key.left, 0)
            };
            merged.push((position, NamedExpr::new(&columns[key.left].name, key.value)));
        }
        merged.sort_by_key(|(position, _)| *position);
        for ((position, _), column) in merged.into_iter().rev() {
            columns.insert(position, column);
        }
    }

    /// DataFusion plans no subquery inside a join's condition, so each is computed on the side that
    /// it reads.
    fn join_on_subquery(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        mut condition: Expr,
    ) -> Result<LogicalPlan> {
        if kind == JoinType::Inner {
            return self.filter_rows(nodes::join(left, right, kind, None)?, Some(condition));
        }
        let kept = all_columns(&nodes::join(left.clone(), right.clone(), kind, None)?);
        let mut sides = [left, right];
        nodes::replace(&mut condition, |part| {
            let Some(subquery) = subquery_of(part) else {
                return Ok(None);
            };
            let mut reads = outer_columns(&subquery.subquery);
            reads.extend(part.column_refs().into_iter().cloned());
            let side = sides
                .iter_mut()
                .find(|side| reads.iter().all(|column| side.schema().has_column(column)));
            let side = side.ok_or_else(|| {
                unsupported("a subquery that reads both sides of an outer join in its ON")
            })?;
            let mut value = part.clone();
            let name = self.fresh_name("subquery");
            *side = nodes::extend(
                self.lift_subqueries(side.clone(), [&mut value], true)?,
                [value.alias(&name)],
            )?;
            Ok(Some(column(&name)))
        })?;
        let [left, right] = sides;
        project(nodes::join(left, right, kind, [condition])?, kept)
    }
}

/// A key of USING: where its two columns are, and the value that its bare name has.
struct UsingKey {
    left: usize,
    right: usize,
    value: TypedExpr,
}
