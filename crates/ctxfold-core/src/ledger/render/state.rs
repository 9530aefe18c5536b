//! The lines that say where the work stands.

use crate::ledger::infer::files::File;
use crate::ledger::infer::running::Job;

const CHANGES_SHOWN: usize = 3;

/// `changed a.py #4 #9; may have changed #12`
pub(crate) fn file(file: &File) -> String {
    let path = &file.spelling;
    let numbers = |is_certain: bool| {
        let changes = file.changed.iter().rev().take(CHANGES_SHOWN).rev();
        let changes = changes.filter(|change| change.is_certain == is_certain);
        changes.map(|change| format!(" #{}", change.message)).collect::<String>()
    };
    match (numbers(true), numbers(false)) {
        _ if file.is_deleted() => format!("deleted {path} #{}", file.last_use()),
        (sure, unsure) if sure.is_empty() && unsure.is_empty() => {
            format!("read {path} #{}", file.last_use())
        }
        (sure, unsure) if unsure.is_empty() => format!("changed {path}{sure}"),
        (sure, unsure) if sure.is_empty() => format!("may have changed {path}{unsure}"),
        (sure, unsure) => format!("changed {path}{sure}; may have changed{unsure}"),
    }
}

pub(crate) fn job(job: &Job) -> String {
    let since = job.last_named.map(|at| format!(" (last named at #{at})")).unwrap_or_default();
    format!("#{} {}{since} | {}", job.message, job.label, job.line)
}
