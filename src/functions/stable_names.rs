//! Our own words for the parts of DataFusion's plans.
//!
//! Stored lineage hashes them, so they must never change. None comes from a dependency's `Debug` or
//! `Display`, except the names of built-in functions. A part that has no word here gives `None`.

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use datafusion::common::{NullEquality, NullHandling, ScalarValue};
use datafusion::logical_expr::expr::{
    AggregateFunction, Like, NullTreatment, SetQuantifier, WindowFunction,
};
use datafusion::logical_expr::{
    Expr, GroupingSet, Join, JoinType, Operator, SortExpr, WindowFrame, WindowFrameBound,
    WindowFrameUnits,
};
use serde::{Deserialize, Serialize};

use super::cast::to_text::to_text;
use crate::model::Type;
use crate::sql::{quote_name, quote_text};

/// The words for one node of an expression: all that sets it apart from another with the same
/// children, except a function's return type.
pub fn node(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Literal(value, _) => format!("literal {}", literal(value)?),
        Expr::BinaryExpr(binary) => format!("operator {}", operator(binary.op)?),
        Expr::Like(like) => pattern_match("like", like),
        Expr::SimilarTo(like) => pattern_match("similar", like),
        Expr::Between(between) => format!("between {}", between.negated),
        Expr::InList(list) => format!("in list {}", list.negated),
        Expr::Case(case) => format!("case {} {}", case.expr.is_some(), case.else_expr.is_some()),
        Expr::Cast(cast) => format!("cast {}", data_type(cast.field.data_type())?),
        Expr::TryCast(cast) => format!("try cast {}", data_type(cast.field.data_type())?),
        Expr::ScalarFunction(call) => format!("function {}", call.name()),
        Expr::AggregateFunction(call) => aggregate_call(call),
        Expr::WindowFunction(call) => window_call(call)?,
        Expr::GroupingSet(GroupingSet::Rollup(_)) => "rollup".to_owned(),
        Expr::GroupingSet(GroupingSet::Cube(_)) => "cube".to_owned(),
        Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => {
            sets.iter().fold("grouping sets".to_owned(), |words, set| {
                format!("{words} {}", set.len())
            })
        }
        Expr::HigherOrderFunction(call) => format!("higher-order function {}", call.func.name()),
        Expr::Lambda(lambda) => format!("lambda {}", lambda.params.join(",")),
        Expr::LambdaVariable(variable) => format!("parameter {}", variable.name),
        Expr::Exists(exists) => format!("exists {}", exists.negated),
        Expr::InSubquery(within) => format!("in subquery {}", within.negated),
        Expr::SetComparison(set) => match set.quantifier {
            SetQuantifier::Any => format!("any {}", operator(set.op)?),
            SetQuantifier::All => format!("all {}", operator(set.op)?),
        },
        Expr::ScalarSubquery(_) => "subquery".to_owned(),
        Expr::Not(_) => "not".to_owned(),
        Expr::Negative(_) => "negative".to_owned(),
        Expr::IsNull(_) => "is null".to_owned(),
        Expr::IsNotNull(_) => "is not null".to_owned(),
        Expr::IsTrue(_) => "is true".to_owned(),
        Expr::IsNotTrue(_) => "is not true".to_owned(),
        Expr::IsFalse(_) => "is false".to_owned(),
        Expr::IsNotFalse(_) => "is not false".to_owned(),
        Expr::IsUnknown(_) => "is unknown".to_owned(),
        Expr::IsNotUnknown(_) => "is not unknown".to_owned(),
        _ => return None,
    })
}

fn pattern_match(name: &str, like: &Like) -> String {
    let escape = String::from_iter(like.escape_char);
    format!("{name} {} {} {escape}", like.negated, like.case_insensitive)
}

fn aggregate_call(call: &AggregateFunction) -> String {
    let params = &call.params;
    let shape = call_shape(
        params.args.len(),
        params.distinct,
        params.filter.is_some(),
        params.null_treatment,
    );
    format!(
        "aggregate {shape} {} {}",
        directions(&params.order_by),
        call.func.name()
    )
}

fn window_call(call: &WindowFunction) -> Option<String> {
    let params = &call.params;
    let shape = call_shape(
        params.args.len(),
        params.distinct,
        params.filter.is_some(),
        params.null_treatment,
    );
    let order = directions(&params.order_by);
    let frame = frame(&params.window_frame)?;
    Some(format!(
        "window {shape} {} {order} {frame} {}",
        params.partition_by.len(),
        call.fun.name()
    ))
}

/// Layouts of the same values are one type, but unlike in `Type`, units, zones and widths count.
pub fn data_type(ty: &DataType) -> Option<String> {
    use DataType as A;
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    let inner = |field: &Field| data_type(field.data_type());
    Some(match ty {
        A::Timestamp(unit, None) => format!("TIMESTAMP({})", digits(unit)),
        A::Timestamp(unit, Some(zone)) => {
            format!("TIMESTAMP({}, {})", digits(unit), quote_text(zone))
        }
        A::Time32(unit) | A::Time64(unit) => format!("TIME({})", digits(unit)),
        A::Duration(unit) => format!("DURATION({})", digits(unit)),
        A::Interval(IntervalUnit::YearMonth) => "INTERVAL MONTH".to_owned(),
        A::Interval(IntervalUnit::DayTime) => "INTERVAL DAY".to_owned(),
        A::Date64 => "WIDE DATE".to_owned(),
        A::Float16 => "HALF FLOAT".to_owned(),
        A::Decimal256(precision, scale) => format!("WIDE DECIMAL({precision},{scale})"),
        A::FixedSizeBinary(length) => format!("BLOB({length})"),
        A::FixedSizeList(item, length) => format!("{}[{length}]", inner(item)?),
        A::List(item) | A::LargeList(item) => format!("{}[]", inner(item)?),
        A::Struct(fields) => {
            let fields = fields
                .iter()
                .map(|field| Some(format!("{} {}", quote_name(field.name()), inner(field)?)));
            format!("STRUCT({})", fields.collect::<Option<Vec<_>>>()?.join(", "))
        }
        A::Map(entries, _) => match entries.data_type() {
            A::Struct(entry) if entry.len() == 2 => {
                format!("MAP({}, {})", inner(&entry[0])?, inner(&entry[1])?)
            }
            _ => return None,
        },
        A::Dictionary(_, values) => data_type(values)?,
        plain => Type::of(plain).ok()?.to_string(),
    })
}

