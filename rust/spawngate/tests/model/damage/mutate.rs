//! Damage that mostly keeps a file's shape, so that it gets past the parser and into the arithmetic.

use fastrand::Rng;
use serde_json::Value;

/// Put into the text afterwards, since a `Value` cannot hold all of them.
const NUMBERS: &str = "0 1 2 3 -1 -0 0.5 64 65 4096 4097 1e-4 1e-320 10000 1e308 -1e308 1e999 2147483647 2147483648 \
    4294967294 4294967295 4294967296 9223372036854775807 9223372036854775808 -9223372036854775808 \
    -9223372036854775809 18446744073709551614 18446744073709551615 18446744073709551616";
const OTHERS: [&str; 10] = [
    "null",
    "true",
    "false",
    "[]",
    "{}",
    r#""""#,
    r#""automatic""#,
    r#""user""#,
    r#""\ud800""#,
    r#""é\u0000\n""#,
];
const NAME_PARTS: [&[u8]; 14] = [
    b"",
    b"0",
    b"1",
    b"2",
    b"-1",
    b"007",
    b"2147483647",
    b"4294967296",
    b"3w5e11264sgsf",
    b"zzzzzzzzzzzzzz",
    b"\xff",
    "é".as_bytes(),
    b".",
    b"pause",
];
const ENDINGS: [&[u8]; 7] = [b".held", b".mark", b".json", b".json.tmp", b".tmp", b".held.held", b""];
const HOLE: &str = "@hole";

pub fn content(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let lines: Result<Vec<Value>, _> = serde_json::Deserializer::from_slice(bytes).into_iter().collect();
    match lines {
        Ok(lines) if !lines.is_empty() && random.u8(..8) > 0 => reshape(lines, random).into_bytes(),
        _ => scramble(bytes.into(), random),
    }
}

pub fn name(name: &[u8], random: &mut Rng) -> Vec<u8> {
    let (stem, ending) = name.split_at(name.iter().position(|byte| *byte == b'.').unwrap_or(name.len()));
    let mut parts: Vec<_> = stem.split(|byte| *byte == b'-').collect();
    let position = random.usize(..parts.len());
    match random.u8(..8) {
        0 => parts.push(pick(&NAME_PARTS, random)),
        1 | 2 => return [stem, pick(&ENDINGS, random)].concat(),
        _ => parts[position] = pick(&NAME_PARTS, random),
    }
    [&parts.join(&b'-'), ending].concat()
}

fn pick<T: Copy>(choices: &[T], random: &mut Rng) -> T {
    choices[random.usize(..choices.len())]
}

fn reshape(mut lines: Vec<Value>, random: &mut Rng) -> String {
    let line = random.usize(..lines.len());
    let (mut value, mut filling) = (&mut lines[line], String::new());
    let size =
        |value: &Value| value.as_array().map(Vec::len).or(value.as_object().map(|it| it.len())).unwrap_or(0);
    while size(value) > 0 && random.u8(..12) > 0 {
        let position = random.usize(..size(value));
        value = match value {
            Value::Array(items) => &mut items[position],
            Value::Object(fields) => fields.values_mut().nth(position).expect("a field"),
            _ => unreachable!(),
        };
    }
    match value {
        Value::Array(items) if items.len() < 64 => {
            let count = if random.u8(..64) == 0 { 8193 } else { pick(&[0, 1, 7, 64, 65], random) };
            *items = items.iter().cycle().take(count).cloned().collect();
        }
        Value::Object(fields) if random.bool() => {
            let dropped = random.choice(fields.keys().cloned().collect::<Vec<_>>());
            fields.retain(|key, _| Some(key) != dropped.as_ref());
        }
        // Flags that a healthy entry mostly leaves out.
        Value::Object(fields) => {
            _ = fields.insert(pick(&["closed", "follows", "observe", "adopted"], random).into(), true.into())
        }
        Value::Bool(flag) => *flag = !*flag,
        Value::String(text) if random.bool() => *text = "é".repeat(pick(&[256, 257, 20_000], random)),
        Value::Number(number) if random.u8(..4) == 0 => {
            let shift = pick(&[1, 1_000, 3_600_000, 1_000_000_000], random) * pick(&[1, -1], random);
            *value = number.as_i64().unwrap_or(0).wrapping_add(shift).into();
        }
        _ => {
            filling = match random.u8(..32) {
                0 => "[".repeat(5000),
                1..5 => pick(&OTHERS, random).into(),
                _ => pick(&NUMBERS.split_whitespace().collect::<Vec<_>>(), random).into(),
            };
            *value = HOLE.into();
        }
    }
    lines.iter().map(|line| format!("{line}\n")).collect::<String>().replace(&format!("{HOLE:?}"), &filling)
}

fn scramble(mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    let (at, length) = (random.usize(..=bytes.len()), bytes.len());
    match random.u8(..5) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, random.u8(..)),
        2 => bytes.extend_from_within(at..),
        3 => _ = bytes.drain(at..random.usize(at..=length)),
        _ => bytes.iter_mut().skip(at).take(3).for_each(|byte| *byte = random.u8(..)),
    }
    bytes
}
