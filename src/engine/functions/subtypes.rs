//! Text that is declared to be a UUID, JSON or an ENUM gets the checks and the normal form that a cast gives it.

use arrow::array::{ArrayRef, AsArray};
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use super::json::{Style, open};
use super::kernel::{apply, failure};
use super::rows::Output;
use super::types::TEXT;
use super::{encodings, labels};
use crate::model::Subtype;

pub fn is_checked(subtype: &Subtype) -> bool {
    matches!(subtype, Subtype::Uuid | Subtype::Json | Subtype::Jsonb | Subtype::Enum(_))
}

pub fn checked(text: Expr, subtype: Subtype) -> Expr {
    apply(format!("declared {subtype}"), vec![text], TEXT, move |call| check(&call.args[0].values, &subtype))
}

pub fn check(values: &ArrayRef, subtype: &Subtype) -> Result<ArrayRef> {
    let Some(texts) = values.as_string_view_opt() else { return Ok(values.clone()) };
    let misfit = |text: &str| failure(format!("cannot convert '{text}' to {subtype}"));
    let rewritten = |rewrite: &dyn Fn(&str) -> Result<String>| {
        let mut texts = texts.iter();
        String::collect(values.len(), &mut |_| texts.next().flatten().map(rewrite).transpose())
    };
    match subtype {
        Subtype::Uuid => return rewritten(&|text| encodings::uuid(text).ok_or_else(|| misfit(text))),
        Subtype::Jsonb => return rewritten(&|text| Style::Normal.write(text)),
        Subtype::Json => texts.iter().flatten().try_for_each(|text| open(text).map(drop))?,
        Subtype::Enum(known) => {
            let known = labels::positions(known);
            texts.iter().flatten().find(|text| !known.contains_key(*text)).map_or(Ok(()), |text| Err(misfit(text)))?;
        }
        _ => {}
    }
    Ok(values.clone())
}
