//! How the readers of a project's files return notices and warnings.

use crate::error::Remark;

/// A value, with what the user should be told about its making.
///
/// `Remarked<Result<T>>` has its remarks even after a failure; `Result<Remarked<T>>` has none then.
#[must_use]
pub struct Remarked<T> {
    pub value: T,
    pub remarks: Vec<Remark>,
}

impl<T> Remarked<T> {
    /// For work that can return early, as with `?`, and whose remarks must survive that.
    pub fn collect(work: impl FnOnce(&mut Vec<Remark>) -> T) -> Self {
        let mut remarks = Vec::new();
        let value = work(&mut remarks);
        Self { value, remarks }
    }

    /// Adds its remarks to those of a larger piece of work.
    pub fn pass_on(self, all: &mut impl Extend<Remark>) -> T {
        all.extend(self.remarks);
        self.value
    }

    pub fn ignore_remarks(self) -> T {
        self.value
    }
}
