//! Lists of items, as people write them. Each error is worded to follow the name of the argument.

use std::sync::Arc;

use spawngate_protocol::{ItemList, MAX_ITEM_BYTES, MAX_TEXT, NO_CAP};

use crate::arguments::with_ascii_digits;
use crate::text::quoted;

const BRACKETS: [char; 6] = ['[', ']', '{', '}', '(', ')'];

/// It takes no more of `names` than a list may have.
pub fn item_list(names: impl Iterator<Item = String>) -> Result<Arc<ItemList>, String> {
    let names: Vec<_> = names.take(NO_CAP as usize + 1).collect();
    let is_bad =
        |name: &&String| !(1..=MAX_TEXT).contains(&name.chars().count()) || name.contains([',', '\0']);
    if let Some(name) = names.iter().find(is_bad) {
        return Err(format!(
            "must be names of 1 to {MAX_TEXT} characters, with no comma or NUL, and {} is not",
            quoted(name)
        ));
    }
    match names.len() {
        0 => Err("must have at least one name, and this list is empty".into()),
        count if count > NO_CAP as usize => Err(format!("must have at most {NO_CAP} names")),
        count if count + names.iter().map(String::len).sum::<usize>() > MAX_ITEM_BYTES => {
            Err(format!("must have at most {} KiB of names", MAX_ITEM_BYTES / 1024))
        }
        _ => Ok(ItemList::new(names).into()),
    }
}

/// Names and ranges, with commas between them or on lines of their own, as `nvidia-smi` prints them.
pub fn parse_items(text: &str) -> Result<Arc<ItemList>, String> {
    if let Some((first, last)) = text.split_once('-').filter(|(a, b)| number(a).and(number(b)).is_some()) {
        let (first, last) = (first.trim(), last.trim());
        return Err(format!(
            "for a range write {first}..{last}, and for one name {first}-{last}, with the comma"
        ));
    }
    let text = if is_numeric(text) { text.trim().trim_matches(BRACKETS) } else { text };
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let parts = lines.flat_map(|line| line.split_terminator([',', '，'])).map(str::trim);
    item_list(parts.map(names_in).collect::<Result<Vec<_>, _>>()?.into_iter().flatten())
}

/// A range keeps the zeros that its first number starts with.
fn names_in(part: &str) -> Result<Box<dyn Iterator<Item = String>>, String> {
    let Some((first, last)) = part.split_once("..").filter(|_| !part.contains(['/', '\\'])) else {
        let is_list = is_numeric(part) && !part.is_empty();
        let names = part
            .split(|it: char| is_list && (it == ';' || it.is_whitespace()))
            .filter(|it| !is_list || !it.is_empty());
        return Ok(Box::new(names.map(String::from).collect::<Vec<_>>().into_iter()));
    };
    let width = first.trim().chars().count();
    match number(first).zip(number(last)) {
        Some((first, last)) if first <= last => {
            Ok(Box::new((first..=last).map(move |it| format!("{it:0width$}"))))
        }
        Some((first, last)) => Err(format!("a range has the lower number first, as in {last}..{first}")),
        None => Err(format!("a range is of whole numbers, as in 9000..9099, not {}", quoted(part))),
    }
}

/// Whether it has only numbers, separators and brackets. Nobody means `[0, 1]` or `0 1` as one name, so they are read as lists.
fn is_numeric(text: &str) -> bool {
    text.chars()
        .all(|it| it.is_numeric() || it.is_whitespace() || ",;.".contains(it) || BRACKETS.contains(&it))
}

fn number(text: &str) -> Option<u64> {
    Some(with_ascii_digits(text.trim())).filter(|it| it.len() <= 20)?.parse().ok()
}

/// For the variable that a child finds its items in.
pub fn parse_item_variable(name: &str) -> Result<String, String> {
    let is_name = name.starts_with(|it: char| !it.is_numeric())
        && !name.contains(|it: char| "=$,\0".contains(it) || it.is_whitespace());
    let mistake =
        || format!("must be the name of a variable, such as CUDA_VISIBLE_DEVICES, not {}", quoted(name));
    is_name.then(|| name.into()).ok_or_else(mistake)
}
