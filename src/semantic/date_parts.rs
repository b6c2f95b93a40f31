//! Recognizes the parts of a date in SQL, such as `month(t)`, `extract(year FROM t)` and `strftime(t, '%Y-%m')`.

use sqlparser::ast::Expr;

use super::Grain;
use super::expression::as_call;

/// The time of which `expr` is the year.
pub fn year_of(expr: &Expr) -> Option<&Expr> {
    named_part(expr).filter(|(name, _)| name == "year").map(|(_, time)| time)
}

/// The time of which `expr` gives a part, and the period throughout which that stays the same.
pub fn date_part(expr: &Expr) -> Option<(&Expr, Grain)> {
    if let Some((function, arguments)) = as_call(expr)
        && let ("strftime" | "to_char", [time, Expr::Value(format)]) = (function.as_str(), &arguments[..])
    {
        return Some((time, grain_of_format(&format.clone().into_string()?)?));
    }
    let (name, time) = named_part(expr)?;
    let grain = match name.as_str() {
        "year" => Grain::Year,
        "quarter" => Grain::Quarter,
        "month" | "monthname" => Grain::Month,
        "week" | "weekofyear" | "yearweek" | "isoyear" => Grain::Week,
        "day" | "dayofmonth" | "dayofyear" | "doy" | "dayofweek" | "weekday" | "dow" | "isodow" | "dayname" => {
            Grain::Day
        }
        _ => return None,
    };
    Some((time, grain))
}

fn named_part(expr: &Expr) -> Option<(String, &Expr)> {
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

fn grain_of_format(format: &str) -> Option<Grain> {
    let (mut rest, mut finest) = (format.to_owned(), None);
    let fields: [(&[&str], Grain); 3] = [
        (&["%Y", "%y", "YYYY"], Grain::Year),
        (&["%m", "%b", "%B", "MM"], Grain::Month),
        (&["%d", "%a", "%A", "DD"], Grain::Day),
    ];
    for (spellings, grain) in fields {
        for spelling in spellings.iter().filter(|spelling| format.contains(**spelling)) {
            rest = rest.replace(spelling, "");
            finest = Some(grain);
        }
    }
    finest.filter(|_| !rest.contains(char::is_alphabetic))
}
