//! The macros that compute: definitions, conditions and loops.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::arguments::{Lambda, MacroCall};
use super::expander::{Definition, Expander, text_of};
use super::{Value, blueprint_key, clauses, helpers};
use crate::error::{Error, Result};
use crate::sql::{Tokens, starts_query, starts_with_word, tokenize, unplaced, word};

const OPERATORS: [&str; 11] = [
    "def",
    "var",
    "blueprint_var",
    "if",
    "each",
    "filter",
    "reduce",
    "eval",
    "sql",
    "and",
    "or",
];

impl Expander<'_> {
    pub fn is_macro(&self, name: &str) -> bool {
        OPERATORS.contains(&name)
            || helpers::NAMES.contains(&name)
            || matches!(self.defined(name), Some(Definition::Function(_)))
            || self.routine(name).is_some()
    }

    /// What the call gives: one piece of SQL, a list of them, or nothing.
    pub fn call(&mut self, call: &MacroCall) -> Result<Vec<Tokens>> {
        let mut results = self.dispatch(call)?;
        // What the macro added itself has no place of its own.
        for token in results
            .iter_mut()
            .flatten()
            .filter(|token| token.span.start.line == 0)
        {
            token.span = call.span;
        }
        Ok(results)
    }

    fn dispatch(&mut self, call: &MacroCall) -> Result<Vec<Tokens>> {
        if let Some(Definition::Function(function)) = self.defined(&call.name).cloned() {
            return self.call_defined(&function, call);
        }
        if let Some(routine) = self.routine(&call.name) {
            return self.call_routine(&routine, call);
        }
        match (call.name.as_str(), &call.arguments[..]) {
            ("def", [[name], value]) => {
                let name = word(name)
                    .ok_or_else(|| call.misused("name, value"))?
                    .to_owned();
                let defined = match Lambda::read(value) {
                    Some(function) => Definition::Function(function),
                    None => Definition::Value(self.expand(value)?),
                };
                self.definitions.push((name, defined));
                Ok(Vec::new())
            }
            ("def", _) => Err(call.misused("name, value")),
            ("var" | "blueprint_var", _) => self.variable_or_default(call),
            ("if", _) => self.choose(call),
            ("each" | "filter" | "reduce", arguments) => {
                let parts = arguments
                    .split_last()
                    .and_then(|(last, list)| Some((Lambda::read(last)?, list)));
                let (function, list) = parts.ok_or_else(|| call.misused("[a, b], x -> ..."))?;
                let items = self.list(list)?;
                self.iterate(&call.name, items, &function)
            }
            ("eval", [expression]) => {
                let value = self.constant(expression)?;
                Ok(vec![self.tokens(&value.sql())?])
            }
            ("eval", _) => Err(call.misused("expression")),
            ("sql", [text, ..]) => {
                let text = text_of(&self.expand(text)?);
                let tokens = tokenize(&self.interpolate(&text, true), self.syntax)
                    .and_then(|tokens| self.expand(&tokens));
                Ok(vec![unplaced(tokens.map_err(Error::unplaced)?)])
            }
            ("sql", _) => Err(call.misused("'text'")),
            ("and" | "or", arguments) => {
                let mut operands = self.all_results(arguments)?;
                operands.retain(|operand| operand.len() > 1 || !starts_with_word(operand, "null"));
                let sql = vec!["(?)"; operands.len()].join(&format!(" {} ", call.name));
                Ok(vec![self.fill(
                    if operands.is_empty() { "TRUE" } else { &sql },
                    &operands,
                )?])
            }
            (name, _) if helpers::NAMES.contains(&name) => self.helper(call),
            (name, _) => {
                let defined = self.definitions.iter().map(|(name, _)| name.as_str());
                Err(
                    Error::not_found(format!("there is no macro `@{name}(...)`"))
                        .suggest(
                            name,
                            defined
                                .chain(OPERATORS)
                                .chain(helpers::NAMES)
                                .chain(clauses::NAMES),
                        )
                        .hint("define it with @DEF, or in Python under macros/"),
                )
            }
        }
    }

    /// Its body sees the definitions and its own parameters, but not those of the lambdas around
    /// the call.
    fn call_defined(&mut self, function: &Lambda, call: &MacroCall) -> Result<Vec<Tokens>> {
        let values = call
            .arguments
            .iter()
            .map(|argument| self.expand(argument))
            .collect::<Result<_>>()?;
        let outer = std::mem::take(&mut self.parameters);
        let results = self.apply(function, values);
        self.parameters = outer;
        results
    }

    fn variable_or_default(&mut self, call: &MacroCall) -> Result<Vec<Tokens>> {
        let named = call.named(&["name", "default"], 1)?.by_name;
        let name = self.text_or(named.get("name"), "")?.to_lowercase();
        let key = if call.name == "var" {
            name
        } else {
            blueprint_key(&name)
        };
        match (self.variables.get(&key), named.get("default")) {
            (Some(Value::List(items)), _) => {
                let items: Vec<String> = items.iter().map(Value::sql).collect();
                Ok(vec![self.tokens(&format!("ARRAY[{}]", items.join(", ")))?])
            }
            (Some(value), _) => Ok(vec![self.tokens(&value.sql())?]),
            (None, Some(default)) => self.results(default),
            (None, None) => Ok(vec![self.tokens("NULL")?]),
        }
    }

    /// Only the branch that is taken is expanded.
    fn choose(&mut self, call: &MacroCall) -> Result<Vec<Tokens>> {
        let (condition, then, otherwise) = match call.arguments[..] {
            [condition, then, ref rest @ ..] if is_statement(then) => {
                let own = rest
                    .iter()
                    .take_while(|piece| !is_statement(piece))
                    .map(|piece| piece.len() + 1)
                    .sum::<usize>();
                let (then, otherwise) =
                    call.inside[condition.len() + 1..].split_at(then.len() + own);
                (condition, then, otherwise.get(1..))
            }
            [condition, then] => (condition, then, None),
            [condition, then, otherwise] => (condition, then, Some(otherwise)),
            _ => return Err(call.misused("condition, value if true, value if false")),
        };
        let taken = if self.holds(condition)? {
            Some(then)
        } else {
            otherwise
        };
        taken.map_or(Ok(Vec::new()), |taken| self.results(taken))
    }

    fn iterate(
        &mut self,
        operator: &str,
        items: Vec<Tokens>,
        function: &Lambda,
    ) -> Result<Vec<Tokens>> {
        let mut results: Vec<Tokens> = Vec::new();
        for item in items {
            match (operator, results.last()) {
                ("each", _) => results.extend(self.apply(function, vec![item])?),
                ("filter", _) => {
                    let holds = self
                        .compute(|expander| {
                            Ok(expander.apply(function, vec![item.clone()])?.concat())
                        })?
                        .is_true();
                    if holds {
                        results.push(item);
                    }
                }
                (_, None) => results.push(item),
                (_, Some(so_far)) => results = self.apply(function, vec![so_far.clone(), item])?,
            }
        }
        Ok(results)
    }

    /// Our own SQL, with `values` in the places of its question marks, in order.
    pub fn fill(&self, sql: &str, values: &[Tokens]) -> Result<Tokens> {
        let mut filled = Vec::new();
        for (index, piece) in sql.split('?').enumerate() {
            filled.extend(self.tokens(piece)?);
            filled.extend(values.get(index).into_iter().flatten().cloned());
        }
        Ok(filled)
    }
}

/// A statement may hold commas of its own, so in an `@IF` it goes on until the next statement.
fn is_statement(tokens: &[TokenWithSpan]) -> bool {
    const VERBS: [&str; 9] = [
        "create", "insert", "update", "delete", "alter", "drop", "grant", "revoke", "copy",
    ];
    let has_more_words = tokens
        .get(1)
        .is_some_and(|next| next.token != Token::LParen);
    starts_query(tokens)
        || (has_more_words && VERBS.iter().any(|verb| starts_with_word(tokens, verb)))
}
