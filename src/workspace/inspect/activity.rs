//! `vulcan history ID`: one operation in full.

use crate::error::Result;
use crate::snapshot::OpId;
use crate::state::{OperationDetails, RunningOperation, StateReader};
use crate::workspace::{AsOf, Workspace};

impl Workspace {
    pub fn operation_details(&self, id: OpId) -> Result<OperationDetails> {
        let reader = self.reader()?;
        let operation = AsOf::Operation(id).operation(&reader)?;
        OperationDetails::read(&reader, &self.standing(&reader)?, operation)
    }

    pub(in crate::workspace) fn standing(&self, reader: &StateReader) -> Result<RunningOperation> {
        RunningOperation::find(reader, &self.config.state, || self.reader())
    }
}
