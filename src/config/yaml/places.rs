//! Where each key and item of a YAML document stands. serde_yaml keeps no places, so its grammar is
//! run once more.

use std::collections::HashMap;
use std::sync::Arc;

use libyaml_safer::{Event, EventData, Parser, ScalarStyle};

use super::template::RenderedYaml;

/// As in serde_yaml.
const MAX_DEPTH: usize = 128;

/// The places within one value.
#[derive(Default)]
pub struct ValuePlaces {
    /// Where its content starts.
    pub line: usize,
    /// A scalar with no quotes, as it is written.
    pub plain: Option<String>,
    /// Each with the line of its key.
    fields: HashMap<String, (usize, Arc<ValuePlaces>)>,
    /// Each with its own line, which for an alias is not that of its content.
    items: Vec<(usize, Arc<ValuePlaces>)>,
}

impl ValuePlaces {
    pub fn find(rendered: &RenderedYaml) -> Arc<Self> {
        read(rendered).0
    }

    pub fn field(&self, name: &str) -> Option<(usize, &Self)> {
        if let Some((line, node)) = self.fields.get(name) {
            return Some((*line, node));
        }
        let (_, merged) = self.fields.get("<<")?;
        merged
            .field(name)
            .or_else(|| merged.items.iter().find_map(|(_, each)| each.field(name)))
    }

    pub fn item(&self, position: usize) -> Option<(usize, &Self)> {
        self.items
            .get(position)
            .map(|(line, node)| (*line, &**node))
    }
}

/// The line of the first thing that the grammar allows and a document of ours does not: a key that
/// is there twice or is no scalar, a merge of a scalar, or a second document.
pub fn first_unsupported_line(rendered: &RenderedYaml) -> Option<usize> {
    read(rendered).1
}

fn read(rendered: &RenderedYaml) -> (Arc<ValuePlaces>, Option<usize>) {
    // The parser panics if a block scalar ends with no line break.
    let text = format!("{}\n", rendered.text);
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    let mut reader = EventReader {
        events: parser.map_while(Result::ok),
        anchors: HashMap::new(),
        rendered,
        unsupported_line: None,
    };
    let root = reader
        .next_document()
        .and_then(|_| reader.next(0))
        .map(|read| read.node)
        .unwrap_or_default();
    (
        root,
        reader.unsupported_line.or_else(|| reader.next_document()),
    )
}

struct EventReader<'f, I> {
    events: I,
    anchors: HashMap<String, Arc<ValuePlaces>>,
    rendered: &'f RenderedYaml,
    unsupported_line: Option<usize>,
}

struct ReadValue {
    line: usize,
    /// Of a scalar.
    text: Option<String>,
    node: Arc<ValuePlaces>,
}

impl<I: Iterator<Item = Event>> EventReader<'_, I> {
    /// Returns its line.
    fn next_document(&mut self) -> Option<usize> {
        let start = self
            .events
            .find(|event| matches!(event.data, EventData::DocumentStart { .. }))?
            .start_mark;
        Some(self.rendered.line_in_file(start.line + 1, start.column + 1))
    }

    /// `None` at the end of a list or a map.
    fn next(&mut self, depth: usize) -> Option<ReadValue> {
        let Event {
            data,
            start_mark: start,
            ..
        } = self.events.next().filter(|_| depth <= MAX_DEPTH)?;
        let line = self.rendered.line_in_file(start.line + 1, start.column + 1);
        let mut node = ValuePlaces {
            line,
            ..ValuePlaces::default()
        };
        let mut text = None;
        let anchor = match data {
            EventData::Alias { anchor } => {
                return Some(ReadValue {
                    line,
                    text,
                    node: self.anchors.get(&anchor).cloned().unwrap_or_default(),
                });
            }
            EventData::Scalar {
                anchor,
                value,
                style,
                ..
            } => {
                node.line +=
                    usize::from(matches!(style, ScalarStyle::Literal | ScalarStyle::Folded));
                node.plain = (style == ScalarStyle::Plain).then(|| value.clone());
                text = Some(value);
                anchor
            }
            EventData::SequenceStart { anchor, .. } => {
                while let Some(item) = self.next(depth + 1) {
                    node.items.push((item.line, item.node));
                }
                anchor
            }
            EventData::MappingStart { anchor, .. } => {
                while let Some(key) = self.next(depth + 1) {
                    if key
                        .text
                        .as_ref()
                        .is_none_or(|name| node.fields.contains_key(name))
                    {
                        self.unsupported_line.get_or_insert(key.line);
                    }
                    let value = self.next(depth + 1)?;
                    if key.text.as_deref() == Some("<<") && value.text.is_some() {
                        self.unsupported_line.get_or_insert(key.line);
                    }
                    if let Some(name) = key.text {
                        node.fields.insert(name, (key.line, value.node));
                    }
                }
                anchor
            }
            _ => return None,
        };
        let node = Arc::new(node);
        if let Some(name) = anchor {
            self.anchors.insert(name, node.clone());
        }
        Some(ReadValue { line, text, node })
    }
}
