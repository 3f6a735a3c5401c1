//! Which of a pool's pages are in memory, and which of their pieces are free. Nothing here allocates once it is made.

pub(super) const PIECES_PER_PAGE: usize = u32::BITS as usize;

/// The lowest piece is taken first, so whole pages empty when the load falls.
pub(super) struct Stock {
    /// A bit for each free piece of each page.
    free: Vec<u32>,
    free_count: usize,
    /// No page before this one has a free piece.
    first_free: usize,
    /// The pages that are not in memory. The last comes next.
    absent: Vec<usize>,
    /// Since spare pages were last removed.
    least_free: usize,
}

impl Stock {
    pub fn new(pages: usize) -> Self {
        Self { free: vec![0; pages], free_count: 0, first_free: 0, absent: (0..pages).rev().collect(), least_free: 0 }
    }

    /// How many pieces should be ready.
    fn reserve(&self) -> usize {
        let present = self.free.len() - self.absent.len();
        (present * PIECES_PER_PAGE / 8).clamp(PIECES_PER_PAGE / 2, 8 * PIECES_PER_PAGE)
    }

    pub fn is_low(&self) -> bool {
        self.wanted_page().is_some()
    }

    /// Bring it into memory, and call [`Self::add_page`].
    pub fn wanted_page(&self) -> Option<usize> {
        self.absent.last().copied().filter(|_| self.free_count < self.reserve())
    }

    pub fn add_page(&mut self) {
        let first = self.absent.pop().expect("a page was wanted") * PIECES_PER_PAGE;
        (first..first + PIECES_PER_PAGE).for_each(|number| self.put_back(number));
    }

    pub fn take(&mut self) -> Option<usize> {
        self.free_count = self.free_count.checked_sub(1)?;
        self.least_free = self.least_free.min(self.free_count);
        self.first_free += self.free[self.first_free..].iter().position(|bits| *bits != 0)?;
        let bits = &mut self.free[self.first_free];
        let place = bits.trailing_zeros();
        *bits &= !(1 << place);
        Some(self.first_free * PIECES_PER_PAGE + place as usize)
    }

    pub fn put_back(&mut self, number: usize) {
        let page = number / PIECES_PER_PAGE;
        self.free[page] |= 1 << (number % PIECES_PER_PAGE);
        (self.free_count, self.first_free) = (self.free_count + 1, self.first_free.min(page));
    }

    /// A page that was not needed since this last gave `None`. Twice the reserve stays, or pages would come and go.
    pub fn remove_spare_page(&mut self) -> Option<usize> {
        let has_spare = self.least_free >= 2 * self.reserve() + PIECES_PER_PAGE;
        let Some(page) = has_spare.then(|| self.free.iter().rposition(|bits| *bits == u32::MAX)).flatten() else {
            self.least_free = self.free_count;
            return None;
        };
        self.free[page] = 0;
        self.free_count -= PIECES_PER_PAGE;
        self.least_free -= PIECES_PER_PAGE;
        self.absent.push(page);
        Some(page)
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    #[test]
    fn page_is_removed_once_it_was_unused_for_a_whole_interval_wherever_it_lies() {
        let (mut stock, straggler) = (Stock::new(6), 6 * PIECES_PER_PAGE - 1);
        (0..6).for_each(|_| stock.add_page());
        assert!(iter::from_fn(|| stock.take()).eq(0..=straggler));
        assert!(!stock.is_low(), "it is at its limit");
        (0..straggler).for_each(|number| stock.put_back(number));
        let mut removed = || iter::from_fn(|| stock.remove_spare_page()).collect::<Vec<_>>();
        assert_eq!([removed(), removed(), removed()], [vec![], vec![4, 3, 2, 1], vec![]]);
        assert!(iter::from_fn(|| stock.take()).eq((0..PIECES_PER_PAGE).chain(5 * PIECES_PER_PAGE..straggler)));
        assert_eq!(stock.wanted_page(), Some(1));
    }
}
