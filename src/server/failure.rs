//! Errors as responses.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use crate::error::{Code, Error, ErrorKind, Problem};

pub struct HttpError(pub StatusCode, pub Error);

#[derive(Serialize, ToSchema)]
#[schema(as = Complaint)]
pub struct ErrorBody {
    detail: String,
    /// The member of a semantic query that is at fault.
    member: Option<String>,
    #[schema(value_type = Vec<Object>)]
    errors: Vec<Problem>,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let code = if status == StatusCode::NOT_FOUND {
            Code::NotFound
        } else {
            Code::Invalid
        };
        Self(status, Error::new(code, message))
    }

    /// A name in a query that is not found is a fault of the request, not a resource that is
    /// missing.
    pub fn for_query(error: Error) -> Self {
        if error.kind() == ErrorKind::NotFound {
            Self(StatusCode::BAD_REQUEST, error)
        } else {
            error.into()
        }
    }
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid | ErrorKind::Exhausted => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Corrupt | ErrorKind::Bug => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let Self(status, error) = &self;
        let problems = error.problems();
        let member = problems.iter().find_map(|problem| problem.member.clone());
        let body = Json(ErrorBody {
            detail: error.to_string(),
            member,
            errors: problems.to_vec(),
        });
        match *status {
            StatusCode::SERVICE_UNAVAILABLE => {
                (*status, [(header::RETRY_AFTER, "1")], body).into_response()
            }
            StatusCode::UNAUTHORIZED => {
                (*status, [(header::WWW_AUTHENTICATE, "Bearer")], body).into_response()
            }
            _ => (*status, body).into_response(),
        }
    }
}

pub fn read_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, HttpError> {
    let invalid = |cause: String| {
        HttpError::new(
            StatusCode::BAD_REQUEST,
            format!("not a valid request: {cause}"),
        )
    };
    let value: serde_json::Value =
        serde_json::from_slice(body).map_err(|cause| invalid(cause.to_string()))?;
    serde_path_to_error::deserialize(value).map_err(|cause| invalid(cause.to_string()))
}
