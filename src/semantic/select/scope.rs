//! Resolves the names in one SELECT against the semantic models in its FROM.

use sqlparser::ast::{
    self, Expr, Ident, JoinConstraint, JoinOperator, SelectItem, TableFactor, TableWithJoins,
    VisitMut,
};

use crate::error::{Error, Result};
use crate::semantic::expression::{
    as_call, as_segment, conjuncts, later_in_duckdb, name_parts, reference, rewrite,
};
use crate::semantic::layer::{DIMENSION_OR_MEASURE, MEASURE, Member, MemberRole};
use crate::semantic::{Layer, MeasureType};
use crate::sql::output_name;

/// Stands before the name of a table that is a semantic model, and no CTE.
pub const SEMANTIC_MODEL_MARK: &str = "#semantic";
/// Stands before a reference to a measure.
const MEASURE_MARK: &str = "#measure";

/// The semantic models in one FROM.
pub struct FromScope<'l, 'a> {
    pub layer: &'l Layer<'a>,
    /// Each model's alias, and its name.
    models: Vec<(String, &'a str)>,
}

impl<'l, 'a> FromScope<'l, 'a> {
    /// `None` if `from` has no semantic model.
    pub fn new(layer: &'l Layer<'a>, from: &[TableWithJoins]) -> Result<Option<Self>> {
        let joins: Vec<&ast::Join> = from.iter().flat_map(|table| &table.joins).collect();
        let tables = from
            .iter()
            .map(|table| &table.relation)
            .chain(joins.iter().map(|join| &join.relation));
        let models: Vec<_> = tables
            .filter_map(|table| marked_model(layer, table))
            .collect();
        if models.is_empty() {
            return Ok(None);
        }
        let has_other_tables = models.len() < from.len() + joins.len();
        if has_other_tables || !joins.into_iter().all(is_cross_join) {
            return Err(Error::invalid(
                "semantic models are joined only with each other, and as their definitions say",
            )
            .hint(
                "write CROSS JOIN with no condition; to join anything else, put this SELECT into a \
                 CTE",
            ));
        }
        for (position, (_, model)) in models.iter().enumerate() {
            if models[..position]
                .iter()
                .any(|(_, earlier)| earlier == model)
            {
                return Err(Error::invalid(
                    "a semantic model can stand only once in a FROM",
                ));
            }
        }
        Ok(Some(Self { layer, models }))
    }

    pub fn model_names(&self) -> Vec<&'a str> {
        self.models.iter().map(|(_, model)| *model).collect()
    }

