//! Reads semantic models and metrics, in both layouts: maps under `semantic_models:` and
//! `metrics:`, and files of `kind: semantic` or `kind: metric`. Members may be a map by name or a
//! list in either.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::Remarked;
use crate::config::yaml::{Document, Key};
use crate::error::{Error, Remark, Result};
use crate::semantic::{
    About, DefinitionPlace, Dimension, Join, Measure, MeasureType, Metric, Period, RollingWindow,
    Segment, SemanticModel, Semantics, WindowReach,
};
use crate::sql::Fragment;

const ABOUT: [&str; 10] = [
    "description",
    "owner",
    "tags",
    "terms",
    "format",
    "ai_context",
    "title",
    "behavior",
    "behaviour",
    "semantic_config",
];
const MODELS: [&str; 2] = ["semantic_models", "models"];
const METRICS: [&str; 2] = ["metrics", "semantic_metrics"];

/// Adds the file's definitions. False if it holds something else.
pub fn read(file: &Fragment, semantics: &mut Semantics) -> Remarked<Result<bool>> {
    let mut reader = SemanticsReader {
        semantics,
        remarks: Vec::new(),
    };
    let is_semantic = reader.add_file(file);
    Remarked {
        value: is_semantic,
        remarks: reader.remarks,
    }
}

struct SemanticsReader<'a> {
    semantics: &'a mut Semantics,
    remarks: Vec<Remark>,
}

