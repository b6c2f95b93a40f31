//! Functions on lists, which PostgreSQL calls arrays. Many are a lambda that the user did not have to write.

use arrow::datatypes::DataType::{self, Boolean, Int32, Int64};
use datafusion::logical_expr::{Expr, Operator, SortExpr, not};
use sqlparser::ast::BinaryOperator;

use super::wrong_arguments;
use crate::binder::Planner;
use crate::binder::expr::equality::{equality_key, sortable};
use crate::binder::expr::records::row;
use crate::binder::scope::Typed;
use crate::binder::types::coerce::Meeting;
use crate::binder::types::kind::{Kind, collation_among, common_kind};
use crate::error::{Error, Result};
use crate::functions::aggregates::reductions::entropy;
use crate::functions::nested::lists;
use crate::functions::types::{TEXT, element_of, list_of, type_name};

/// One name for each function: DuckDB has most under both `list_` and `array_`.
fn plain_name(name: &str) -> &str {
    match name.strip_prefix("list_").or_else(|| name.strip_prefix("array_")) {
        Some("pack") => "value",
        Some("element") => "extract",
        Some("cat") => "concat",
        Some("has") => "contains",
        Some("indexof") => "position",
        Some("push_back") => "append",
        Some("aggr") => "aggregate",
        Some(rest) => rest,
        None if matches!(
            name,
            "len" | "length" | "cardinality" | "concat" | "contains" | "flatten" | "grade_up" | "trim_array" | "repeat"
        ) =>
        {
            name
        }
        None => "",
    }
}

