//! What a full pool tells a person. The translations are model-written.
//!
//! No text may read as if the daemon or the connection were gone: a client would then replace a healthy daemon.

use serde::{Deserialize, Serialize};
use spawngate_protocol::{RequestOptions, State};

use crate::status::Holder;
use crate::text::{duration, pid_words, printable};

/// Orca's clients match this text.
const ORCA: &str = "The host is already running as many terminals as Orca allows. \
    Close a terminal you no longer need, then try again.";

struct Language {
    code: &'static str,
    terminals: &'static str,
    full: &'static str,
    too_few: &'static str,
    kept: &'static str,
    /// What to do about any of the last three.
    try_later: &'static str,
    pass_wait: &'static str,
    drop_no_wait: &'static str,
    wait_longer: &'static str,
    /// The largest holder, the same once it has exited, how long its oldest slot has been held, and the full stop.
    holds: &'static str,
    orphans_hold: &'static str,
    oldest: &'static str,
    stop: &'static str,
}

const LANGUAGES: [Language; 6] = [
    Language {
        code: "en",
        terminals: "The host is already running as many terminals as allowed ({limit}). \
            Close a terminal you no longer need, then try again.",
        full: "The pool {pool} is full: {in_use} of {limit} slots are in use.",
        too_few: "{in_use} of {limit} {pool} slots are in use, and this needs {weight}.",
        kept: "{in_use} of {limit} {pool} slots are in use, and the rest are kept for a waiting request that came first.",
        try_later: " Try again later.",
        pass_wait: " Pass wait=True to wait for a slot, or try again later.",
        drop_no_wait: " Leave out --no-wait to wait for a slot, or try again later.",
        wait_longer: " The request timed out. Allow a longer timeout, or try again later.",
        holds: " {who} holds {count}",
        orphans_hold: " The orphans of {who} hold {count}",
        oldest: ", the oldest for {age}",
        stop: ".",
    },
    Language {
        code: "es",
        terminals: "El equipo ya tiene abiertos todos los terminales permitidos ({limit}). \
            Cierra un terminal que ya no necesites y vuelve a intentarlo.",
        full: "El grupo {pool} está lleno: hay {in_use} de {limit} plazas en uso.",
        too_few: "Hay {in_use} de {limit} plazas de {pool} en uso y esta solicitud necesita {weight}.",
        kept: "Hay {in_use} de {limit} plazas de {pool} en uso y el resto está reservado para una solicitud que llegó antes.",
        try_later: " Vuelve a intentarlo más tarde.",
        pass_wait: " Para esperar una plaza, usa wait=True.",
        drop_no_wait: " Para esperar una plaza, quita --no-wait.",
        wait_longer: " Se agotó el tiempo de espera. Vuelve a intentarlo o auméntalo.",
        holds: " {who} ocupa {count}",
        orphans_hold: " Los procesos huérfanos de {who} ocupan {count}",
        oldest: ", el más antiguo desde hace {age}",
        stop: ".",
    },
    Language {
        code: "fr",
        terminals: "L'hôte exécute déjà autant de terminaux que permis ({limit}). \
            Fermez un terminal dont vous n'avez plus besoin, puis réessayez.",
        full: "Le groupe {pool} est plein : {in_use} des {limit} places sont occupées.",
        too_few: "{in_use} des {limit} places de {pool} sont occupées, et cette demande en nécessite {weight}.",
        kept: "{in_use} des {limit} places de {pool} sont occupées, et les autres sont réservées à une demande arrivée plus tôt.",
        try_later: " Réessayez plus tard.",
        pass_wait: " Pour attendre une place, passez wait=True.",
        drop_no_wait: " Pour attendre une place, retirez --no-wait.",
        wait_longer: " Le délai d'attente a expiré. Réessayez, ou allongez-le.",
        holds: " {who} en occupe {count}",
        orphans_hold: " Les processus orphelins de {who} en occupent {count}",
        oldest: ", le plus ancien depuis {age}",
        stop: ".",
    },
    Language {
        code: "ja",
        terminals: "ホストで実行中のターミナルが上限（{limit}）に達しています。\
            不要なターミナルを閉じてから、もう一度お試しください。",
        full: "プール {pool} は満杯です（{limit} 枠中 {in_use} 枠が使用中）。",
        too_few: "{pool} の枠は {limit} 件中 {in_use} 件が使用中で、この要求には {weight} 件が必要です。",
        kept: "{pool} の枠は {limit} 件中 {in_use} 件が使用中で、残りは先に待機している要求のために確保されています。",
        try_later: "しばらくしてから、もう一度お試しください。",
        pass_wait: "空きを待つには wait=True を指定してください。",
        drop_no_wait: "空きを待つには --no-wait を外してください。",
        wait_longer: "タイムアウトしました。もう一度試すか、タイムアウトを長くしてください。",
        holds: "{who} が {count} 件を使用しています",
        orphans_hold: "{who} の孤児プロセスが {count} 件を使用しています",
        oldest: "（最長 {age}）",
        stop: "。",
    },
    Language {
        code: "ko",
        terminals: "호스트에서 실행 중인 터미널이 한도({limit})에 도달했습니다. \
            필요 없는 터미널을 닫은 후 다시 시도하세요.",
        full: "{pool} 풀이 가득 찼습니다. 슬롯 {limit}개 중 {in_use}개가 사용 중입니다.",
        too_few: "{pool} 슬롯 {limit}개 중 {in_use}개가 사용 중이며, 이 요청에는 {weight}개가 필요합니다.",
        kept: "{pool} 슬롯 {limit}개 중 {in_use}개가 사용 중이며, 나머지는 먼저 대기 중인 요청을 위해 예약되어 있습니다.",
        try_later: " 잠시 후 다시 시도하세요.",
        pass_wait: " 슬롯을 기다리려면 wait=True를 지정하세요.",
        drop_no_wait: " 슬롯을 기다리려면 --no-wait를 빼세요.",
        wait_longer: " 제한 시간이 지났습니다. 다시 시도하거나 제한 시간을 늘리세요.",
        holds: " {who}에서 {count}개를 사용 중입니다",
        orphans_hold: " {who}의 고아 프로세스가 {count}개를 사용 중입니다",
        oldest: "(최장 {age})",
        stop: ".",
    },
    Language {
        code: "zh",
        terminals: "主机上运行的终端已达到上限（{limit}）。\
            请关闭一个不再需要的终端，然后重试。",
        full: "池 {pool} 已满：{limit} 个名额中已有 {in_use} 个在使用。",
        too_few: "{pool} 的 {limit} 个名额中已有 {in_use} 个在使用，而此请求需要 {weight} 个。",
        kept: "{pool} 的 {limit} 个名额中已有 {in_use} 个在使用，其余名额已留给先到的等待请求。",
        try_later: "请稍后重试。",
        pass_wait: "如需等待名额，请传入 wait=True。",
        drop_no_wait: "如需等待名额，请去掉 --no-wait。",
        wait_longer: "请求已超时。请重试，或延长超时时间。",
        holds: "{who} 占用了 {count} 个",
        orphans_hold: "{who} 的孤儿进程占用了 {count} 个",
        oldest: "，最久的已有 {age}",
        stop: "。",
    },
];