impl SemanticsReader<'_> {
    fn add_file(&mut self, file: &Fragment) -> Result<bool> {
        let document = Document::plain(&file.file, &file.text)
            .map_err(|error| error.in_file(&file.file, &file.text))?;
        let top = document.root();
        match top
            .get("kind")
            .text()?
            .map(|kind| kind.to_lowercase())
            .as_deref()
        {
            Some("semantic") => self.add_model(
                &top,
                &required(&top, "depends_on")?,
                Some(required(&top, "name")?),
            )?,
            Some("metric") => self.add_metric(&top, &required(&top, "name")?)?,
            Some(_) => return Ok(false),
            None => {
                let [models, metrics] =
                    [MODELS, METRICS].map(|[name, other]| top.get(name).or(top.get(other)));
                // A list under `models:` is how dbt describes its own.
                if !models.value.is_object() && !metrics.is_given() {
                    return Ok(!top.is_given());
                }
                self.remarks
                    .extend(top.unknown_fields(&[MODELS, METRICS].concat())?);
                let models = Error::gather(
                    models
                        .fields()?
                        .iter()
                        .map(|key| self.add_model(key, key.name(), None)),
                );
                let metrics = Error::gather(
                    entries(&metrics)?
                        .iter()
                        .map(|(name, key)| self.add_metric(key, name)),
                );
                Error::all(models.err().into_iter().chain(metrics.err()))?;
            }
        }
        Ok(true)
    }

    fn add_model(&mut self, key: &Key, model: &str, name: Option<String>) -> Result<()> {
        let own = [
            "kind",
            "depends_on",
            "alias",
            "dimensions",
            "measures",
            "segments",
            "joins",
            "policies",
        ];
        let about = self.about(key, &own)?;
        if !key.get("policies").items().is_empty() {
            let error = Error::invalid(
                "access policies are not supported, and without them everyone would see every row",
            );
            return Err(key
                .get("policies")
                .blame(error.hint("leave restricted rows and columns out of the model")));
        }
        let model: crate::name::ModelName = model.parse().map_err(|error| key.blame(error))?;
        let name = name
            .or(key.get("alias").text()?)
            .unwrap_or_else(|| model.table().to_owned());
        let mut semantic = SemanticModel {
            model,
            about,
            includes: Vec::new(),
            excludes: Vec::new(),
            dimensions: BTreeMap::new(),
            measures: self.each(&key.get("measures"), Self::measure)?,
            segments: self.each(&key.get("segments"), Self::segment)?,
            joins: self.each(&key.get("joins"), Self::join)?,
            origin: origin(
                &key.get("dimensions")
                    .or(key.get("depends_on"))
                    .or(key.clone()),
            ),
        };
        self.dimensions(&key.get("dimensions"), &mut semantic)?;
        if let Some(explicit) = semantic
            .measures
            .insert("count".to_owned(), Measure::default())
        {
            let error = Error::invalid("every semantic model has the measure `count` already")
                .hint("choose another name");
            return Err(explicit.origin.locate(error));
        }
        if let Some((twin, segment)) = semantic
            .segments
            .iter()
            .find(|(name, _)| semantic.measures.contains_key(*name))
        {
            return Err(segment.origin.locate(Error::invalid(format!(
                "`{twin}` is both a measure and a segment"
            ))));
        }
        insert(&mut self.semantics.models, &name, semantic, key)
    }

    fn dimensions(&mut self, key: &Key, semantic: &mut SemanticModel) -> Result<()> {
        let described = if key.value.is_object() {
            self.remarks
                .extend(key.unknown_fields(&["includes", "excludes", "enhancements"])?);
            semantic.includes = key.get("includes").texts()?;
            semantic.excludes = key.get("excludes").texts()?;
            if !semantic.includes.is_empty() && !semantic.excludes.is_empty() {
                return Err(key.blame(Error::invalid("give `includes` or `excludes`, not both")));
            }
            entries(&key.get("enhancements"))?
        } else {
            let listed = entries(key)?;
            semantic.includes = listed.iter().map(|(name, _)| name.clone()).collect();
            listed
        };
        for (name, key) in described.iter().filter(|(_, key)| key.value.is_object()) {
            let granularities = self.each(&key.get("granularities"), |reader, key| {
                let shift = key.get("offset").or(key.get("origin"));
                if shift.is_given() {
                    let error = Error::invalid("a granularity cannot be shifted");
                    return Err(
                        shift.blame(error.hint("compute the bucket as a column of the model"))
                    );
                }
                reader.about(key, &["interval"])?;
                let period: Period = parsed(key, "interval")?;
                if period.count <= 0 {
                    return Err(key.blame(Error::invalid("expected a positive interval")));
                }
                Ok(period)
            })?;
            let about = self.about(key, &["granularities", "public", "mask_expression"])?;
            semantic.dimensions.insert(
                name.clone(),
                Dimension {
                    hidden: is_hidden(key)?,
                    granularities,
                    about,
                },
            );
        }
        Ok(())
    }

    fn measure(&mut self, key: &Key) -> Result<Measure> {
        let about = self.about(
            key,
            &["type", "expression", "filters", "rolling_window", "public"],
        )?;
        let mut behaviors = Measure::BEHAVIOR
            .iter()
            .map(|name| key.get(name))
            .filter(Key::is_given);
        let config = behaviors.next().unwrap_or_else(|| key.absent("behavior"));
        if let Some(second) = behaviors.next() {
            return Err(second.blame(Error::invalid(format!(
                "it is another name for `{}`; give one",
                config.name()
            ))));
        }
        let ratio = config
            .get("numerator")
            .text()?
            .zip(config.get("denominator").text()?)
            .map(|(numerator, denominator)| {
                format!("CAST({{{numerator}}} AS DOUBLE PRECISION) / NULLIF({{{denominator}}}, 0)")
            });
        let expression = key
            .get("expression")
            .text()?
            .map(|text| text.trim().to_owned())
            .or(ratio);
        let of = key.get("type").read(choice)?.unwrap_or(MeasureType::Number);
        let expression = expression.filter(|text| of != MeasureType::Count || text != "*");
        if expression.is_none() && of != MeasureType::Count {
            return Err(key.blame(Error::invalid("it has no `expression`")));
        }
        let filters = key.get("filters").texts()?;
        if !filters.is_empty() && of.is_calculated() {
            let error = Error::invalid("a calculated measure cannot have filters")
                .hint("filter the measures that it uses");
            return Err(key.blame(error));
        }
        let window = key.get("rolling_window");
        let rolling_window = if window.is_given() {
            Some(rolling_window(&window)?)
        } else {
            None
        };
        Ok(Measure {
            of,
            expression,
            filters,
            rolling_window,
            hidden: is_hidden(key)?,
            about,
            origin: origin(key),
        })
    }

    fn segment(&mut self, key: &Key) -> Result<Segment> {
        let about = self.about(key, &["expression", "public"])?;
        Ok(Segment {
            expression: required(key, "expression")?,
            hidden: is_hidden(key)?,
            about,
            origin: origin(key),
        })
    }

    fn join(&mut self, key: &Key) -> Result<Join> {
        let about = self.about(key, &["type", "relationship", "expression", "fqn"])?;
        let relationship = key.get("type").or(key.get("relationship")).read(choice)?;
        let relationship =
            relationship.ok_or_else(|| key.blame(Error::invalid("it has no `type`")))?;
        Ok(Join {
            relationship,
            expression: required(key, "expression")?,
            about,
            origin: origin(key),
        })
    }

    fn add_metric(&mut self, key: &Key, name: &str) -> Result<()> {
        let own = [
            "kind",
            "measure",
            "ts",
            "time",
            "granularity",
            "default_granularity",
            "dimensions",
            "slices",
            "segments",
        ];
        let about = self.about(key, &own)?;
        let listed = key.get("dimensions").or(key.get("slices"));
        let mut dimensions = BTreeMap::new();
        for (slice, key) in entries(&listed)? {
            let member = if key.value.is_object() {
                required(&key, "ref")?
            } else {
                key.text()?.unwrap_or_default()
            };
            insert(
                &mut dimensions,
                slice.rsplit('.').next().unwrap_or_default(),
                member,
                &key,
            )?;
        }
        let metric = Metric {
            measure: required(key, "measure")?,
            time: key.get("ts").or(key.get("time")).text()?,
            granularity: key
                .get("granularity")
                .or(key.get("default_granularity"))
                .read(str::parse)?,
            dimensions,
            segments: key.get("segments").texts()?,
            about,
            origin: origin(&key.get("measure")),
        };
        insert(&mut self.semantics.metrics, name, metric, key)
    }

    /// Reads each named member of a list or a map.
    fn each<T>(
        &mut self,
        list: &Key,
        read: impl Fn(&mut Self, &Key) -> Result<T>,
    ) -> Result<BTreeMap<String, T>> {
        let mut all = BTreeMap::new();
        Error::gather(
            entries(list)?
                .iter()
                .map(|(name, key)| insert(&mut all, name, read(self, key)?, key)),
        )?;
        Ok(all)
    }

    /// Warns of the keys that are neither `own` nor descriptive.
    fn about(&mut self, key: &Key, own: &[&str]) -> Result<About> {
        self.remarks
            .extend(key.unknown_fields(&[own, &ABOUT, &["name"]].concat())?);
        let given = ABOUT.iter().map(|name| key.get(name)).filter(Key::is_given);
        Ok(given
            .map(|field| (field.name().to_owned(), field.value.clone()))
            .collect())
    }
}

