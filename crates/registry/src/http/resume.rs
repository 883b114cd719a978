//! A download that picks up where a broken connection left off.

use std::io::{self, Read};

use super::response::Response;
use super::retry::Retry;
use crate::error::{Error, Result};

/// A server that breaks off again and again, after a few bytes each time, must not hold us for ever.
const PROGRESS_THAT_RENEWS_RETRIES: u64 = 1 << 20;

/// A body of which every byte is delivered once, however often the connection breaks.
///
/// `reopen` gets the value for a Range header, if there is something to skip.
pub(crate) struct ResumingBody<F> {
    reopen: F,
    response: Option<Response>,
    size: Option<u64>,
    delivered: u64,
    /// Bytes that the current response repeats, because the server ignored our range.
    repeated: u64,
    retry: Retry,
    renewed_at: u64,
}

impl<F: FnMut(Option<String>) -> Result<Response>> ResumingBody<F> {
    pub(crate) fn new(first: Response, size: Option<u64>, retry: Retry, reopen: F) -> Self {
        Self { reopen, response: Some(first), size, delivered: 0, repeated: 0, retry, renewed_at: 0 }
    }

    fn read_with_retries(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        loop {
            match self.read_once(buffer) {
                Ok(count) => return Ok(count),
                // Everything has arrived; a range from here would be refused.
                Err(_) if self.size == Some(self.delivered) => return Ok(0),
                Err(error) => {
                    if self.delivered - self.renewed_at >= PROGRESS_THAT_RENEWS_RETRIES {
                        self.retry.reset();
                        self.renewed_at = self.delivered;
                    }
                    self.retry.wait_after(error)?;
                }
            }
        }
    }

    /// Leaves no response behind when it fails.
    fn read_once(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut response = match self.response.take() {
            Some(response) => response,
            None => self.resume()?,
        };
        let ended_early = |response: &Response| Error::Interrupted {
            url: response.url.to_string(),
            cause: "the body ended early".into(),
        };
        while self.repeated > 0 {
            let wanted = self.repeated.min(buffer.len() as u64) as usize;
            match response.read(&mut buffer[..wanted])? {
                0 => return Err(ended_early(&response)),
                count => self.repeated -= count as u64,
            }
        }
        let count = response.read(buffer)?;
        if count == 0 && self.size.is_some_and(|size| self.delivered < size) {
            return Err(ended_early(&response));
        }
        self.delivered += count as u64;
        self.response = Some(response);
        Ok(count)
    }

    fn resume(&mut self) -> Result<Response> {
        let range = (self.delivered > 0).then(|| format!("bytes={}-", self.delivered));
        let response = (self.reopen)(range)?.success()?;
        let start = match response.status() {
            206 => range_start(&response).filter(|start| *start <= self.delivered),
            _ => Some(0),
        };
        self.repeated =
            self.delivered - start.ok_or_else(|| response.bad("it sent another range than we asked for"))?;
        Ok(response)
    }
}

/// Its errors hold an [`Error`].
impl<F: FnMut(Option<String>) -> Result<Response>> Read for ResumingBody<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_with_retries(buffer).map_err(io::Error::other)
    }
}

fn range_start(response: &Response) -> Option<u64> {
    response.header("content-range")?.strip_prefix("bytes ")?.split_once('-')?.0.trim().parse().ok()
}
