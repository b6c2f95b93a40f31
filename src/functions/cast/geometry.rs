//! A geometry in well-known binary, as GeoParquet stores it, spelled as well-known text.

use bytes::Buf;

const SHAPES: [&str; 7] = [
    "POINT",
    "LINESTRING",
    "POLYGON",
    "MULTIPOINT",
    "MULTILINESTRING",
    "MULTIPOLYGON",
    "GEOMETRYCOLLECTION",
];
const DIMENSIONS: [(&str, usize); 4] = [("", 2), (" Z", 3), (" M", 3), (" ZM", 4)];
const MOST_LEVELS: usize = 16;

/// `None` if the bytes are no geometry.
pub fn well_known_text(bytes: &[u8]) -> Option<String> {
    let (name, body) = WkbReader {
        bytes,
        is_little_endian: true,
    }
    .geometry(0)?;
    Some(format!("{name} {body}"))
}

struct WkbReader<'a> {
    bytes: &'a [u8],
    is_little_endian: bool,
}

impl WkbReader<'_> {
    fn number(&mut self) -> Option<usize> {
        let number = if self.is_little_endian {
            self.bytes.try_get_u32_le()
        } else {
            self.bytes.try_get_u32()
        };
        Some(number.ok()? as usize)
    }

    fn point(&mut self, coordinates: usize) -> Option<String> {
        let coordinate = |_| {
            let value = if self.is_little_endian {
                self.bytes.try_get_f64_le()
            } else {
                self.bytes.try_get_f64()
            };
            value.ok().map(|value| value.to_string())
        };
        Some(
            (0..coordinates)
                .map(coordinate)
                .collect::<Option<Vec<_>>>()?
                .join(" "),
        )
    }

    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Option<String>) -> Option<String> {
        let items = (0..self.number()?)
            .map(|_| item(self))
            .collect::<Option<Vec<_>>>()?;
        Some(if items.is_empty() {
            "EMPTY".to_owned()
        } else {
            format!("({})", items.join(", "))
        })
    }

    /// The name of its shape, and its coordinates.
    fn geometry(&mut self, level: usize) -> Option<(String, String)> {
        if level >= MOST_LEVELS {
            return None;
        }
        self.is_little_endian = self.bytes.try_get_u8().ok()? == 1;
        let code = self.number()?;
        let shape = *SHAPES.get((code % 1000).checked_sub(1)?)?;
        let (suffix, coordinates) = *DIMENSIONS.get(code / 1000)?;
        let line = |reader: &mut Self| reader.list(|reader| reader.point(coordinates));
        let body = match shape {
            "POINT" => match self.point(coordinates)? {
                point if point.split(' ').all(|value| value == "NaN") => "EMPTY".to_owned(),
                point => format!("({point})"),
            },
            "LINESTRING" => line(self)?,
            "POLYGON" => self.list(line)?,
            _ => self.list(|reader| {
                let (name, body) = reader.geometry(level + 1)?;
                Some(match shape {
                    "GEOMETRYCOLLECTION" => format!("{name} {body}"),
                    "MULTIPOINT" => body.trim_matches(['(', ')']).to_owned(),
                    _ => body,
                })
            })?,
        };
        Some((format!("{shape}{suffix}"), body))
    }
}
