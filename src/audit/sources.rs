//! How a verifier of several bundles is fed.

/// A verifier of several sources, which says in what order to read them.
pub trait ReadsSources {
    /// Returns the place of the source whose next chunk is needed, or `None` once all is read. A
    /// source that is wanted after its end is read again from its start.
    fn wants(&self) -> Option<usize>;
    /// Takes that source's next chunk. Returns false once the rest of it is of no use.
    fn push(&mut self, chunk: &[u8]) -> bool;
    /// Says that no more of that source will come.
    fn end(&mut self);
    /// Returns how many events of the bundle at hand have been read, to show progress.
    fn events(&self) -> u64;
}
