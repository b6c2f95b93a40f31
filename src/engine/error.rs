//! DataFusion's errors as ours.

impl From<datafusion::error::DataFusionError> for crate::error::Error {
    fn from(error: datafusion::error::DataFusionError) -> Self {
        Self::invalid(error.find_root().message())
    }
}
