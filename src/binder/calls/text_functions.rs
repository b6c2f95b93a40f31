//! Text functions whose types depend on their arguments.

use arrow::datatypes::DataType::*;

use crate::binder::Planner;
use crate::binder::scope::{Typed, exprs_of};
use crate::error::Result;
use crate::functions::registry::TextFn;
use crate::functions::text::printf::Template;
use crate::functions::text::strings;
use crate::functions::types::*;

impl Planner<'_> {
    pub fn text_function(&self, function: TextFn, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let texts = || args.iter().map(|arg| self.displayed(arg.clone())).collect::<Result<Vec<_>>>();
        Ok(Some(match (function, args) {
            (TextFn::ConcatUnlessList, _) if args.iter().any(|arg| element_of(&arg.ty).is_some()) => return Ok(None),
            (TextFn::Concat | TextFn::ConcatUnlessList, [_, ..]) => {
                Typed::new(strings::join(Typed::text("").expr, exprs_of(texts()?)), TEXT)
            }
            (TextFn::ConcatWs, [_, _, ..]) => {
                let mut texts = exprs_of(texts()?);
                Typed::new(strings::join(texts.remove(0), texts), TEXT)
            }
            (TextFn::Fill(style), [template, values @ ..]) => {
                let template = self.coerce(template.clone(), &TEXT, &format!("the first argument of {name}"))?;
                let values = if style == Template::Postgres { texts()?.split_off(1) } else { values.to_vec() };
                Typed::new(style.expr(template.expr, exprs_of(values)), TEXT)
            }
            (TextFn::OfAnyAsText, [value]) if value.ty != TEXT => {
                self.call(name, vec![self.cast(value.clone(), &TEXT)?])?
            }
            (TextFn::NumberToChar, [number, format]) if number.ty.is_numeric() => {
                self.overloaded("number to_char", vec![self.cast(number.clone(), &TEXT)?, format.clone()])?
            }
            (TextFn::RegexpExtract, [text, pattern, names]) if element_of(&names.ty).is_some() => {
                let groups = self.constant_list(names, "the names of the groups")?.into_iter().zip(1..);
                let field = |(name, group): (Typed, i64)| {
                    let value =
                        self.overloaded("regexp_extract", vec![text.clone(), pattern.clone(), Typed::literal(group)])?;
                    Ok((self.constant_text(&name, "the name of a group")?, value))
                };
                let fields = self.pack(None, groups.map(field).collect::<Result<_>>()?, false)?;
                self.choose(vec![text.expr.clone().is_not_null()], vec![fields], name)?
            }
            (TextFn::RegexpExtractAll, [text, pattern, names, flags @ ..]) if element_of(&names.ty).is_some() => {
                let group = |index: i64| {
                    self.overloaded(name, [&[text.clone(), pattern.clone(), Typed::literal(index)], flags].concat())
                };
                let names = self.constant_list(names, "the names of the groups")?;
                let groups = (1..=names.len() as i64).map(group).collect::<Result<Vec<_>>>()?;
                self.map_list(group(0)?, |_, position| {
                    let field = |(name, group): (&Typed, Typed)| {
                        Ok((
                            self.constant_text(name, "the name of a group")?,
                            self.call("list_extract", vec![group, position.clone()])?,
                        ))
                    };
                    self.pack(None, names.iter().zip(groups).map(field).collect::<Result<_>>()?, false)
                })?
            }
            (TextFn::ToNumber, [_, _]) => self.numeric(self.overloaded(name, args.to_vec())?)?,
            (TextFn::IntegerToHex, [number]) if number.ty == Int32 => {
                self.overloaded("narrow to_hex", args.to_vec())?
            }
            (TextFn::Lower | TextFn::Upper, [text]) => {
                let text = self.coerce(text.clone(), &TEXT, &format!("the argument of {name}"))?;
                Typed::new(strings::change_case(text.expr, function == TextFn::Upper, self.dialect), TEXT)
            }
            _ => return Ok(None),
        }))
    }

    /// A value as the database prints it, which for PostgreSQL's booleans is not their cast to text.
    pub fn displayed(&self, value: Typed) -> Result<Typed> {
        let shorten = self.rules().output.short_booleans && value.ty == Boolean;
        let text = self.cast(value, &TEXT)?;
        if shorten { self.overloaded("left", vec![text, Typed::literal(1)]) } else { Ok(text) }
    }
}
