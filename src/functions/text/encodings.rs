//! Hashes, and text as hexadecimal, Base64, URLs, UUIDs and SQL literals.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::common::{DataFusionError, Result};
use md5::{Digest, Md5};
use sha2::{Sha224, Sha256, Sha384, Sha512};

use crate::dialect::Dialect;
use crate::functions::cast::from_text;
use crate::functions::cast::from_text::hexadecimal;
use crate::functions::kernel::{cannot_convert, failure};
use crate::functions::scalar::{Blob, Overload, scalar};

fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// SHA-1, as FIPS 180-4 defines it.
fn sha1(bytes: &[u8]) -> Vec<u8> {
    let padding = vec![0; 63 - (bytes.len() + 8) % 64];
    let message = [
        bytes,
        &[0x80],
        &padding,
        &(bytes.len() as u64 * 8).to_be_bytes(),
    ]
    .concat();
    let mut hash: [u32; 5] = [
        0x6745_2301,
        0xEFCD_AB89,
        0x98BA_DCFE,
        0x1032_5476,
        0xC3D2_E1F0,
    ];
    for block in message.chunks(64) {
        let mut words: Vec<u32> = block
            .as_chunks()
            .0
            .iter()
            .map(|word| u32::from_be_bytes(*word))
            .collect();
        for t in 16..80 {
            words
                .push((words[t - 3] ^ words[t - 8] ^ words[t - 14] ^ words[t - 16]).rotate_left(1));
        }
        let mut mixed = hash;
        for (t, word) in words.into_iter().enumerate() {
            let [a, b, c, d, e] = mixed;
            let (choice, constant) = match t / 20 {
                0 => ((b & c) | (!b & d), 0x5A82_7999),
                1 => (b ^ c ^ d, 0x6ED9_EBA1),
                2 => ((b & c) | (b & d) | (c & d), 0x8F1B_BCDC),
                _ => (b ^ c ^ d, 0xCA62_C1D6),
            };
            let sum = [choice, e, constant, word]
                .into_iter()
                .fold(a.rotate_left(5), u32::wrapping_add);
            mixed = [sum, a, b.rotate_left(30), c, d];
        }
        hash = std::array::from_fn(|index| hash[index].wrapping_add(mixed[index]));
    }
    hash.into_iter().flat_map(u32::to_be_bytes).collect()
}

fn unreadable(text: &str, what: &str) -> DataFusionError {
    cannot_convert(format!("cannot convert '{text}' to {what}"))
}

fn from_base64(text: &str) -> Result<Blob> {
    STANDARD
        .decode(text.replace(['\n', '\r'], ""))
        .map(Blob)
        .map_err(|_| failure(format!("'{text}' is not Base64")))
}

fn from_hex(text: &str) -> Result<Blob> {
    hexadecimal(text)
        .map(Blob)
        .ok_or_else(|| failure(format!("'{text}' is not hexadecimal")))
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| failure("the bytes are not UTF-8"))
}

fn require_utf8(encoding: &str) -> Result<()> {
    let known = ["utf8", "utf-8"]
        .iter()
        .any(|name| name.eq_ignore_ascii_case(encoding));
    if known {
        Ok(())
    } else {
        Err(failure(format!(
            "the encoding '{encoding}' is not supported"
        )))
    }
}

pub fn uuid(text: &str) -> Option<String> {
    let digits = text
        .strip_prefix('{')
        .and_then(|text| text.strip_suffix('}'))
        .unwrap_or(text)
        .replace('-', "");
    if digits.len() != 32 {
        return None;
    }
    let digits = hex(&hexadecimal(&digits)?);
    Some(
        [0..8, 8..12, 12..16, 16..20, 20..32]
            .map(|range| &digits[range])
            .join("-"),
    )
}

fn encode(bytes: &[u8], format: &str) -> Result<String> {
    let escape = |byte: &u8| match byte {
        b'\\' => r"\\".to_owned(),
        1..=127 => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    match format.to_ascii_lowercase().as_str() {
        "hex" => Ok(hex(bytes)),
        // A line break follows each 76 characters.
        "base64" => Ok(bytes
            .chunks(57)
            .map(|line| STANDARD.encode(line) + if line.len() == 57 { "\n" } else { "" })
            .collect()),
        "escape" => Ok(bytes.iter().map(escape).collect()),
        _ => Err(failure(format!("unknown encoding '{format}'"))),
    }
}

fn decode(text: &str, format: &str) -> Result<Blob> {
    match format.to_ascii_lowercase().as_str() {
        "hex" => from_hex(text),
        "base64" => from_base64(text),
        "escape" => from_text::blob(text, Dialect::Postgres)
            .map(Blob)
            .ok_or_else(|| unreadable(text, "BLOB")),
        _ => Err(failure(format!("unknown encoding '{format}'"))),
    }
}

fn url_encode(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte);
    text.bytes()
        .map(|byte| {
            if plain(byte) {
                char::from(byte).to_string()
            } else {
                format!("%{byte:02X}")
            }
        })
        .collect()
}

