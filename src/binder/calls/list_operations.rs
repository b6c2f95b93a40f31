//! Making, joining, comparing and sorting lists, for their functions and operators alike.

use arrow::datatypes::DataType::{self};
use datafusion::logical_expr::{Expr, SortExpr, not};
use sqlparser::ast::BinaryOperator;

use crate::binder::StatementBinder;
use crate::binder::expr::equality::sortable;
use crate::binder::scope::TypedExpr;
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::{ValueKind, common_kind};
use crate::error::{Error, Result};
use crate::functions::nested::lists;
use crate::functions::registry::ListFn;
use crate::functions::types::{TEXT, element_of, list_of};

impl StatementBinder<'_> {
    pub fn element_at(&self, list: TypedExpr, position: TypedExpr) -> Result<TypedExpr> {
        self.call("list_extract", vec![list, position])
    }

    /// The list `[1, 2, ..., last]`.
    pub fn one_to(&self, last: TypedExpr) -> Result<TypedExpr> {
        self.overloaded("generate_series", vec![TypedExpr::literal(1), last])
    }

    /// `null` stands for a NULL element, which is otherwise left out.
    pub fn join_texts(
        &self,
        list: TypedExpr,
        separator: TypedExpr,
        null: TypedExpr,
    ) -> Result<TypedExpr> {
        let texts = self.map_list(list, |element, _| self.displayed(element))?;
        self.overloaded("join list", vec![texts, separator, null])
    }

    /// NULL only if all are.
    pub fn joined_lists(&self, lists: Vec<TypedExpr>) -> Result<TypedExpr> {
        self.join_lists(lists, None)
    }

    pub(super) fn make_list(&self, values: Vec<TypedExpr>) -> Result<TypedExpr> {
        let values = self.unify(values, CoercionContext::Choice, "a list")?;
        let shape = values
            .first()
            .map_or_else(TypedExpr::null, |first| first.with_expr(Expr::default()));
        let ty = list_of(shape.ty);
        Ok(TypedExpr {
            expr: lists::make(
                values.into_iter().map(|value| value.expr).collect(),
                ty.clone(),
            ),
            ty,
            kind: shape.kind.clone(),
        })
    }

    /// `added` is the lone element among `parts`. If it is a quoted literal, the list decides its
    /// type.
    pub(super) fn join_lists(
        &self,
        parts: Vec<TypedExpr>,
        added: Option<&TypedExpr>,
    ) -> Result<TypedExpr> {
        let adapts = |part: &TypedExpr| {
            added.is_some_and(|added| added.kind == ValueKind::Untyped) && part.ty == list_of(TEXT)
        };
        let empty = self.make_list(Vec::new())?;
        let deciding: Vec<&TypedExpr> = parts
            .iter()
            .filter(|part| !adapts(part))
            .chain([&empty])
            .collect();
        let mut ty = self.common_type(&deciding, CoercionContext::Choice, "joined lists")?;
        if ty == empty.ty && parts.iter().any(adapts) {
            ty = list_of(TEXT);
        }
        let kind = common_kind(&parts, element_of(&ty).unwrap_or(&ty));
        let parts = parts
            .into_iter()
            .map(|part| Ok(self.cast(part, &ty)?.expr))
            .collect::<Result<_>>()?;
        Ok(TypedExpr {
            expr: lists::concatenate(parts, ty.clone()),
            ty,
            kind,
        })
    }

    /// `||` with a list on at least one side.
    pub fn concatenate_lists(&self, left: TypedExpr, right: TypedExpr) -> Result<TypedExpr> {
        let is_element = |value: &TypedExpr| {
            element_of(&value.ty).is_none()
                && !value.ty.is_null()
                && value.kind != ValueKind::Untyped
        };
        if !self.rules().lists.concatenation_takes_elements {
            let both = left
                .expr
                .clone()
                .is_not_null()
                .and(right.expr.clone().is_not_null());
            self.choose(
                vec![both],
                vec![self.join_lists(vec![left, right], None)?],
                "||",
            )
        } else if is_element(&left) {
            self.call("array_prepend", vec![left, right])
        } else if is_element(&right) {
            self.call("array_append", vec![left, right])
        } else {
            self.join_lists(vec![left, right], None)
        }
    }

    pub(super) fn overlap(
        &self,
        function: ListFn,
        name: &str,
        left: &TypedExpr,
        right: &TypedExpr,
    ) -> Result<TypedExpr> {
        let has = |list: &TypedExpr, element: TypedExpr| {
            self.call("list_contains", vec![list.clone(), element])
        };
        if function == ListFn::Intersect {
            return self.call(
                "list_distinct",
                vec![self.filter_list(left.clone(), |element, _| has(right, element))?],
            );
        }
        let test = |found: Expr| match function {
            ListFn::HasAny => found.is_true(),
            _ if self.rules().lists.null_is_never_contained => found.is_not_true(),
            _ => found.is_false(),
        };
        let tests = self.map_list(right.clone(), |element, _| {
            Ok(TypedExpr::boolean(test(has(left, element)?.expr)))
        })?;
        let any = lists::any(tests.expr);
        let result = if function == ListFn::HasAny {
            any
        } else {
            not(any)
        };
        self.unless_null(left, TypedExpr::boolean(result), name)
    }

    pub(super) fn sort_list(
        &self,
        function: ListFn,
        list: &TypedExpr,
        options: &[TypedExpr],
    ) -> Result<TypedExpr> {
        let mut ascending = function != ListFn::ReverseSort;
        let mut nulls_first = false;
        for option in options {
            match self
                .constant_text(option, "a sort order")?
                .to_uppercase()
                .as_str()
            {
                order @ ("ASC" | "DESC") => ascending = order == "ASC",
                nulls @ ("NULLS FIRST" | "NULLS LAST") => nulls_first = nulls == "NULLS FIRST",
                other => return Err(Error::invalid(format!("unknown sort order '{other}'"))),
            }
        }
        let keys = self.map_list(list.clone(), |element, _| Ok(sortable(element)))?;
        let values = if function == ListFn::GradeUp {
            self.map_list(list.clone(), |_, position| Ok(position))?
        } else {
            list.clone()
        };
        let mut keys = vec![SortExpr::new(keys.expr, ascending, nulls_first)];
        if element_of(&list.ty).is_some_and(DataType::is_nested) && nulls_first == ascending {
            // A NULL inside an element is the greatest value, wherever the NULL elements go.
            let nulls = self.map_list(list.clone(), |element, _| {
                Ok(TypedExpr::boolean(element.expr.is_null()))
            })?;
            keys[0].nulls_first = !ascending;
            keys.insert(0, SortExpr::new(nulls.expr, !nulls_first, false));
        }
        Ok(values.with_expr(lists::sorted_by(
            values.expr.clone(),
            keys,
            values.ty.clone(),
        )))
    }

    /// `value op ANY (list)`, or ALL.
    pub fn quantified_list(
        &self,
        value: TypedExpr,
        op: &BinaryOperator,
        mut list: TypedExpr,
        all: bool,
    ) -> Result<Expr> {
        if element_of(&list.ty).is_none() {
            list = self.coerce(
                list,
                &list_of(value.ty.clone()),
                "the right side of ANY or ALL",
            )?;
        }
        let is_membership = *op
            == if all {
                BinaryOperator::NotEq
            } else {
                BinaryOperator::Eq
            };
        if is_membership && list.expr.as_literal().is_some_and(|list| !list.is_null()) {
            let items = self.constant_list(&list, "the list")?;
            if !items.is_empty() {
                return self
                    .in_list(value, items)
                    .map(|found| if all { not(found) } else { found });
            }
        }
        if self.rules().lists.null_list_is_empty {
            list = self.call("coalesce", vec![list, self.make_list(Vec::new())?])?;
        }
        let negated_if_all = |test: Expr| if all { not(test) } else { test };
        let tests = self.map_list(list, |element, _| {
            Ok(TypedExpr::boolean(negated_if_all(self.condition(
                self.operate(value, op, element)?,
                "ANY or ALL",
            )?)))
        })?;
        Ok(negated_if_all(lists::any(tests.expr)))
    }
}