    fn member(&self, parts: &[Ident], roles: &[&str]) -> Result<Member<'a>> {
        let mut parts: Vec<&str> = parts.iter().map(|part| part.value.as_str()).collect();
        if let ["public", _, _] = parts[..] {
            parts.remove(0);
        }
        if let [table, _] = &mut parts[..]
            && let Some((_, model)) = self
                .models
                .iter()
                .find(|(alias, _)| alias.eq_ignore_ascii_case(table))
        {
            *table = model;
        }
        self.layer
            .member(&parts.join("."), roles, &self.model_names())
    }

    /// Makes references of the names. `aliases` are those of the select list, which win if
    /// `aliases_first`.
    pub fn resolve(
        &self,
        node: &mut impl VisitMut,
        aliases: &[(String, Expr)],
        aliases_first: bool,
    ) -> Result<()> {
        rewrite(node, |expr| {
            if let Some(measure) = self.called_measure(expr)? {
                let parts = [MEASURE_MARK, measure.model, measure.name].map(Ident::new);
                return Ok(Some(Expr::CompoundIdentifier(parts.into())));
            }
            let Some(parts) = name_parts(expr) else {
                return Ok(None);
            };
            let alias = aliases
                .iter()
                .find(|(name, _)| matches!(parts, [only] if only.value == *name));
            match (self.member(parts, &["dimension", "segment"]), alias) {
                (found, Some((_, meant))) if aliases_first || found.is_err() => {
                    Ok(Some(meant.clone()))
                }
                (
                    Ok(Member {
                        model,
                        role: MemberRole::Segment(segment),
                        ..
                    }),
                    _,
                ) => {
                    let test = self.layer.parse_definition(model, &segment.expression)?;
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

    /// Marks each of a segment's conditions by itself, so that those on time can still be told from
    /// the others.
    fn segment(&self, test: Expr) -> Expr {
        let has_query_dialect = self.layer.has_one_dialect();
        let wrapped = conjuncts(&test).into_iter().map(|part| {
            let part = Expr::Nested(part.clone().into());
            as_segment(if has_query_dialect {
                part
            } else {
                later_in_duckdb(part)
            })
        });
        let and = |left: Expr, right: Expr| Expr::BinaryOp {
            left: left.into(),
            op: ast::BinaryOperator::And,
            right: right.into(),
        };
        wrapped.reduce(and).unwrap_or(test)
    }

    /// The measure in `MEASURE(total)`. Tools that lack that write `SUM(total)`, which is taken if
    /// the measure is a sum.
    fn called_measure(&self, expr: &Expr) -> Result<Option<Member<'a>>> {
        use MeasureType::{Avg, Count, Max, Min, Sum};

        let Some((function, arguments)) = as_call(expr) else {
            return Ok(None);
        };
        let parts = if let [only] = arguments[..] {
            name_parts(only)
        } else {
            None
        };
        // Whether the call has nothing but its argument: no DISTINCT, FILTER or the like.
        let is_plain = || {
            expr.to_string().to_lowercase()
                == format!("{function}({})", arguments[0]).to_lowercase()
        };
        if function == "measure" {
            return match parts {
                Some(parts) if is_plain() => self.member(parts, MEASURE).map(Some),
                _ => Err(Error::invalid(
                    "MEASURE takes the name of one measure, with no DISTINCT or FILTER",
                )
                .hint("filter in WHERE, or define a measure with `filters`")),
            };
        }
        let Some(parts) = parts else { return Ok(None) };
        let Ok(member) = self.member(parts, DIMENSION_OR_MEASURE) else {
            return Ok(None);
        };
        let MemberRole::Measure(measure) = member.role else {
            return Ok(None);
        };
        let fits_type = matches!(
            (function.as_str(), measure.of),
            ("sum", Sum | Count) | ("avg", Avg) | ("min", Min) | ("max", Max)
        );
        Ok((fits_type && is_plain()).then_some(member))
    }

    /// The select list with every item named, and its names resolved.
    pub fn items(&self, list: &[SelectItem]) -> Result<Vec<(String, Expr)>> {
        let mut items = Vec::new();
        for item in list {
            let (mut expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr.clone(), None),
                SelectItem::ExprWithAlias { expr, alias } => {
                    (expr.clone(), Some(alias.value.clone()))
                }
                SelectItem::Wildcard(_) if item.to_string() == "*" => {
                    let all = self
                        .model_names()
                        .into_iter()
                        .flat_map(|model| self.layer.members(model));
                    let dimensions =
                        all.filter(|member| matches!(member.role, MemberRole::Dimension(..)));
                    items.extend(dimensions.map(|member| {
                        (member.name.to_owned(), reference(member.model, member.name))
                    }));
                    continue;
                }
                other => {
                    return Err(Error::invalid(format!(
                        "`{other}` cannot be selected from a semantic model"
                    )));
                }
            };
            let name = match (alias, self.called_measure(&expr)?, output_name(item)) {
                (Some(alias), ..) => alias,
                (None, Some(measure), _) => measure.name.to_owned(),
                (None, None, Some(column)) => column.value.clone(),
                (None, None, None) => {
                    as_call(&expr).map_or_else(|| expr.to_string(), |(function, _)| function)
                }
            };
            self.resolve(&mut expr, &[], false)?;
            items.push((name, expr));
        }
        Ok(items)
    }
}

/// The alias and the name of a table that has `SEMANTIC_MODEL_MARK`.
fn marked_model<'a>(layer: &Layer<'a>, table: &TableFactor) -> Option<(String, &'a str)> {
    let TableFactor::Table { name, alias, .. } = table else {
        return None;
    };
    let (model, _) = layer
        .model(
            name.to_string()
                .strip_prefix(SEMANTIC_MODEL_MARK)?
                .trim_start_matches('.'),
        )
        .ok()?;
    Some((
        alias
            .as_ref()
            .map_or(model, |alias| &alias.name.value)
            .to_lowercase(),
        model,
    ))
}

fn is_cross_join(join: &ast::Join) -> bool {
    matches!(
        join.join_operator,
        JoinOperator::CrossJoin(JoinConstraint::None) | JoinOperator::Join(JoinConstraint::None)
    )
}

/// The measure that `expr` refers to once it is resolved, as `model.name`.
pub fn as_measure(expr: &Expr) -> Option<String> {
    match name_parts(expr)? {
        [mark, model, name] if mark.value == MEASURE_MARK => {
            Some(format!("{}.{}", model.value, name.value))
        }
        _ => None,
    }
}
