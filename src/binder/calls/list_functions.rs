//! Functions on lists, which PostgreSQL calls arrays. Many are a lambda that the user did not have
//! to write.

use arrow::datatypes::DataType::{self, Boolean, Int32, Int64};
use datafusion::logical_expr::{Expr, Operator, not};

use super::wrong_arguments;
use crate::binder::StatementBinder;
use crate::binder::expr::equality::equality_key;
use crate::binder::expr::records::row;
use crate::binder::scope::TypedExpr;
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::{ValueKind, collation_among};
use crate::error::{Error, Result};
use crate::functions::aggregates::reductions::entropy;
use crate::functions::nested::lists;
use crate::functions::registry::ListFn;
use crate::functions::types::{element_of, list_of, type_name};

impl StatementBinder<'_> {
    pub fn list_function(
        &self,
        function: ListFn,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let is_list = |value: &TypedExpr| element_of(&value.ty).is_some();
        Ok(Some(match (function, args) {
            (ListFn::Make, _) => self.make_list(args.to_vec())?,
            (ListFn::Prepend, [value, list]) => self.join_lists(
                vec![self.make_list(vec![value.clone()])?, list.clone()],
                Some(value),
            )?,
            (ListFn::Append, [list, value]) => self.join_lists(
                vec![list.clone(), self.make_list(vec![value.clone()])?],
                Some(value),
            )?,
            (ListFn::ToStringWithCommas, [list]) => {
                self.call("array_to_string", vec![list.clone(), TypedExpr::text(",")])?
            }
            (ListFn::ToStringWithCommas, _) => self.call("array_to_string", args.to_vec())?,
            (ListFn::ConcatIfList, _) if !args.iter().any(is_list) => return Ok(None),
            (ListFn::Concat | ListFn::ConcatIfList, _) => {
                let joined = self.joined_lists(args.to_vec())?;
                // A NULL of no type stays NULL.
                if !self.rules().lists.null_list_is_empty || !args.iter().any(is_list) {
                    joined
                } else {
                    joined.with_expr(
                        self.call(
                            "coalesce",
                            vec![joined.clone(), self.make_list(Vec::new())?],
                        )?
                        .expr,
                    )
                }
            }
            (ListFn::HasAny | ListFn::HasAll | ListFn::Intersect, [left, right]) => {
                let lists = self.unify(
                    vec![left.clone(), right.clone()],
                    CoercionContext::Choice,
                    name,
                )?;
                if !is_list(&lists[0]) {
                    return Err(wrong_arguments(name, args));
                }
                self.overlap(function, name, &lists[0], &lists[1])?
            }
            (ListFn::Fill, [value, sizes]) => {
                let count = self.element_at(sizes.clone(), TypedExpr::literal(1))?;
                self.map_list(self.one_to(count)?, |_, _| Ok(value.clone()))?
            }
            (_, [list, rest @ ..]) if is_list(list) => {
                return self.function_of_list(name, function, list, rest);
            }
            // A name such as `length` may also be that of a function of text.
            (_, [null, ..]) if null.ty.is_null() && name.contains('_') => {
                self.unknown(args.to_vec())
            }
            _ => return Ok(None),
        }))
    }

    /// A function whose first argument is `list`; `args` are the others.
    fn function_of_list(
        &self,
        name: &str,
        function: ListFn,
        list: &TypedExpr,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        use ListFn::*;
        match function {
            Length | Cardinality | UpperBound | LowerBound => {
                self.measure_list(name, function, list, args)
            }
            Extract | Slice | PopBack | PopFront | Trim | Where | Select => {
                self.part_of_list(name, function, list, args)
            }
            Position | Contains | Positions | Remove | Replace => {
                self.search_list(name, function, list, args)
            }
            CountDistinct | ToString | AggregateByName | Entropy | Aggregate => {
                self.summarize_list(name, function, list, args)
            }
            _ => self.reshape_list(name, function, list, args),
        }
    }

    fn measure_list(
        &self,
        name: &str,
        function: ListFn,
        list: &TypedExpr,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let is_nested = element_of(&list.ty).and_then(element_of).is_some();
        Ok(Some(match (function, args) {
            (ListFn::Cardinality, []) if is_nested => {
                self.call(name, vec![self.call("flatten", vec![list.clone()])?])?
            }
            (ListFn::Length | ListFn::Cardinality, []) => self.list_length(list)?,
            (ListFn::Length | ListFn::UpperBound | ListFn::LowerBound, [dimension])
                if dimension.as_integer() == Some(1) =>
            {
                self.first_dimension(function, list)?
            }
            (ListFn::Length | ListFn::UpperBound, [dimension])
                if dimension.as_integer() == Some(2) =>
            {
                let first_row = self.element_at(list.clone(), TypedExpr::literal(1))?;
                self.call(name, vec![first_row, TypedExpr::literal(1)])?
            }
            _ => return Ok(None),
        }))
    }

    /// An element, a slice or a selection.
    fn part_of_list(
        &self,
        name: &str,
        function: ListFn,
        list: &TypedExpr,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let wraps = self.rules().lists.negative_positions_wrap;
        let expr = list.expr.clone();
        let position = |value: &TypedExpr| {
            self.coerce(value.clone(), &Int64, "a position in a list")
                .map(|value| value.expr)
        };
        let slice = |first: i32, last| {
            self.call(
                "list_slice",
                vec![list.clone(), TypedExpr::literal(first), last],
            )
        };
        Ok(Some(match (function, args) {
            (ListFn::Extract, [index]) => {
                let ty = element_of(&list.ty).cloned().unwrap_or(DataType::Null);
                let expr = lists::element(expr, position(index)?, ty.clone(), wraps);
                let kind = list.kind.clone();
                TypedExpr { expr, ty, kind }
            }
            (ListFn::Slice, [first, last, step @ ..]) if step.len() <= 1 => {
                let step = step.first().cloned().unwrap_or(TypedExpr::literal(1));
                let args = vec![expr, position(first)?, position(last)?, position(&step)?];
                list.with_expr(lists::slice(args, list.ty.clone(), wraps))
            }
            (ListFn::PopBack, []) => slice(1, TypedExpr::literal(-2))?,
            (ListFn::PopFront, []) => slice(2, TypedExpr::literal(-1))?,
            (ListFn::Trim, [count]) => {
                let kept = self.call("subtract", vec![self.list_length(list)?, count.clone()])?;
                slice(1, kept)?
            }
            (ListFn::Where, [mask]) => {
                let mask = self.coerce(mask.clone(), &list_of(Boolean), "the mask")?;
                list.with_expr(lists::keep_where(expr, mask.expr, list.ty.clone()))
            }
            (ListFn::Select, [positions]) => {
                let selected = self.map_list(positions.clone(), |index, _| {
                    self.element_at(list.clone(), index)
                })?;
                self.unless_null(list, selected, name)?
            }
            _ => return Ok(None),
        }))
    }

    /// Finds, removes or replaces the elements that equal a value.
    fn search_list(
        &self,
        name: &str,
        function: ListFn,
        list: &TypedExpr,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let same = |left: TypedExpr, right: &TypedExpr| {
            self.compare(left, Operator::IsNotDistinctFrom, right.clone())
        };
        Ok(Some(match (function, args) {
            (ListFn::Position, [value]) => self.position_in_list(name, list, value)?,
            (ListFn::Contains, [value]) => {
                let position = self.call("list_position", vec![list.clone(), value.clone()])?;
                let has_list = list.expr.clone().is_not_null();
                let are_known = has_list.and(value.expr.clone().is_not_null());
                let is_found = TypedExpr::boolean(position.expr.is_not_null());
                self.choose(vec![are_known], vec![is_found], name)?
            }
            (ListFn::Positions, [value]) => {
                let positions =
                    self.map_list(list.clone(), |_, position| self.cast(position, &Int32))?;
                let mask = self.map_list(list.clone(), |element, _| {
                    same(element, value).map(TypedExpr::boolean)
                })?;
                self.call("list_where", vec![positions, mask])?
            }
            (ListFn::Remove, [value]) => self.filter_list(list.clone(), |element, _| {
                Ok(TypedExpr::boolean(not(same(element, value)?)))
            })?,
            (ListFn::Replace, [old, new]) => self.map_list(list.clone(), |element, _| {
                let is_old = same(element.clone(), old)?;
                self.choose(vec![is_old], vec![new.clone(), element], name)
            })?,
            _ => return Ok(None),
        }))
    }

    /// Makes one value of all the elements.
    fn summarize_list(
        &self,
        name: &str,
        function: ListFn,
        list: &TypedExpr,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        Ok(Some(match (function, args) {
            (ListFn::CountDistinct, []) => {
                let distinct = lists::distinct(list.expr.clone(), list.ty.clone());
                TypedExpr::new(lists::length(distinct), Int64)
            }
            (ListFn::ToString, [separator, null @ ..]) if null.len() <= 1 => {
                let is_comma = separator.ty.is_null() && self.rules().lists.null_separator_is_comma;
                let separator = if is_comma {
                    TypedExpr::text(",")
                } else {
                    separator.clone()
                };
                let null = null.first().cloned().unwrap_or_else(TypedExpr::null);
                self.join_texts(list.clone(), separator, null)?
            }
            (ListFn::AggregateByName, [aggregate, options @ ..]) => {
                self.aggregate_by_name(name, list, aggregate, options)?
            }
            (ListFn::Entropy, []) => {
                let entropy = TypedExpr::new(entropy(list.expr.clone()), DataType::Float64);
                self.unless_null(list, entropy, name)?
            }
            (ListFn::Aggregate, _) => {
                return self.aggregate_list(name.trim_start_matches("list_"), list.clone(), args);
            }
            _ => return Ok(None),
        }))
    }

    /// Gives the list another order, length or depth.
    fn reshape_list(
        &self,
        name: &str,
        function: ListFn,
        list: &TypedExpr,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let element = element_of(&list.ty).cloned().unwrap_or(DataType::Null);
        let expr = list.expr.clone();
        let ty = list.ty.clone();
        Ok(Some(match (function, args) {
            (ListFn::PushFront, [value]) => {
                self.call("list_prepend", vec![value.clone(), list.clone()])?
            }
            (ListFn::Reverse, []) => list.with_expr(lists::reverse(expr, ty)),
            (ListFn::Distinct, []) => list.with_expr(lists::distinct(expr, ty)),
            (ListFn::Flatten, []) if element_of(&element).is_some() => {
                TypedExpr::new(lists::flatten(expr, element.clone()), element)
                    .with_kind(list.kind.clone())
            }
            (ListFn::Resize, [size, fill @ ..]) if fill.len() <= 1 => {
                self.resized_list(name, list, size, fill)?
            }
            (ListFn::Zip, _) => self.zipped_lists(&[std::slice::from_ref(list), args].concat())?,
            (ListFn::Sort | ListFn::ReverseSort | ListFn::GradeUp, _) => {
                self.sort_list(function, list, args)?
            }
            (ListFn::Repeat, [count]) => {
                let range = self.overloaded("range", vec![count.clone()])?;
                let copies = self.map_list(range, |_, _| Ok(list.clone()))?;
                let repeated = list.with_expr(lists::flatten(copies.expr, ty));
                self.choose(vec![expr.is_not_null()], vec![repeated], name)?
            }
            _ => return Ok(None),
        }))
    }

    fn list_length(&self, list: &TypedExpr) -> Result<TypedExpr> {
        self.cast(
            TypedExpr::new(lists::length(list.expr.clone()), Int64),
            &self.count_type(),
        )
    }

    /// The length or a bound of dimension 1.
    fn first_dimension(&self, function: ListFn, list: &TypedExpr) -> Result<TypedExpr> {
        let mut value = self.list_length(list)?;
        if !self.rules().lists.empty_has_no_dimensions {
            return Ok(value);
        }
        if function == ListFn::LowerBound {
            value = self.call("least", vec![value, TypedExpr::literal(1)])?;
        }
        self.call("nullif", vec![value, TypedExpr::literal(0)])
    }

    fn position_in_list(
        &self,
        name: &str,
        list: &TypedExpr,
        value: &TypedExpr,
    ) -> Result<TypedExpr> {
        let element = TypedExpr::new(
            Expr::default(),
            element_of(&list.ty).cloned().unwrap_or(DataType::Null),
        );
        let ty = self.common_type(&[&element, value], CoercionContext::Choice, name)?;
        let kind = collation_among([list, value]).unwrap_or(ValueKind::Plain);
        let keys = equality_key(
            self.cast(list.clone(), &list_of(ty.clone()))?
                .with_kind(kind.clone()),
        );
        let wanted = equality_key(self.cast(value.clone(), &ty)?.with_kind(kind));
        Ok(TypedExpr::new(lists::position(keys, wanted), Int32))
    }

    /// `fill` is the value of added elements, if they are not to be NULL.
    fn resized_list(
        &self,
        name: &str,
        list: &TypedExpr,
        size: &TypedExpr,
        fill: &[TypedExpr],
    ) -> Result<TypedExpr> {
        let positions = self.one_to(self.unless_null(list, size.clone(), name)?)?;
        self.map_list(positions, |position, _| {
            let old = self.element_at(list.clone(), position.clone())?;
            let is_old = self.compare(position, Operator::LtEq, self.list_length(list)?)?;
            self.choose(vec![is_old], [&[old], fill].concat(), name)
        })
    }

    fn zipped_lists(&self, lists: &[TypedExpr]) -> Result<TypedExpr> {
        let mut lengths = Vec::new();
        for list in lists {
            lengths.push(self.call("len", vec![list.clone()])?);
        }
        lengths.push(TypedExpr::literal(0_i64));
        let positions = self.one_to(self.call("greatest", lengths)?)?;
        self.map_list(positions, |position, _| {
            let elements = lists
                .iter()
                .map(|list| self.element_at(list.clone(), position.clone()));
            Ok(row(elements.collect::<Result<_>>()?))
        })
    }

    fn aggregate_by_name(
        &self,
        name: &str,
        list: &TypedExpr,
        aggregate: &TypedExpr,
        options: &[TypedExpr],
    ) -> Result<TypedExpr> {
        let aggregate = self
            .constant_text(aggregate, "the name of the aggregate")?
            .to_lowercase();
        let value = self.aggregate_list(&aggregate, list.clone(), options)?;
        value.ok_or_else(|| {
            Error::invalid(format!(
                "{name} cannot compute `{aggregate}` of {}",
                type_name(&list.ty)
            ))
        })
    }
}
