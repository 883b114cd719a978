//! Downloading URLs.

use std::io::Read;
use std::time::{Duration, UNIX_EPOCH};

use overply_image::Digest;
use overply_registry::{Download, Result};
use overply_testkit::{HttpReply, HttpServer};

use crate::fixture::*;

fn download(url: &str, etag: Option<&str>, checksum: Option<&str>) -> Result<Option<(Download, Vec<u8>)>> {
    let mut body = Vec::new();
    Ok(client(&[]).download(url, etag, checksum, &mut body)?.map(|download| (download, body)))
}

#[test]
fn follows_redirects_and_revalidates() {
    let server = HttpServer::start(|request| match (request.path(), request.header("if-none-match")) {
        ("/real", Some("\"1\"")) => HttpReply::new(304, ""),
        ("/real", _) => HttpReply::new(200, "hello")
            .header("ETag", "\"1\"")
            .header("Last-Modified", "Thu, 01 Jan 1970 00:01:40 GMT"),
        _ => HttpReply::new(302, "").header("Location", "../real"),
    });
    let url = server.url("/files/a%20b.txt?v=2");
    let expected = Download {
        digest: Digest::of(b"hello"),
        size: 5,
        etag: Some("\"1\"".into()),
        modified: Some(UNIX_EPOCH + Duration::from_secs(100)),
    };
    assert_eq!(download(&url, Some("\"0\""), None).unwrap(), Some((expected, b"hello".into())));
    assert_eq!(download(&url, Some("\"1\""), None).unwrap(), None);
}

#[test]
fn checksums_are_enforced() {
    let server = HttpServer::start(|_| HttpReply::new(200, "hello"));
    let wide = |text: &str| {
        format!("sha512:{}", hex::encode(ring::digest::digest(&ring::digest::SHA512, text.as_bytes())))
    };
    for checksum in [Digest::of(b"hello").to_string(), wide("hello")] {
        assert!(download(&server.url("/f"), None, Some(&checksum)).is_ok());
    }
    for checksum in [Digest::of(b"other").to_string(), wide("other")] {
        assert_fails(download(&server.url("/f"), None, Some(&checksum)), "wrong content");
    }
}

#[test]
fn a_broken_download_resumes_only_if_the_file_is_the_same() {
    let server = HttpServer::start(|request| match (request.header("range"), request.path()) {
        (None, _) => HttpReply::new(200, content(0)).header("ETag", "\"0\"").cut_after(1000),
        (_, "/same") => ranged(request, &content(0)).header("ETag", "\"0\""),
        _ => ranged(request, &content(1)).header("ETag", "\"1\""),
    });
    assert!(download(&server.url("/same"), None, None).unwrap().unwrap().1 == content(0));
    assert_fails(download(&server.url("/changed"), None, None), "may have changed");
}

#[test]
fn a_password_in_the_url_reaches_only_its_host_and_no_message() {
    let other = HttpServer::start(|_| HttpReply::new(404, ""));
    let elsewhere = other.url("/f?signature=secret");
    let server = HttpServer::start(move |_| HttpReply::new(302, "").header("Location", &elsewhere));
    let error =
        download(&format!("http://me:secret@{}/f", server.address()), None, None).unwrap_err().to_string();
    assert!(error.contains("404") && !error.contains("secret"), "{error}");
    assert_eq!(server.requests("")[0].header("authorization"), Some(BASIC));
    assert_eq!(other.requests("")[0].header("authorization"), None);
}

#[test]
fn gzip_as_an_encoding_is_undone_also_across_a_break() {
    let mut encoded = Vec::new();
    flate2::read::GzEncoder::new(&content(0)[..], Default::default()).read_to_end(&mut encoded).unwrap();
    let as_sent = encoded.clone();
    let server = HttpServer::start(move |request| match (request.path(), request.header("range")) {
        ("/file.gz", _) => HttpReply::new(200, encoded.clone()),
        ("/false", _) => HttpReply::new(200, "plain text").header("Content-Encoding", "gzip"),
        (_, None) => HttpReply::new(200, encoded.clone()).header("Content-Encoding", "gzip").cut_after(99),
        _ => ranged(request, &encoded).header("Content-Encoding", "GZIP"),
    });
    let checksum = Digest::of(&content(0)).to_string();
    assert!(download(&server.url("/file"), None, Some(&checksum)).unwrap().unwrap().1 == content(0));
    assert!(download(&server.url("/file.gz"), None, None).unwrap().unwrap().1 == as_sent);
    assert_fails(download(&server.url("/false"), None, None), "Content-Encoding is gzip");
}

#[test]
fn an_empty_port_is_the_default_one() {
    let proxy = HttpServer::start(|_| HttpReply::new(200, ""));
    let client = client(&[("http_proxy", proxy.address())]);
    client.download("http://files.test:/a", None, None, &mut Vec::new()).unwrap();
    assert_eq!(proxy.requests("")[0].target, "http://files.test/a");
}
