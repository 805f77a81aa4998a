use std::io::Read;
use std::path::Path;
use std::{fs, io};

pub fn text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// As against a failure that may pass, such as having no descriptor left.
pub fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
}

/// For a file that the kernel makes in one piece, of under a page. It takes half the system calls.
pub fn short_text(path: &Path) -> io::Result<String> {
    let mut bytes = [0; 4096];
    let length = fs::File::open(path)?.read(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

/// In bytes, from a line such as `Name:   12 kB`.
pub fn kilobytes(lines: &str, name: &str) -> Option<u64> {
    let value = lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
}
