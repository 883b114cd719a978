//! A scripted HTTP server on loopback, for the answers that no real server gives on demand.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

#[derive(Clone, Debug)]
pub struct HttpRequest {
    pub method: String,
    /// The path and the query, as sent.
    pub target: String,
    pub body: Vec<u8>,
    headers: Vec<(String, String)>,
}

impl HttpRequest {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head: Vec<String> = head.collect();
        let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
        let (method, target) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let headers = head.iter().filter_map(|line| line.split_once(": ")).map(|(k, v)| (k.into(), v.into()));
        let mut request = Self { method, target, body: Vec::new(), headers: headers.collect() };
        let length = request.header("content-length").and_then(|text| text.parse().ok()).unwrap_or(0);
        reader.take(length).read_to_end(&mut request.body)?;
        Ok(request)
    }
}

#[derive(Clone, Debug)]
pub struct HttpReply {
    status: u16,
    headers: String,
    body: Vec<u8>,
    length: usize,
    ending: Ending,
}

#[derive(Clone, Debug)]
enum Ending {
    Close,
    Stall,
    Tunnel(String),
}

impl HttpReply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self { status, headers: String::new(), length: body.len(), body, ending: Ending::Close }
    }

    /// A proxy's answer to CONNECT, which joins the client to `address`.
    pub fn tunnel(address: &str) -> Self {
        Self { ending: Ending::Tunnel(address.into()), ..Self::new(200, "") }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Announces the whole body, and hangs up after `bytes` of it.
    pub fn cut_after(mut self, bytes: usize) -> Self {
        self.body.truncate(bytes);
        self
    }

    /// Announces the whole body, and falls silent after `bytes` of it.
    pub fn stall_after(self, bytes: usize) -> Self {
        Self { ending: Ending::Stall, ..self.cut_after(bytes) }
    }

    fn send(&self, mut stream: &TcpStream) -> io::Result<()> {
        let Self { status, headers, length, .. } = self;
        let head =
            format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n");
        stream.write_all(&[head.as_bytes(), &self.body].concat())?;
        match &self.ending {
            Ending::Close => Ok(()),
            Ending::Stall => io::copy(&mut stream, &mut io::sink()).map(drop),
            Ending::Tunnel(address) => {
                let far = TcpStream::connect(address)?;
                let pump = |mut from: &TcpStream, mut to: &TcpStream| {
                    io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write))
                };
                thread::scope(|scope| {
                    scope.spawn(|| pump(stream, &far));
                    pump(&far, stream)
                })
            }
        }
    }
}

/// Answers one request per connection, until it is dropped.
pub struct HttpServer {
    address: String,
    /// `None` tells the listener to stop.
    requests: Arc<Mutex<Option<Vec<HttpRequest>>>>,
}

impl HttpServer {
    pub fn start(answer: impl Fn(&HttpRequest) -> HttpReply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        let address = listener.local_addr().expect("read the listener's address").to_string();
        let requests = Arc::new(Mutex::new(Some(Vec::new())));
        let (log, answer) = (requests.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| log.lock().is_some()) {
                let (log, answer) = (log.clone(), answer.clone());
                thread::spawn(move || {
                    let request = HttpRequest::read(&stream)?;
                    log.lock().iter_mut().for_each(|log| log.push(request.clone()));
                    answer(&request).send(&stream)
                });
            }
        });
        Self { address, requests }
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The requests so far whose target contains `part`.
    pub fn requests(&self, part: &str) -> Vec<HttpRequest> {
        let log = self.requests.lock();
        log.iter().flatten().filter(|request| request.target.contains(part)).cloned().collect()
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        *self.requests.lock() = None;
        // Wakes the listener, unless it has already stopped.
        drop(TcpStream::connect(&self.address));
    }
}
