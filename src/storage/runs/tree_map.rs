//! Finding a tree by its name, which every step of every call does.

use super::tree::Tree;
use crate::model::DenseMap;
use crate::storage::entry::{Space, TreeId};

type TreesOfSpace = [Option<Box<Tree>>; TreeId::KINDS];

#[derive(Clone, Default)]
pub(super) struct TreeMap(DenseMap<TreesOfSpace>);

impl TreeMap {
    #[inline(always)]
    pub fn get(&self, id: TreeId) -> Option<&Tree> {
        self.0.get(id.space.0)?[id.index()].as_deref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: TreeId) -> Option<&mut Tree> {
        self.0.get_mut(id.space.0)?[id.index()].as_deref_mut()
    }

    #[inline(always)]
    pub fn get_or_make(&mut self, id: TreeId) -> &mut Tree {
        made(&mut self.0.get_or_insert_with(id.space.0, no_trees)[id.index()], id)
    }

    /// A tree that exists, and another of its space, which is made if need be.
    #[inline(always)]
    pub fn get_with_other(&mut self, id: TreeId, other: TreeId) -> Option<(&mut Tree, &mut Tree)> {
        let [tree, slot] = self.0.get_mut(id.space.0)?.get_disjoint_mut([id.index(), other.index()]).ok()?;
        Some((tree.as_deref_mut()?, made(slot, other)))
    }

    pub fn remove(&mut self, id: TreeId) -> Option<Box<Tree>> {
        self.0.get_mut(id.space.0)?[id.index()].take()
    }

    pub fn ids_in(&self, space: Space) -> Vec<TreeId> {
        self.0.get(space.0).into_iter().flatten().flatten().map(|tree| tree.id).collect()
    }

    pub fn values(&self) -> impl Iterator<Item = &Tree> {
        self.0.values().flatten().flatten().map(Box::as_ref)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Tree> {
        self.0.values_mut().flatten().flatten().map(Box::as_mut)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut Tree) -> bool) {
        self.0.retain(|_, trees| {
            trees.iter_mut().for_each(|tree| drop(tree.take_if(|tree| !keep(tree))));
            trees.iter().any(Option::is_some)
        });
    }
}

#[inline(always)]
fn made(place: &mut Option<Box<Tree>>, id: TreeId) -> &mut Tree {
    match place {
        Some(tree) => tree,
        None => make(place, id),
    }
}

#[cold]
fn make(place: &mut Option<Box<Tree>>, id: TreeId) -> &mut Tree {
    place.insert(Tree::new(id))
}

#[cold]
fn no_trees() -> Box<TreesOfSpace> {
    Box::default()
}