pub fn operator(operator: Operator) -> Option<&'static str> {
    Some(match operator {
        Operator::Eq => "=",
        Operator::NotEq => "<>",
        Operator::Lt => "<",
        Operator::LtEq => "<=",
        Operator::Gt => ">",
        Operator::GtEq => ">=",
        Operator::Plus => "+",
        Operator::Minus => "-",
        Operator::Multiply => "*",
        Operator::Divide => "/",
        Operator::IntegerDivide => "//",
        Operator::Modulo => "%",
        Operator::And => "and",
        Operator::Or => "or",
        Operator::IsDistinctFrom => "is distinct from",
        Operator::IsNotDistinctFrom => "is not distinct from",
        Operator::RegexMatch => "~",
        Operator::RegexIMatch => "~*",
        Operator::RegexNotMatch => "!~",
        Operator::RegexNotIMatch => "!~*",
        Operator::LikeMatch => "~~",
        Operator::ILikeMatch => "~~*",
        Operator::NotLikeMatch => "!~~",
        Operator::NotILikeMatch => "!~~*",
        Operator::BitwiseAnd => "&",
        Operator::BitwiseOr => "|",
        Operator::BitwiseXor => "xor",
        Operator::BitwiseShiftRight => ">>",
        Operator::BitwiseShiftLeft => "<<",
        Operator::StringConcat => "||",
        Operator::AtArrow => "@>",
        Operator::ArrowAt => "<@",
        _ => return None,
    })
}

pub fn join(join: &Join) -> Option<String> {
    let kind = match join.join_type {
        JoinType::Inner => "inner",
        JoinType::Left => "left",
        JoinType::Right => "right",
        JoinType::Full => "full",
        JoinType::LeftSemi => "left semi",
        JoinType::LeftAnti => "left anti",
        JoinType::RightSemi => "right semi",
        JoinType::RightAnti => "right anti",
        JoinType::LeftMark | JoinType::RightMark => return None,
    };
    let nulls = match join.null_equality {
        NullEquality::NullEqualsNothing => "nulls differ",
        NullEquality::NullEqualsNull => "nulls match",
    };
    Some(format!("{kind}, {nulls}, {}", join.null_aware))
}

pub fn unnesting(nulls: &NullHandling) -> &'static str {
    match nulls {
        NullHandling::Drop => "drop nulls",
        NullHandling::Preserve => "keep nulls",
        NullHandling::PreserveAndExpandEmpty => "keep nulls and empty lists",
    }
}

pub fn directions(sorts: &[SortExpr]) -> String {
    spell_directions(sorts.iter().map(Direction::from_sort))
}

pub fn spell_directions(keys: impl IntoIterator<Item = Direction>) -> String {
    keys.into_iter()
        .map(|key| format!("{} {};", key.ascending, key.nulls_first))
        .collect()
}

/// How one key sorts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Direction {
    pub ascending: bool,
    pub nulls_first: bool,
}

impl Direction {
    pub fn from_sort(key: &SortExpr) -> Self {
        Self {
            ascending: key.asc,
            nulls_first: key.nulls_first,
        }
    }
}

fn literal(value: &ScalarValue) -> Option<String> {
    let text = to_text(&value.to_array().ok()?)
        .ok()?
        .iter()
        .next()?
        .map_or("null".to_owned(), quote_text);
    Some(format!("{} {text}", data_type(&value.data_type())?))
}

fn call_shape(
    arguments: usize,
    distinct: bool,
    filtered: bool,
    nulls: Option<NullTreatment>,
) -> String {
    let nulls = match nulls {
        None => "default",
        Some(NullTreatment::IgnoreNulls) => "ignore",
        Some(NullTreatment::RespectNulls) => "respect",
    };
    format!("{arguments} {distinct} {filtered} {nulls}")
}

fn frame(frame: &WindowFrame) -> Option<String> {
    let units = match frame.units {
        WindowFrameUnits::Rows => "rows",
        WindowFrameUnits::Range => "range",
        WindowFrameUnits::Groups => "groups",
    };
    let distance = |value: &ScalarValue| {
        if value.is_null() {
            Some("unbounded".to_owned())
        } else {
            literal(value)
        }
    };
    let bound = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::Preceding(value) => Some(distance(value)? + " preceding"),
        WindowFrameBound::CurrentRow => Some("current row".to_owned()),
        WindowFrameBound::Following(value) => Some(distance(value)? + " following"),
    };
    Some(format!(
        "{units} from {} to {}",
        bound(&frame.start_bound)?,
        bound(&frame.end_bound)?
    ))
}
