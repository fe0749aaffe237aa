//! One request to the API server.

/// Waits for a request to the API server, but not for ever. The error is fit for a log.
pub async fn answer<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let answer = tokio::time::timeout(std::time::Duration::from_secs(15), request).await;
    match answer {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 400 | 403) => {
            Err(Failure::Refused(status.message))
        }
        _ => Err(Failure::Passing),
    }
}

/// Why a request failed.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// The API server will not do it until an operator acts.
    Refused(String),
    /// A lost race or a lost link, which a retry mends.
    Passing,
}
