//! A macro's call, and the ways to read an argument: as SQL, a list, a lambda or a constant.

use std::collections::HashMap;

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::constant::Constant;
use super::expander::{Expander, text_of};
use super::{constant, variable};
use crate::error::{Error, Result};
use crate::sql::{Tokens, bracketed, closing, span_of, split, starts_query, word};

pub type Argument<'t> = &'t [TokenWithSpan];

pub struct MacroCall<'t> {
    /// In lower case.
    pub name: String,
    /// Not yet expanded.
    pub arguments: Vec<Argument<'t>>,
    /// All that stands between the brackets.
    pub inside: Argument<'t>,
    /// Of the name.
    pub span: Span,
    /// In tokens, up to the closing bracket.
    pub length: usize,
}

#[derive(Clone)]
pub struct Lambda {
    pub parameters: Vec<String>,
    pub body: Tokens,
}

/// A call's arguments by the names of their parameters.
pub struct NamedArguments<'t> {
    pub by_name: HashMap<&'static str, Argument<'t>>,
}

impl<'t> MacroCall<'t> {
    pub fn at(tokens: &'t [TokenWithSpan]) -> Option<Self> {
        let name = variable(tokens)?.to_lowercase();
        let close = tokens
            .get(2)
            .filter(|open| open.token == Token::LParen)
            .and_then(|_| closing(&tokens[2..]))?
            + 2;
        let inside = &tokens[3..close];
        Some(Self {
            name,
            arguments: split(inside, &Token::Comma),
            inside,
            span: span_of(&tokens[..2]),
            length: close + 1,
        })
    }

    pub fn misused(&self, usage: &str) -> Error {
        Error::invalid(format!(
            "@{0} is written @{0}({usage})",
            self.name.to_uppercase()
        ))
        .at(self.span)
    }

    /// The arguments without a name, and the value of `name := value` if there is one.
    pub fn apart_from(&self, name: &str) -> (Vec<Argument<'t>>, Option<Argument<'t>>) {
        let is_it = |argument: &Argument| keyword(argument).is_some_and(|found| found == name);
        let (named, others): (Vec<_>, Vec<_>) = self.arguments.iter().copied().partition(is_it);
        (others, named.first().map(|argument| &argument[2..]))
    }

    /// Matches the arguments to `parameters`, of which the first `required` must be given.
    pub fn named(
        &self,
        parameters: &[&'static str],
        required: usize,
    ) -> Result<NamedArguments<'t>> {
        let mut given = HashMap::new();
        let mut next = 0;
        for argument in &self.arguments {
            let name = keyword(argument).map(|name| {
                if name == "except_" {
                    "exclude".to_owned()
                } else {
                    name
                }
            });
            let position = match &name {
                None => Some(next).filter(|next| *next < parameters.len()),
                Some(name) => parameters.iter().position(|parameter| parameter == name),
            };
            let position = position.ok_or_else(|| {
                let error = Error::invalid(format!(
                    "@{} has no such argument",
                    self.name.to_uppercase()
                ));
                error
                    .at(span_of(argument))
                    .hint(format!("its arguments are {}", parameters.join(", ")))
            })?;
            given.insert(
                parameters[position],
                &argument[if name.is_some() { 2 } else { 0 }..],
            );
            next = position + 1;
        }
        if parameters[..required]
            .iter()
            .all(|parameter| given.contains_key(parameter))
        {
            Ok(NamedArguments { by_name: given })
        } else {
            Err(self.misused(&parameters[..required].join(", ")))
        }
    }
}

pub fn keyword(argument: Argument) -> Option<String> {
    match argument {
        [
            TokenWithSpan {
                token: Token::Word(name),
                ..
            },
            sign,
            _,
            ..,
        ] if sign.token == Token::Assignment => Some(name.value.to_lowercase()),
        _ => None,
    }
}