impl Planner<'_> {
    pub fn list_function(&self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let is_list = |value: &Typed| element_of(&value.ty).is_some();
        Ok(Some(match (plain_name(name), args) {
            ("", _) => return Ok(None),
            ("value", _) => self.make_list(args.to_vec())?,
            ("prepend", [value, list]) => {
                self.join_lists(vec![self.make_list(vec![value.clone()])?, list.clone()], Some(value))?
            }
            ("append", [list, value]) => {
                self.join_lists(vec![list.clone(), self.make_list(vec![value.clone()])?], Some(value))?
            }
            ("concat", _) if name != "concat" || args.iter().any(is_list) => {
                let joined = self.joined_lists(args.to_vec())?;
                // To DuckDB a NULL list is an empty one here, unless it has no type.
                if self.is_postgres() || !args.iter().any(is_list) {
                    joined
                } else {
                    joined.like(self.call("coalesce", vec![joined.clone(), self.make_list(Vec::new())?])?.expr)
                }
            }
            ("has_any" | "has_all" | "intersect", [left, right]) => {
                let lists = self.unify(vec![left.clone(), right.clone()], Meeting::Choice, name)?;
                if !is_list(&lists[0]) {
                    return Err(wrong_arguments(name, args));
                }
                self.overlap(plain_name(name), &lists[0], &lists[1])?
            }
            ("fill", [value, sizes]) if self.is_postgres() => {
                let count = self.call("list_extract", vec![sizes.clone(), Typed::literal(1)])?;
                self.map_list(self.overloaded("generate_series", vec![Typed::literal(1), count])?, |_, _| {
                    Ok(value.clone())
                })?
            }
            (function, [list, rest @ ..]) if is_list(list) => return self.function_of_list(name, function, list, rest),
            (_, [null, ..]) if null.ty.is_null() && name.contains('_') => self.unknown(args.to_vec()),
            _ => return Ok(None),
        }))
    }

    fn function_of_list(&self, name: &str, function: &str, list: &Typed, args: &[Typed]) -> Result<Option<Typed>> {
        let postgres = self.is_postgres();
        let element = element_of(&list.ty).cloned().unwrap_or(DataType::Null);
        let position =
            |value: &Typed| self.coerce(value.clone(), &Int64, "a position in a list").map(|value| value.expr);
        let expr = list.expr.clone();
        let ty = list.ty.clone();
        let length =
            || self.cast(Typed::new(lists::length(list.expr.clone()), Int64), if postgres { &Int32 } else { &Int64 });
        let same = |left: Typed, right: &Typed| self.compare(left, Operator::IsNotDistinctFrom, right.clone());
        Ok(Some(match (function, args) {
            ("cardinality", []) if element_of(&element).is_some() => {
                self.call(name, vec![self.call("flatten", vec![list.clone()])?])?
            }
            ("len" | "length" | "cardinality", []) => length()?,
            ("length" | "upper" | "lower", [dimension]) if dimension.as_integer() == Some(1) => match function {
                _ if !postgres => length()?,
                "lower" => self
                    .call("nullif", vec![self.call("least", vec![length()?, Typed::literal(1)])?, Typed::literal(0)])?,
                _ => self.call("nullif", vec![length()?, Typed::literal(0)])?,
            },
            ("length" | "upper", [dimension]) if dimension.as_integer() == Some(2) => self.call(
                name,
                vec![self.call("list_extract", vec![list.clone(), Typed::literal(1)])?, Typed::literal(1)],
            )?,
            ("extract", [index]) => Typed {
                expr: lists::element(expr, position(index)?, element.clone(), !postgres),
                ty: element,
                kind: list.kind.clone(),
            },
            ("slice", [first, last, step @ ..]) if step.len() <= 1 => {
                let step = step.first().cloned().unwrap_or(Typed::literal(1));
                list.like(lists::slice(vec![expr, position(first)?, position(last)?, position(&step)?], ty, !postgres))
            }
            ("pop_back", []) => self.call("list_slice", vec![list.clone(), Typed::literal(1), Typed::literal(-2)])?,
            ("pop_front", []) => self.call("list_slice", vec![list.clone(), Typed::literal(2), Typed::literal(-1)])?,
            ("trim_array", [count]) => self.call(
                "list_slice",
                vec![list.clone(), Typed::literal(1), self.call("subtract", vec![length()?, count.clone()])?],
            )?,
            ("push_front", [value]) => self.call("list_prepend", vec![value.clone(), list.clone()])?,
            ("reverse", []) => list.like(lists::reverse(expr, ty)),
            ("distinct", []) => list.like(lists::distinct(expr, ty)),
            ("unique", []) => Typed::new(lists::length(lists::distinct(expr, ty)), Int64),
            ("flatten", []) if element_of(&element).is_some() => {
                Typed::new(lists::flatten(expr, element.clone()), element).of_kind(list.kind.clone())
            }
            ("where", [mask]) => {
                list.like(lists::keep_where(expr, self.coerce(mask.clone(), &list_of(Boolean), "the mask")?.expr, ty))
            }
            ("select", [positions]) => {
                let selected =
                    self.map_list(positions.clone(), |index, _| self.call("list_extract", vec![list.clone(), index]))?;
                self.choose(vec![expr.is_not_null()], vec![selected], name)?
            }
            ("position", [value]) => {
                let ty = self.common_type(&[&Typed::new(Expr::default(), element), value], Meeting::Choice, name)?;
                let kind = collation_among([list, value]).unwrap_or(Kind::Plain);
                let key = |value: &Typed, ty: &DataType| {
                    Ok::<_, Error>(equality_key(self.cast(value.clone(), ty)?.of_kind(kind.clone())))
                };
                Typed::new(lists::position(key(list, &list_of(ty.clone()))?, key(value, &ty)?), Int32)
            }
            ("contains", [value]) => {
                let found = self.call("list_position", vec![list.clone(), value.clone()])?.expr.is_not_null();
                self.choose(
                    vec![expr.is_not_null().and(value.expr.clone().is_not_null())],
                    vec![Typed::boolean(found)],
                    name,
                )?
            }
            ("positions", [value]) => {
                let positions = self.map_list(list.clone(), |_, position| self.cast(position, &Int32))?;
                self.call(
                    "list_where",
                    vec![
                        positions,
                        self.map_list(list.clone(), |element, _| same(element, value).map(Typed::boolean))?,
                    ],
                )?
            }
            ("remove", [value]) => {
                self.filter_list(list.clone(), |element, _| Ok(Typed::boolean(not(same(element, value)?))))?
            }
            ("replace", [old, new]) => self.map_list(list.clone(), |element, _| {
                self.choose(vec![same(element.clone(), old)?], vec![new.clone(), element], name)
            })?,
            ("resize", [size, fill @ ..]) if fill.len() <= 1 => self.map_list(
                self.overloaded(
                    "generate_series",
                    vec![Typed::literal(1), self.choose(vec![expr.is_not_null()], vec![size.clone()], name)?],
                )?,
                |index, _| {
                    let old = self.call("list_extract", vec![list.clone(), index.clone()])?;
                    self.choose(vec![self.compare(index, Operator::LtEq, length()?)?], [&[old], fill].concat(), name)
                },
            )?,
            ("zip", _) => {
                let all = [std::slice::from_ref(list), args].concat();
                let lengths = all.iter().map(|list| self.call("len", vec![list.clone()]));
                let lengths = lengths.chain([Ok(Typed::literal(0_i64))]).collect::<Result<_>>()?;
                self.map_list(
                    self.overloaded("generate_series", vec![Typed::literal(1), self.call("greatest", lengths)?])?,
                    |index, _| {
                        all.iter()
                            .map(|list| self.call("list_extract", vec![list.clone(), index.clone()]))
                            .collect::<Result<_>>()
                            .map(row)
                    },
                )?
            }
            ("sort" | "reverse_sort" | "grade_up", _) => self.sort_list(function, list, args)?,
            ("to_string", [separator, null @ ..]) if null.len() <= 1 => {
                let separator = if separator.ty.is_null() && !postgres { Typed::text(",") } else { separator.clone() };
                self.join_texts(list.clone(), separator, null.first().cloned().unwrap_or_else(Typed::null))?
            }
            ("repeat", [count]) => {
                let copies = self.map_list(self.overloaded("range", vec![count.clone()])?, |_, _| Ok(list.clone()))?;
                let repeated = list.like(lists::flatten(copies.expr, ty));
                self.choose(vec![expr.is_not_null()], vec![repeated], name)?
            }
            ("aggregate", [aggregate, options @ ..]) => {
                let aggregate = self.constant_text(aggregate, "the name of the aggregate")?.to_lowercase();
                let value = self.aggregate_list(&aggregate, list.clone(), options)?;
                value.ok_or_else(|| {
                    Error::invalid(format!("{name} cannot compute `{aggregate}` of {}", type_name(&list.ty)))
                })?
            }
            ("entropy", []) => {
                self.choose(vec![expr.clone().is_not_null()], vec![Typed::new(entropy(expr), DataType::Float64)], name)?
            }
            _ if name.starts_with("list_") && !postgres => return self.aggregate_list(function, list.clone(), args),
            _ => return Ok(None),
        }))
    }

    /// `null` stands for a NULL element, which is otherwise left out.
    pub fn join_texts(&self, list: Typed, separator: Typed, null: Typed) -> Result<Typed> {
        let texts = self.map_list(list, |element, _| self.displayed(element))?;
        self.overloaded("join list", vec![texts, separator, null])
    }

    /// NULL only if all are.
    pub fn joined_lists(&self, lists: Vec<Typed>) -> Result<Typed> {
        self.join_lists(lists, None)
    }

    fn make_list(&self, values: Vec<Typed>) -> Result<Typed> {
        let values = self.unify(values, Meeting::Choice, "a list")?;
        let shape = values.first().map_or_else(Typed::null, |first| first.like(Expr::default()));
        let ty = list_of(shape.ty);
        Ok(Typed {
            expr: lists::make(values.into_iter().map(|value| value.expr).collect(), ty.clone()),
            ty,
            kind: shape.kind.clone(),
        })
    }

    /// `added` is the lone element among `parts`. If it is a quoted literal, the list decides its type.
    fn join_lists(&self, parts: Vec<Typed>, added: Option<&Typed>) -> Result<Typed> {
        let adapts = |part: &Typed| added.is_some_and(|added| added.kind == Kind::Untyped) && part.ty == list_of(TEXT);
        let empty = self.make_list(Vec::new())?;
        let deciding: Vec<&Typed> = parts.iter().filter(|part| !adapts(part)).chain([&empty]).collect();
        let mut ty = self.common_type(&deciding, Meeting::Choice, "joined lists")?;
        if ty == empty.ty && parts.iter().any(adapts) {
            ty = list_of(TEXT);
        }
        let kind = common_kind(&parts, element_of(&ty).unwrap_or(&ty));
        let parts = parts.into_iter().map(|part| Ok(self.cast(part, &ty)?.expr)).collect::<Result<_>>()?;
        Ok(Typed { expr: lists::concatenate(parts, ty.clone()), ty, kind })
    }

    /// `||` with a list on at least one side.
    pub fn concatenate_lists(&self, left: Typed, right: Typed) -> Result<Typed> {
        let is_element =
            |value: &Typed| element_of(&value.ty).is_none() && !value.ty.is_null() && value.kind != Kind::Untyped;
        match (is_element(&left), is_element(&right)) {
            (true, _) if self.is_postgres() => self.call("array_prepend", vec![left, right]),
            (_, true) if self.is_postgres() => self.call("array_append", vec![left, right]),
            _ if self.is_postgres() => self.join_lists(vec![left, right], None),
            _ => {
                let both = left.expr.clone().is_not_null().and(right.expr.clone().is_not_null());
                self.choose(vec![both], vec![self.join_lists(vec![left, right], None)?], "||")
            }
        }
    }

    fn overlap(&self, function: &str, left: &Typed, right: &Typed) -> Result<Typed> {
        let has = |list: &Typed, element: Typed| self.call("list_contains", vec![list.clone(), element]);
        if function == "intersect" {
            return self.call("list_distinct", vec![self.filter_list(left.clone(), |element, _| has(right, element))?]);
        }
        let test = |found: Expr| match function {
            "has_any" => found.is_true(),
            _ if self.is_postgres() => found.is_not_true(),
            _ => found.is_false(),
        };
        let any = lists::any(
            self.map_list(right.clone(), |element, _| Ok(Typed::boolean(test(has(left, element)?.expr))))?.expr,
        );
        self.choose(
            vec![left.expr.clone().is_not_null()],
            vec![Typed::boolean(if function == "has_any" { any } else { not(any) })],
            function,
        )
    }

    fn sort_list(&self, function: &str, list: &Typed, options: &[Typed]) -> Result<Typed> {
        let mut ascending = function != "reverse_sort";
        let mut nulls_first = false;
        for option in options {
            match self.constant_text(option, "a sort order")?.to_uppercase().as_str() {
                order @ ("ASC" | "DESC") => ascending = order == "ASC",
                nulls @ ("NULLS FIRST" | "NULLS LAST") => nulls_first = nulls == "NULLS FIRST",
                other => return Err(Error::invalid(format!("unknown sort order '{other}'"))),
            }
        }
        let keys = self.map_list(list.clone(), |element, _| Ok(sortable(element)))?;
        let values = if function == "grade_up" {
            self.map_list(list.clone(), |_, position| Ok(position))?
        } else {
            list.clone()
        };
        let mut keys = vec![SortExpr::new(keys.expr, ascending, nulls_first)];
        if element_of(&list.ty).is_some_and(DataType::is_nested) && nulls_first == ascending {
            // A NULL inside an element is the greatest value, wherever the NULL elements go.
            let nulls = self.map_list(list.clone(), |element, _| Ok(Typed::boolean(element.expr.is_null())))?;
            keys[0].nulls_first = !ascending;
            keys.insert(0, SortExpr::new(nulls.expr, !nulls_first, false));
        }
        Ok(values.like(lists::sorted_by(values.expr.clone(), keys, values.ty.clone())))
    }

    /// `value op ANY (list)`, or ALL.
    pub fn quantified_list(&self, value: Typed, op: &BinaryOperator, mut list: Typed, all: bool) -> Result<Expr> {
        if element_of(&list.ty).is_none() {
            list = self.coerce(list, &list_of(value.ty.clone()), "the right side of ANY or ALL")?;
        }
        let is_membership = *op == if all { BinaryOperator::NotEq } else { BinaryOperator::Eq };
        if is_membership && list.expr.as_literal().is_some_and(|list| !list.is_null()) {
            let items = self.constant_list(&list, "the list")?;
            if !items.is_empty() {
                return self.in_list(value, items).map(|found| if all { not(found) } else { found });
            }
        }
        if !self.is_postgres() {
            // To DuckDB a NULL list has no elements.
            list = self.call("coalesce", vec![list, self.make_list(Vec::new())?])?;
        }
        let negated_if_all = |test: Expr| if all { not(test) } else { test };
        let tests = self.map_list(list, |element, _| {
            Ok(Typed::boolean(negated_if_all(self.condition(self.operate(value, op, element)?, "ANY or ALL")?)))
        })?;
        Ok(negated_if_all(lists::any(tests.expr)))
    }
}
