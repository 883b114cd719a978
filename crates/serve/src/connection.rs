//! The HTTP/2 settings, of clients' connections and of the sessions inside them.

use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioTimer};

/// What one stream may have under way.
const STREAM_WINDOW: u32 = 2 << 20;
/// The most that HTTP/2 allows. `h2` ends a connection whose small frames take more memory than half of
/// this, and a context arrives in very many small ones.
const CONNECTION_WINDOW: u32 = i32::MAX.cast_unsigned();
const FRAME_BYTES: u32 = 1 << 20;
/// A client that answers no ping for this long is gone, and its builds stop.
const SILENCE: Duration = Duration::from_secs(60);

/// BuildKit's limit.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Of the chunks that we send.
pub const CHUNK_BYTES: usize = 256 << 10;

pub fn as_server() -> hyper::server::conn::http2::Builder<TokioExecutor> {
    let mut builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        // Each target of a bake holds four open until all that depend on it are done.
        .max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        // A session's headers list all its methods.
        .max_header_list_size(FRAME_BYTES)
        .keep_alive_interval(SILENCE / 4)
        .keep_alive_timeout(SILENCE);
    builder
}

pub fn as_client() -> hyper::client::conn::http2::Builder<TokioExecutor> {
    let mut builder = hyper::client::conn::http2::Builder::new(TokioExecutor::new());
    builder
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES);
    builder
}
