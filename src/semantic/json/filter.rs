//! The filters of a JSON query. A value from a client reaches the SQL only as a parameter.

use jiff::civil::{DateTime, Time};
use serde_json::{Number, Value};

use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::model::{Type, is_number};
use crate::semantic::MeasureType;
use crate::semantic::calendar::{Calendar, DateRange};
use crate::semantic::expression::Sql;
use crate::semantic::layer::{Layer, Member, MemberRole};
use crate::sql::Parameters;

const OPERATORS: [&str; 22] = [
    "equals",
    "notEquals",
    "in",
    "notIn",
    "contains",
    "notContains",
    "startsWith",
    "notStartsWith",
    "endsWith",
    "notEndsWith",
    "gt",
    "gte",
    "lt",
    "lte",
    "set",
    "notSet",
    "inDateRange",
    "notInDateRange",
    "beforeDate",
    "beforeOrOnDate",
    "afterDate",
    "afterOrOnDate",
];
/// A float holds this many digits exactly. A longer number is bound as a decimal.
const EXACT_DIGITS: usize = 15;

/// Writes conditions on the values of a query, and collects those values as parameters.
pub struct ValueBinder {
    pub parameters: Parameters,
    pub calendar: Calendar,
    pub dialect: Dialect,
}

impl ValueBinder {
    pub fn condition(
        &mut self,
        subject: &Sql,
        of: &Type,
        operator: &str,
        values: &[Value],
    ) -> Result<Sql> {
        if !OPERATORS.contains(&operator) {
            let error = Error::invalid(format!("there is no operator `{operator}`"))
                .suggest(operator, OPERATORS);
            return Err(error.hint(format!("the operators are {}", OPERATORS.join(", "))));
        }
        let positive = operator
            .strip_prefix("not")
            .unwrap_or(operator)
            .to_lowercase();
        let only = || match values {
            [only] => text_of(only),
            _ => Err(Error::invalid(format!(
                "`{operator}` takes one value, not {}",
                values.len()
            ))),
        };
        let mut compared = |comparison: &str, value: &str| {
            self.bind_typed(value, of)
                .map(|value| subject.map(|subject| format!("{subject} {comparison} {value}")))
        };
        let holds = match positive.as_str() {
            "set" => subject.map(|subject| format!("{subject} IS NOT NULL")),
            "gt" => compared(">", &only()?)?,
            "gte" => compared(">=", &only()?)?,
            "lt" => compared("<", &only()?)?,
            "lte" => compared("<=", &only()?)?,
            "indaterange" => {
                let range = self.range(values)?;
                self.within(subject, of, range)?
            }
            "beforedate" | "beforeorondate" | "afterdate" | "afterorondate" => {
                let (start, end) = self.calendar.range(&only()?)?;
                let edge = if matches!(positive.as_str(), "beforedate" | "afterorondate") {
                    start
                } else {
                    end
                };
                self.compare_time(
                    subject,
                    of,
                    if positive.starts_with("before") {
                        "<"
                    } else {
                        ">="
                    },
                    edge,
                )?
            }
            _ if values.is_empty() => {
                return Err(Error::invalid(format!("`{operator}` needs `values`")));
            }
            "equals" | "in" => self.equals_any(subject, of, values)?,
            text_operator => self.matches_any(subject, text_operator, values)?,
        };
        // A NULL is not equal to a value, and contains nothing; whether it is outside a range is
        // unknown.
        Ok(holds.map(|holds| match operator {
            "notInDateRange" => format!("(NOT ({holds}))"),
            _ if operator.starts_with("not") => format!("(NOT coalesce({holds}, FALSE))"),
            _ => format!("({holds})"),
        }))
    }

    fn equals_any(&mut self, subject: &Sql, of: &Type, values: &[Value]) -> Result<Sql> {
        let mut parameters = Vec::new();
        for value in values.iter().filter(|value| !value.is_null()) {
            parameters.push(self.bind_typed(&text_of(value)?, of)?);
        }
        let mut tests = Vec::new();
        if !parameters.is_empty() {
            let list = parameters.join(", ");
            tests.push(subject.map(|subject| format!("{subject} IN ({list})")));
        }
        if values.contains(&Value::Null) {
            tests.push(subject.map(|subject| format!("{subject} IS NULL")));
        }
        Ok(Sql::joined(&tests, "OR"))
    }

    /// `operator` is `contains`, `startswith` or `endswith`. Case is ignored.
    fn matches_any(&mut self, subject: &Sql, operator: &str, values: &[Value]) -> Result<Sql> {
        let text = subject.map(|subject| format!("lower(CAST({subject} AS TEXT))"));
        let mut tests = Vec::new();
        for value in values {
            let part = format!("lower({})", self.bind(text_of(value)?));
            tests.push(text.map(|text| match operator {
                "contains" => format!("strpos({text}, {part}) > 0"),
                "startswith" => format!("starts_with({text}, {part})"),
                _ => format!("right({text}, length({part})) = {part}"),
            }));
        }
        Ok(Sql::joined(&tests, "OR"))
    }

