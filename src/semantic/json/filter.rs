//! The filters of a JSON query. A value from a client reaches the SQL only as a parameter.

use jiff::civil::{DateTime, Time};
use serde_json::{Number, Value};

use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::model::{Type, is_number};
use crate::semantic::MeasureType;
use crate::semantic::calendar::{Calendar, Range};
use crate::semantic::expression::Sql;
use crate::semantic::layer::{Layer, Member, Role};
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
/// More than this, and a float would not hold them.
const EXACT_DIGITS: usize = 15;

pub struct Values {
    pub parameters: Parameters,
    pub calendar: Calendar,
    pub dialect: Dialect,
}

impl Values {
    pub fn condition(&mut self, subject: &Sql, of: &Type, operator: &str, values: &[Value]) -> Result<Sql> {
        if !OPERATORS.contains(&operator) {
            let error = Error::invalid(format!("there is no operator `{operator}`")).suggest(operator, OPERATORS);
            return Err(error.hint(format!("the operators are {}", OPERATORS.join(", "))));
        }
        let plain = operator.strip_prefix("not").unwrap_or(operator).to_lowercase();
        let only = || match values {
            [only] => text_of(only),
            _ => Err(Error::invalid(format!("`{operator}` takes one value, not {}", values.len()))),
        };
        let mut compared = |comparison: &str, value: &str| {
            self.typed(value, of).map(|value| subject.map(|subject| format!("{subject} {comparison} {value}")))
        };
        let holds = match plain.as_str() {
            "set" => subject.map(|subject| format!("{subject} IS NOT NULL")),
            "gt" => compared(">", &only()?)?,
            "gte" => compared(">=", &only()?)?,
            "lt" => compared("<", &only()?)?,
            "lte" => compared("<=", &only()?)?,
            "indaterange" => self.range(values).and_then(|range| self.within(subject, of, range))?,
            "beforedate" | "beforeorondate" | "afterdate" | "afterorondate" => {
                let (start, end) = self.calendar.range(&only()?)?;
                let edge = if matches!(plain.as_str(), "beforedate" | "afterorondate") { start } else { end };
                self.beyond(subject, of, if plain.starts_with("before") { "<" } else { ">=" }, edge)?
            }
            _ if values.is_empty() => return Err(Error::invalid(format!("`{operator}` needs `values`"))),
            "equals" | "in" => {
                let given =
                    values.iter().filter(|value| !value.is_null()).map(|value| self.typed(&text_of(value)?, of));
                let given = given.collect::<Result<Vec<_>>>()?.join(", ");
                let among = (!given.is_empty()).then(|| subject.map(|subject| format!("{subject} IN ({given})")));
                let is_null =
                    values.contains(&Value::Null).then(|| subject.map(|subject| format!("{subject} IS NULL")));
                Sql::joined(&Vec::from_iter(among.into_iter().chain(is_null)), "OR")
            }
            _ => {
                let text = subject.map(|subject| format!("lower(CAST({subject} AS TEXT))"));
                let finds = |value: &Value| {
                    let part = format!("lower({})", self.bind(text_of(value)?));
                    Ok(text.map(|text| match plain.as_str() {
                        "contains" => format!("strpos({text}, {part}) > 0"),
                        "startswith" => format!("starts_with({text}, {part})"),
                        _ => format!("right({text}, length({part})) = {part}"),
                    }))
                };
                Sql::joined(&values.iter().map(finds).collect::<Result<Vec<_>>>()?, "OR")
            }
        };
        // A NULL is not equal to a value, and contains nothing; whether it is outside a range is unknown.
        Ok(holds.map(|holds| match operator {
            "notInDateRange" => format!("(NOT ({holds}))"),
            _ if operator.starts_with("not") => format!("(NOT coalesce({holds}, FALSE))"),
            _ => format!("({holds})"),
        }))
    }

