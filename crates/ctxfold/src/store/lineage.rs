//! Which of the proxy's folds follow which. A conversation's folds form a tree, since it can fork.

use std::collections::{HashMap, HashSet};

use super::ProxyFold;

pub(super) struct Lineage<'a> {
    folds: &'a [ProxyFold],
    by_handle: HashMap<&'a str, &'a ProxyFold>,
    by_parent: HashMap<&'a str, Vec<&'a ProxyFold>>,
}

impl<'a> Lineage<'a> {
    pub(super) fn new(folds: &'a [ProxyFold]) -> Self {
        let mut by_parent: HashMap<_, Vec<_>> = HashMap::new();
        for (parent, fold) in folds.iter().filter_map(|fold| Some((fold.parent.as_deref()?, fold)))
        {
            by_parent.entry(parent).or_default().push(fold);
        }
        let by_handle = folds.iter().map(|fold| (&*fold.handle, fold)).collect();
        Self { folds, by_handle, by_parent }
    }

    /// The folds that were made right after this one.
    pub(super) fn children(&self, fold: &ProxyFold) -> &[&'a ProxyFold] {
        self.by_parent.get(&*fold.handle).map_or(&[], Vec::as_slice)
    }

    /// Whether no fold follows it. These are what a listing shows.
    pub(super) fn is_newest(&self, fold: &ProxyFold) -> bool {
        self.children(fold).is_empty()
    }

    /// The first fold of each tree.
    pub(super) fn roots(&self) -> impl Iterator<Item = &'a ProxyFold> {
        self.folds.iter().filter(|fold| self.parent(fold).is_none())
    }

    pub(super) fn root_of(&self, handle: &str) -> Option<&'a ProxyFold> {
        self.back_from(self.by_handle.get(handle)?).last()
    }

    /// `root` and all that follow it, each after its parent.
    pub(super) fn tree(&self, root: &'a ProxyFold) -> Vec<&'a ProxyFold> {
        let (mut tree, mut next) = (vec![root], 0);
        while let Some(fold) = tree.get(next) {
            let children = self.children(fold).iter();
            tree.extend(children.filter(|child| child.handle != root.handle));
            next += 1;
        }
        tree
    }

    /// The last fold of each fork of the conversation that starts with `root`.
    pub(super) fn newest_from(&self, root: &'a ProxyFold) -> Vec<&'a ProxyFold> {
        self.tree(root).into_iter().filter(|fold| self.is_newest(fold)).collect()
    }

    /// The folds that neither stay nor lead to one that does, each after its parent.
    pub(super) fn unneeded(&self, stays: impl Fn(&ProxyFold) -> bool) -> Vec<&'a ProxyFold> {
        let mut needed = HashSet::new();
        for fold in self.folds.iter().filter(|fold| stays(fold)) {
            self.back_from(fold).take_while(|fold| needed.insert(&fold.handle)).for_each(drop);
        }
        let all = self.roots().flat_map(|root| self.tree(root));
        all.filter(|fold| !needed.contains(&fold.handle)).collect()
    }

    fn parent(&self, fold: &ProxyFold) -> Option<&'a ProxyFold> {
        self.by_handle.get(fold.parent.as_deref()?).copied()
    }

    /// It ends even if a damaged store has folds that follow one another in a circle.
    fn back_from(&self, fold: &'a ProxyFold) -> impl Iterator<Item = &'a ProxyFold> {
        std::iter::successors(Some(fold), |fold| self.parent(fold)).take(self.folds.len())
    }
}
