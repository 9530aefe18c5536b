//! Which lines are in the context at the end of the log.
//!
//! ```text
//! user ─ call a ┬ call b ─ result b          off the chain, but of a message that is on it
//!               └ result a ─ reply ┬ user    rewound
//!                                  └ user    the end
//! ```

use std::collections::{HashMap, HashSet};

use super::line::{Kind, Line, Parent, Preserved};

/// The chain from the last message back to its root, in order, and then the lines that belong to
/// its messages without being on it.
pub(super) fn live(lines: &[Line]) -> Vec<usize> {
    let mut order = chain(lines);
    let mut is_live = vec![false; lines.len()];
    order.iter().for_each(|at| is_live[*at] = true);

    let id_of = |at: usize| lines[at].reply()?.id.as_deref();
    let replies: HashSet<&str> = order.iter().filter_map(|at| id_of(*at)).collect();
    let is_piece = |at: &usize| !is_live[*at] && id_of(*at).is_some_and(|id| replies.contains(id));
    order.extend((0..lines.len()).filter(is_piece));

    let blocks = || order.iter().flat_map(|at| &lines[*at].blocks);
    let mut open: HashSet<&str> = blocks().filter_map(|block| block.call.as_deref()).collect();
    for call in blocks().filter_map(|block| block.answers.as_deref()) {
        open.remove(call);
    }
    for (at, line) in lines.iter().enumerate().filter(|(at, _)| !is_live[*at]) {
        let answered = line.blocks.iter().filter_map(|block| block.answers.as_deref());
        if answered.filter(|call| open.remove(call)).count() > 0 {
            order.push(at);
        }
    }
    order
}

fn chain(lines: &[Line]) -> Vec<usize> {
    let uuids = lines.iter().enumerate().filter_map(|(at, line)| Some((line.uuid.as_deref()?, at)));
    let places: HashMap<&str, usize> = uuids.collect();
    let parent = |(at, line): (usize, &Line)| match (&line.kind, &line.parent) {
        (Kind::Boundary(_), _) | (_, Parent::Root) => None,
        // A parent that was never logged stood where the line before stands.
        (_, Parent::Named(uuid)) => places.get(uuid.as_ref()).copied().or(at.checked_sub(1)),
        (_, Parent::Unknown) => at.checked_sub(1),
    };
    let mut parents: Vec<Option<usize>> = lines.iter().enumerate().map(parent).collect();
    let mut end = lines.iter().rposition(Line::speaks);

    let boundary = lines.iter().enumerate().rev().find_map(|(at, line)| match &line.kind {
        Kind::Boundary(preserved) => Some((at, preserved)),
        _ => None,
    });
    if let Some((boundary, preserved)) = boundary
        && let Some(anchor) = preserved.anchor.as_deref().and_then(|uuid| places.get(uuid)).copied()
        && let kept @ [.., last] = &kept_lines(preserved, &places, &parents)[..]
    {
        for link in parents[boundary..].iter_mut().chain([&mut end]) {
            *link = link.map(|at| if at == anchor { *last } else { at });
        }
        for (at, parent) in kept.iter().zip([&anchor].into_iter().chain(kept)) {
            parents[*at] = Some(*parent);
        }
    }
    let mut chain = ancestors(end, &parents);
    chain.reverse();
    chain
}

fn kept_lines(
    preserved: &Preserved,
    places: &HashMap<&str, usize>,
    parents: &[Option<usize>],
) -> Vec<usize> {
    let place = |uuid: &str| places.get(uuid).copied();
    let Some((first, last)) = &preserved.ends else {
        return preserved.listed.iter().filter_map(|uuid| place(uuid)).collect();
    };
    let mut kept = ancestors(place(last), parents);
    kept.truncate(kept.iter().position(|at| Some(*at) == place(first)).map_or(0, |at| at + 1));
    kept.reverse();
    kept
}

/// `start`, its parent and so on. A damaged log can have a loop.
fn ancestors(start: Option<usize>, parents: &[Option<usize>]) -> Vec<usize> {
    let mut seen = vec![false; parents.len()];
    let all = std::iter::successors(start, |at| parents[*at]);
    all.take_while(|at| !std::mem::replace(&mut seen[*at], true)).collect()
}