    /// One date or phrase, or the first and the last.
    pub fn range(&mut self, values: &[Value]) -> Result<Range> {
        let ranges = values.iter().map(|value| self.calendar.range(&text_of(value)?)).collect::<Result<Vec<_>>>()?;
        match ranges[..] {
            [only] => Ok(only),
            [(start, _), (_, end)] if start < end => Ok((start, end)),
            [_, _] => Err(Error::invalid("the date range ends before it starts")),
            _ => Err(Error::invalid("a date range is two dates, or words such as \"last month\"")),
        }
    }

    pub fn within(&mut self, subject: &Sql, of: &Type, (start, end): Range) -> Result<Sql> {
        Ok(Sql::joined(&[self.beyond(subject, of, ">=", start)?, self.beyond(subject, of, "<", end)?], "AND"))
    }

    pub fn timestamp(&mut self, at: DateTime) -> String {
        format!("CAST({} AS TIMESTAMP)", self.bind(at.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string()))
    }

    fn beyond(&mut self, subject: &Sql, of: &Type, comparison: &str, edge: DateTime) -> Result<Sql> {
        require_time(of)?;
        let edge = self.moment(edge, of);
        Ok(subject.map(|subject| match of {
            Type::Text | Type::Unknown => {
                format!("{} {comparison} {edge}", self.calendar.local_of_text(subject, self.dialect))
            }
            _ => format!("{subject} {comparison} {edge}"),
        }))
    }

    /// A local time, in the column's own type so that files can be passed over.
    fn moment(&mut self, local: DateTime, of: &Type) -> String {
        match of {
            Type::Date if local.time() == Time::MIN => format!("CAST({} AS DATE)", self.bind(local.date().to_string())),
            Type::TimestampNs if local.nanosecond() != 0 => {
                let at = self.calendar.in_utc(local).strftime("%Y-%m-%d %H:%M:%S%.9f").to_string();
                format!("CAST({} AS TIMESTAMP_NS)", self.bind(at))
            }
            Type::Timestamp | Type::TimestampNs => self.timestamp(self.calendar.in_utc(local)),
            Type::TimestampTz => format!("CAST({} AS TIMESTAMPTZ)", self.timestamp(self.calendar.in_utc(local))),
            _ => self.timestamp(local),
        }
    }

    fn typed(&mut self, text: &str, of: &Type) -> Result<String> {
        let unfit = |wanted: &str| Error::invalid(format!("`{text}` is not {wanted}"));
        let number = text.trim().parse::<Number>().ok();
        match (of, number) {
            (Type::Boolean, _) => match text.to_lowercase().as_str() {
                "true" | "1" => Ok(self.bind(true)),
                "false" | "0" => Ok(self.bind(false)),
                _ => Err(unfit("true or false")),
            },
            _ if of.is_temporal() => self.calendar.range(text).map(|(start, _)| self.moment(start, of)),
            (_, None) if is_number(of) => Err(unfit("a number")),
            (_, Some(number)) if is_number(of) || *of == Type::Unknown => {
                let digits = text.chars().filter(char::is_ascii_digit).count();
                if !number.is_f64() || digits <= EXACT_DIGITS || digits > 38 || text.contains(['e', 'E']) {
                    return Ok(self.bind(number));
                }
                let scale = text.trim().split_once('.').map_or(0, |(_, fraction)| fraction.len());
                Ok(format!("CAST({} AS DECIMAL({digits}, {scale}))", self.bind(text.trim())))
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
    /// As far as it can be told without the engine.
    pub fn type_of(&self, member: Member) -> Type {
        let measure = match member.role {
            Role::Dimension(column, _) => return column.of.clone(),
            Role::Segment(_) => return Type::Boolean,
            Role::Measure(measure) => measure,
        };
        let of_column = || {
            let value = self.read(member.model, measure.expression.as_ref()?).ok()?;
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

/// Text may hold dates.
pub fn require_time(of: &Type) -> Result<()> {
    let fits = of.is_temporal() || matches!(of, Type::Text | Type::Unknown);
    if fits { Ok(()) } else { Err(Error::invalid(format!("it is {of}, not a date or a timestamp"))) }
}

fn text_of(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(Error::invalid(format!("expected a text, a number, true or false, found {value}"))),
    }
}
