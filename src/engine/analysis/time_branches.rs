//! Types and traces a query that branches on the date, as with `@IF(@start_ds < '2026-01-01',
//! ...)`.
//!
//! The branches that can be found give the columns. No sample of dates finds them all, so each
//! digest holds the model's whole code, and every column of a parent that a branch reads or that
//! the code names.

use std::collections::BTreeMap;

use super::query_tracing::{QueryTracer, TracedQuery};
use crate::engine::{ModelDescription, TableShape};
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Model, Type, Window, find_column};
use crate::snapshot::{Fingerprint, InputColumn, Lineage, Trace};

impl QueryTracer<'_> {
    pub fn every_branch(&self) -> Result<ModelDescription> {
        let model = self.model;
        let bind = |window: Window| self.trace(&model.render(window)?, window);
        // A branch of another time may name what is gone or not there yet. One that is about to be
        // built may not.
        let mut branches: Vec<TracedQuery> = model
            .branch_windows()
            .into_iter()
            .filter_map(|window| bind(window).ok())
            .collect();
        for window in self.engine.real_windows(model)? {
            match bind(window) {
                Ok(branch) => branches.push(branch),
                Err(error) if error.is_missing_file() && !branches.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        let mut all = ModelDescription {
            columns: Vec::new(),
            lineage: Lineage::new(Trace::default(), Vec::new()),
            sources: self.stand_ins.real.to_vec(),
        };
        for branch in &branches {
            add_branch(&mut all, &branch.described, !model.columns.is_empty())?;
        }
        let digest = digest_of_inputs(model, &all, &branches)?;
        all.lineage.rows.digest = digest;
        all.lineage.order = Some(digest);
        for (column, trace) in all.columns.iter().zip(&mut all.lineage.columns) {
            trace.digest = Hasher::new("branching column")
                .digest(digest)
                .text(&column.name)
                .finish();
        }
        let mentions = model.mentions();
        let reads_clock = branches.iter().any(|branch| branch.reads_clock)
            || ["now", "today", "current_date", "current_timestamp"]
                .into_iter()
                .any(mentions)
            || model
                .variables_mentioned()?
                .iter()
                .any(|name| name.starts_with("execution_"));
        for trace in all.lineage.traces_mut() {
            trace.volatile |= reads_clock;
        }
        Ok(all)
    }
}

fn add_branch(
    all: &mut ModelDescription,
    branch: &ModelDescription,
    is_declared: bool,
) -> Result<()> {
    let add = |trace: &mut Trace, other: &Trace| {
        // Which column of a table it is a copy of must not depend on the branch.
        let is_rival = |input: &InputColumn| {
            other
                .inputs
                .iter()
                .any(|theirs| theirs.0 == input.0 && theirs != input)
        };
        trace.is_copy &=
            other.is_copy && (trace.inputs == other.inputs || !trace.inputs.iter().any(is_rival));
        trace.inputs.extend(other.inputs.iter().cloned());
        trace.volatile |= other.volatile;
        trace.arbitrary |= other.arbitrary;
    };
    add(&mut all.lineage.rows, &branch.lineage.rows);
    for (column, trace) in branch.columns.iter().zip(&branch.lineage.columns) {
        let Some(index) = find_column(&all.columns, &column.name) else {
            all.columns.push(column.clone());
            all.lineage.columns.push(trace.clone());
            continue;
        };
        if !is_declared {
            all.columns[index].of = common_type(&all.columns[index], &column.of)?;
        }
        add(&mut all.lineage.columns[index], trace);
    }
    for source in &branch.sources {
        if !all.sources.contains(source) {
            all.sources.push(source.clone());
        }
    }
    Ok(())
}

/// A type that holds the values of both without loss.
fn common_type(column: &Column, other: &Type) -> Result<Type> {
    let scale = |data_type: &Type| {
        if let Type::Decimal(_, scale) = data_type {
            *scale
        } else {
            0
        }
    };
    let decimals =
        (1..=38).map(|precision| Type::Decimal(precision, scale(&column.of).max(scale(other))));
    let mut candidates = [column.of.clone(), other.clone(), Type::Int(64)]
        .into_iter()
        .chain(decimals);
    candidates
        .find(|common| column.of.fits(common) && other.fits(common))
        .ok_or_else(|| {
            Error::invalid(format!(
                "the column `{}` is {} at some times, and {other} at others",
                column.name, column.of
            ))
            .hint("cast it to one type in every branch")
        })
}

fn digest_of_inputs(
    model: &Model,
    all: &ModelDescription,
    branches: &[TracedQuery],
) -> Result<Digest> {
    let read = all.lineage.inputs();
    let mentions = model.mentions();
    let is_relevant = |table: &str, column: &Column| {
        mentions(&column.name)
            || find_column(&all.columns, &column.name).is_some()
            || read.contains(&InputColumn(table.to_owned(), column.name.clone()))
    };
    let mut hasher = Hasher::new("branches");
    hasher.digest(Fingerprint::data_hash(model)?);
    // The paths are not hashed: the code holds them, and those here are of whichever day had a
    // file.
    let paths: Vec<String> = all
        .sources
        .iter()
        .map(|(source, _)| source.to_string())
        .collect();
    for (path, (_, columns)) in paths.iter().zip(&all.sources) {
        for column in columns.iter().filter(|column| is_relevant(path, column)) {
            hasher.text(&column.name).text(column.of.to_string());
        }
    }
    let scanned = branches
        .iter()
        .flat_map(|branch| &branch.scanned)
        .filter(|shape| !paths.contains(&shape.name));
    let parents: BTreeMap<&String, &TableShape> =
        scanned.map(|shape| (&shape.name, shape.as_ref())).collect();
    for (name, parent) in parents {
        hasher.digest(parent.rows).field("order", parent.order);
        for (_, value) in parent
            .columns
            .iter()
            .zip(&parent.values)
            .filter(|(column, _)| is_relevant(name, column))
        {
            hasher.digest(*value);
        }
    }
    Ok(hasher.finish())
}
