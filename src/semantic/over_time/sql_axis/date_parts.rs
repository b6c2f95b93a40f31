//! Recognizes the parts of a date in SQL, such as `month(t)`, `extract(year FROM t)` and `strftime(t, '%Y-%m')`.

use sqlparser::ast::Expr;

use crate::semantic::Grain;
use crate::semantic::expression::as_call;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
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
    /// Stays the same for that long, but is not used to tell such periods apart.
    Other(Grain),
}

impl Field {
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

/// The finest period that `fields` single out, given the `known` ones: a year and a month do, a month alone does not.
pub fn singled_out(fields: &[Field], mut known: Vec<Grain>) -> Option<Grain> {
    const STEPS: [(Grain, Field, Grain); 11] = [
        (Grain::Year, Field::Quarter, Grain::Quarter),
        (Grain::Year, Field::Month, Grain::Month),
        (Grain::Quarter, Field::Month, Grain::Month),
        (Grain::Year, Field::DayOfYear, Grain::Day),
        (Grain::Quarter, Field::DayOfYear, Grain::Day),
        (Grain::Month, Field::DayOfYear, Grain::Day),
        (Grain::Month, Field::DayOfMonth, Grain::Day),
        (Grain::Week, Field::Weekday, Grain::Day),
        (Grain::Day, Field::Hour, Grain::Hour),
        (Grain::Hour, Field::Minute, Grain::Minute),
        (Grain::Minute, Field::Second, Grain::Second),
    ];
    if fields.contains(&Field::Year) {
        known.push(Grain::Year);
    }
    if fields.contains(&Field::IsoYear) && fields.contains(&Field::IsoWeek) {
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
    named_part(expr).filter(|(name, _)| name == "year").map(|(_, time)| time)
}

/// The time of which `expr` gives a part, and the fields in that part.
pub fn date_part(expr: &Expr) -> Option<(&Expr, Vec<Field>)> {
    if let Some((function, arguments)) = as_call(expr)
        && let ("strftime" | "to_char" | "date_format", [time, Expr::Value(format)]) =
            (function.as_str(), &arguments[..])
    {
        return Some((time, fields_of_format(&format.clone().into_string()?)?));
    }
    let (name, time) = named_part(expr)?;
    let fields = match name.as_str() {
        "year" => vec![Field::Year],
        "quarter" => vec![Field::Quarter],
        "month" | "monthname" => vec![Field::Month],
        "last_day" => vec![Field::Year, Field::Month],
        "isoyear" => vec![Field::IsoYear],
        "week" | "weekofyear" => vec![Field::IsoWeek],
        "yearweek" => vec![Field::IsoYear, Field::IsoWeek],
        "dayofyear" | "doy" => vec![Field::DayOfYear],
        "day" | "dayofmonth" => vec![Field::DayOfMonth],
        "dayofweek" | "weekday" | "dow" | "isodow" | "dayname" => vec![Field::Weekday],
        "hour" => vec![Field::Hour],
        "minute" => vec![Field::Minute],
        "decade" | "century" | "millennium" => vec![Field::Other(Grain::Year)],
        _ => return None,
    };
    Some((time, fields))
}

pub fn named_part(expr: &Expr) -> Option<(String, &Expr)> {
    if let Expr::Extract { field, expr: time, .. } = expr {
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
fn fields_of_format(format: &str) -> Option<Vec<Field>> {
    // A spelling comes before those that it starts with.
    const SPELLINGS: [(&[&str], &[Field]); 15] = [
        (&["%F"], &[Field::Year, Field::Month, Field::DayOfMonth]),
        (&["%Y", "%y", "YYYY", "yyyy", "YY"], &[Field::Year]),
        (&["Q"], &[Field::Quarter]),
        (&["%m", "%-m", "%b", "%B", "MM", "mm", "Month", "MONTH", "Mon", "MON"], &[Field::Month]),
        (&["%G", "IYYY"], &[Field::IsoYear]),
        (&["%V", "IW"], &[Field::IsoWeek]),
        (&["%U", "%W", "WW"], &[Field::Other(Grain::Day)]),
        (&["%j", "DDD"], &[Field::DayOfYear]),
        (&["%d", "%-d", "DD", "dd"], &[Field::DayOfMonth]),
        (&["%a", "%A", "%u", "%w", "Day", "DAY", "Dy", "DY"], &[Field::Weekday]),
        (&["%H", "%-H", "HH24"], &[Field::Hour]),
        (&["%I", "%p", "HH12", "AM", "PM"], &[Field::Other(Grain::Hour)]),
        (&["%M", "MI"], &[Field::Minute]),
        (&["%S", "SS"], &[Field::Second]),
        (&["FM"], &[]),
    ];
    let has_percents = format.contains('%');
    let mut rest = format;
    let mut fields = Vec::new();
    while let Some(next) = rest.chars().next() {
        let starts_field = if has_percents { next == '%' } else { next.is_alphabetic() };
        if starts_field {
            let (after, found) = SPELLINGS.iter().find_map(|(spellings, found)| {
                Some((spellings.iter().find_map(|spelling| rest.strip_prefix(*spelling))?, *found))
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
