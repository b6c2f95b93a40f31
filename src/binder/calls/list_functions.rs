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
use crate::functions::registry::ListFn;
use crate::functions::types::{TEXT, element_of, list_of, type_name};

impl Planner<'_> {
    pub fn list_function(&self, function: ListFn, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let is_list = |value: &Typed| element_of(&value.ty).is_some();
        Ok(Some(match (function, args) {
            (ListFn::Make, _) => self.make_list(args.to_vec())?,
            (ListFn::Prepend, [value, list]) => {
                self.join_lists(vec![self.make_list(vec![value.clone()])?, list.clone()], Some(value))?
            }
            (ListFn::Append, [list, value]) => {
                self.join_lists(vec![list.clone(), self.make_list(vec![value.clone()])?], Some(value))?
            }
            (ListFn::ToStringWithCommas, [list]) => {
                self.call("array_to_string", vec![list.clone(), Typed::text(",")])?
            }
            (ListFn::ToStringWithCommas, _) => self.call("array_to_string", args.to_vec())?,
            (ListFn::ConcatIfList, _) if !args.iter().any(is_list) => return Ok(None),
            (ListFn::Concat | ListFn::ConcatIfList, _) => {
                let joined = self.joined_lists(args.to_vec())?;
                // A NULL of no type stays NULL.
                if !self.rules().lists.null_list_is_empty || !args.iter().any(is_list) {
                    joined
                } else {
                    joined.like(self.call("coalesce", vec![joined.clone(), self.make_list(Vec::new())?])?.expr)
                }
            }
            (ListFn::HasAny | ListFn::HasAll | ListFn::Intersect, [left, right]) => {
                let lists = self.unify(vec![left.clone(), right.clone()], Meeting::Choice, name)?;
                if !is_list(&lists[0]) {
                    return Err(wrong_arguments(name, args));
                }
                self.overlap(function, name, &lists[0], &lists[1])?
            }
            (ListFn::Fill, [value, sizes]) => {
                let count = self.call("list_extract", vec![sizes.clone(), Typed::literal(1)])?;
                self.map_list(self.overloaded("generate_series", vec![Typed::literal(1), count])?, |_, _| {
                    Ok(value.clone())
                })?
            }
            (_, [list, rest @ ..]) if is_list(list) => return self.function_of_list(name, function, list, rest),
            // A name such as `length` may also be that of a function of text.
            (_, [null, ..]) if null.ty.is_null() && name.contains('_') => self.unknown(args.to_vec()),
            _ => return Ok(None),
        }))
    }

    fn function_of_list(&self, name: &str, function: ListFn, list: &Typed, args: &[Typed]) -> Result<Option<Typed>> {
        let rules = &self.rules().lists;
        let element = element_of(&list.ty).cloned().unwrap_or(DataType::Null);
        let position =
            |value: &Typed| self.coerce(value.clone(), &Int64, "a position in a list").map(|value| value.expr);
        let expr = list.expr.clone();
        let ty = list.ty.clone();
        let length = || self.cast(Typed::new(lists::length(list.expr.clone()), Int64), &self.count_type());
        let same = |left: Typed, right: &Typed| self.compare(left, Operator::IsNotDistinctFrom, right.clone());
        Ok(Some(match (function, args) {
            (ListFn::Cardinality, []) if element_of(&element).is_some() => {
                self.call(name, vec![self.call("flatten", vec![list.clone()])?])?
            }
            (ListFn::Length | ListFn::Cardinality, []) => length()?,
            (ListFn::Length | ListFn::UpperBound | ListFn::LowerBound, [dimension])
                if dimension.as_integer() == Some(1) =>
            {
                match function {
                    _ if !rules.empty_has_no_dimensions => length()?,
                    ListFn::LowerBound => self.call(
                        "nullif",
                        vec![self.call("least", vec![length()?, Typed::literal(1)])?, Typed::literal(0)],
                    )?,
                    _ => self.call("nullif", vec![length()?, Typed::literal(0)])?,
                }
            }
            (ListFn::Length | ListFn::UpperBound, [dimension]) if dimension.as_integer() == Some(2) => self.call(
                name,
                vec![self.call("list_extract", vec![list.clone(), Typed::literal(1)])?, Typed::literal(1)],
            )?,
            (ListFn::Extract, [index]) => Typed {
                expr: lists::element(expr, position(index)?, element.clone(), rules.negative_positions_wrap),
                ty: element,
                kind: list.kind.clone(),
            },
            (ListFn::Slice, [first, last, step @ ..]) if step.len() <= 1 => {
                let step = step.first().cloned().unwrap_or(Typed::literal(1));
                list.like(lists::slice(
                    vec![expr, position(first)?, position(last)?, position(&step)?],
                    ty,
                    rules.negative_positions_wrap,
                ))
            }
            (ListFn::PopBack, []) => {
                self.call("list_slice", vec![list.clone(), Typed::literal(1), Typed::literal(-2)])?
            }
            (ListFn::PopFront, []) => {
                self.call("list_slice", vec![list.clone(), Typed::literal(2), Typed::literal(-1)])?
            }
            (ListFn::Trim, [count]) => self.call(
                "list_slice",
                vec![list.clone(), Typed::literal(1), self.call("subtract", vec![length()?, count.clone()])?],
            )?,
            (ListFn::PushFront, [value]) => self.call("list_prepend", vec![value.clone(), list.clone()])?,
            (ListFn::Reverse, []) => list.like(lists::reverse(expr, ty)),
            (ListFn::Distinct, []) => list.like(lists::distinct(expr, ty)),
            (ListFn::CountDistinct, []) => Typed::new(lists::length(lists::distinct(expr, ty)), Int64),
            (ListFn::Flatten, []) if element_of(&element).is_some() => {
                Typed::new(lists::flatten(expr, element.clone()), element).of_kind(list.kind.clone())
            }
            (ListFn::Where, [mask]) => {
                list.like(lists::keep_where(expr, self.coerce(mask.clone(), &list_of(Boolean), "the mask")?.expr, ty))
            }
            (ListFn::Select, [positions]) => {
                let selected =
                    self.map_list(positions.clone(), |index, _| self.call("list_extract", vec![list.clone(), index]))?;
                self.choose(vec![expr.is_not_null()], vec![selected], name)?
            }
            (ListFn::Position, [value]) => {
                let ty = self.common_type(&[&Typed::new(Expr::default(), element), value], Meeting::Choice, name)?;
                let kind = collation_among([list, value]).unwrap_or(Kind::Plain);
                let key = |value: &Typed, ty: &DataType| {
                    Ok::<_, Error>(equality_key(self.cast(value.clone(), ty)?.of_kind(kind.clone())))
                };
                Typed::new(lists::position(key(list, &list_of(ty.clone()))?, key(value, &ty)?), Int32)
            }
            (ListFn::Contains, [value]) => {
                let found = self.call("list_position", vec![list.clone(), value.clone()])?.expr.is_not_null();
                self.choose(
                    vec![expr.is_not_null().and(value.expr.clone().is_not_null())],
                    vec![Typed::boolean(found)],
                    name,
                )?
            }
            (ListFn::Positions, [value]) => {
                let positions = self.map_list(list.clone(), |_, position| self.cast(position, &Int32))?;
                self.call(
                    "list_where",
                    vec![
                        positions,
                        self.map_list(list.clone(), |element, _| same(element, value).map(Typed::boolean))?,
                    ],
                )?
            }
            (ListFn::Remove, [value]) => {
                self.filter_list(list.clone(), |element, _| Ok(Typed::boolean(not(same(element, value)?))))?
            }
            (ListFn::Replace, [old, new]) => self.map_list(list.clone(), |element, _| {
                self.choose(vec![same(element.clone(), old)?], vec![new.clone(), element], name)
            })?,
            (ListFn::Resize, [size, fill @ ..]) if fill.len() <= 1 => self.map_list(
                self.overloaded(
                    "generate_series",
                    vec![Typed::literal(1), self.choose(vec![expr.is_not_null()], vec![size.clone()], name)?],
                )?,
                |index, _| {
                    let old = self.call("list_extract", vec![list.clone(), index.clone()])?;
                    self.choose(vec![self.compare(index, Operator::LtEq, length()?)?], [&[old], fill].concat(), name)
                },
            )?,
            (ListFn::Zip, _) => {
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
            (ListFn::Sort | ListFn::ReverseSort | ListFn::GradeUp, _) => self.sort_list(function, list, args)?,
            (ListFn::ToString, [separator, null @ ..]) if null.len() <= 1 => {
                let separator = if separator.ty.is_null() && rules.null_separator_is_comma {
                    Typed::text(",")
                } else {
                    separator.clone()
                };
                self.join_texts(list.clone(), separator, null.first().cloned().unwrap_or_else(Typed::null))?
            }
            (ListFn::Repeat, [count]) => {
                let copies = self.map_list(self.overloaded("range", vec![count.clone()])?, |_, _| Ok(list.clone()))?;
                let repeated = list.like(lists::flatten(copies.expr, ty));
                self.choose(vec![expr.is_not_null()], vec![repeated], name)?
            }
            (ListFn::AggregateByName, [aggregate, options @ ..]) => {
                let aggregate = self.constant_text(aggregate, "the name of the aggregate")?.to_lowercase();
                let value = self.aggregate_list(&aggregate, list.clone(), options)?;
                value.ok_or_else(|| {
                    Error::invalid(format!("{name} cannot compute `{aggregate}` of {}", type_name(&list.ty)))
                })?
            }
            (ListFn::Entropy, []) => {
                self.choose(vec![expr.clone().is_not_null()], vec![Typed::new(entropy(expr), DataType::Float64)], name)?
            }
            (ListFn::Aggregate, _) => return self.aggregate_list(name.trim_start_matches("list_"), list.clone(), args),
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
        if !self.rules().lists.concatenation_takes_elements {
            let both = left.expr.clone().is_not_null().and(right.expr.clone().is_not_null());
            self.choose(vec![both], vec![self.join_lists(vec![left, right], None)?], "||")
        } else if is_element(&left) {
            self.call("array_prepend", vec![left, right])
        } else if is_element(&right) {
            self.call("array_append", vec![left, right])
        } else {
            self.join_lists(vec![left, right], None)
        }
    }

    fn overlap(&self, function: ListFn, name: &str, left: &Typed, right: &Typed) -> Result<Typed> {
        let has = |list: &Typed, element: Typed| self.call("list_contains", vec![list.clone(), element]);
        if function == ListFn::Intersect {
            return self.call("list_distinct", vec![self.filter_list(left.clone(), |element, _| has(right, element))?]);
        }
        let test = |found: Expr| match function {
            ListFn::HasAny => found.is_true(),
            _ if self.rules().lists.null_is_never_contained => found.is_not_true(),
            _ => found.is_false(),
        };
        let any = lists::any(
            self.map_list(right.clone(), |element, _| Ok(Typed::boolean(test(has(left, element)?.expr))))?.expr,
        );
        self.choose(
            vec![left.expr.clone().is_not_null()],
            vec![Typed::boolean(if function == ListFn::HasAny { any } else { not(any) })],
            name,
        )
    }

    fn sort_list(&self, function: ListFn, list: &Typed, options: &[Typed]) -> Result<Typed> {
        let mut ascending = function != ListFn::ReverseSort;
        let mut nulls_first = false;
        for option in options {
            match self.constant_text(option, "a sort order")?.to_uppercase().as_str() {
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
        if self.rules().lists.null_list_is_empty {
            list = self.call("coalesce", vec![list, self.make_list(Vec::new())?])?;
        }
        let negated_if_all = |test: Expr| if all { not(test) } else { test };
        let tests = self.map_list(list, |element, _| {
            Ok(Typed::boolean(negated_if_all(self.condition(self.operate(value, op, element)?, "ANY or ALL")?)))
        })?;
        Ok(negated_if_all(lists::any(tests.expr)))
    }
}