impl Lambda {
    /// `x -> body` or `(x, y) -> body`.
    pub fn read(tokens: Argument) -> Option<Self> {
        let head = if tokens.first()?.token == Token::LParen {
            closing(tokens)? + 1
        } else {
            1
        };
        let body = tokens
            .get(head..)?
            .split_first()
            .filter(|(arrow, _)| arrow.token == Token::Arrow)?
            .1;
        let names = split(
            bracketed(&tokens[..head]).unwrap_or(&tokens[..head]),
            &Token::Comma,
        );
        let parameter = |name: &Argument| {
            word(&name[0])
                .filter(|_| name.len() == 1)
                .map(str::to_owned)
        };
        Some(Self {
            parameters: names.iter().map(parameter).collect::<Option<_>>()?,
            body: body.to_vec(),
        })
    }
}

impl Expander<'_> {
    /// What one argument gives: several values if it is a call such as `@EACH`, or none.
    pub fn results(&mut self, argument: Argument) -> Result<Vec<Tokens>> {
        match MacroCall::at(argument)
            .filter(|call| call.length == argument.len() && self.is_macro(&call.name))
        {
            Some(call) => self.call(&call).map_err(|error| error.at(call.span)),
            None => {
                let tokens = self.expand(argument)?;
                Ok(if tokens.is_empty() {
                    Vec::new()
                } else {
                    vec![tokens]
                })
            }
        }
    }

    pub fn all_results(&mut self, arguments: &[Argument]) -> Result<Vec<Tokens>> {
        Ok(arguments
            .iter()
            .map(|argument| self.results(argument))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    /// The items of `[a, b]`, `(a, b)`, `a, b`, or of a macro or variable that gives one of those.
    pub fn list(&mut self, arguments: &[Argument]) -> Result<Vec<Tokens>> {
        let results = self.all_results(arguments)?;
        let is_mapped = match arguments {
            [only] => super::is_call(only, "each") || super::is_call(only, "filter"),
            _ => false,
        };
        Ok(match &results[..] {
            [only] if !is_mapped => items(only),
            _ => results,
        })
    }

    /// With several parameters and one argument, that is a tuple of their values.
    pub fn apply(&mut self, lambda: &Lambda, mut values: Vec<Tokens>) -> Result<Vec<Tokens>> {
        if let ([only], 2..) = (&values[..], lambda.parameters.len()) {
            values = items(only);
        }
        if values.len() != lambda.parameters.len() {
            let wanted = lambda.parameters.join(", ");
            let given = values.len();
            return Err(Error::invalid(format!(
                "the function takes ({wanted}), but the number of values is {given}"
            )));
        }
        let outer = self.parameters.len();
        self.parameters
            .extend(lambda.parameters.iter().cloned().zip(values));
        let results = self.nested(|expander| expander.results(&lambda.body));
        self.parameters.truncate(outer);
        results
    }

    pub fn constant(&mut self, argument: Argument) -> Result<Constant> {
        self.compute(|expander| expander.expand(argument))
            .map_err(|error| error.at(span_of(argument)))
    }

    pub fn compute(
        &mut self,
        expression: impl FnOnce(&mut Self) -> Result<Tokens>,
    ) -> Result<Constant> {
        let was_computing = std::mem::replace(&mut self.is_computing, true);
        let tokens = expression(self);
        self.is_computing = was_computing;
        constant::evaluate(tokens?, self.syntax)
    }

    pub fn holds(&mut self, condition: Argument) -> Result<bool> {
        self.constant(condition).map(|value| value.is_true())
    }

    /// A string's content or a name.
    pub fn text_or(&mut self, argument: Option<&Argument>, default: &str) -> Result<String> {
        argument.map_or(Ok(default.to_owned()), |argument| {
            Ok(text_of(&self.expand(argument)?))
        })
    }

    pub fn flag_or(&mut self, argument: Option<&Argument>, default: bool) -> Result<bool> {
        argument.map_or(Ok(default), |argument| self.holds(argument))
    }
}

fn items(list: &[TokenWithSpan]) -> Vec<Tokens> {
    match bracketed(list).filter(|inside| !starts_query(inside)) {
        Some(inside) => split(inside, &Token::Comma)
            .into_iter()
            .map(<[_]>::to_vec)
            .collect(),
        None => vec![list.to_vec()],
    }
}