pub struct FullPool<'a> {
    pub pool: &'a str,
    pub in_use: u32,
    pub limit: u32,
    /// The request's.
    pub weight: u32,
    pub holder: Option<&'a Holder>,
    pub orca: bool,
    pub advice: Advice,
}

/// How the request could have had its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Advice {
    TryLater,
    PassWait,
    DropNoWait,
    WaitLonger,
}

impl Advice {
    pub(crate) fn of(options: &RequestOptions, is_command: bool) -> Self {
        match options.timeout {
            _ if !options.queues() && is_command => Self::DropNoWait,
            _ if !options.queues() => Self::PassWait,
            Some(_) => Self::WaitLonger,
            None => Self::TryLater,
        }
    }
}

/// Why the cap had no room.
pub enum Want {
    Full,
    TooFew,
    /// There is room, which is set aside for waiters.
    Kept,
}

impl FullPool<'_> {
    pub(crate) fn want(&self) -> Want {
        match self.limit.saturating_sub(self.in_use) {
            0 => Want::Full,
            free if free < self.weight => Want::TooFew,
            _ => Want::Kept,
        }
    }

    /// `locale` may be as the environment or a browser gives it. One that we have no text for gives English.
    pub fn message(&self, locale: &str) -> String {
        let code = locale.trim().split(['_', '-', '.', '@', ':']).next().unwrap_or_default();
        let language =
            LANGUAGES.iter().find(|it| it.code.eq_ignore_ascii_case(code)).unwrap_or(&LANGUAGES[0]);
        if self.orca && language.code == "en" {
            return ORCA.into();
        }
        // The reader of a terminal's refusal is its user, who cannot change the request.
        let is_of_terminals = self.pool == "terminals";
        let advice = match if is_of_terminals { Advice::TryLater } else { self.advice } {
            Advice::TryLater => language.try_later,
            Advice::PassWait => language.pass_wait,
            Advice::DropNoWait => language.drop_no_wait,
            Advice::WaitLonger => language.wait_longer,
        };
        let why = match self.want() {
            Want::Full if is_of_terminals => language.terminals.into(),
            Want::Full => [language.full, advice].concat(),
            Want::TooFew => [language.too_few, advice].concat(),
            Want::Kept => [language.kept, advice].concat(),
        };
        let numbers = [("{in_use}", self.in_use), ("{limit}", self.limit), ("{weight}", self.weight)];
        let mut text = numbers.into_iter().fold(why.replace("{pool}", self.pool), |text, (name, number)| {
            text.replace(name, &number.to_string())
        });
        if let Some(Holder { name, pid, foreign, state, in_use, oldest_age }) = self.holder {
            let pid = pid_words(*pid, *foreign);
            let who = if name.is_empty() { pid } else { format!("{} ({pid})", printable(name)) };
            let holds = if *state == State::Gone { language.orphans_hold } else { language.holds };
            // The name goes in last, since it may have braces of its own.
            text += &holds.replace("{count}", &in_use.to_string()).replace("{who}", &who);
            text.extend(oldest_age.map(|age| language.oldest.replace("{age}", &duration(age))));
            text += language.stop;
        }
        text
    }
}
