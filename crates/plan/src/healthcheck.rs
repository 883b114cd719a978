//! HEALTHCHECK, and the Go durations of its flags.

use overply_dockerfile::{CommandLine, Error, Instruction};
use overply_image::Healthcheck;

const MILLISECOND: i64 = 1_000_000;
const SECOND: i64 = 1_000 * MILLISECOND;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// The check, and its entry in the history.
pub(crate) fn lower(
    instruction: &Instruction,
    command: Option<&CommandLine>,
) -> Result<(Healthcheck, String), Error> {
    let mut check = Healthcheck::default();
    match command {
        None => check.test.push("NONE".to_owned()),
        Some(CommandLine::Shell(word)) => check.test = vec!["CMD-SHELL".to_owned(), word.text.clone()],
        Some(CommandLine::Exec(words)) => {
            check.test.push("CMD".to_owned());
            check.test.extend(words.iter().map(|word| word.text.clone()));
        }
    }
    for flag in instruction.flags.iter().filter(|flag| command.is_some() && !flag.value.is_empty()) {
        let invalid = |expected| {
            Error::new(flag.span, format!("`--{}` takes {expected}, not `{}`", flag.name, flag.value))
        };
        let slot = match flag.name.as_str() {
            "interval" => &mut check.interval,
            "timeout" => &mut check.timeout,
            "start-period" => &mut check.start_period,
            "start-interval" => &mut check.start_interval,
            _ => {
                check.retries = flag.value.parse::<u32>().map_err(|_| invalid("a number"))?.into();
                continue;
            }
        };
        *slot = parse_duration(&flag.value)
            .filter(|duration| *duration == 0 || *duration >= MILLISECOND)
            .ok_or_else(|| invalid("a duration of at least 1ms, such as 30s or 1m30s"))?;
    }
    let [interval, timeout, start_period, start_interval] =
        [check.interval, check.timeout, check.start_period, check.start_interval].map(format_duration);
    let history = format!(
        "HEALTHCHECK {{Test:[{}] Interval:{interval} Timeout:{timeout} StartPeriod:{start_period} \
         StartInterval:{start_interval} Retries:{}}}",
        check.test.join(" "),
        check.retries,
    );
    Ok((check, history))
}

/// In nanoseconds. jiff's parser reads more than Go's, such as `2 hours`, and refuses `30s1m`.
pub fn parse_duration(text: &str) -> Option<i64> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total: i64 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => MILLISECOND,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        };
        let nanoseconds = (number.parse::<f64>().ok()? * unit as f64).round();
        total = total.checked_add(Some(nanoseconds).filter(|value| *value < i64::MAX as f64)? as i64)?;
        if after.is_empty() {
            return Some(total);
        }
        rest = after;
    }
}

fn format_duration(nanoseconds: i64) -> String {
    let seconds = (nanoseconds % MINUTE) as f64 / SECOND as f64;
    let (hours, minutes) = (nanoseconds / HOUR, nanoseconds % HOUR / MINUTE);
    match nanoseconds {
        1..SECOND => format!("{}ms", nanoseconds as f64 / MILLISECOND as f64),
        HOUR.. => format!("{hours}h{minutes}m{seconds}s"),
        MINUTE.. => format!("{minutes}m{seconds}s"),
        _ => format!("{seconds}s"),
    }
}
