//! A treap in which each node knows the least cost beneath it.
//!
//! Backfilling asks for "the first entry that costs at most this much". No ordered map answers
//! that without a scan; this tree answers it in one descent.

/// Rank, then order of arrival. The least key is served first.
pub(crate) type Key = (i64, u64);

type Link<T> = Option<Box<Node<T>>>;

struct Node<T> {
    key: Key,
    cost: u64,
    least: u64,
    item: T,
    left: Link<T>,
    right: Link<T>,
}

impl<T> Node<T> {
    /// The heap order: the arrival number through SplitMix64's mixer, so that the shape is
    /// independent of the ranks.
    fn weight(&self) -> u64 {
        let x = self.key.1.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ (x >> 31)
    }

    fn refresh(&mut self) {
        let children = self.left.iter().chain(&self.right);
        self.least = children.map(|child| child.least).fold(self.cost, u64::min);
    }
}

pub(crate) struct Tree<T> {
    root: Link<T>,
}

impl<T> Tree<T> {
    pub fn new() -> Self {
        Self { root: None }
    }

    pub fn insert(&mut self, key: Key, cost: u64, item: T) {
        let node = Box::new(Node { key, cost, least: cost, item, left: None, right: None });
        let (before, after) = split(self.root.take(), key);
        self.root = merge(merge(before, Some(node)), after);
    }

    pub fn first_cost(&self) -> Option<u64> {
        let mut node = self.root.as_ref()?;
        while let Some(left) = &node.left {
            node = left;
        }
        Some(node.cost)
    }

    /// Removes the first entry that costs at most `room`.
    pub fn take_first_within(&mut self, room: u64) -> Option<(Key, u64, T)> {
        take(&mut self.root, room)
    }

    #[cfg(test)]
    pub fn depth(&self) -> usize {
        fn depth<T>(link: &Link<T>) -> usize {
            link.as_ref().map_or(0, |node| 1 + depth(&node.left).max(depth(&node.right)))
        }
        depth(&self.root)
    }
}

fn take<T>(link: &mut Link<T>, room: u64) -> Option<(Key, u64, T)> {
    let node = link.as_mut().filter(|node| node.least <= room)?;
    let taken = match take(&mut node.left, room) {
        None if node.cost <= room => {
            let Node { key, cost, item, left, right, .. } = *link.take()?;
            *link = merge(left, right);
            return Some((key, cost, item));
        }
        None => take(&mut node.right, room),
        found => found,
    };
    node.refresh();
    taken
}

fn split<T>(link: Link<T>, key: Key) -> (Link<T>, Link<T>) {
    let Some(mut node) = link else { return (None, None) };
    if node.key < key {
        let (before, after) = split(node.right.take(), key);
        node.right = before;
        node.refresh();
        (Some(node), after)
    } else {
        let (before, after) = split(node.left.take(), key);
        node.left = after;
        node.refresh();
        (before, Some(node))
    }
}

fn merge<T>(before: Link<T>, after: Link<T>) -> Link<T> {
    let mut top = match (before, after) {
        (None, only) | (only, None) => return only,
        (Some(mut before), Some(after)) if before.weight() > after.weight() => {
            before.right = merge(before.right.take(), Some(after));
            before
        }
        (before, Some(mut after)) => {
            after.left = merge(before, after.left.take());
            after
        }
    };
    top.refresh();
    Some(top)
}

#[cfg(test)]
mod tests {
    #[test]
    fn depth_stays_logarithmic_under_ordered_arrivals() {
        let mut tree = super::Tree::new();
        for n in 0..1 << 15 {
            tree.insert((0, n), n % 100, ());
        }
        assert!(tree.depth() <= 3 * 15, "depth {}", tree.depth());
    }
}
