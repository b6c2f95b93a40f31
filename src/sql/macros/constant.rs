//! Computes the conditions of macros, which must be decided before the query is typed.

use std::cmp::Ordering;

use sqlparser::ast::{
    self, BinaryOperator as Op, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    UnaryOperator,
};

use crate::error::{Error, Result};
use crate::sql::parse::parse_expression;
use crate::sql::{Syntax, Tokens, quote_text};

#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Null,
    Boolean(bool),
    Integer(i128),
    Float(f64),
    /// Dates and times too, which order as their text does.
    Text(String),
    List(Vec<Constant>),
}

use Constant::{Boolean, Float, Integer, List, Null, Text};

pub fn evaluate(tokens: Tokens, syntax: &'static Syntax) -> Result<Constant> {
    value(&parse_expression(tokens, syntax)?)
}

impl Constant {
    pub fn is_true(&self) -> bool {
        match self {
            Null => false,
            Boolean(value) => *value,
            Integer(_) | Float(_) => self.number() != Some(0.0),
            Text(text) => !text.is_empty(),
            List(items) => !items.is_empty(),
        }
    }

    pub fn sql(&self) -> String {
        match self {
            Null => "NULL".to_owned(),
            Boolean(value) => value.to_string(),
            Integer(value) => value.to_string(),
            Float(value) => format!("{value:?}"),
            Text(text) => quote_text(text),
            List(items) => format!(
                "({})",
                items.iter().map(Self::sql).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    fn text(&self) -> String {
        if let Text(text) = self {
            text.clone()
        } else {
            self.sql()
        }
    }

    fn number(&self) -> Option<f64> {
        match self {
            Integer(value) => Some(*value as f64),
            Float(value) => Some(*value),
            _ => None,
        }
    }

    fn truth(&self) -> Option<bool> {
        (*self != Null).then(|| self.is_true())
    }

    fn items(self) -> Vec<Self> {
        if let List(items) = self {
            items
        } else {
            vec![self]
        }
    }
}

#[recursive::recursive]
fn value(expr: &Expr) -> Result<Constant> {
    let each = |all: &[Expr]| all.iter().map(value).collect::<Result<Vec<_>>>();
    // An audit's argument is NULL if it was left out, and otherwise any SQL.
    let is_null = |inner: &Expr| value(inner).is_ok_and(|found| found == Null);

    let computed = match expr {
        Expr::Value(written) => literal(&written.value),
        Expr::TypedString(typed) => typed.value.value.clone().into_string().map(Text),
        Expr::Nested(inner) => Some(value(inner)?),
        Expr::Tuple(items) | Expr::Array(ast::Array { elem: items, .. }) => {
            Some(List(each(items)?))
        }
        Expr::IsNull(inner) => Some(Boolean(is_null(inner))),
        Expr::IsNotNull(inner) => Some(Boolean(!is_null(inner))),
        Expr::IsTrue(inner) => Some(Boolean(value(inner)?.is_true())),
        Expr::IsNotTrue(inner) => Some(Boolean(!value(inner)?.is_true())),
        Expr::IsFalse(inner) => Some(Boolean(value(inner)?.truth() == Some(false))),
        Expr::IsNotFalse(inner) => Some(Boolean(value(inner)?.truth() != Some(false))),
        Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr,
        } => Some(negated_if(true, value(expr)?.truth())),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => binary(Integer(0), &Op::Minus, value(expr)?),
        Expr::BinaryOp { left, op, right } => match (value(left)?, op) {
            (left, Op::And | Op::Or) if left.truth() == Some(*op == Op::Or) => {
                Some(Boolean(*op == Op::Or))
            }
            (left, op) => binary(left, op, value(right)?),
        },
        Expr::InList {
            expr,
            list,
            negated,
        } => {
            let list = each(list)?.into_iter().flat_map(Constant::items).collect();
            Some(negated_if(*negated, is_in(expr, list)?))
        }
        Expr::Between {
            expr,
            negated,
            low,
            high,
        } => between(value(expr)?, value(low)?, value(high)?, *negated),
        Expr::Like {
            negated,
            expr,
            pattern,
            escape_char: None,
            ..
        } => like(expr, pattern, *negated)?,
        Expr::Case {
            operand,
            conditions,
            else_result,
            ..
        } => Some(case(
            operand.as_deref(),
            conditions,
            else_result.as_deref(),
        )?),
        Expr::Cast {
            expr, data_type, ..
        } => cast(value(expr)?, &data_type.to_string().to_lowercase()),
        Expr::Function(call) if let FunctionArguments::List(list) = &call.args => {
            let name = call.name.to_string().to_lowercase();
            function(&name, &argument_values(expr, &list.args)?)
        }
        _ => None,
    };
    computed.ok_or_else(|| not_constant(expr))
}

fn literal(written: &ast::Value) -> Option<Constant> {
    match written {
        ast::Value::Null => Some(Null),
        ast::Value::Boolean(value) => Some(Boolean(*value)),
        ast::Value::Number(digits, _) => number(digits),
        other => other.clone().into_string().map(Text),
    }
}

fn negated_if(negated: bool, truth: Option<bool>) -> Constant {
    truth.map_or(Null, |truth| Boolean(truth != negated))
}

/// `None` if `sought` is NULL.
fn is_in(sought: &Expr, list: Vec<Constant>) -> Result<Option<bool>> {
    let sought = value(sought)?;
    if sought == Null {
        return Ok(None);
    }
    let is_sought = |item: &Constant| compare(&sought, item) == Some(Ordering::Equal);
    Ok(Some(list.iter().any(is_sought)))
}

fn between(middle: Constant, low: Constant, high: Constant, negated: bool) -> Option<Constant> {
    let is_above = binary(low, &Op::LtEq, middle.clone())?;
    let is_below = binary(middle, &Op::LtEq, high)?;
    let is_inside = binary(is_above, &Op::And, is_below)?;
    Some(negated_if(negated, is_inside.truth()))
}

fn like(text: &Expr, pattern: &Expr, negated: bool) -> Result<Option<Constant>> {
    let pattern = regex::escape(&value(pattern)?.text())
        .replace('%', ".*")
        .replace('_', ".");
    let text = value(text)?;
    let Ok(pattern) = regex::Regex::new(&format!("(?s)^{pattern}$")) else {
        return Ok(None);
    };
    if text == Null {
        return Ok(Some(Null));
    }
    Ok(Some(Boolean(pattern.is_match(&text.text()) != negated)))
}

fn case(
    operand: Option<&Expr>,
    branches: &[ast::CaseWhen],
    otherwise: Option<&Expr>,
) -> Result<Constant> {
    for branch in branches {
        let when = value(&branch.condition)?;
        let is_taken = match operand {
            Some(operand) => is_in(operand, vec![when])? == Some(true),
            None => when.is_true(),
        };
        if is_taken {
            return value(&branch.result);
        }
    }
    otherwise.map_or(Ok(Null), value)
}

fn argument_values(call: &Expr, arguments: &[FunctionArg]) -> Result<Vec<Constant>> {
    let argument_value = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => value(argument),
        _ => Err(not_constant(call)),
    };
    arguments.iter().map(argument_value).collect()
}

fn not_constant(expr: &Expr) -> Error {
    Error::invalid(format!("a macro cannot compute `{expr}`")).hint(
        "macros are expanded before the query runs, from literals and variables alone; to test \
         rows, use CASE",
    )
}

fn number(digits: &str) -> Option<Constant> {
    digits.parse().map(Integer).ok().or_else(|| {
        digits
            .parse()
            .ok()
            .filter(|value: &f64| value.is_finite())
            .map(Float)
    })
}

fn compare(left: &Constant, right: &Constant) -> Option<Ordering> {
    match (left, right) {
        (Integer(left), Integer(right)) => Some(left.cmp(right)),
        (Text(left), Text(right)) => Some(left.cmp(right)),
        (Boolean(left), Boolean(right)) => Some(left.cmp(right)),
        _ => left.number()?.partial_cmp(&right.number()?),
    }
}

fn binary(left: Constant, op: &Op, right: Constant) -> Option<Constant> {
    let order = compare(&left, &right);
    Some(match (op, &left, &right) {
        (Op::And | Op::Or, ..)
            if right.truth() == Some(*op == Op::Or) || left.truth() == Some(*op == Op::Or) =>
        {
            Boolean(*op == Op::Or)
        }
        (_, Null, _) | (_, _, Null) => Null,
        (Op::And | Op::Or, ..) => Boolean(*op == Op::And),
        (Op::Eq | Op::NotEq, ..) => {
            Boolean((order == Some(Ordering::Equal) || left == right) == (*op == Op::Eq))
        }
        (Op::Lt, ..) => Boolean(order?.is_lt()),
        (Op::LtEq, ..) => Boolean(order?.is_le()),
        (Op::Gt, ..) => Boolean(order?.is_gt()),
        (Op::GtEq, ..) => Boolean(order?.is_ge()),
        (Op::StringConcat, ..) => Text(left.text() + &right.text()),
        (Op::Plus, Integer(left), Integer(right)) => Integer(left.checked_add(*right)?),
        (Op::Minus, Integer(left), Integer(right)) => Integer(left.checked_sub(*right)?),
        (Op::Multiply, Integer(left), Integer(right)) => Integer(left.checked_mul(*right)?),
        (Op::Modulo, Integer(left), Integer(right)) => Integer(left.checked_rem(*right)?),
        (Op::DuckIntegerDivide, Integer(left), Integer(right)) => {
            Integer(left.checked_div(*right)?)
        }
        _ => {
            let left = left.number()?;
            let right = right.number()?;
            let result = match op {
                Op::Plus => left + right,
                Op::Minus => left - right,
                Op::Multiply => left * right,
                Op::Divide => left / right,
                _ => return None,
            };
            result.is_finite().then_some(Float(result))?
        }
    })
}

fn cast(from: Constant, to: &str) -> Option<Constant> {
    let is = |names: &[&str]| names.iter().any(|name| to.starts_with(name));
    let as_number = || {
        if let Text(text) = &from {
            number(text.trim())
        } else {
            from.number().map(|_| from.clone())
        }
    };
    if from == Null {
        Some(Null)
    } else if to == "date" {
        Some(Text(from.text().get(..10)?.to_owned()))
    } else if is(&["text", "varchar", "string", "timestamp"]) {
        Some(Text(from.text()))
    } else if is(&["double", "float", "real"]) {
        as_number()?.number().map(Float)
    } else if is(&["bool"]) {
        from.text().to_lowercase().parse().ok().map(Boolean)
    } else if to.ends_with("int") || to == "integer" {
        as_number().filter(|number| matches!(number, Integer(_)))
    } else {
        None
    }
}

fn function(name: &str, arguments: &[Constant]) -> Option<Constant> {
    let known = || arguments.iter().filter(|argument| **argument != Null);
    Some(match (name, arguments) {
        ("coalesce" | "ifnull", _) => known().next().cloned().unwrap_or(Null),
        ("concat", _) => Text(known().map(Constant::text).collect()),
        ("lower" | "upper" | "length" | "len" | "abs", [Null]) => Null,
        ("lower", [Text(text)]) => Text(text.to_lowercase()),
        ("upper", [Text(text)]) => Text(text.to_uppercase()),
        ("length" | "len", [Text(text)]) => Integer(text.chars().count() as i128),
        ("abs", [Integer(value)]) => Integer(value.checked_abs()?),
        ("abs", [Float(value)]) => Float(value.abs()),
        _ => return None,
    })
}
