/// Does work that may block, such as reading a file, away from the tokio runtime's threads. The work goes on if the
/// future is dropped, and its panic is the caller's.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels the work, and it drops this future next.
        Err(Err(_)) => std::future::pending().await,
    }
}
