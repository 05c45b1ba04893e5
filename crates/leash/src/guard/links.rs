//! Names that a program on the host would follow or find by itself, though they lie where a command may write.

use rustix::fs::{FileType, RenameFlags};

use super::context::CallContext;
use crate::core::mediator::{Deny, EarlyError, New, Operation, Rename, TMP};
use crate::core::procfs;
use crate::core::rules::Need;
use crate::grant::tmp;
use crate::records::Refusal;

pub(crate) fn refusal(context: &CallContext, operation: &Operation) -> Result<Option<Deny>, EarlyError> {
    if let Some(top) = context.request.takes_name_in_tmp() {
        let name = &top[TMP.len() + 1..];
        let is_own = || tmp::process_in(name).is_some_and(|pid| procfs::descends_from(pid, context.tree.keeper));
        if tmp::is_discovered(name) && !is_own() {
            return Ok(Some(Deny::File(top.to_vec(), Need::Entry)));
        }
    }
    let takes_no_link = |path: &[u8]| context.snapshot.user_folders.refuses_link(&context.tree.view.on_host(path));
    let links = match operation {
        Operation::Create(file, New::Symlink(_)) => vec![file.path.clone()],
        Operation::Link { from, to } if from.is(FileType::Symlink) => vec![to.path.clone()],
        Operation::Rename(Rename { from, to, flags, .. }) => {
            let mut moved = context.request.moved(from, to, &|folder| takes_no_link(&folder.new))?;
            if flags.contains(RenameFlags::EXCHANGE) {
                moved.extend(context.request.moved(to, from, &|folder| takes_no_link(&folder.new))?);
            }
            moved.into_iter().filter(|moved| moved.kind.is_symlink()).map(|moved| moved.new).collect()
        }
        _ => return Ok(None),
    };
    let reason = "An agent that runs on the host would write its state through a link here.";
    Ok(links.iter().find(|link| takes_no_link(link)).map(|link| Refusal::new(reason).of_write(link).into()))
}
