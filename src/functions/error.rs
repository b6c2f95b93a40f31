//! DataFusion's errors as ours, without the layers that it wraps them in.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

use crate::error::{Code, Error};

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let mut cause: Option<&(dyn std::error::Error + 'static)> = Some(&error);
        while let Some(current) = cause {
            if let Some(ours) = current.downcast_ref::<Error>() {
                return ours.clone();
            }
            cause = current.source();
        }
        match error.find_root() {
            DataFusionError::ResourcesExhausted(cause) => Self::new(
                Code::Exhausted,
                "the query needs more memory than the limit allows",
            )
            .hint(
                "raise `memory_limit` under `connection` in config.yaml, or give the model a \
                 `batch_size`",
            )
            .detail(cause.clone()),
            DataFusionError::ArrowError(cause, _) => arrow_error(cause),
            DataFusionError::Execution(message) | DataFusionError::Plan(message) => {
                Self::invalid(message)
            }
            DataFusionError::NotImplemented(message) => {
                Self::invalid(format!("not supported: {message}"))
            }
            DataFusionError::Internal(message) => {
                Self::bug(format!("the engine failed: {message}"))
            }
            root @ (DataFusionError::IoError(_) | DataFusionError::ObjectStore(_)) => {
                Self::new(Code::Unavailable, root.message())
            }
            root => Self::invalid(root.message()),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

fn arrow_error(error: &ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => Error::invalid("division by zero"),
        ArrowError::CastError(message)
        | ArrowError::ComputeError(message)
        | ArrowError::ParseError(message) => Error::invalid(message),
        other => Error::invalid(other.to_string()),
    }
}

/// Carries one of our errors through DataFusion unchanged.
pub fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
