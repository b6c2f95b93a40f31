//! `start_date` and its like in a template, with what Python's dates offer.

use std::fmt;
use std::sync::Arc;

use jiff::civil::DateTime;
use minijinja::value::{Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value};

#[derive(Debug)]
struct TemplateDate {
    text: String,
    at: DateTime,
}

/// Text that is no date stays text.
pub fn moment(text: &str) -> Value {
    text.parse().map_or_else(
        |_| text.into(),
        |at| {
            Value::from_object(TemplateDate {
                text: text.to_owned(),
                at,
            })
        },
    )
}

impl Object for TemplateDate {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(match key.as_str()? {
            "year" => self.at.year().into(),
            "month" => self.at.month().into(),
            "day" => self.at.day().into(),
            "hour" => self.at.hour().into(),
            "minute" => self.at.minute().into(),
            "second" => self.at.second().into(),
            _ => return None,
        })
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State,
        method: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        Ok(match (method, arguments) {
            ("strftime", [format]) => {
                let text = jiff::fmt::strtime::format(format.to_string(), self.at);
                text.map_err(|cause| Error::new(ErrorKind::InvalidOperation, cause.to_string()))?
                    .into()
            }
            ("isoformat", []) => self.text.replace(' ', "T").into(),
            ("date", []) => moment(&self.at.date().to_string()),
            ("weekday", []) => self.at.weekday().to_monday_zero_offset().into(),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        })
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
