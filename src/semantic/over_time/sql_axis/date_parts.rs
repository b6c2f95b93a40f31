//! Recognizes the parts of a date in SQL, such as `month(t)`, `extract(year FROM t)` and
//! `strftime(t, '%Y-%m')`.

use sqlparser::ast::Expr;

use crate::semantic::Grain;
use crate::semantic::expression::as_call;

#[derive(Clone, Copy, PartialEq)]
pub enum DateField {
    Year,
    Quarter,
    Month,
    IsoYear,
    IsoWeek,
    DayOfYear,
    DayOfMonth,
    Weekday,
    Hour,
    Minute,
    Second,
    /// A part such as the decade. It stays the same for that long, but is not used to tell such
    /// periods apart.
    Other(Grain),
}

impl DateField {
    /// The period throughout which it stays the same.
    pub fn grain(self) -> Grain {
        match self {
            Self::Year => Grain::Year,
            Self::Quarter => Grain::Quarter,
            Self::Month => Grain::Month,
            Self::IsoYear | Self::IsoWeek => Grain::Week,
            Self::DayOfYear | Self::DayOfMonth | Self::Weekday => Grain::Day,
            Self::Hour => Grain::Hour,
            Self::Minute => Grain::Minute,
            Self::Second => Grain::Second,
            Self::Other(grain) => grain,
        }
    }

    pub fn recurs_within_a_month(self) -> bool {
        matches!(self, Self::DayOfMonth | Self::Weekday) || self.grain() < Grain::Day
    }
}

/// The finest period that `fields` single out, given the `known` ones: a year and a month do, a
/// month alone does not.
pub fn singled_out(fields: &[DateField], mut known: Vec<Grain>) -> Option<Grain> {
    const STEPS: [(Grain, DateField, Grain); 11] = [
        (Grain::Year, DateField::Quarter, Grain::Quarter),
        (Grain::Year, DateField::Month, Grain::Month),
        (Grain::Quarter, DateField::Month, Grain::Month),
        (Grain::Year, DateField::DayOfYear, Grain::Day),
        (Grain::Quarter, DateField::DayOfYear, Grain::Day),
        (Grain::Month, DateField::DayOfYear, Grain::Day),
        (Grain::Month, DateField::DayOfMonth, Grain::Day),
        (Grain::Week, DateField::Weekday, Grain::Day),
        (Grain::Day, DateField::Hour, Grain::Hour),
        (Grain::Hour, DateField::Minute, Grain::Minute),
        (Grain::Minute, DateField::Second, Grain::Second),
    ];
    if fields.contains(&DateField::Year) {
        known.push(Grain::Year);
    }
    if fields.contains(&DateField::IsoYear) && fields.contains(&DateField::IsoWeek) {
        known.push(Grain::Week);
    }
    for (within, field, finer) in STEPS {
        if known.contains(&within) && fields.contains(&field) {
            known.push(finer);
        }
    }
    known.into_iter().min()
}

/// The time of which `expr` is the year.
pub fn year_of(expr: &Expr) -> Option<&Expr> {
    let (name, time) = named_part(expr)?;
    (name == "year").then_some(time)
}

/// The time of which `expr` gives a part, and the fields in that part.
pub fn date_part(expr: &Expr) -> Option<(&Expr, Vec<DateField>)> {
    if let Some((function, arguments)) = as_call(expr)
        && let ("strftime" | "to_char" | "date_format", [time, Expr::Value(format)]) =
            (function.as_str(), &arguments[..])
    {
        return Some((time, fields_of_format(&format.clone().into_string()?)?));
    }
    let (name, time) = named_part(expr)?;
    let fields = match name.as_str() {
        "year" => vec![DateField::Year],
        "quarter" => vec![DateField::Quarter],
        "month" | "monthname" => vec![DateField::Month],
        "last_day" => vec![DateField::Year, DateField::Month],
        "isoyear" => vec![DateField::IsoYear],
        "week" | "weekofyear" => vec![DateField::IsoWeek],
        "yearweek" => vec![DateField::IsoYear, DateField::IsoWeek],
        "dayofyear" | "doy" => vec![DateField::DayOfYear],
        "day" | "dayofmonth" => vec![DateField::DayOfMonth],
        "dayofweek" | "weekday" | "dow" | "isodow" | "dayname" => vec![DateField::Weekday],
        "hour" => vec![DateField::Hour],
        "minute" => vec![DateField::Minute],
        "decade" | "century" | "millennium" => vec![DateField::Other(Grain::Year)],
        _ => return None,
    };
    Some((time, fields))
}

/// The name of the part and the time, in `extract(name FROM time)`, `date_part('name', time)` or
/// `name(time)`.
pub fn named_part(expr: &Expr) -> Option<(String, &Expr)> {
    if let Expr::Extract {
        field, expr: time, ..
    } = expr
    {
        return Some((field.to_string().to_lowercase().replace('\'', ""), time));
    }
    let (function, arguments) = as_call(expr)?;
    match (function.as_str(), &arguments[..]) {
        ("date_part" | "datepart", [Expr::Value(part), time]) => {
            Some((part.clone().into_string()?.to_lowercase(), time))
        }
        (_, [time]) => Some((function, time)),
        _ => None,
    }
}

/// `None` if the format has a field that is not known here.
fn fields_of_format(format: &str) -> Option<Vec<DateField>> {
    // A spelling comes before those that it starts with.
    const SPELLINGS: [(&[&str], &[DateField]); 15] = [
        (
            &["%F"],
            &[DateField::Year, DateField::Month, DateField::DayOfMonth],
        ),
        (&["%Y", "%y", "YYYY", "yyyy", "YY"], &[DateField::Year]),
        (&["Q"], &[DateField::Quarter]),
        (
            &[
                "%m", "%-m", "%b", "%B", "MM", "mm", "Month", "MONTH", "Mon", "MON",
            ],
            &[DateField::Month],
        ),
        (&["%G", "IYYY"], &[DateField::IsoYear]),
        (&["%V", "IW"], &[DateField::IsoWeek]),
        (&["%U", "%W", "WW"], &[DateField::Other(Grain::Day)]),
        (&["%j", "DDD"], &[DateField::DayOfYear]),
        (&["%d", "%-d", "DD", "dd"], &[DateField::DayOfMonth]),
        (
            &["%a", "%A", "%u", "%w", "Day", "DAY", "Dy", "DY"],
            &[DateField::Weekday],
        ),
        (&["%H", "%-H", "HH24"], &[DateField::Hour]),
        (
            &["%I", "%p", "HH12", "AM", "PM"],
            &[DateField::Other(Grain::Hour)],
        ),
        (&["%M", "MI"], &[DateField::Minute]),
        (&["%S", "SS"], &[DateField::Second]),
        (&["FM"], &[]),
    ];
    let has_percents = format.contains('%');
    let mut rest = format;
    let mut fields = Vec::new();
    while let Some(next) = rest.chars().next() {
        let starts_field = if has_percents {
            next == '%'
        } else {
            next.is_alphabetic()
        };
        if starts_field {
            let (after, found) = SPELLINGS.iter().find_map(|(spellings, found)| {
                Some((
                    spellings
                        .iter()
                        .find_map(|spelling| rest.strip_prefix(*spelling))?,
                    *found,
                ))
            })?;
            fields.extend_from_slice(found);
            rest = after;
        } else if next == '"' && !has_percents {
            rest = rest[1..].split_once('"')?.1;
        } else {
            rest = &rest[next.len_utf8()..];
        }
    }
    (!fields.is_empty()).then_some(fields)
}