/// A map by name, or a list of names and of items that have one.
fn entries<'a>(list: &Key<'a>) -> Result<Vec<(String, Key<'a>)>> {
    if list.value.is_object() {
        return Ok(list
            .fields()?
            .into_iter()
            .map(|key| (key.name().to_owned(), key))
            .collect());
    }
    let entry = |item: Key<'a>| {
        let name = if item.value.is_object() {
            required(&item, "name")?
        } else {
            item.text()?.unwrap_or_default()
        };
        Ok((name.clone(), item.named(list, &name)))
    };
    list.items().into_iter().map(entry).collect()
}

fn insert<T>(all: &mut BTreeMap<String, T>, name: &str, value: T, key: &Key) -> Result<()> {
    let is_plain = name.starts_with(|ch: char| ch.is_alphabetic() || ch == '_')
        && name.chars().all(|ch| ch.is_alphanumeric() || ch == '_');
    if !is_plain {
        return Err(key.blame(
            Error::invalid(format!("`{name}` is not a name"))
                .hint("use letters, digits and underscores"),
        ));
    }
    if all.keys().any(|known| known.eq_ignore_ascii_case(name)) {
        return Err(key.blame(Error::invalid(format!("`{name}` is defined twice"))));
    }
    all.insert(name.to_owned(), value);
    Ok(())
}

fn rolling_window(key: &Key) -> Result<RollingWindow> {
    if let Some(other) = key
        .fields()?
        .iter()
        .find(|field| !["trailing", "leading", "offset"].contains(&field.name()))
    {
        return Err(other.blame(Error::invalid(
            "a rolling window has `trailing`, `leading` and `offset`",
        )));
    }
    let reach = |text: &str| {
        if text.eq_ignore_ascii_case("unbounded") {
            Ok(WindowReach::UNBOUNDED)
        } else {
            text.parse().map(WindowReach::By)
        }
    };
    let from_start = key.get("offset").read(|text| match text {
        "start" | "end" => Ok(text == "start"),
        _ => Err(Error::invalid(format!(
            "expected start or end, found `{text}`"
        ))),
    })?;
    let trailing = key.get("trailing").read(reach)?;
    let leading = key.get("leading").read(reach)?;
    if trailing.is_none() && leading.is_none() {
        return Err(key.blame(Error::invalid("it needs `trailing` or `leading`")));
    }
    Ok(RollingWindow {
        trailing,
        leading,
        from_start: from_start.unwrap_or_default(),
    })
}

fn required(key: &Key, name: &str) -> Result<String> {
    match &key.get(name).texts()?[..] {
        [only] => Ok(only.trim().to_owned()),
        [] => Err(key.blame(Error::invalid(format!("it has no `{name}`")))),
        _ => Err(key
            .get(name)
            .blame(Error::invalid("expected a single value"))),
    }
}

fn parsed<T: FromStr<Err = Error>>(key: &Key, name: &str) -> Result<T> {
    required(key, name)?
        .parse()
        .map_err(|error| key.get(name).blame(error))
}

fn choice<T: DeserializeOwned>(text: &str) -> Result<T> {
    let chosen = serde_json::from_value(Value::from(text.to_lowercase()));
    chosen.map_err(|cause| Error::invalid(cause.to_string().replace("variant", "type")))
}

fn is_hidden(key: &Key) -> Result<bool> {
    key.get("public").flag().map(|public| public == Some(false))
}

fn origin(key: &Key) -> DefinitionPlace {
    DefinitionPlace {
        file: key.file.to_owned(),
        line: key.line(),
    }
}