    /// `values` are one date or phrase, or the first date and the last.
    pub fn range(&mut self, values: &[Value]) -> Result<DateRange> {
        let ranges = values
            .iter()
            .map(|value| self.calendar.range(&text_of(value)?))
            .collect::<Result<Vec<_>>>()?;
        match ranges[..] {
            [only] => Ok(only),
            [(start, _), (_, end)] if start < end => Ok((start, end)),
            [_, _] => Err(Error::invalid("the date range ends before it starts")),
            _ => Err(Error::invalid(
                "a date range is two dates, or words such as \"last month\"",
            )),
        }
    }

    pub fn within(&mut self, subject: &Sql, of: &Type, (start, end): DateRange) -> Result<Sql> {
        Ok(Sql::joined(
            &[
                self.compare_time(subject, of, ">=", start)?,
                self.compare_time(subject, of, "<", end)?,
            ],
            "AND",
        ))
    }

    pub fn timestamp(&mut self, at: DateTime) -> String {
        format!(
            "CAST({} AS TIMESTAMP)",
            self.bind(at.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string())
        )
    }

    fn compare_time(
        &mut self,
        subject: &Sql,
        of: &Type,
        comparison: &str,
        edge: DateTime,
    ) -> Result<Sql> {
        require_time(of)?;
        let edge = self.bind_time(edge, of);
        Ok(subject.map(|subject| match of {
            Type::Text | Type::Unknown => {
                format!(
                    "{} {comparison} {edge}",
                    self.calendar.local_of_text(subject, self.dialect)
                )
            }
            _ => format!("{subject} {comparison} {edge}"),
        }))
    }

    /// Binds a local time in the column's own type, so that a scan can skip files by their bounds.
    fn bind_time(&mut self, local: DateTime, of: &Type) -> String {
        match of {
            Type::Date if local.time() == Time::MIN => {
                format!("CAST({} AS DATE)", self.bind(local.date().to_string()))
            }
            Type::TimestampNs if local.nanosecond() != 0 => {
                let at = self
                    .calendar
                    .in_utc(local)
                    .strftime("%Y-%m-%d %H:%M:%S%.9f")
                    .to_string();
                format!("CAST({} AS TIMESTAMP_NS)", self.bind(at))
            }
            Type::Timestamp | Type::TimestampNs => self.timestamp(self.calendar.in_utc(local)),
            Type::TimestampTz => format!(
                "CAST({} AS TIMESTAMPTZ)",
                self.timestamp(self.calendar.in_utc(local))
            ),
            _ => self.timestamp(local),
        }
    }

    /// Binds `text` as a value of the type `of`.
    fn bind_typed(&mut self, text: &str, of: &Type) -> Result<String> {
        let unfit = |wanted: &str| Error::invalid(format!("`{text}` is not {wanted}"));
        let number = text.trim().parse::<Number>().ok();
        match (of, number) {
            (Type::Boolean, _) => match text.to_lowercase().as_str() {
                "true" | "1" => Ok(self.bind(true)),
                "false" | "0" => Ok(self.bind(false)),
                _ => Err(unfit("true or false")),
            },
            _ if of.is_temporal() => {
                let (start, _) = self.calendar.range(text)?;
                Ok(self.bind_time(start, of))
            }
            (_, None) if is_number(of) => Err(unfit("a number")),
            (_, Some(number)) if is_number(of) || *of == Type::Unknown => {
                let digits = text.chars().filter(char::is_ascii_digit).count();
                if !number.is_f64()
                    || digits <= EXACT_DIGITS
                    || digits > 38
                    || text.contains(['e', 'E'])
                {
                    return Ok(self.bind(number));
                }
                let scale = text
                    .trim()
                    .split_once('.')
                    .map_or(0, |(_, fraction)| fraction.len());
                Ok(format!(
                    "CAST({} AS DECIMAL({digits}, {scale}))",
                    self.bind(text.trim())
                ))
            }
            _ => Ok(self.bind(text)),
        }
    }

    fn bind(&mut self, value: impl Into<Value>) -> String {
        let name = (self.parameters.len() + 1).to_string();
        self.parameters.insert(name.clone(), value.into());
        format!("${name}")
    }
}

impl Layer<'_> {
    /// The member's type, as far as it can be told without the engine.
    pub fn type_of(&self, member: Member) -> Type {
        let measure = match member.role {
            MemberRole::Dimension(column, _) => return column.of.clone(),
            MemberRole::Segment(_) => return Type::Boolean,
            MemberRole::Measure(measure) => measure,
        };
        let of_column = || {
            let value = self
                .parse_definition(member.model, measure.expression.as_ref()?)
                .ok()?;
            self.column_type(&value).cloned()
        };
        match measure.of {
            MeasureType::Min | MeasureType::Max => of_column().unwrap_or(Type::Unknown),
            MeasureType::String => Type::Text,
            MeasureType::Time => Type::Timestamp,
            MeasureType::Boolean => Type::Boolean,
            _ => Type::Double,
        }
    }
}

/// Text passes too, since it may hold dates.
pub fn require_time(of: &Type) -> Result<()> {
    let fits = of.is_temporal() || matches!(of, Type::Text | Type::Unknown);
    if fits {
        Ok(())
    } else {
        Err(Error::invalid(format!(
            "it is {of}, not a date or a timestamp"
        )))
    }
}

fn text_of(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(Error::invalid(format!(
            "expected a text, a number, true or false, found {value}"
        ))),
    }
}
