//! What well-known tools download and unpack.

use overply_dockerfile::path;

use super::{Call, File, Kind, Session, child};

const ARCHIVES: [&str; 13] = [
    ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tar.zst", ".zip", ".7z", ".deb",
    ".rpm", ".war",
];
/// The endings of scripts, keys, checksums and settings.
const SMALL_FILES: &str = "asc bash cer cfg cnf conf crt gpg ini js json key list md5 minisig pem php pl properties \
                           pub py rb repo sh sha1 sha256 sha256sum sha512 sig sign sources toml txt xml yaml yml";
/// Parts of the names and URLs of such files.
const SMALL_PLACES: [&str; 7] =
    ["/etc/", "SUMS", "/keyrings/", "/raw/", "://raw.", "://gist.", "://api.github.com/"];

pub(super) fn is_archive(name: &str) -> bool {
    ARCHIVES.iter().any(|extension| name.ends_with(extension))
}

/// Whether a path or URL says that its file is too small to matter.
pub(super) fn looks_small(name: &str) -> bool {
    let ending = name.rsplit_once('.').map(|parts| parts.1);
    let has_sign = SMALL_FILES.split(' ').any(|small| Some(small) == ending)
        || SMALL_PLACES.iter().any(|place| name.contains(place));
    has_sign && !is_archive(name)
}

/// The entry that stands for unknown files put into `directory`.
pub(super) fn unpacked_marker(directory: &str) -> String {
    child(directory, "(unpacked)")
}

impl Call {
    pub(super) fn downloads(&self) -> bool {
        matches!(self.program.as_str(), "curl" | "wget")
    }

    /// Whether it downloads to its standard output.
    pub(super) fn prints_download(&self) -> bool {
        self.downloads() && self.saved_as().is_none()
    }

    /// As it was written, if only a build can tell a part of it.
    pub(super) fn url(&self) -> Option<&str> {
        self.args.iter().chain(&self.written).find(|arg| arg.contains("://")).map(|url| url.trim_matches('"'))
    }

    /// The file that curl or wget is told to write.
    fn saved_as(&self) -> Option<String> {
        let url_name = self.url().map(path::file_name).filter(|name| !name.contains(['$', '`', ')']));
        let name = if self.program == "wget" {
            let directory = self.value('P', "directory-prefix").unwrap_or(".");
            let default = url_name.filter(|_| !self.has("", "spider")).map(|name| child(directory, name));
            self.value('O', "output-document").map(str::to_owned).or(default)?
        } else {
            let name = self.value('o', "output").or(url_name.filter(|_| self.has("O", "remote-name")))?;
            self.value('\0', "output-dir").map_or(name.to_owned(), |directory| child(directory, name))
        };
        self.path(&name).filter(|_| name != "-")
    }

    fn unpacks(&self) -> bool {
        let in_old_style =
            self.args.first().is_some_and(|first| !first.starts_with('-') && first.contains('x'));
        match self.program.as_str() {
            "tar" | "bsdtar" => (in_old_style || self.has("x", "extract")) && !self.has("O", "to-stdout"),
            "unzip" => !self.has("lptvZ", ""),
            "7z" | "7za" => self.args.first().is_some_and(|first| first == "x" || first == "e"),
            "dpkg" => self.has("i", "install"),
            "rpm" => self.has("iU", "install") && !self.has("q", "query"),
            _ => false,
        }
    }

    /// The directory that it unpacks into, if that is one.
    fn unpacked_to(&self) -> Option<String> {
        let directory = match self.program.as_str() {
            "tar" | "bsdtar" => self.value('C', "directory"),
            "unzip" => self.value('d', ""),
            _ => return None,
        };
        self.path(directory.unwrap_or("."))
    }
}

impl Session<'_> {
    pub(super) fn use_tool(&mut self, call: &Call) {
        if let Some(manager) = call.manager() {
            return self.use_manager(call, manager);
        }
        if call.unpacks() {
            return self.unpack(call);
        }
        if call.downloads() {
            return call.saved_as().into_iter().for_each(|path| self.download(path, call.url()));
        }
        let operands = call.operands(&["-m", "-b", "--branch", "--depth", "-d", "-p"]);
        let tree = match (call.program.as_str(), operands.as_slice()) {
            ("git", ["clone", _, directory]) | ("virtualenv", [directory]) => *directory,
            ("git", ["clone", url]) => path::file_name(url).trim_end_matches(".git"),
            (_, [directory]) if call.tool() == "venv" => *directory,
            _ => return,
        };
        if let Some(tree) = call.path(tree) {
            self.produce(unpacked_marker(&tree));
        }
    }

    /// Notes a new file, unless its name or its URL says that it is small.
    pub(super) fn download(&mut self, path: String, url: Option<&str>) {
        let is_small = !is_archive(&path) && (looks_small(&path) || url.is_some_and(looks_small));
        if !is_small && !path.starts_with("/dev/") {
            self.create(path, Kind::Download);
        }
    }

    fn unpack(&mut self, call: &Call) {
        let is_piped = |earlier: &Call| earlier.prints_download() && !earlier.url().is_some_and(looks_small);
        let mut is_large = self.trace.calls.last().is_some_and(is_piped);
        for path in call.args.iter().filter_map(|arg| call.path(arg.strip_prefix("--file=").unwrap_or(arg))) {
            let is_large_file = |file: &&mut File| file.is_regular() && file.cost().as_waste().is_some();
            let is_mounted = self.is_covered(&path);
            if let Some(file) = self.files.get_mut(&path).filter(is_large_file).filter(|_| !is_mounted) {
                (file.unpacked, is_large) = (true, true);
                self.trace.unpacked.push((path, call.place.clone()));
            }
        }
        if let Some(directory) = call.unpacked_to().filter(|_| is_large) {
            self.produce(unpacked_marker(&directory));
        }
    }
}