fn url_decode(text: &str) -> Result<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let (byte, rest) = piece
            .split_at_checked(2)
            .and_then(|(digits, rest)| Some((hexadecimal(digits)?, rest)))
            .unwrap_or((vec![b'%'], piece));
        bytes.extend(byte.into_iter().chain(rest.bytes()));
    }
    utf8(&bytes).map(str::to_owned)
}

pub fn quote_literal(text: &str) -> String {
    format!(
        "{}'{}'",
        if text.contains('\\') { "E" } else { "" },
        text.replace('\\', r"\\").replace('\'', "''")
    )
}

pub fn quote_identifier(name: &str) -> String {
    const RESERVED: &str = "all and any array as asc between both case cast check column \
        constraint create cross default desc distinct do else end except false fetch for foreign \
        from full grant group having in inner intersect into is join leading left like limit not \
        null offset on only or order outer primary references right select some table then time \
        timestamp to trailing true union unique user using values when where window with";
    let plain = name.starts_with(|ch: char| ch.is_ascii_lowercase() || ch == '_')
        && name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !RESERVED.split_ascii_whitespace().any(|word| word == name);
    if plain {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

pub fn overloads() -> Vec<Overload> {
    let both = [
        scalar!("md5", |text: &str| -> String { hex(&Md5::digest(text)) }),
        scalar!("md5", |bytes: &[u8]| -> String { hex(&Md5::digest(bytes)) }),
        scalar!("as uuid", |text: &str| -> String {
            uuid(text).ok_or_else(|| unreadable(text, "UUID"))?
        }),
        scalar!("as uuid if it is one", |text: &str| -> String {
            uuid(text).unwrap_or_else(|| text.to_owned())
        }),
        scalar!("try as uuid", |text: &str| -> Option<String> { uuid(text) }),
    ];
    let duckdb = [
        scalar!("sha256", |text: &str| -> String {
            hex(&Sha256::digest(text))
        }),
        scalar!("sha256", |bytes: &[u8]| -> String {
            hex(&Sha256::digest(bytes))
        }),
        scalar!("sha1", |text: &str| -> String {
            hex(&sha1(text.as_bytes()))
        }),
        scalar!("sha1", |bytes: &[u8]| -> String { hex(&sha1(bytes)) }),
        scalar!("hex, to_hex", |text: &str| -> String {
            hex(text.as_bytes()).to_uppercase()
        }),
        scalar!("hex, to_hex", |bytes: &[u8]| -> String {
            hex(bytes).to_uppercase()
        }),
        scalar!("hex, to_hex", |number: i64| -> String {
            format!("{number:X}")
        }),
        scalar!("bin, to_binary", |number: i64| -> String {
            format!("{number:b}")
        }),
        scalar!("unhex, from_hex", |text: &str| -> Blob { from_hex(text)? }),
        scalar!("base64, to_base64", |bytes: &[u8]| -> String {
            STANDARD.encode(bytes)
        }),
        scalar!("from_base64", |text: &str| -> Blob { from_base64(text)? }),
        scalar!("encode", |text: &str| -> &[u8] { text.as_bytes() }),
        scalar!("decode", |bytes: &[u8]| -> &str { utf8(bytes)? }),
        scalar!("url_encode", |text: &str| -> String { url_encode(text) }),
        scalar!("url_decode", |text: &str| -> String { url_decode(text)? }),
    ];
    let postgres = [
        scalar!("sha224", |bytes: &[u8]| -> Blob {
            Blob(Sha224::digest(bytes).to_vec())
        }),
        scalar!("sha256", |bytes: &[u8]| -> Blob {
            Blob(Sha256::digest(bytes).to_vec())
        }),
        scalar!("sha384", |bytes: &[u8]| -> Blob {
            Blob(Sha384::digest(bytes).to_vec())
        }),
        scalar!("sha512", |bytes: &[u8]| -> Blob {
            Blob(Sha512::digest(bytes).to_vec())
        }),
        scalar!("to_hex", |number: i64| -> String { format!("{number:x}") }),
        scalar!("narrow to_hex", |number: i32| -> String {
            format!("{number:x}")
        }),
        scalar!("encode", |bytes: &[u8], format: &str| -> String {
            encode(bytes, format)?
        }),
        scalar!("decode", |text: &str, format: &str| -> Blob {
            decode(text, format)?
        }),
        scalar!("convert_to", |text: &str, encoding: &str| -> &[u8] {
            require_utf8(encoding)?;
            text.as_bytes()
        }),
        scalar!("convert_from", |bytes: &[u8], encoding: &str| -> &str {
            require_utf8(encoding)?;
            utf8(bytes)?
        }),
        scalar!("quote_literal", |text: &str| -> String {
            quote_literal(text)
        }),
        scalar!("quote_nullable", |text: Option<&str>| -> String {
            text.map_or_else(|| "NULL".to_owned(), quote_literal)
        }),
        scalar!("quote_ident", |name: &str| -> String {
            quote_identifier(name)
        }),
    ];
    both.into_iter()
        .chain(duckdb.map(Overload::duckdb))
        .chain(postgres.map(Overload::postgres))
        .collect()
}
