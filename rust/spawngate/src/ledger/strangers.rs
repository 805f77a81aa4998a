use crate::diagnostic::Diagnostic;

/// How many files a report names before it only counts them.
const MAX_NAMED: usize = 16;

/// Files in a ledger that are ignored, each with what is wrong with it.
#[derive(Clone, Default, PartialEq)]
pub struct Strangers {
    named: Vec<(String, String)>,
    count: usize,
}

impl Strangers {
    pub fn add(&mut self, name: &[u8], why: &str) {
        self.count += 1;
        if self.named.len() < MAX_NAMED {
            // A parser's message may quote the file at any length.
            self.named.push((String::from_utf8_lossy(name).into_owned(), why.chars().take(200).collect()));
        }
    }

    /// These, and then `more`.
    pub fn diagnostics(self, more: &Self) -> Vec<Diagnostic> {
        let named = self.named.into_iter().chain(more.named.iter().cloned()).take(MAX_NAMED);
        let mut all: Vec<_> = named.map(|(name, why)| Diagnostic::IgnoredFile { name, why }).collect();
        let unnamed = self.count + more.count - all.len();
        all.extend((unnamed > 0).then_some(Diagnostic::MoreIgnoredFiles(unnamed)));
        all
    }
}
