//! What a full pool tells a person. The translations are model-written.
//!
//! No text may read as if the daemon or the connection were gone: a client would then replace a healthy daemon.

use crate::status::Holder;
use crate::text::{duration, pid_words, printable};

/// Orca's clients match this text.
const ORCA: &str = "The host is already running as many terminals as Orca allows. \
    Close a terminal you no longer need, then try again.";

struct Language {
    code: &'static str,
    terminals: &'static str,
    processes: &'static str,
    /// The largest holder, how long its oldest slot has been held, and the full stop.
    holds: &'static str,
    oldest: &'static str,
    stop: &'static str,
}

const LANGUAGES: [Language; 6] = [
    Language {
        code: "en",
        terminals: "The host is already running as many terminals as allowed ({limit}). \
            Close a terminal you no longer need, then try again.",
        processes: "The host is already running as many {pool} processes as allowed ({limit}). \
            Close one you no longer need, then try again.",
        holds: " {who} holds {count}",
        oldest: ", the oldest for {age}",
        stop: ".",
    },
    Language {
        code: "es",
        terminals: "El equipo ya tiene abiertos todos los terminales permitidos ({limit}). \
            Cierra un terminal que ya no necesites y vuelve a intentarlo.",
        processes: "El equipo ya ejecuta todos los procesos de {pool} permitidos ({limit}). \
            Cierra uno que ya no necesites y vuelve a intentarlo.",
        holds: " {who} ocupa {count}",
        oldest: ", el más antiguo desde hace {age}",
        stop: ".",
    },
    Language {
        code: "fr",
        terminals: "L'hôte exécute déjà autant de terminaux que permis ({limit}). \
            Fermez un terminal dont vous n'avez plus besoin, puis réessayez.",
        processes: "L'hôte exécute déjà autant de processus {pool} que permis ({limit}). \
            Fermez-en un dont vous n'avez plus besoin, puis réessayez.",
        holds: " {who} en occupe {count}",
        oldest: ", le plus ancien depuis {age}",
        stop: ".",
    },
    Language {
        code: "ja",
        terminals: "ホストで実行中のターミナルが上限（{limit}）に達しています。\
            不要なターミナルを閉じてから、もう一度お試しください。",
        processes: "ホストで実行中の {pool} プロセスが上限（{limit}）に達しています。\
            不要なプロセスを閉じてから、もう一度お試しください。",
        holds: "{who} が {count} 件を使用しています",
        oldest: "（最長 {age}）",
        stop: "。",
    },
    Language {
        code: "ko",
        terminals: "호스트에서 실행 중인 터미널이 한도({limit})에 도달했습니다. \
            필요 없는 터미널을 닫은 후 다시 시도하세요.",
        processes: "호스트에서 실행 중인 {pool} 프로세스가 한도({limit})에 도달했습니다. \
            필요 없는 프로세스를 닫은 후 다시 시도하세요.",
        holds: " {who}에서 {count}개를 사용 중입니다",
        oldest: "(최장 {age})",
        stop: ".",
    },
    Language {
        code: "zh",
        terminals: "主机上运行的终端已达到上限（{limit}）。\
            请关闭一个不再需要的终端，然后重试。",
        processes: "主机上运行的 {pool} 进程已达到上限（{limit}）。\
            请关闭一个不再需要的进程，然后重试。",
        holds: "{who} 占用了 {count} 个",
        oldest: "，最久的已有 {age}",
        stop: "。",
    },
];

pub struct FullPool<'a> {
    pub pool: &'a str,
    pub limit: u32,
    pub holder: Option<&'a Holder>,
    pub orca: bool,
}

impl FullPool<'_> {
    /// `locale` may be as the environment or a browser gives it. One that we have no text for gives English.
    pub fn message(&self, locale: &str) -> String {
        let code = locale.trim().split(['_', '-', '.', '@', ':']).next().unwrap_or_default();
        let language =
            LANGUAGES.iter().find(|it| it.code.eq_ignore_ascii_case(code)).unwrap_or(&LANGUAGES[0]);
        if self.orca && language.code == "en" {
            return ORCA.into();
        }
        let full = if self.pool == "terminals" { language.terminals } else { language.processes };
        let mut text = full.replace("{limit}", &self.limit.to_string()).replace("{pool}", self.pool);
        if let Some(Holder { name, pid, foreign, in_use, oldest_age, .. }) = self.holder {
            let pid = pid_words(*pid, *foreign);
            let who = if name.is_empty() { pid } else { format!("{} ({pid})", printable(name)) };
            // The name goes in last, since it may have braces of its own.
            text += &language.holds.replace("{count}", &in_use.to_string()).replace("{who}", &who);
            text.extend(oldest_age.map(|age| language.oldest.replace("{age}", &duration(age))));
            text += language.stop;
        }
        text
    }
}
