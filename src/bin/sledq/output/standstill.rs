//! The command that ends a standstill.

use sledq::{Standstill, UntypedQueue};

use crate::exit::Result;

/// Why the queue gives none of its ready jobs, if only an operator can change that, and how to.
pub fn standstill(queue: &UntypedQueue) -> Result<Option<String>> {
    use Standstill::{BudgetSpent, HeldUp, Paused};
    let cause = if queue.counts().ready == 0 { None } else { Standstill::of_queue(queue)? };
    let lasting = cause.filter(|cause| matches!(cause, HeldUp { .. } | BudgetSpent { .. } | Paused { .. }));
    Ok(lasting.map(|cause| format!("{cause}; {}", remedy(&cause))))
}

pub fn remedy(cause: &Standstill) -> String {
    let quote = |name: &str| shlex::try_quote(name).map_or_else(|_| format!("{name:?}"), Into::into);
    // A name that begins with a dash must not be read as a flag.
    let command = |start: &str, names: &[&String]| {
        let dashes = if names.iter().any(|name| name.starts_with('-')) { " --" } else { "" };
        format!("`sledq {start}{dashes} {}`", Vec::from_iter(names.iter().map(|name| quote(name))).join(" "))
    };
    let of_group = |group: Option<&String>| match group {
        // That of the jobs without one.
        Some(group) if group.is_empty() => " --each-group".to_owned(),
        group => group.map(|group| format!(" --group={}", quote(group))).unwrap_or_default(),
    };
    let config =
        |queue, group, flags: &str| command(&format!("config STORE{} {flags}", of_group(group)), &[queue]);
    match cause {
        Standstill::Paused { queue, group, .. } => {
            format!(
                "resume it with {}",
                command(&format!("resume STORE{}", of_group(group.as_ref())), &[queue])
            )
        }
        Standstill::HeldUp { queue, by } => {
            format!(
                "retry, cancel or purge that, as with {}",
                command("retry STORE", &[queue, &by.to_string()])
            )
        }
        Standstill::BudgetSpent { queue, group, .. } => {
            format!("raise it with {}", config(queue, Some(group), "--budget N"))
        }
        Standstill::AtLimit { queue, group, .. } => {
            format!("wait, or allow more with {}", config(queue, group.as_ref(), "--max-running N"))
        }
        Standstill::Throttled { queue, group, .. } => {
            format!("wait, or shorten the rest with {}", config(queue, group.as_ref(), "--rate N/TIME"))
        }
        Standstill::Unattended { .. } => "start the program that works on it, or `sledq work`".to_owned(),
        Standstill::Migrating { .. } => "run the program that began the migration again".to_owned(),
        Standstill::NotDue { queue, job, .. } => {
            format!("wait, or make it ready with {}", command("reschedule STORE", &[queue, &job.to_string()]))
        }
        Standstill::JobFailed { job, .. } => format!("see `sledq show STORE {job}`, and `sledq retry` it"),
        Standstill::BatchFailed { batch, .. } => {
            format!("retry it with {}", command("batch retry STORE", &[batch]))
        }
        Standstill::PrerequisiteGone { .. } => "push its payload as a new job".to_owned(),
        Standstill::Unsealed { batch } => {
            format!("once all are pushed, seal it with {}", command("batch seal STORE", &[batch]))
        }
        Standstill::Overdue { .. } => "keep the store open, as with `sledq serve STORE`".to_owned(),
        Standstill::NoSlot { .. } => {
            "install its time zone, or give it another rule with `sledq schedule add`".to_owned()
        }
        _ => "wait for that".to_owned(),
    }
}
