//! Text functions whose types depend on their arguments.

use arrow::datatypes::DataType::*;

use crate::binder::StatementBinder;
use crate::binder::scope::{TypedExpr, exprs_of};
use crate::error::Result;
use crate::functions::registry::TextFn;
use crate::functions::text::printf::TemplateSyntax;
use crate::functions::text::{letter_case, strings};
use crate::functions::types::*;

impl StatementBinder<'_> {
    pub fn text_function(
        &self,
        function: TextFn,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let texts = || {
            args.iter()
                .map(|arg| self.displayed(arg.clone()))
                .collect::<Result<Vec<_>>>()
        };
        Ok(Some(match (function, args) {
            (TextFn::ConcatUnlessList, _)
                if args.iter().any(|arg| element_of(&arg.ty).is_some()) =>
            {
                return Ok(None);
            }
            (TextFn::Concat | TextFn::ConcatUnlessList, [_, ..]) => TypedExpr::new(
                strings::join(TypedExpr::text("").expr, exprs_of(texts()?)),
                TEXT,
            ),
            (TextFn::ConcatWs, [_, _, ..]) => {
                let mut texts = exprs_of(texts()?);
                TypedExpr::new(strings::join(texts.remove(0), texts), TEXT)
            }
            (TextFn::Fill(style), [template, values @ ..]) => {
                let template = self.coerce(
                    template.clone(),
                    &TEXT,
                    &format!("the first argument of {name}"),
                )?;
                let values = if style == TemplateSyntax::Postgres {
                    texts()?.split_off(1)
                } else {
                    values.to_vec()
                };
                TypedExpr::new(style.expr(template.expr, exprs_of(values)), TEXT)
            }
            (TextFn::OfAnyAsText, [value]) if value.ty != TEXT => {
                self.call(name, vec![self.cast(value.clone(), &TEXT)?])?
            }
            (TextFn::NumberToChar, [number, format]) if number.ty.is_numeric() => self.overloaded(
                "number to_char",
                vec![self.cast(number.clone(), &TEXT)?, format.clone()],
            )?,
            (TextFn::RegexpExtract, [text, pattern, names]) if element_of(&names.ty).is_some() => {
                self.named_groups(text, pattern, names)?
            }
            (TextFn::RegexpExtractAll, [text, pattern, names, flags @ ..])
                if element_of(&names.ty).is_some() =>
            {
                self.all_named_groups([text, pattern], names, flags)?
            }
            (TextFn::ToNumber, [_, _]) => self.numeric(self.overloaded(name, args.to_vec())?)?,
            (TextFn::IntegerToHex, [number]) if number.ty == Int32 => {
                self.overloaded("narrow to_hex", args.to_vec())?
            }
            (TextFn::Lower | TextFn::Upper, [text]) => {
                let text = self.coerce(text.clone(), &TEXT, &format!("the argument of {name}"))?;
                TypedExpr::new(
                    letter_case::change_case(text.expr, function == TextFn::Upper, self.dialect),
                    TEXT,
                )
            }
            _ => return Ok(None),
        }))
    }

    /// A struct of the first match's groups, under `names`.
    fn named_groups(
        &self,
        text: &TypedExpr,
        pattern: &TypedExpr,
        names: &TypedExpr,
    ) -> Result<TypedExpr> {
        let mut fields = Vec::new();
        for (name, group) in self
            .constant_list(names, "the names of the groups")?
            .iter()
            .zip(1_i64..)
        {
            let args = vec![text.clone(), pattern.clone(), TypedExpr::literal(group)];
            let value = self.overloaded("regexp_extract", args)?;
            fields.push((self.constant_text(name, "the name of a group")?, value));
        }
        self.unless_null(text, self.pack(None, fields, false)?, "regexp_extract")
    }

    /// A list with such a struct for each match.
    fn all_named_groups(
        &self,
        [text, pattern]: [&TypedExpr; 2],
        names: &TypedExpr,
        flags: &[TypedExpr],
    ) -> Result<TypedExpr> {
        let group_of_each_match = |group: i64| {
            let args = [text.clone(), pattern.clone(), TypedExpr::literal(group)];
            self.overloaded("regexp_extract_all", [&args, flags].concat())
        };
        let names = self.constant_list(names, "the names of the groups")?;
        let groups = (1..=names.len() as i64)
            .map(group_of_each_match)
            .collect::<Result<Vec<_>>>()?;
        self.map_list(group_of_each_match(0)?, |_, position| {
            let mut fields = Vec::new();
            for (name, group) in names.iter().zip(groups) {
                let name = self.constant_text(name, "the name of a group")?;
                fields.push((name, self.element_at(group, position.clone())?));
            }
            self.pack(None, fields, false)
        })
    }

    /// A value as the database prints it, which for PostgreSQL's booleans is not their cast to
    /// text.
    pub fn displayed(&self, value: TypedExpr) -> Result<TypedExpr> {
        let shorten = self.rules().output.short_booleans && value.ty == Boolean;
        let text = self.cast(value, &TEXT)?;
        if shorten {
            self.overloaded("left", vec![text, TypedExpr::literal(1)])
        } else {
            Ok(text)
        }
    }
}
