//! One spelling for a file that has many: in another letter case or Unicode form, or by its short 8.3 name.

use rustix::io::Errno;

use crate::core::fold;
use crate::core::fs::{self, parent_of};
use crate::core::mediator::request::Request;

/// The path that the rules know this one by, if that is another. `like` is a folder whose content is moving there.
pub(super) fn respell(request: &Request, path: &[u8], like: Option<&[u8]>) -> Result<Option<Vec<u8>>, Errno> {
    let view = request.tree.view;
    if view.covering(path).is_some_and(|cover| cover != "/tmp") {
        return Ok(None);
    }
    let asks = |folder: &[u8]| fs::ignores_case(fs::from_bytes(&view.on_host(folder)));
    let ignores_case = |folder: &[u8]| asks(folder) || like.is_some_and(asks);
    let (mut spelled, mut is_inside) = (Vec::with_capacity(path.len()), false);
    let (outer, inner) = request.plan.rules.known_anywhere;
    for name in path.split(|&byte| byte == b'/').skip(1) {
        let start = spelled.len() + 1;
        spelled.push(b'/');
        spelled.extend(name);
        if let Some(long) = long_name(request, &spelled, name)? {
            spelled.splice(start.., long);
        }
        let folded = fold::name(&spelled[start..]);
        let mut known = [&outer].into_iter().chain(if is_inside { inner } else { &[] }).map(|known| known.as_bytes());
        let known = known.find(|known| known.eq_ignore_ascii_case(&folded));
        if let Some(known) = known.filter(|known| **known != spelled[start..] && ignores_case(parent_of(&spelled))) {
            spelled.splice(start.., known.iter().copied());
        }
        is_inside |= spelled[start..] == *outer.as_bytes();
    }
    let spelled = request.plan.rules.respell(&spelled, &ignores_case).unwrap_or(spelled);
    Ok((spelled != path).then_some(spelled))
}

/// A short name leads to a file, and is missing from its folder's list.
fn long_name(request: &Request, path: &[u8], name: &[u8]) -> Result<Option<Vec<u8>>, Errno> {
    let (tree, folder) = (request.tree, parent_of(path));
    let is_short = name.contains(&b'~') && fold::name(name).len() <= 12 && !name.ends_with(b"~");
    let Some(file) = is_short.then(|| tree.status(path).ok()).flatten() else { return Ok(None) };
    if !fs::ignores_case(fs::from_bytes(&tree.view.on_host(folder))) {
        return Ok(None);
    }
    let names: Vec<_> = tree.names_in(folder)?.collect();
    if names.iter().any(|listed| fold::name(listed) == fold::name(name)) {
        return Ok(None);
    }
    let is_it = |listed: &Vec<u8>| tree.status(&[folder, b"/", listed].concat()).is_ok_and(|it| it.inode == file.inode);
    // A file with no name that the rules could judge stays closed.
    names.into_iter().find(is_it).map(Some).ok_or(Errno::NOENT)
}
